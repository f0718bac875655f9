#include "cpu/worker.h"

#include "base/interrupt.h"
#include "cpu/scatter.h"
#include "ir/map_limits.h"

#include <string.h>

enum { CACHE_LINE = 64 };
static const int64_t NO_STRIDES[MAX_DIMS];

static const instruction *instruction_at(const worker *w, int index) {
  return &w->schedule->launch->kernel->code[index];
}

static const box *box_of(const worker *w, const instruction *i) { return i->per_row ? &w->tile.rows : &w->tile.points; }
static bool is_uniform(const worker *w, int value) { return w->schedule->places[value].uniform; }
static void *spare(const worker *w, int which) { return w->scratch + w->schedule->spares[which]; }

// How far the tile's origin is from the operand's element 0.
static int64_t distance(const worker *w, const instruction *i) {
  const launch *l = w->schedule->launch;
  const int64_t *strides = l->operands[i->slot].layout.strides;
  int64_t elements = 0;
  for (int d = (i->per_row ? l->kept : l->space.ndim) - 1; d >= 0; d--) elements += w->tile.origin[d] * strides[d];
  return elements;
}

static char *first_element(const worker *w, const instruction *i) {
  return (char *)w->schedule->addresses[i->slot] + distance(w, i) * dtype_size(i->dtype);
}

// The operand's strides along the axes of its box. Returns whether it moves at all.
static bool box_strides(const worker *w, const instruction *i, int64_t *strides) {
  const box *b = box_of(w, i);
  int64_t any = 0;
  for (int d = 0; d < b->rank; d++)
    any |= strides[d] = w->schedule->launch->operands[i->slot].layout.strides[b->axes[d]];
  return any;
}

// A value with all its `count` elements, even if it is uniform.
static const void *in_full(const worker *w, int value, int count, int which_spare) {
  if (!is_uniform(w, value) || count <= BLOCK) return w->values[value];
  fill_elements(spare(w, which_spare), w->values[value], dtype_size(instruction_at(w, value)->dtype), count);
  return spare(w, which_spare);
}

static void convert(int count, void *out, dtype to, const void *values, dtype from) {
  simd->elements->cast[from][to](count, out, values, NULL, NULL, 0);
}

// ---- Steps. One whose result is uniform writes its first element only ----

static void load(const worker *w, int index, int64_t shift) {
  const instruction *i = instruction_at(w, index);
  int size = dtype_size(i->dtype);
  const char *from = first_element(w, i) + shift * size;
  int64_t strides[MAX_DIMS];
  if (is_uniform(w, index)) {
    fill_elements(w->values[index], from, size, 1);
  } else {
    box_strides(w, i, strides);
    box_copy(box_of(w, i), size, w->values[index], box_of(w, i)->packed, from, strides);
  }
}

// Writes both parts of complex numbers that lie in a row, at the first of their two stores.
static bool store_parts(const worker *w, const instruction *i, const box *b, const int64_t *strides) {
  const instruction *real = i->op == STORE_REAL ? i : i - 1;
  int first = real[0].args[0], second = real[1].args[0];
  bool in_a_row = !is_uniform(w, first) && !is_uniform(w, second);
  for (int d = 0; d < b->rank; d++) in_a_row &= strides[d] == 2 * b->packed[d];
  if (in_a_row && i == real) {
    interleave_elements(first_element(w, i), w->values[first], w->values[second], dtype_size(i->dtype), b->count);
  }
  return in_a_row;
}

static void store(const worker *w, const instruction *i) {
  const box *b = box_of(w, i);
  int64_t strides[MAX_DIMS];
  box_strides(w, i, strides);
  const instruction *source = instruction_at(w, i->args[0]);
  if (source->code == K_LOAD && w->schedule->places[i->args[0]].home == HOME_NONE) {
    int64_t source_strides[MAX_DIMS];
    box_strides(w, source, source_strides);
    box_copy(b, dtype_size(i->dtype), first_element(w, i), strides, first_element(w, source), source_strides);
    return;
  }
  if (i->op != STORE_ALONE && b->rank > 0 && store_parts(w, i, b, strides)) return;
  box_copy(b, dtype_size(i->dtype), first_element(w, i), strides, w->values[i->args[0]],
           is_uniform(w, i->args[0]) ? NO_STRIDES : b->packed);
}

