// Matrix products, in one of three ways: tiles in shared memory, blocks in registers for small results (both in
// shaders/matmul.glsl), and for vectors a fused multiply and sum, which is parallel along k and compensated. All three
// widen a narrow operand as they read it. Only the program that a product runs is built.
#include "gl/launch.h"
#include "gl/matmul_shader.h"
#include "gl/routines.h"
#include "gl/schedule.h"
#include "gl/tiling.h"

#include <stdlib.h>

enum {
  LONGEST_K = 4096,          // of one total in one dispatch; adding up such stretches also keeps rounding errors small
  ENOUGH_GROUPS = 128,       // one for each unit of a large GPU
  FEW_ROWS = 16,             // a product with no more is limited by reading the other operand
  WORTH_COMPILING = 1 << 24, // multiply-adds from which vector loads repay a program of their own
};

// The first that suits a product is taken.
static const patch TILES[] = {{4, 32, 4}, {FEW_ROWS, 32, 4}, {128, 128, 8}, {64, 64, 4}, {32, 32, 4}};
static const patch BLOCK = {4, 4, 4};

// The axes of the space are the batch's, then m, n and k.
typedef struct {
  shape space;
  operand sides[SIDES];
  dtype dtypes[SIDES];
  patch patch;
  int64_t parts; // of k. Each has a result of its own in sides[OUT], one after another.
} product;

typedef struct {
  int64_t batches, m, n, k;
} sizes;

static sizes sizes_of(const shape *space) {
  const int64_t *last = space->dims + space->ndim - 3;
  return (sizes){points_between(space, 0, space->ndim - 3), last[0], last[1], last[2]};
}

static int64_t count_results(sizes s) { return s.batches * s.m * s.n; }
static int64_t count_patches(patch p, sizes s) {
  return s.batches * divide_up(s.m, p.rows) * divide_up(s.n, p.columns);
}
static int64_t count_totals(patch p, sizes s) { return count_patches(p, s) * p.rows * p.columns; }

// ---- Choosing ----

// The GPUs that have only GLES are small: 8 by 8 totals spill from their registers, and 8-byte tiles may not fit.
static bool can_hold(const abilities *can, dtype t, patch tile) {
  int most_each = dtype_size(t) == 8 ? (can->es ? 0 : 4) : (can->es ? 4 : 8);
  return tile.each <= most_each && tile.rows * tile.columns <= can->group * tile.each * tile.each;
}

// A larger tile reads less for each multiply-add, which pays if there are enough of them, and they are mostly wanted.
static bool suits(const abilities *can, patch tile, sizes s) {
  if (2 * s.k < tile_depth(can, tile) || s.n <= FEW_ROWS) return false;
  if (tile.rows < tile.columns) return s.m <= tile.rows;
  if (tile.columns == 32) return true;
  int64_t groups = count_patches(tile, s) * larger(s.k / 1024, 1); // a long k can be cut
  return groups >= ENOUGH_GROUPS && 4 * count_results(s) >= 3 * count_totals(tile, s);
}

// Shared memory is the slowest that a software renderer has.
static patch patch_for(const abilities *can, dtype t, sizes s) {
  for (size_t i = 0; can->wide && i < sizeof TILES / sizeof *TILES; i++) {
    if (can_hold(can, t, TILES[i]) && suits(can, TILES[i], s)) return TILES[i];
  }
  return BLOCK;
}

// A small result leaves the device idle unless k is cut, which costs a second dispatch to add up the parts.
static int64_t parts_for(const batch *b, const product *p) {
  const abilities *can = b->can;
  sizes s = sizes_of(&p->space);
  int64_t invocations = count_patches(p->patch, s) * (patch_is_block(p->patch) ? 1 : can->group);
  int64_t wanted = busy_invocations(can) / (p->patch.rows < p->patch.columns ? 1 : 4); // to have enough reads under way
  int64_t parts = smaller(wanted / invocations, can->wide ? divide_up(s.k, 128) : s.k / 256);
  parts = smaller(parts, window_room(b, can->block, dtype_size(p->dtypes[OUT])) / count_results(s));
  return s.k < 512 ? 1 : larger(parts, 1);
}

