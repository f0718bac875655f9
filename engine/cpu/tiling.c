#include "cpu/tiling.h"

#include "cpu/element.h"

#include <stdlib.h>

enum {
  TILE_BYTES = 4096,      // of one value
  ROOMY_FACTOR = 4,       // for kernels that keep next to nothing in registers, and for transposing
  BARE_POINTS = 32 << 10, // for a reduction of an operand that is read in place, which keeps nothing in the cache
  BARE_COLUMNS = 4096,
  LONG_RUN = 256,        // from here on, a tile of one run read in place beats copying several
  LOOPING_POINTS = 128,  // that go round a loop together, until the last is done
  ENOUGH_ROWS = 16,      // to fill vectors across rows, and a cache line
  TRANSPOSED_EXTENT = 32 // along the axis where a transposed operand is adjacent
};

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

// Gives the axes from `first` up to `end` the largest row-major run within `capacity`, and returns its size.
static int64_t fill_axes(tiling *t, const shape *space, int first, int end, int64_t capacity) {
  int64_t size = 1;
  for (int d = end - 1; d >= first; d--) {
    bool whole = space->dims[d] * size <= capacity;
    t->extents[d] = whole ? space->dims[d] : larger(capacity / size, 1);
    size *= t->extents[d];
    if (!whole) capacity = 0;
  }
  return size;
}

// The axis along which some operand lies closer than along the last one, if the tiles are too thin there; or -1.
static int transposed_axis(const tiling *t, const launch *l) {
  int last = l->space.ndim - 1;
  for (const instruction *i = l->kernel->code; i < l->kernel->code + l->kernel->length; i++) {
    if (i->code != K_LOAD && i->code != K_STORE) continue;
    const int64_t *strides = l->operands[i->slot].layout.strides;
    int closest = last;
    for (int d = 0; d < last; d++) {
      if (strides[d] && llabs(strides[d]) < llabs(strides[closest])) closest = d;
    }
    if (closest != last && t->extents[closest] < smaller(l->space.dims[closest], ENOUGH_ROWS)) return closest;
  }
  return -1;
}

// Whether the instruction's operand lies in row-major order over the axes from `first` up to `end`, from a stride of
// `*unit`. That becomes the stride that an axis outside them would have.
static bool lies_in_order(const launch *l, const instruction *i, int first, int end, int64_t *unit) {
  for (int d = end - 1; d >= first; *unit *= l->space.dims[d--]) {
    if (l->operands[i->slot].layout.strides[d] != *unit) return false;
  }
  return true;
}

// Whether a tile of several whole runs along the last axis needs no more copying than a tile of one: each operand has
// its runs end to end, or has only one.
static bool runs_join(const launch *l) {
  int last = l->space.ndim - 1;
  for (const instruction *i = l->kernel->code; i < l->kernel->code + l->kernel->length; i++) {
    if (!instruction_has_operand(i) || i->code == K_SCALAR || i->per_row) continue;
    int64_t unit = 1, moves = 0;
    for (int d = 0; d < last; d++) moves |= l->operands[i->slot].layout.strides[d];
    if (i->code == K_GATHER || (moves && !lies_in_order(l, i, last - 1, last + 1, &unit))) return false;
  }
  return true;
}

// Whether a bare fold's operand lies in the order that the tiles take it.
static bool reduces_in_place(const launch *l, bool across) {
  const instruction *load = l->kernel->code;
  if (!is_bare_fold(l->kernel)) return false;
  while (load->code != K_LOAD || load->per_row) load++;
  int64_t unit = 1;
  if (!across) return lies_in_order(l, load, 0, l->space.ndim, &unit);
  return lies_in_order(l, load, 0, l->kept, &unit) && lies_in_order(l, load, l->kept, l->space.ndim, &unit);
}

bool copies_runs(const launch *l) {
  const kernel *k = l->kernel;
  int last = l->space.ndim - 1;
  if (k->length != 2 || k->code[0].code != K_LOAD || last < 1) return false;
  const operand *from = &l->operands[k->code[0].slot], *to = &l->operands[k->code[1].slot];
  return from->layout.strides[last] == 1 && to->layout.strides[last] == 1;
}

static void cut_map(tiling *t, const launch *l, int64_t capacity) {
  const int64_t *dims = l->space.dims;
  int last = l->space.ndim - 1;
  bool long_runs = last > 0 && dims[last] >= LONG_RUN && !runs_join(l) && !copies_runs(l);
  fill_axes(t, &l->space, 0, last + 1, long_runs ? smaller(capacity, dims[last]) : capacity);
  int other = last > 0 && !l->kernel->scatters && !l->kernel->loops ? transposed_axis(t, l) : -1;
  if (other < 0) return;
  capacity = ROOMY_FACTOR * TILE_BYTES / t->widest;
  fill_axes(t, &l->space, 0, last, 1);
  t->extents[last] = smaller(dims[last], capacity / smaller(dims[other], TRANSPOSED_EXTENT));
  t->extents[other] = smaller(dims[other], capacity / t->extents[last]);
}