static void write_addresses(const worker *w, const instruction *i, void *out, int count) {
  int64_t strides[MAX_DIMS], *addresses = i->dtype == VG_INT64 ? out : spare(w, 0);
  int64_t first = w->schedule->launch->operands[i->slot].layout.offset + distance(w, i);
  if (box_strides(w, i, strides)) {
    box_addresses(box_of(w, i), addresses, first, strides);
  } else {
    fill_elements(addresses, &first, sizeof first, count);
  }
  if (addresses != out) convert(count, out, i->dtype, addresses, VG_INT64);
}

static void gather_by_runs(const worker *w, int index) {
  const instruction *i = instruction_at(w, index), *offsets = instruction_at(w, i->args[0]);
  const box *b = box_of(w, i);
  const char *offset = first_element(w, offsets);
  int64_t strides[MAX_DIMS], offset_strides[MAX_DIMS], *starts = spare(w, 0);
  box_strides(w, i, strides);
  box_strides(w, offsets, offset_strides);
  for (int run = 0; run < b->sizes[0]; run++) {
    int64_t at = run * offset_strides[0];
    starts[run] = offsets->dtype == VG_INT64 ? ((const int64_t *)offset)[at] : ((const int32_t *)offset)[at];
    starts[run] += run * strides[0];
  }
  gather_runs(w->values[index], first_element(w, i), starts, dtype_size(i->dtype), b->sizes[0], b->sizes[1]);
}

// Each point's address plus its offset, counted from the tile's first element. It takes both spares.
static const int64_t *offset_addresses(const worker *w, const instruction *i, int count) {
  dtype offset_type = instruction_at(w, i->args[0])->dtype;
  const int64_t *offsets = in_full(w, i->args[0], count, 1);
  int64_t strides[MAX_DIMS], *addresses = spare(w, 0);
  if (offset_type != VG_INT64) {
    convert(count, addresses, VG_INT64, offsets, offset_type);
    offsets = addresses;
  }
  if (!box_strides(w, i, strides)) return offsets;
  addresses = offsets == spare(w, 0) ? spare(w, 1) : spare(w, 0);
  box_addresses(box_of(w, i), addresses, 0, strides);
  for (int64_t at = 0; at < count; at++) addresses[at] += offsets[at];
  return addresses;
}

static void gather(const worker *w, int index, int count) {
  const instruction *i = instruction_at(w, index);
  dtype offset_type = instruction_at(w, i->args[0])->dtype;
  const void *offsets = w->values[i->args[0]];
  int64_t strides[MAX_DIMS], shift = i->args[GATHER_SHIFT];
  const char *first = first_element(w, i) + shift * dtype_size(i->dtype);
  if (is_uniform(w, i->args[0])) {
    load(w, index, shift + scalar_to_int(offset_type, scalar_load(offset_type, offsets)));
  } else if (offset_type == VG_INT32 && !box_strides(w, i, strides)) {
    gather_by_int32(w->values[index], first, offsets, dtype_size(i->dtype), count);
  } else {
    gather_elements(w->values[index], first, offset_addresses(w, i, count), dtype_size(i->dtype), count);
  }
}

static void scatter(const worker *w, const instruction *i, int count) {
  const int64_t *addresses = offset_addresses(w, i, count);
  const void *values = in_full(w, i->args[1], count, addresses == spare(w, 0));
  if (!w->schedule->launch->kernel->loops) {
    scatter_elements(i->op, i->dtype, first_element(w, i), addresses, values, count);
    return;
  }
  for (int64_t at = 0; at < count; at++) {
    const char *value = (const char *)values + at * dtype_size(i->dtype);
    if (addresses[at] != MAP_NOWHERE) scatter_elements(i->op, i->dtype, first_element(w, i), addresses + at, value, 1);
  }
}

