#include "cpu/schedule.h"

enum { CACHE_LINE = 64, COST_OF_FLOAT_FUNCTION = 6, COST_OF_COPY = 3 };

static const box *box_of(const schedule *s, const instruction *i) {
  return i->per_row ? &s->first.rows : &s->first.points;
}

static const int64_t *strides_of(const schedule *s, const instruction *i) {
  return s->launch->operands[i->slot].layout.strides;
}

static bool stays_put(const schedule *s, const instruction *i) {
  const box *b = box_of(s, i);
  for (int d = 0; d < b->rank; d++) {
    if (strides_of(s, i)[b->axes[d]]) return false;
  }
  return true;
}

// Whether every tile's box is a prefix of the first one's: only its slowest axis is ever cut short.
static bool keeps_form(const schedule *s, const box *b) {
  for (int d = 1; d < b->rank; d++) {
    if (s->tiling.counts[b->axes[d]] > 1) return false;
  }
  return true;
}

// Whether the operand's part of each tile already lies in memory as it would in a register.
static bool is_packed(const schedule *s, const instruction *i) {
  const box *b = box_of(s, i);
  for (int d = 0; d < b->rank; d++) {
    if (strides_of(s, i)[b->axes[d]] != b->packed[d]) return false;
  }
  return keeps_form(s, b);
}

static bool same_in_every_tile(const schedule *s, const instruction *i) {
  for (int d = 0; d < s->launch->space.ndim; d++) {
    if (s->tiling.counts[d] > 1 && strides_of(s, i)[d]) return false;
  }
  return keeps_form(s, box_of(s, i));
}

// Whether an instruction from `first` on, of the kind `code`, uses the same buffer as `i`.
static bool shares_buffer(const launch *l, const instruction *i, instruction_code code, int first) {
  const buffer *b = l->operands[i->slot].buffer;
  for (int at = first; at < l->kernel->length; at++) {
    const instruction *other = &l->kernel->code[at];
    if (other->code == code && l->operands[other->slot].buffer == b) return true;
  }
  return false;
}

static bool is_uniform(const schedule *s, const instruction *i) {
  switch (i->code) {
  case K_SCALAR: return true;
  case K_LOAD:
  case K_INDEX: return stays_put(s, i);
  case K_GATHER: return s->places[i->args[0]].uniform && stays_put(s, i);
  case K_SPREAD: return s->first.rows.count == 1;
  case K_REDUCE: return false;
  default: break;
  }
  for (int k = instruction_arity(i) - 1; k >= 0; k--) {
    if (!s->places[i->args[k]].uniform) return false;
  }
  return true;
}

static bool gathers_runs(const schedule *s, const instruction *i) {
  const box *b = box_of(s, i);
  if (i->code != K_GATHER || b->rank != 2) return false;
  const instruction *offsets = &s->launch->kernel->code[i->args[0]];
  return offsets->code == K_LOAD && strides_of(s, offsets)[b->axes[1]] == 0 && strides_of(s, i)[b->axes[1]] == 1 &&
         !shares_buffer(s->launch, offsets, K_STORE, 0);
}

static bool only_places_runs(const schedule *s, int load) {
  const kernel *k = s->launch->kernel;
  for (const instruction *i = k->code + load + 1; i < k->code + k->length; i++) {
    for (int a = instruction_arity(i) - 1; a >= 0; a--) {
      if (i->args[a] == load && !gathers_runs(s, i)) return false;
    }
  }
  return true;
}

static void house_in_operand(schedule *s, int value, int owner) {
  s->places[value].home = HOME_OPERAND;
  s->places[value].operand = (uint16_t)owner;
  const instruction *i = &s->launch->kernel->code[owner];
  bool moves = s->moving_axis < (i->per_row ? s->launch->kept : s->launch->space.ndim);
  int64_t elements = moves ? strides_of(s, i)[s->moving_axis] * s->tiling.extents[s->moving_axis] : 0;
  s->moves[s->in_operand_count] = elements * dtype_size(i->dtype);
  s->in_operands[s->in_operand_count++] = (uint16_t)value;
}

