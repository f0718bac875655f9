#include "cpu/schedule.h"

enum { CACHE_LINE = 64, NONE = -1 };

static size_t in_lines(size_t bytes) { return (bytes + CACHE_LINE - 1) & -(size_t)CACHE_LINE; }
static bool has_several_tiles(const schedule *s, int d) { return s->tiling.extents[d] < s->launch->space.dims[d]; }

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
    if (has_several_tiles(s, b->axes[d])) return false;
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
  bool several = false;
  for (int d = 0; d < s->launch->space.ndim; d++) {
    if (has_several_tiles(s, d) && strides_of(s, i)[d]) return false;
    several |= has_several_tiles(s, d);
  }
  return several && !s->rows_are_empty && keeps_form(s, box_of(s, i));
}

// Whether an instruction from `first` on, of the kind `code`, touches the same elements as `i`.
static bool shares_elements(const schedule *s, const instruction *i, instruction_code code, int first) {
  const kernel *k = s->launch->kernel;
  for (int at = first; s->launch->in_place && at < k->length; at++) {
    if (k->code[at].code == code && s->addresses[k->code[at].slot] == s->addresses[i->slot]) return true;
  }
  return false;
}

static bool is_uniform(const schedule *s, const instruction *i) {
  switch (i->code) {
  case K_SCALAR:
  case K_LITERAL: return true;
  case K_LOAD:
  case K_INDEX: return stays_put(s, i);
  case K_GATHER: return s->places[i->args[0]].uniform && stays_put(s, i);
  case K_SPREAD: return s->first.rows.count == 1;
  case K_REDUCE:
  case K_VARIABLE:
  case K_ASSIGN:
  case K_LOOP:
  case K_REPEAT:
  case K_SCATTER: return false;
  default: break;
  }
  for (int k = instruction_arity(i) - 1; k >= 0; k--) {
    if (!s->places[i->args[k]].uniform) return false;
  }
  return true;
}