static int64_t element_position(const worker *w, const instruction *i, int element) {
  const launch *l = w->schedule->launch;
  const box *b = box_of(w, i);
  int64_t point[MAX_DIMS];
  for (int d = 0; d < l->space.ndim; d++) point[d] = i->per_row && d >= l->kept ? 0 : w->tile.origin[d];
  for (int d = 0; d < b->rank; d++) point[b->axes[d]] += element / b->packed[d] % b->sizes[d];
  return point_position(point, &l->space, 0, l->space.ndim);
}

static void find_failure(worker *w, int index, int count) {
  const instruction *i = instruction_at(w, index);
  if (element_position(w, i, 0) > w->failure.position) return;
  dtype t = instruction_at(w, i->args[0])->dtype;
  const char *value = w->values[i->args[0]];
  for (int at = 0; at < count; at++, value += dtype_size(t)) {
    int64_t unused;
    if (simd->elements->check[t](1, &unused, value, &w->schedule->launch->checks[i->slot])) continue;
    check_failure found = {element_position(w, i, at), i->slot, scalar_to_double(t, scalar_load(t, value))};
    if (failure_precedes(&found, &w->failure)) w->failure = found;
  }
}

static void check(worker *w, int index, int count) {
  const instruction *i = instruction_at(w, index);
  void *out = w->values[index], *results = i->dtype == VG_INT64 ? out : spare(w, 0);
  const void *values = w->values[i->args[0]];
  const range_check *range = &w->schedule->launch->checks[i->slot];
  dtype t = instruction_at(w, i->args[0])->dtype;
  bool narrows = t == VG_INT64 && i->dtype == VG_INT32;
  if (narrows && simd->narrow_positions(count, out, values, range)) return;
  if (!simd->elements->check[t](count, results, values, range)) find_failure(w, index, count);
  if (results != out) convert(count, out, i->dtype, results, VG_INT64);
}

static void spread(const worker *w, const instruction *i, void *out, int count) {
  int rows = w->tile.rows.count, length = count / rows, size = dtype_size(i->dtype);
  const void *values = w->values[i->args[0]];
  if (rows == 1 || is_uniform(w, i->args[0])) {
    fill_elements(out, values, size, count);
    return;
  }
  box plane;
  plane.rank = 2;
  plane.sizes[0] = rows;
  plane.sizes[1] = length;
  bool across = w->schedule->tiling.across;
  box_copy(&plane, size, out, (int64_t[]){across ? 1 : length, across ? rows : 1}, values, (int64_t[]){1, 0});
}

static const reducer_loops *reducer_of(const worker *w, const instruction *i) {
  return &simd->reductions->of[i->op][instruction_at(w, i->args[0])->dtype];
}

static row_totals totals_of(const worker *w, const tile_step *step) {
  const schedule *s = w->schedule;
  const launch *l = s->launch;
  if (!w->outside) {
    int64_t rows = s->first.rows.count, *own = (int64_t *)(w->scratch + s->totals) + 2 * rows * step->other;
    return (row_totals){own, own + rows};
  }
  int64_t row = point_position(w->tile.origin, &l->space, 0, l->kept) - point_position(w->from, &l->space, 0, l->kept);
  return totals_from_row(reducer_of(w, instruction_at(w, step->index)), w->outside[step->other], row);
}

static void take_tile(const worker *w, const instruction *i, row_totals t) {
  const schedule *s = w->schedule;
  const shape *space = &s->launch->space;
  const reducer_loops *loops = reducer_of(w, i);
  int rows = w->tile.rows.count, length = w->tile.points.count / rows, last = space->ndim - 1;
  const char *values = in_full(w, i->args[0], w->tile.points.count, 0);
  int64_t position = point_position(w->tile.origin, space, s->launch->kept, last + 1);
  if (!s->order.lanes || space->dims[last] < s->order.lanes) {
    (s->tiling.across ? loops->across : loops->in_turn)(rows, t, values, length, length, position);
    return;
  }
  int64_t size = dtype_size(instruction_at(w, i->args[0])->dtype), run = w->to[last] - w->tile.origin[last];
  if (run > s->tiling.extents[last]) run = s->tiling.extents[last];
  for (int64_t at = 0, taken; at < length; at += taken) {
    taken = run - at % run < s->order.segment ? run - at % run : s->order.segment;
    loops->in_lanes(rows, t, values + at * size, (int)taken, length, position + at);
  }
}