// A buffer that is also stored is always copied out, and never written before its last load.
static void choose_home(schedule *s, const staging *stages, int index) {
  const launch *l = s->launch;
  const instruction *i = &l->kernel->code[index];
  placement *place = &s->places[index];
  bool fused = stages && stages->fused[index];
  *place = (placement){.home = HOME_REGISTER, .uniform = !fused && is_uniform(s, i), .last_use = -1};
  s->masks[index] = place->uniform ? 0 : -1;
  if (fused) {
    if (!stages->escapes[index]) place->home = HOME_NONE;
  } else if (i->code == K_SCALAR) {
    place->home = HOME_PINNED;
  } else if (i->code == K_GATHER) {
    place->by_runs = !place->uniform && gathers_runs(s, i);
  } else if (i->code == K_LOAD) {
    bool is_copied = copies_runs(l) && !shares_buffer(l, i, K_STORE, index);
    if (!place->uniform && (is_copied || only_places_runs(s, index))) {
      place->home = HOME_NONE;
    } else if (!place->uniform && is_packed(s, i) && !shares_buffer(l, i, K_STORE, index)) {
      house_in_operand(s, index, index);
    } else if (s->tiling.bands * s->tiling.band_length > 1 && same_in_every_tile(s, i)) {
      place->home = HOME_PINNED;
    }
  } else if (i->code == K_STORE) {
    const placement *value = &s->places[i->args[0]];
    place->home = HOME_NONE;
    if (value->home == HOME_REGISTER && !value->uniform && is_packed(s, i) &&
        !shares_buffer(l, i, K_LOAD, i->args[0])) {
      house_in_operand(s, i->args[0], index);
    }
  }
}

static bool needs_step(const schedule *s, int index) {
  const instruction *i = &s->launch->kernel->code[index];
  const placement *place = &s->places[i->code == K_STORE ? i->args[0] : index];
  if (place->home == HOME_OPERAND && place->operand == index) return false;
  return s->places[index].home != HOME_PINNED && !(i->code == K_LOAD && place->home == HOME_NONE);
}

// Returns the cost.
static int choose_loop(step *next, const kernel *k) {
  const instruction *i = &k->code[next->index];
  if (i->code == K_APPLY) {
    next->loop = simd->elements->apply[i->op][operand_dtype(k, i)];
    next->library = library_loop(i->op, operand_dtype(k, i));
    return next->library || is_long_formula(i) ? COST_OF_FLOAT_FUNCTION : 1;
  }
  if (i->code == K_REDUCE && i->op == REDUCE_SUM && i->dtype == VG_FLOAT32) return 0; // it keeps up with a load
  if (i->code != K_CAST && i->code != K_BITCAST) return COST_OF_COPY;
  next->loop = simd->elements->cast[i->code == K_CAST ? operand_dtype(k, i) : i->dtype][i->dtype];
  return 1;
}

// `stage` is 0 unless the instruction is part of a fused loop. `head` is the step that does the work of the last one.
static void add_step(schedule *s, int index, int stage, int *head) {
  if (!needs_step(s, index)) return;
  const instruction *i = &s->launch->kernel->code[index];
  step *next = &s->steps[s->step_count];
  *next = (step){.index = (uint16_t)index, .stage = (uint16_t)stage};
  if (!stage || s->steps[*head].stage != stage) *head = s->step_count;
  s->steps[*head].span++;
  s->step_count++;
  for (int k = instruction_arity(i) - 1; k >= 0; k--) {
    next->uniform |= s->places[i->args[k]].uniform << k;
    s->places[i->args[k]].last_use = *head;
  }
  int cost = choose_loop(next, s->launch->kernel);
  if (!i->per_row || i->code == K_REDUCE) s->cost += cost;
}

static void order_steps(schedule *s, const staging *stages) {
  const kernel *k = s->launch->kernel;
  int head = 0;
  s->step_count = 0;
  s->summing = stages && s->first.rows.count == 1 && !s->tiling.across ? stages->summing : 0;
  for (int at = 0; at < k->length; at++) {
    int i = stages ? stages->order[at] : at;
    if (k->code[i].code == K_REDUCE) s->reduction = i;
    if (k->form == FORM_FOLD && k->code[i].per_row && k->code[i].code != K_REDUCE) continue;
    int stage = stages && stages->fused[i] ? stages->stage[i] : 0;
    add_step(s, i, k->code[i].code == K_REDUCE ? s->summing : stage, &head);
  }
  s->row_steps = s->step_count;
  for (int i = 0; k->form == FORM_FOLD && i < k->length; i++) {
    if (k->code[i].per_row && i != s->reduction) add_step(s, i, 0, &head);
  }
}