// ---- Tiles and blocks ----

// An invocation's work for one step along k. Blocks read their operands straight from the buffers.
static int64_t step_work_of(patch p) { return p.each * p.each + 2 * p.each * (patch_is_block(p) ? ACCESS_WORK : 1); }

static program *program_for(batch *b, const product *p, const matmul_uniforms *u) {
  matmul_subject what = {p->patch, .dtypes = {p->dtypes[LEFT], p->dtypes[RIGHT], p->dtypes[OUT]}};
  recipe r = matmul_recipe(&what);
  for (int side = LEFT; side < OUT && !patch_is_block(p->patch); side++) {
    int32_t along = u->k_strides[side], across = side == LEFT ? u->m_strides[side] : u->n_strides[side];
    bool along_k = along && (!across || abs(along) < abs(across));
    what.along_k[side] = along_k;
    int32_t starts = u->offsets[side] | (along_k ? across : along);
    for (int d = 0; d < u->batch_rank; d++) starts |= u->batch[d].strides[side];
    if ((along_k ? along : across) == 1 && starts % 4 == 0) r.variant.flat[0] |= 1U << side;
  }
  r.make_do = shape_size(&p->space) < WORTH_COMPILING;
  return program_get(b->gpu, &r);
}

// Records the box of the space that `boxes` is at.
static bool record_box(batch *b, const product *p, const tiling *boxes) {
  shape box = tile_shape(boxes);
  sizes s = sizes_of(&box);
  int rank = box.ndim - 3;
  int64_t part_results = count_results(sizes_of(&p->space));
  bool block = patch_is_block(p->patch);
  matmul_uniforms u = {.m = (int32_t)s.m,
                       .n = (int32_t)s.n,
                       .k = (int32_t)s.k,
                       .accumulate = !tile_is_first(boxes, rank + 2),
                       .batch_rank = rank + 1,
                       .part_length =
                           (int32_t)round_up(divide_up(s.k, p->parts), block ? 1 : tile_depth(b->can, p->patch)),
                       .parts = (int32_t)p->parts,
                       .batches = (int32_t)(s.batches * p->parts)};
  window windows[SIDES];
  for (int side = 0; side < SIDES; side++) {
    const operand *o = &p->sides[side];
    windows[side] = tile_window(b, boxes, o->buffer, dtype_size(p->dtypes[side]), &o->layout, &u.offsets[side]);
    for (int d = 0; d < rank; d++) u.batch[d].strides[side] = tile_stride(boxes, &o->layout, d);
    u.m_strides[side] = tile_stride(boxes, &o->layout, rank);
    u.n_strides[side] = tile_stride(boxes, &o->layout, rank + 1);
    u.k_strides[side] = tile_stride(boxes, &o->layout, rank + 2);
  }
  for (int d = 0; d < rank; d++) u.batch[d].size = (int32_t)box.dims[d];
  u.batch[rank].size = u.parts;
  if (p->parts > 1) {
    u.batch[rank].strides[OUT] = (int32_t)part_results;
    u.offsets[OUT] = (int32_t)tile_offset(boxes, &p->sides[OUT].layout);
    windows[OUT] = batch_whole(b, p->sides[OUT].buffer);
  }
  program *shader = program_for(b, p, &u);
  int64_t patches = count_patches(p->patch, s) * p->parts, groups = block ? divide_up(patches, b->can->group) : patches;
  int64_t work = count_totals(p->patch, s) / p->patch.each / p->patch.each * s.k * step_work_of(p->patch);
  work += count_results(s) * p->parts * ACCESS_WORK;
  return shader &&
         batch_dispatch(b, &(dispatch){shader, groups, windows, SIDES, &u.m, sizeof u / 4, p->dtypes[OUT], work});
}