// In a fold, the band starts the totals, and a later step finishes them.
static void reduce(const worker *w, const tile_step *step) {
  const schedule *s = w->schedule;
  const instruction *i = instruction_at(w, step->index);
  bool whole_rows = s->launch->kernel->form == FORM_ROWS, finishing = step >= s->steps + s->row_steps;
  row_totals t = totals_of(w, step);
  if (whole_rows) reducer_of(w, i)->start(w->tile.rows.count, t);
  if (!finishing && !s->rows_are_empty) take_tile(w, i, t);
  if (whole_rows || finishing) reducer_of(w, i)->finish(w->tile.rows.count, w->values[step->index], t);
}

static void assign(const worker *w, int variable, int value, int count) {
  int size = dtype_size(instruction_at(w, value)->dtype);
  if (is_uniform(w, value)) {
    fill_elements(w->values[variable], w->values[value], size, count);
  } else {
    memcpy(w->values[variable], w->values[value], (size_t)count * size);
  }
}

static void call_library(const worker *w, const tile_step *s, void *out, int count) {
  const instruction *i = instruction_at(w, s->index);
  const void *a = in_full(w, i->args[0], count, 0);
  s->library(count, out, a, ops[i->op].arity > 1 ? in_full(w, i->args[1], count, 1) : a);
}

static void repeat_first(const worker *w, int index) {
  fill_elements(w->values[index], w->values[index], dtype_size(instruction_at(w, index)->dtype), BLOCK);
}

static void run_step(worker *w, const tile_step *s) {
  const instruction *i = instruction_at(w, s->index);
  void **values = w->values, *out = values[s->index];
  bool uniform = is_uniform(w, s->index);
  int count = uniform ? 1 : box_of(w, i)->count;
  switch (i->code) {
  case K_LOAD: load(w, s->index, 0); break;
  case K_INDEX: write_addresses(w, i, out, count); break;
  case K_GATHER:
    w->schedule->places[s->index].by_runs ? gather_by_runs(w, s->index) : gather(w, s->index, count);
    break;
  case K_CHECK: check(w, s->index, count); break;
  case K_REDUCE: reduce(w, s); break;
  case K_SPREAD: spread(w, i, out, count); break;
  case K_VARIABLE: assign(w, s->index, i->args[0], count); break;
  case K_ASSIGN: assign(w, i->args[1], i->args[0], count); break;
  case K_SCATTER: scatter(w, i, count); break;
  case K_STORE: store(w, i); return;
  default:
    if (s->library) {
      call_library(w, s, out, count);
    } else {
      s->loop(count, out, values[i->args[0]], values[i->args[1]], values[i->args[2]], s->uniform);
    }
  }
  if (uniform) repeat_first(w, s->index);
}

// ---- Tiles and bands ----

static bool run_steps(worker *w, int first, int end) {
  const schedule *s = w->schedule;
  for (int at = first; at < end; at++) {
    const tile_step *step = &s->steps[at];
    const instruction *i = instruction_at(w, step->index);
    if (i->code == K_LOOP) {
      if (!memchr(w->values[i->args[0]], true, (size_t)w->tile.points.count)) at = step->other;
    } else if (i->code == K_REPEAT) {
      w->patience -= at - step->other;
      bool is_stopped = __atomic_load_n(interrupt_flag(), __ATOMIC_RELAXED);
      if (w->patience < 0 || is_stopped || w->failure.position != NO_FAILURE) return false;
      at = step->other - 1;
    } else if (i->per_row || !s->rows_are_empty) {
      run_step(w, step);
    }
  }
  return true;
}

