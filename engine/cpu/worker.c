#include "cpu/worker.h"

enum { CACHE_LINE = 64 };
static const int64_t NO_STRIDES[MAX_DIMS];

static const instruction *instruction_at(const worker *w, int index) {
  return &w->schedule->launch->kernel->code[index];
}

static const box *box_of(const worker *w, const instruction *i) { return i->per_row ? &w->tile.rows : &w->tile.points; }
static bool is_uniform(const worker *w, int value) { return w->schedule->places[value].uniform; }
static void *spare(const worker *w, int which) { return w->scratch + w->schedule->spares[which]; }

// The operand's address at the tile's origin.
static int64_t first_address(const worker *w, const instruction *i) {
  const launch *l = w->schedule->launch;
  const layout *at = &l->operands[i->slot].layout;
  int64_t address = at->offset;
  for (int d = (i->per_row ? l->kept : l->space.ndim) - 1; d >= 0; d--) address += w->tile.origin[d] * at->strides[d];
  return address;
}

static char *first_element(const worker *w, const instruction *i) {
  return w->schedule->bases[i->slot] + first_address(w, i) * dtype_size(i->dtype);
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
  if (box_strides(w, i, strides)) {
    box_addresses(box_of(w, i), addresses, first_address(w, i), strides);
  } else {
    *addresses = first_address(w, i);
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

static void gather(const worker *w, int index, int count) {
  const instruction *i = instruction_at(w, index);
  dtype offset_type = instruction_at(w, i->args[0])->dtype;
  const void *offsets = w->values[i->args[0]];
  if (is_uniform(w, i->args[0])) {
    load(w, index, scalar_to_int(offset_type, scalar_load(offset_type, offsets)));
    return;
  }
  int64_t strides[MAX_DIMS], *addresses = spare(w, 1);
  if (box_strides(w, i, strides)) {
    if (offset_type != VG_INT64) convert(count, spare(w, 0), VG_INT64, offsets, offset_type);
    const int64_t *shifts = offset_type == VG_INT64 ? offsets : spare(w, 0);
    box_addresses(box_of(w, i), addresses, 0, strides);
    for (int64_t at = 0; at < count; at++) addresses[at] += shifts[at];
    offsets = addresses;
  } else if (offset_type != VG_INT64) {
    gather_by_int32(w->values[index], first_element(w, i), offsets, dtype_size(i->dtype), count);
    return;
  }
  gather_elements(w->values[index], first_element(w, i), offsets, dtype_size(i->dtype), count);
}

static int64_t element_position(const worker *w, const instruction *i, int element) {
  const launch *l = w->schedule->launch;
  const box *b = box_of(w, i);
  int64_t point[MAX_DIMS];
  for (int d = 0; d < l->space.ndim; d++) point[d] = i->per_row && d >= l->kept ? 0 : w->tile.origin[d];
  for (int d = 0; d < b->rank; d++) point[b->axes[d]] += element / b->packed[d] % b->sizes[d];
  return point_position(point, &l->space, 0);
}

static void find_failure(worker *w, int index, int count) {
  const instruction *i = instruction_at(w, index);
  if (element_position(w, i, 0) > w->failure.position) return;
  dtype t = instruction_at(w, i->args[0])->dtype;
  const char *value = w->values[i->args[0]];
  for (int at = 0; at < count; at++, value += dtype_size(t)) {
    int64_t unused;
    if (simd->elements->check[t](1, &unused, value, &w->schedule->launch->checks[i->slot])) continue;
    check_failure found = {element_position(w, i, at), index, scalar_to_double(t, scalar_load(t, value))};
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

// In a fold, the band starts and finishes the totals.
static void reduce(const worker *w, const instruction *i, void *out, void *totals) {
  const launch *l = w->schedule->launch;
  const reducer_loops *loops = reducer_of(w, i);
  int rows = w->tile.rows.count, count = w->tile.points.count;
  bool whole_rows = l->kernel->form == FORM_ROWS;
  if (whole_rows) loops->start(rows, totals);
  fold_loop take = w->schedule->tiling.across ? loops->across : loops->along;
  take(rows, totals, in_full(w, i->args[0], count, 0), count / rows,
       point_position(w->tile.origin, &l->space, l->kept));
  if (whole_rows) loops->finish(rows, out, totals);
}

static void call_library(const worker *w, const step *s, void *out, int count) {
  const instruction *i = instruction_at(w, s->index);
  const void *a = in_full(w, i->args[0], count, 0);
  s->library(count, out, a, ops[i->op].arity > 1 ? in_full(w, i->args[1], count, 1) : a);
}

static void repeat_first(const worker *w, int index) {
  fill_elements(w->values[index], w->values[index], dtype_size(instruction_at(w, index)->dtype), BLOCK);
}

static void run_step(worker *w, const step *s, void *totals) {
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
  case K_REDUCE: reduce(w, i, out, totals); break;
  case K_SPREAD: spread(w, i, out, count); break;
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

static void run_steps(worker *w, int first, int end, void *totals) {
  const schedule *s = w->schedule;
  for (const step *next = s->steps + first; next < s->steps + end; next += next->span) {
    if (next->stage) {
      fused_loops loops = (fused_loops)s->launch->native;
      loops(next->stage, w->tile.points.count, w->values, s->masks, next->stage == s->summing ? totals : NULL);
    } else {
      run_step(w, next, totals);
    }
  }
}

static void point_into_operands(worker *w) {
  const schedule *s = w->schedule;
  for (int k = 0; k < s->in_operand_count; k++) {
    int value = s->in_operands[k];
    w->values[value] = first_element(w, instruction_at(w, s->places[value].operand));
  }
}

static void seek(worker *w, int64_t number) {
  tile_seek(&w->tile, &w->schedule->tiling, w->schedule->launch, number);
  point_into_operands(w);
}

// Most often the next tile has the same shape, and lies next to this one.
static void advance(worker *w) {
  const schedule *s = w->schedule;
  int64_t extent = s->tiling.extents[s->moving_axis], *origin = &w->tile.origin[s->moving_axis];
  if (*origin + 2 * extent <= s->launch->space.dims[s->moving_axis]) {
    *origin += extent;
    for (int k = 0; k < s->in_operand_count; k++) {
      w->values[s->in_operands[k]] = (char *)w->values[s->in_operands[k]] + s->moves[k];
    }
    return;
  }
  tile_advance(&w->tile, &s->tiling, s->launch);
  point_into_operands(w);
}

// Starts at the current tile, and stops at the last one that it ran.
static void run_tiles(worker *w, int64_t count, void *totals) {
  for (int64_t done = 0; done < count; done++) {
    if (done) advance(w);
    run_steps(w, 0, w->schedule->row_steps, totals);
  }
}

static const reducer_loops *fold_reducer(const worker *w) {
  return reducer_of(w, instruction_at(w, w->schedule->reduction));
}

static void finish_rows(worker *w, const void *totals) {
  fold_reducer(w)->finish(w->tile.rows.count, w->values[w->schedule->reduction], totals);
  run_steps(w, w->schedule->row_steps, w->schedule->step_count, NULL);
}

void worker_run_bands(worker *w, int64_t first, int64_t end) {
  const schedule *s = w->schedule;
  void *totals = w->scratch + s->totals;
  seek(w, first * s->tiling.band_length);
  if (s->launch->kernel->form != FORM_FOLD) {
    run_tiles(w, end - first, totals);
    return;
  }
  for (int64_t band = first; band < end; band++) {
    if (band > first) advance(w);
    fold_reducer(w)->start(w->tile.rows.count, totals);
    run_tiles(w, s->tiling.band_length, totals);
    finish_rows(w, totals);
  }
}

void worker_fold_tiles(worker *w, int64_t first, int64_t count, void *totals) {
  seek(w, first);
  fold_reducer(w)->start(w->tile.rows.count, totals);
  run_tiles(w, count, totals);
}

void worker_finish_band(worker *w, int64_t band, char *totals, int64_t count, size_t spacing) {
  seek(w, band * w->schedule->tiling.band_length);
  for (int64_t k = 1; k < count; k++) fold_reducer(w)->merge(w->tile.rows.count, totals, totals + k * spacing);
  finish_rows(w, totals);
}

static size_t header_bytes(const schedule *s) {
  return (sizeof(worker) + s->launch->kernel->length * sizeof(void *) + CACHE_LINE - 1) & -(size_t)CACHE_LINE;
}

size_t worker_bytes(const schedule *s) { return header_bytes(s) + s->scratch_bytes; }

void worker_start(worker *w, const schedule *s) {
  w->schedule = s;
  w->scratch = (char *)w + header_bytes(s);
  w->failure = (check_failure){.position = NO_FAILURE};
  for (int index = 0; index < s->launch->kernel->length; index++) {
    const instruction *i = instruction_at(w, index);
    w->values[index] = w->scratch + s->places[index].offset;
    if (i->code == K_SCALAR) {
      fill_elements(w->values[index], &s->launch->operands[i->slot].value, dtype_size(i->dtype), BLOCK);
    } else if (s->places[index].home == HOME_PINNED) {
      w->tile = s->first;
      load(w, index, 0);
      if (is_uniform(w, index)) repeat_first(w, index);
    }
  }
}