static bool record_boxes(batch *b, const product *p, tiling boxes) {
  int64_t affordable = invocation_budget(b->gpu, p->dtypes[OUT]) / step_work_of(p->patch) / 4 * 4;
  int64_t longest = smaller(smaller(LONGEST_K, b->can->loops / 8), larger(affordable, 4));
  int64_t *k = &boxes.size.dims[boxes.size.ndim - 1];
  *k = smaller(*k, longest * p->parts);
  do {
    if (!record_box(b, p, &boxes)) return false;
  } while (tile_next(&boxes));
  return true;
}

// The largest boxes of the space whose operands each fit a window.
static tiling boxes_for(const batch *b, const product *p) {
  tiling boxes = tiling_of(&p->space);
  for (int side = OUT; side >= 0; side--) {
    int64_t room = window_room(b, b->can->block, dtype_size(p->dtypes[side]));
    tiling_limit_span(&boxes, p->space.ndim, &p->sides[side].layout, room);
  }
  return boxes;
}

// ---- Folds ----

// Sums over the last axis of `space`.
static bool record_sum(batch *b, const instruction *code, int length, const shape *space, operand *operands,
                       launch_style style) {
  kernel k = kernel_describe(code, length);
  launch l = {.kernel = &k, .space = *space, .operands = operands};
  launch_normalise(&l, 1U << (space->ndim - 1));
  return launch_record(b, &l, style);
}

static bool record_fold(batch *b, product p) {
  enum { MOST_INSTRUCTIONS = 9 };
  instruction code[MOST_INSTRUCTIONS];
  const dtype t = p.dtypes[OUT];
  uint16_t length = 0, factors[OUT];
  for (int side = LEFT; side < OUT; side++) {
    dtype from = p.dtypes[side];
    code[length] = (instruction){K_LOAD, .dtype = from, .slot = (uint16_t)side};
    for (factors[side] = length++; from != t; factors[side] = length++) {
      from = is_half(from) ? VG_FLOAT32 : t;
      code[length] = (instruction){K_CAST, .dtype = from, .args = {factors[side]}};
    }
  }
  code[length] = (instruction){K_APPLY, OP_multiply, t, .args = {factors[LEFT], factors[RIGHT]}};
  code[length + 1] = (instruction){K_REDUCE, REDUCE_SUM, t, true, .args = {length}};
  code[length + 2] = (instruction){K_STORE, .dtype = t, .per_row = true, .slot = OUT, .args = {length + 1}};
  return record_sum(b, code, length + 3, &p.space, p.sides, BEST_LAYOUT);
}

static bool record_in_parts(batch *b, product p, const tiling *boxes) {
  const dtype t = p.dtypes[OUT];
  int64_t results = count_results(sizes_of(&p.space));
  operand partial = {batch_temporary(b, p.parts * results * dtype_size(t)), .layout = p.sides[OUT].layout};
  partial.layout.offset = 0;
  operand operands[] = {partial, p.sides[OUT]};
  p.sides[OUT] = partial;
  if (!partial.buffer || !record_boxes(b, &p, *boxes)) return false;
  const instruction code[] = {{K_LOAD, .dtype = t, .slot = 0},
                              {K_REDUCE, REDUCE_SUM, t, true, .args = {0}},
                              {K_STORE, .dtype = t, .per_row = true, .slot = 1, .args = {1}}};
  p.space.dims[p.space.ndim - 1] = p.parts;
  operands[0].layout.strides[p.space.ndim - 1] = results;
  return record_sum(b, code, sizeof code / sizeof *code, &p.space, operands, ANY_LAYOUT);
}

// ---- The whole product ----