static void point_into_operands(worker *w) {
  const schedule *s = w->schedule;
  for (int k = 0; k < s->in_operand_count; k++) {
    int value = s->in_operands[k];
    w->values[value] = first_element(w, instruction_at(w, s->places[value].operand));
  }
}

// Moves on along some axes. Most often the next tile has the same shape, and lies next to this one.
static bool advance(worker *w, int first, int end) {
  const schedule *s = w->schedule;
  int axis = s->moving_axis;
  if (axis >= first && axis < end && w->tile.origin[axis] + 2 * s->tiling.extents[axis] <= w->to[axis]) {
    w->tile.origin[axis] += s->tiling.extents[axis];
    for (int k = 0; k < s->in_operand_count; k++) {
      w->values[s->in_operands[k]] = (char *)w->values[s->in_operands[k]] + s->moves[k];
    }
    return true;
  }
  if (axis < first) return false;
  bool more = tile_advance(&w->tile, &s->tiling, first, end, w->from, w->to);
  point_into_operands(w);
  return more;
}

static void start_box(worker *w, const int64_t *from, const int64_t *to, const row_totals *outside) {
  w->from = from;
  w->to = to;
  w->outside = outside;
  tile_start(&w->tile, &w->schedule->tiling, w->schedule->launch, from, to);
  point_into_operands(w);
}

static void fold_band(worker *w) {
  const schedule *s = w->schedule;
  for (const tile_step *step = s->steps; step < s->steps + s->row_steps; step++) {
    const instruction *i = instruction_at(w, step->index);
    if (i->code == K_REDUCE) reducer_of(w, i)->start(w->tile.rows.count, totals_of(w, step));
  }
  do {
    run_steps(w, 0, s->row_steps);
  } while (advance(w, s->launch->kept, s->launch->space.ndim));
  if (!w->outside) run_steps(w, s->row_steps, s->step_count);
}

bool worker_run(worker *w, const int64_t *from, const int64_t *to, const row_totals *chunk) {
  const schedule *s = w->schedule;
  start_box(w, from, to, chunk);
  do {
    w->patience += w->patience_of_a_tile;
    if (s->launch->kernel->form == FORM_FOLD) {
      fold_band(w);
    } else if (!run_steps(w, 0, s->step_count)) {
      return false;
    }
  } while (advance(w, 0, s->launch->kept));
  return true;
}

void worker_finish(worker *w, const int64_t *from, const int64_t *to, const row_totals *merged) {
  const schedule *s = w->schedule;
  start_box(w, from, to, merged);
  do {
    run_steps(w, s->row_steps, s->step_count);
  } while (advance(w, 0, s->launch->kept));
}

static size_t header_bytes(const schedule *s) {
  return (sizeof(worker) + s->launch->kernel->length * sizeof(void *) + CACHE_LINE - 1) & -(size_t)CACHE_LINE;
}

size_t worker_bytes(const schedule *s) { return header_bytes(s) + s->scratch_bytes; }

void worker_start(worker *w, const schedule *s) {
  w->schedule = s;
  w->scratch = (char *)w + header_bytes(s);
  w->failure = (check_failure){.position = NO_FAILURE};
  w->patience = w->patience_of_a_tile = 0;
  for (int index = 0; index < s->launch->kernel->length; index++) {
    const instruction *i = instruction_at(w, index);
    w->values[index] = w->scratch + s->places[index].offset;
    if (i->code == K_SCALAR || i->code == K_LITERAL) {
      scalar literal = literal_value(i);
      const void *value = i->code == K_SCALAR ? s->addresses[i->slot] : &literal;
      fill_elements(w->values[index], value, dtype_size(i->dtype), BLOCK);
    } else if (s->places[index].home == HOME_PINNED) {
      w->tile = s->first;
      load(w, index, 0);
      if (is_uniform(w, index)) repeat_first(w, index);
    }
  }
}
