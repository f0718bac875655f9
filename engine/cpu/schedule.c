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

static void house_in_operand(schedule *s, int value, int owner) {
  s->places[value].home = HOME_OPERAND;
  s->places[value].operand = (uint16_t)owner;
  s->in_operands[s->in_operand_count++] = (uint16_t)value;
}

// A buffer that is also stored is always copied out, and never written before its last load.
static void choose_home(schedule *s, int index) {
  const launch *l = s->launch;
  const instruction *i = &l->kernel->code[index];
  placement *place = &s->places[index];
  *place = (placement){.home = HOME_REGISTER, .uniform = is_uniform(s, i), .last_use = -1};
  if (i->code == K_SCALAR) {
    place->home = HOME_PINNED;
  } else if (i->code == K_LOAD) {
    if (!place->uniform && is_packed(s, i) && !shares_buffer(l, i, K_STORE, index)) {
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
  return s->places[index].home != HOME_PINNED;
}

static void add_step(schedule *s, int index) {
  if (!needs_step(s, index)) return;
  const instruction *code = s->launch->kernel->code, *i = &code[index];
  step *next = &s->steps[s->step_count];
  *next = (step){.index = (uint16_t)index};
  int arity = instruction_arity(i);
  for (int k = 0; k < arity; k++) {
    next->uniform |= (unsigned)s->places[i->args[k]].uniform << k;
    s->places[i->args[k]].last_use = s->step_count;
  }
  s->step_count++;
  int cost = 1;
  if (i->code == K_APPLY) {
    dtype t = code[i->args[arity - 1]].dtype;
    next->loop = simd->elements->apply[i->op][t];
    next->library = library_loop(i->op, t);
    if (next->library || ops[i->op].rule == RULE_FLOAT) cost = COST_OF_FLOAT_FUNCTION;
  } else if (i->code == K_CAST || i->code == K_BITCAST) {
    next->loop = simd->elements->cast[i->code == K_CAST ? code[i->args[0]].dtype : i->dtype][i->dtype];
  } else {
    cost = COST_OF_COPY;
  }
  if (!i->per_row || i->code == K_REDUCE) s->cost += cost;
}

static void order_steps(schedule *s) {
  const kernel *k = s->launch->kernel;
  s->step_count = 0;
  for (int i = 0; i < k->length; i++) {
    if (k->code[i].code == K_REDUCE) s->reduction = i;
    if (k->form != FORM_FOLD || !k->code[i].per_row || k->code[i].code == K_REDUCE) add_step(s, i);
  }
  s->row_steps = s->step_count;
  for (int i = 0; k->form == FORM_FOLD && i < k->length; i++) {
    if (k->code[i].per_row && i != s->reduction) add_step(s, i);
  }
}

static size_t reserve(schedule *s, size_t bytes) {
  size_t offset = s->scratch_bytes;
  s->scratch_bytes += (bytes + CACHE_LINE - 1) & -(size_t)CACHE_LINE;
  return offset;
}

// A step's result never shares a register with its arguments. The register freed last is reused first: it is in cache.
static void assign_registers(schedule *s) {
  const kernel *k = s->launch->kernel;
  size_t count = s->first.points.count < BLOCK ? BLOCK : (size_t)s->first.points.count;
  size_t unused[KERNEL_MAX_LENGTH], bytes = count * s->tiling.widest;
  int unused_count = 0;
  s->scratch_bytes = 0;
  for (int i = 0; i < k->length; i++) {
    placement *place = &s->places[i];
    if (place->home == HOME_PINNED) place->offset = reserve(s, place->uniform ? BLOCK * sizeof(scalar) : bytes);
  }
  for (int at = 0; at < s->step_count; at++) {
    const instruction *i = &k->code[s->steps[at].index];
    placement *place = &s->places[s->steps[at].index];
    if (place->home == HOME_REGISTER) place->offset = unused_count ? unused[--unused_count] : reserve(s, bytes);
    for (int a = instruction_arity(i) - 1; a >= 0; a--) {
      placement *argument = &s->places[i->args[a]];
      if (argument->home != HOME_REGISTER || argument->last_use != at) continue;
      unused[unused_count++] = argument->offset;
      argument->last_use = -1;
    }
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
  s->in_operand_count = 0;
  for (int i = 0; i < l->kernel->length; i++) choose_home(s, i);
  s->cost = s->in_operand_count;
  order_steps(s);
  assign_registers(s);
  return true;
}