// Along a row, a tile takes whole segments, and stays within one chunk.
static void fill_row(tiling *t, const launch *l, const reduction_order *order, int64_t capacity) {
  int last = l->space.ndim - 1;
  int64_t segment = order->lanes ? order->segment : 1, *extents = t->extents;
  fill_axes(t, &l->space, l->kept, last + 1, larger(capacity, smaller(segment, l->space.dims[last])));
  if (extents[last] < l->space.dims[last]) extents[last] -= extents[last] % segment;
  if (!order->chunk || l->space.dims[order->chunk_axis] < 2 * order->chunk) return; // a run-time length may leave one
  int64_t *along_chunks = &extents[order->chunk_axis];
  *along_chunks = smaller(order->chunk, (int64_t)1 << (63 - __builtin_clzll(*along_chunks)));
  for (int d = l->kept; d < order->chunk_axis; d++) extents[d] = 1;
}

static void cut_rows(tiling *t, const launch *l, const reduction_order *order, int64_t capacity) {
  int64_t rows = launch_rows(l), length = launch_row_length(l);
  bool whole_rows = l->kernel->form == FORM_ROWS;
  t->across = !order->lanes && rows >= FEWEST_ROWS_ACROSS && (order->interleaved || length < LONG_RUN);
  int64_t wanted = length >= LONG_RUN ? 1 : capacity / length;
  if (order->interleaved) wanted = whole_rows ? larger(capacity / length, BLOCK) : capacity;
  if (reduces_in_place(l, t->across) && (!t->across || rows <= BARE_COLUMNS)) {
    capacity = BARE_POINTS;
    wanted = t->across ? rows : larger(smaller(BARE_POINTS / length, BARE_COLUMNS), 1);
  }
  int64_t taken = fill_axes(t, &l->space, 0, l->kept, wanted);
  fill_row(t, l, order, whole_rows ? length : capacity / taken);
}

// Also finds the widest dtype.
static int64_t choose_capacity(tiling *t, const launch *l) {
  int computed = 0;
  t->widest = 1;
  for (int index = 0; index < l->kernel->length; index++) {
    const instruction *i = &l->kernel->code[index];
    t->widest = (int)larger(t->widest, dtype_size(i->dtype));
    computed += i->code != K_LOAD && i->code != K_SCALAR && i->code != K_STORE && !i->per_row;
  }
  if (l->kernel->loops) { // a few points may each take long, and need sharing
    return shape_size(&l->space) > (int64_t)LOOPING_POINTS * BLOCK ? LOOPING_POINTS : BLOCK;
  }
  int bytes = computed <= 1 ? ROOMY_FACTOR * TILE_BYTES : computed <= 3 ? 2 * TILE_BYTES : TILE_BYTES;
  return bytes >> __builtin_ctz(t->widest);
}

void tiling_choose(tiling *t, const launch *l, const reduction_order *order) {
  int64_t capacity = choose_capacity(t, l);
  t->across = false;
  if (l->kernel->form == FORM_MAP) {
    cut_map(t, l, capacity);
  } else {
    cut_rows(t, l, order, capacity);
  }
}

static void add_axes(box *b, const tiling *t, int first, int end) {
  for (int d = first; d < end; d++) {
    if (t->extents[d] > 1) b->axes[b->rank++] = d;
  }
}

static void measure(box *b, const int64_t *origin, const tiling *t, const int64_t *to) {
  int count = 1;
  for (int i = b->rank - 1; i >= 0; i--) {
    int d = b->axes[i];
    b->sizes[i] = (int)smaller(t->extents[d], to[d] - origin[d]);
    b->packed[i] = count;
    count *= b->sizes[i];
  }
  b->count = count;
}

static void measure_tile(tile *at, const tiling *t, const int64_t *to) {
  measure(&at->points, at->origin, t, to);
  measure(&at->rows, at->origin, t, to);
}

void tile_start(tile *at, const tiling *t, const launch *l, const int64_t *from, const int64_t *to) {
  for (int d = 0; d < l->space.ndim; d++) at->origin[d] = from[d];
  at->points.rank = at->rows.rank = 0;
  if (l->kernel->form != FORM_MAP) add_axes(&at->rows, t, 0, l->kept);
  if (t->across) add_axes(&at->points, t, l->kept, l->space.ndim);
  add_axes(&at->points, t, 0, t->across ? l->kept : l->space.ndim);
  measure_tile(at, t, to);
}

bool tile_advance(tile *at, const tiling *t, int first, int end, const int64_t *from, const int64_t *to) {
  int d = end - 1;
  for (; d >= first && (at->origin[d] += t->extents[d]) >= to[d]; d--) at->origin[d] = from[d];
  if (first < end) measure_tile(at, t, to);
  return d >= first;
}

int64_t point_position(const int64_t *point, const shape *space, int first, int end) {
  int64_t position = 0;
  for (int d = first; d < end; d++) position = position * space->dims[d] + point[d];
  return position;
}