static size_t reserve(schedule *s, size_t bytes) {
  size_t offset = s->scratch_bytes;
  s->scratch_bytes += (bytes + CACHE_LINE - 1) & -(size_t)CACHE_LINE;
  return offset;
}

// The register freed last is reused first, since it is in cache.
typedef struct {
  size_t offsets[KERNEL_MAX_LENGTH];
  int count;
} free_registers;

static void free_arguments(schedule *s, const instruction *i, int head, free_registers *unused) {
  for (int a = instruction_arity(i) - 1; a >= 0; a--) {
    placement *argument = &s->places[i->args[a]];
    if (argument->home != HOME_REGISTER || argument->last_use != head) continue;
    unused->offsets[unused->count++] = argument->offset;
    argument->last_use = -1;
  }
}

// A step's results never share a register with its arguments.
static void assign_registers(schedule *s) {
  const kernel *k = s->launch->kernel;
  size_t count = s->first.points.count < BLOCK ? BLOCK : (size_t)s->first.points.count;
  size_t bytes = count * s->tiling.widest;
  s->scratch_bytes = 0;
  for (int i = 0; i < k->length; i++) {
    placement *place = &s->places[i];
    if (place->home == HOME_PINNED) place->offset = reserve(s, place->uniform ? BLOCK * sizeof(scalar) : bytes);
  }
  free_registers unused;
  unused.count = 0;
  for (int head = 0, end = 0; head < s->step_count; head = end) {
    end += s->steps[head].span;
    for (int at = head; at < end; at++) {
      placement *place = &s->places[s->steps[at].index];
      if (place->home == HOME_REGISTER)
        place->offset = unused.count ? unused.offsets[--unused.count] : reserve(s, bytes);
    }
    for (int at = head; at < end; at++) free_arguments(s, &k->code[s->steps[at].index], head, &unused);
  }
  s->totals = reserve(s, (size_t)s->first.rows.count * TOTAL_BYTES);
  for (int i = 0; i < 2; i++) s->spares[i] = reserve(s, count * sizeof(int64_t));
}

static bool fetch_operands(schedule *s) {
  const launch *l = s->launch;
  for (int i = 0; i < l->kernel->operand_count; i++) {
    buffer *b = l->operands[i].buffer;
    s->bases[i] = b ? buffer_host(b) : NULL;
    if (b && !s->bases[i]) return false;
  }
  return true;
}

bool schedule_make(schedule *s, const launch *l) {
  s->launch = l;
  if (!fetch_operands(s)) return false;
  tiling_choose(&s->tiling, l);
  tile_seek(&s->first, &s->tiling, l, 0);
  s->in_operand_count = s->moving_axis = 0;
  for (int d = 0; d < l->space.ndim; d++) {
    if (s->tiling.counts[d] > 1) s->moving_axis = d;
  }
  staging stages;
  if (l->native) staging_make(&stages, l->kernel);
  for (int i = 0; i < l->kernel->length; i++) choose_home(s, l->native ? &stages : NULL, i);
  s->cost = s->in_operand_count;
  order_steps(s, l->native ? &stages : NULL);
  assign_registers(s);
  return true;
}

// A kept schedule's kernel has its stores last, and all in one buffer.
bool schedule_renew(const launch *l) {
  schedule *s = l->kept_schedule;
  int count = l->kernel->operand_count;
  bool suits = s->launch && s->native == l->native;
  for (int i = 0; i < count; i++) {
    bool in_stored_buffer = l->operands[i].buffer == l->operands[count - 1].buffer;
    suits &= s->in_stored_buffer[i] == in_stored_buffer;
    s->in_stored_buffer[i] = in_stored_buffer;
  }
  s->native = l->native;
  if (suits ? fetch_operands(s) : schedule_make(s, l)) return true;
  s->launch = NULL;
  return false;
}