static bool gathers_runs(const schedule *s, const instruction *i) {
  const box *b = box_of(s, i);
  if (i->code != K_GATHER || i->args[GATHER_SHIFT] || b->rank != 2) return false;
  const instruction *offsets = &s->launch->kernel->code[i->args[0]];
  return offsets->code == K_LOAD && strides_of(s, offsets)[b->axes[1]] == 0 && strides_of(s, i)[b->axes[1]] == 1 &&
         !shares_elements(s, offsets, K_STORE, 0);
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
static void choose_home(schedule *s, int index) {
  const launch *l = s->launch;
  const instruction *i = &l->kernel->code[index];
  placement *place = &s->places[index];
  *place = (placement){.home = HOME_REGISTER, .uniform = is_uniform(s, i), .last_use = NONE};
  if (i->code == K_SCATTER || i->code >= K_ASSIGN) {
    place->home = HOME_NONE;
  } else if (i->code == K_SCALAR || i->code == K_LITERAL) {
    place->home = HOME_PINNED;
  } else if (i->code == K_GATHER) {
    place->by_runs = !place->uniform && gathers_runs(s, i);
  } else if (i->code == K_LOAD) {
    bool is_copied = copies_runs(l) && !shares_elements(s, i, K_STORE, index);
    if (!place->uniform && (is_copied || (!l->kernel->looping && only_places_runs(s, index)))) {
      place->home = HOME_NONE;
    } else if (!place->uniform && is_packed(s, i) && !shares_elements(s, i, K_STORE, index)) {
      house_in_operand(s, index, index);
    } else if (same_in_every_tile(s, i)) {
      place->home = HOME_PINNED;
    }
  } else if (i->code == K_STORE) {
    const placement *value = &s->places[i->args[0]];
    place->home = HOME_NONE;
    if (value->home == HOME_REGISTER && !value->uniform && is_packed(s, i) &&
        !shares_elements(s, i, K_LOAD, i->args[0])) {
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

static tile_step *add_step(schedule *s, int index) {
  const kernel *k = s->launch->kernel;
  const instruction *i = &k->code[index];
  tile_step *next = &s->steps[s->step_count];
  *next = (tile_step){.index = (uint16_t)index};
  for (int a = instruction_arity(i) - 1; a >= 0; a--) {
    next->uniform |= s->places[i->args[a]].uniform << a;
    s->places[i->args[a]].last_use = s->step_count;
  }
  if (i->code == K_APPLY) {
    next->loop = simd->elements->apply[i->op][operand_dtype(k, i)];
    next->library = library_loop(i->op, operand_dtype(k, i));
  } else if (i->code == K_CAST || i->code == K_BITCAST) {
    next->loop = simd->elements->cast[i->code == K_CAST ? operand_dtype(k, i) : i->dtype][i->dtype];
  }
  s->step_count++;
  return next;
}

// What a loop takes from before it must last through every turn.
static void close_loop(schedule *s) {
  const kernel *k = s->launch->kernel;
  int end = s->step_count - 1, opening = kernel_matching_end(k, s->steps[end].index), start = end;
  while (s->steps[start].index != opening) start--;
  s->steps[start].other = (uint16_t)end;
  s->steps[end].other = (uint16_t)start;
  for (int n = 0; n < opening; n++) {
    if (s->places[n].last_use >= start) s->places[n].last_use = end;
  }
}

// In a fold, a reduction has a step for each tile, and one more among the per-row steps to finish it.
static void order_steps(schedule *s) {
  const kernel *k = s->launch->kernel;
  s->step_count = 0;
  for (int finishing = 0; finishing <= (k->form == FORM_FOLD); finishing++) {
    for (int n = 0, reductions = 0; n < k->length; n++) {
      const instruction *i = &k->code[n];
      if (i->code == K_REDUCE) {
        int taken = s->places[i->args[0]].last_use;
        add_step(s, n)->other = (uint16_t)reductions++;
        if (finishing) s->places[i->args[0]].last_use = taken;
      } else if (needs_step(s, n) && (k->form != FORM_FOLD || i->per_row == finishing)) {
        add_step(s, n);
        if (i->code == K_REPEAT) close_loop(s);
      }
    }
    if (!finishing) s->row_steps = s->step_count;
  }
}

static size_t reserve(schedule *s, size_t bytes) {
  size_t offset = s->scratch_bytes;
  s->scratch_bytes += in_lines(bytes);
  return offset;
}

static void push(schedule *s, int *list, int value) {
  s->places[value].next_free = *list;
  *list = value;
}

// Lists the values whose last use is a step. The one freed last is reused first, since it is in cache.
static void free_registers(schedule *s, int at, int *unused) {
  const instruction *i = &s->launch->kernel->code[s->steps[at].index];
  int count = i->code == K_REPEAT ? s->steps[at].index : instruction_arity(i);
  for (int a = 0; a < count; a++) {
    int value = i->code == K_REPEAT ? a : i->args[a];
    if (s->places[value].home != HOME_REGISTER || s->places[value].last_use != at) continue;
    s->places[value].last_use = NONE;
    push(s, unused, value);
  }
}

// A step's result never shares a register with its arguments.
static void assign_registers(schedule *s) {
  const kernel *k = s->launch->kernel;
  size_t count = s->first.points.count < BLOCK ? BLOCK : (size_t)s->first.points.count;
  size_t bytes = count * s->tiling.widest;
  s->scratch_bytes = 0;
  for (placement *place = s->places; place < s->places + k->length; place++) {
    if (place->home == HOME_PINNED) place->offset = reserve(s, place->uniform ? BLOCK * sizeof(scalar) : bytes);
  }
  for (int at = 0, unused = NONE; at < s->step_count; at++) {
    placement *place = &s->places[s->steps[at].index];
    bool only_takes = k->form == FORM_FOLD && at < s->row_steps && k->code[s->steps[at].index].code == K_REDUCE;
    if (place->home == HOME_REGISTER && !only_takes) {
      place->offset = unused == NONE ? reserve(s, bytes) : s->places[unused].offset;
      if (unused != NONE) unused = s->places[unused].next_free;
    }
    free_registers(s, at, &unused);
  }
  s->totals = reserve(s, (size_t)k->reduction_count * 2 * s->first.rows.count * sizeof(int64_t));
  for (int i = 0; i < 2; i++) s->spares[i] = reserve(s, count * sizeof(int64_t));
}

size_t schedule_bytes(const kernel *k) {
  return in_lines(k->length * sizeof(placement) + (k->length + k->reduction_count) * sizeof(tile_step));
}

void schedule_make(schedule *s, void *memory) {
  static const int64_t origin[MAX_DIMS];
  const launch *l = s->launch;
  s->places = memory;
  s->steps = (tile_step *)(s->places + l->kernel->length);
  tiling_choose(&s->tiling, l, &s->order);
  tile_start(&s->first, &s->tiling, l, origin, l->space.dims);
  s->in_operand_count = s->moving_axis = 0;
  for (int d = 0; d < l->space.ndim; d++) {
    if (has_several_tiles(s, d)) s->moving_axis = d;
  }
  for (int n = 0; n < l->kernel->length; n++) choose_home(s, n);
  order_steps(s);
  assign_registers(s);
}