// Merges the batch axes where it can. False if they leave no room for the rest.
static bool describe(product *p, const array *const sides[SIDES]) {
  int m_axis = sides[OUT]->shape.ndim - 2;
  const instruction code[] = {{K_LOAD, .slot = LEFT}, {K_LOAD, .slot = RIGHT}, {K_STORE, .slot = OUT}};
  kernel touching = kernel_describe(code, SIDES);
  launch batch_axes = {.kernel = &touching, .space = sides[OUT]->shape, .operands = p->sides};
  batch_axes.space.ndim = m_axis;
  for (int side = 0; side < SIDES; side++) {
    p->sides[side] = operand_of(sides[side]);
    p->dtypes[side] = sides[side]->dtype;
  }
  launch_normalise(&batch_axes, 0);
  p->space = batch_axes.space;
  if (p->space.ndim + 3 > MAX_DIMS) return false;
  // Which of a side's two matrix axes m, n and k are; -1 for neither.
  static const int own_axis[SIDES][3] = {[LEFT] = {0, -1, 1}, [RIGHT] = {-1, 1, 0}, [OUT] = {0, 1, -1}};
  for (int axis = 0; axis < 3; axis++, p->space.ndim++) {
    for (int side = 0; side < SIDES; side++) {
      int own = own_axis[side][axis];
      p->sides[side].layout.strides[p->space.ndim] = own < 0 ? 0 : sides[side]->layout.strides[m_axis + own];
      if (own >= 0) p->space.dims[p->space.ndim] = sides[side]->shape.dims[m_axis + own];
    }
  }
  return true;
}

// The same product, as the transpose of the transposes' product.
static product mirrored(const product *p) {
  product q = *p;
  int m = p->space.ndim - 3, n = m + 1;
  q.space.dims[m] = p->space.dims[n];
  q.space.dims[n] = p->space.dims[m];
  for (int side = 0; side < SIDES; side++) {
    int from = side == OUT ? OUT : RIGHT - side;
    q.dtypes[side] = p->dtypes[from];
    q.sides[side] = p->sides[from];
    q.sides[side].layout.strides[m] = p->sides[from].layout.strides[n];
    q.sides[side].layout.strides[n] = p->sides[from].layout.strides[m];
  }
  return q;
}

// Replaces a float16 operand by a copy in float32.
static bool record_widening(batch *b, product *p, int side) {
  shape own = p->space;
  for (int d = 0; d < own.ndim; d++) own.dims[d] = p->sides[side].layout.strides[d] ? own.dims[d] : 1;
  operand wide = {batch_temporary(b, shape_size(&own) * 4), .layout = layout_row_major(&own)};
  for (int d = 0; d < own.ndim; d++) wide.layout.strides[d] *= own.dims[d] > 1;
  const instruction code[] = {{K_LOAD, .dtype = VG_FLOAT16, .slot = 0},
                              {K_CAST, .dtype = VG_FLOAT32, .args = {0}},
                              {K_STORE, .dtype = VG_FLOAT32, .slot = 1, .args = {1}}};
  kernel k = kernel_describe(code, sizeof code / sizeof *code);
  launch l = {.kernel = &k, .space = own, .operands = (operand[]){p->sides[side], wide}};
  launch_normalise(&l, 0);
  p->sides[side] = wide;
  p->dtypes[side] = VG_FLOAT32;
  return wide.buffer && launch_record(b, &l, BEST_LAYOUT);
}

bool matmul_record(batch *b, const array *out, const array *left, const array *right) {
  product p = {0};
  if (!describe(&p, (const array *[]){left, right, out})) return false;
  sizes s = sizes_of(&p.space);
  if (4 * count_results(s) <= count_totals(BLOCK, s)) return record_fold(b, p);
  // Blocks widen an element each time that they read it, and float16 takes a software renderer a dozen instructions.
  for (int side = LEFT; side < OUT && !b->can->wide; side++) {
    bool read_often = (side == LEFT ? s.n : s.m) >= 128;
    if (p.dtypes[side] == VG_FLOAT16 && read_often && !record_widening(b, &p, side)) return false;
  }
  // The large operand of a thin product is read once if the few lines are a tile's rows, or the columns of blocks.
  if (smaller(s.m, s.n) <= FEW_ROWS && (b->can->wide ? s.n < s.m : s.m < s.n)) p = mirrored(&p);
  tiling boxes = boxes_for(b, &p);
  p.patch = patch_for(b->can, out->dtype, sizes_of(&boxes.size));
  p.parts = parts_for(b, &p);
  return p.parts > 1 ? record_in_parts(b, p, &boxes) : record_boxes(b, &p, boxes);
}
