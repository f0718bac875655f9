// Matrix products, in one of three ways: tiles in shared memory, blocks in registers for thin results (both in
// shaders/matmul.glsl), and for vectors a fused multiply and sum, which is parallel along k and compensated.
#include "gl/glsl.h"
#include "gl/launch.h"
#include "gl/routines.h"
#include "gl/schedule.h"
#include "gl/tiling.h"
#include "shaders.h"

#include <string.h>

enum { LEFT, RIGHT, OUT, SIDES, FOLD_LENGTH = 5 };
enum {
  LONGEST_K = 4096,   // in one dispatch; adding up such blocks also keeps rounding errors small
  SHORTEST_PART = 256 // of a k that is shared among work groups
};

typedef enum { TILES, BLOCKS } method;

typedef struct {
  int32_t dtype, method;
} subject;

// The axes of the space are the batch's, then m, n and k.
typedef struct {
  dtype dtype;
  shape space;
  operand sides[SIDES];
  const kernel *fold;
  method method;
  program *programs[2];
} product;

// The uniforms of matmul.glsl: vectors with an entry for each side.
typedef struct {
  int32_t m, n, k, accumulate;
  int32_t offsets[SIDES], batch_rank;
  int32_t strides[3][4]; // along m, n and k; the last word is the number of matrices
  int32_t batch[MAX_DIMS][4];
} uniforms;

static int totals_each_way(dtype t, method how) { return how == BLOCKS || dtype_size(t) == 8 ? 4 : 8; }

static bool write_matmul(text *out, const abilities *can, const recipe *r) {
  const subject *what = r->subject;
  dtype t = what->dtype;
  const char *name = dtype_name(t);
  shader s = glsl_begin(out, can, sizeof(uniforms) / 4);
  glsl_need_element(&s, t);
  glsl_need_op(&s, OP_add, t);
  glsl_need_op(&s, OP_multiply, t);
  text_format(out, "#define EACH %d\n#define MULTIPLY_ADD(x, y, z) ", totals_each_way(t, what->method));
  if (is_float(t)) {
    text_add(out, "(x * y + z)\n"); // the driver may fuse them
  } else {
    text_format(out, "add_%s(multiply_%s(x, y), z)\n", name, name);
  }
  glsl_need(&s, matmul_glsl, "registers", t, OP_COUNT);
  glsl_need(&s, matmul_glsl, what->method == TILES ? "tiles" : "blocks", t, OP_COUNT);
  return !s.inexpressible;
}

static int64_t count_batches(const shape *space) { return points_between(space, 0, space->ndim - 3); }

// A tile takes 16 invocations across; a block takes one.
static int64_t count_invocations(const abilities *can, dtype t, method how, const shape *space) {
  int64_t each = totals_each_way(t, how), across = how == TILES ? 16 : 1, down = how == TILES ? can->group / 16 : 1;
  const int64_t *m_n = space->dims + space->ndim - 3;
  return count_batches(space) * round_up(divide_up(m_n[0], each), down) * round_up(divide_up(m_n[1], each), across);
}

// Whether over a quarter of the totals that the method computes are wanted.
static bool is_thrifty(const abilities *can, dtype t, method how, const shape *space) {
  int64_t each = totals_each_way(t, how), results = points_between(space, 0, space->ndim - 1);
  return 4 * results > count_invocations(can, t, how, space) * each * each;
}

// An invocation's work for one step along k. Blocks read their operands straight from the buffers.
static int64_t step_work_of(dtype t, method how) {
  int64_t each = totals_each_way(t, how);
  return each * each + 2 * each * (how == BLOCKS ? ACCESS_WORK : 1);
}

static bool record_tile(batch *b, const product *p, const tiling *tiles) {
  shape tile = tile_shape(tiles);
  int rank = tile.ndim - 3;
  uniforms u = {(int32_t)tile.dims[rank], (int32_t)tile.dims[rank + 1], (int32_t)tile.dims[rank + 2],
                !tile_is_first(tiles, rank + 2), .batch_rank = rank};
  window windows[SIDES];
  for (int side = 0; side < SIDES; side++) {
    const operand *o = &p->sides[side];
    windows[side] = tile_window(b, tiles, o->buffer, dtype_size(p->dtype), &o->layout, &u.offsets[side]);
    for (int d = 0; d < tile.ndim; d++)
      (d < rank ? u.batch[d] : u.strides[d - rank])[side] = tile_stride(tiles, &o->layout, d);
  }
  for (int d = 0; d < rank; d++) u.batch[d][SIDES] = (int32_t)tile.dims[d];
  u.strides[2][SIDES] = (int32_t)count_batches(&tile);
  method how = is_thrifty(b->can, p->dtype, p->method, &tile) ? p->method : BLOCKS; // a window may leave only a sliver
  int64_t invocations = count_invocations(b->can, p->dtype, how, &tile), groups = divide_up(invocations, b->can->group);
  int64_t work = invocations * u.k * step_work_of(p->dtype, how);
  return batch_dispatch(b, &(dispatch){p->programs[how], groups, windows, SIDES, &u.m, sizeof u / 4, p->dtype, work});
}

static bool record_tiled(batch *b, const product *p) {
  tiling tiles = tiling_of(&p->space);
  int ndim = p->space.ndim;
  int64_t affordable = larger(invocation_budget(b->gpu, p->dtype) / step_work_of(p->dtype, BLOCKS), 1);
  int64_t longest = smaller(smaller(LONGEST_K, b->can->loops / 8), affordable);
  tiles.size.dims[ndim - 1] = smaller(p->space.dims[ndim - 1], longest);
  tiling_limit_points(&tiles, ndim, (int64_t)1 << 36);
  int64_t room = window_room(b, b->can->block, dtype_size(p->dtype));
  for (int side = OUT; side >= 0; side--) tiling_limit_span(&tiles, ndim, &p->sides[side].layout, room);
  do {
    if (!record_tile(b, p, &tiles)) return false;
  } while (tile_next(&tiles));
  return true;
}

static bool record_fold(batch *b, product p) {
  launch l = {.kernel = p.fold, .space = p.space, .operands = p.sides};
  launch_normalise(&l, 1U << (p.space.ndim - 1));
  return launch_record(b, &l, ANY_LAYOUT);
}

// The product over `parts` stretches of k, each `length` long, from stretch `first` of those that are `step` apart.
// Its leading axis picks the stretch, and `partial` has a result for each.
static product stretches(const product *p, const operand *partial, int64_t first, int64_t parts, int64_t step,
                         int64_t length) {
  product q = *p;
  int ndim = q.space.ndim++;
  q.sides[OUT] = *partial;
  memmove(q.space.dims + 1, q.space.dims, (size_t)ndim * sizeof *q.space.dims);
  q.space.dims[0] = parts;
  q.space.dims[ndim] = length;
  for (int side = 0; side < SIDES; side++) {
    layout *l = &q.sides[side].layout;
    memmove(l->strides + 1, l->strides, (size_t)ndim * sizeof *l->strides);
    l->strides[0] = side == OUT ? shape_size(&p->space) / p->space.dims[ndim - 1] : l->strides[ndim] * step;
    l->offset += first * l->strides[0];
  }
  return q;
}

// For a small result and a long k. The partial results are summed as their product with ones.
static bool record_split(batch *b, const product *p, int64_t parts) {
  int last = p->space.ndim - 1, size = dtype_size(p->dtype);
  int64_t k = p->space.dims[last], step = divide_up(k, parts), whole = k / step, results = shape_size(&p->space) / k;
  operand partial = {batch_temporary(b, divide_up(k, step) * results * size), .layout = p->sides[OUT].layout};
  buffer *one = partial.buffer ? batch_temporary(b, size) : NULL;
  scalar value = scalar_from_int(p->dtype, 1);
  if (!one || !storage_write(b->gpu, copy_of(one)->storage, &value, size)) return false;
  partial.layout.offset = 0;
  product most = stretches(p, &partial, 0, whole, step, step), rest = stretches(p, &partial, whole, 1, step, k % step);
  if (!record_tiled(b, &most) || (k % step && !record_tiled(b, &rest))) return false;

  product sum = *p;
  sum.space.dims[last] = divide_up(k, step);
  sum.sides[LEFT] = partial;
  sum.sides[LEFT].layout.strides[last] = results;
  sum.sides[RIGHT] = (operand){.buffer = one};
  return record_fold(b, sum);
}

// Merges the batch axes where it can. False if they leave no room for the rest, and one more.
static bool describe(product *p, const array *const sides[SIDES]) {
  int m_axis = sides[OUT]->shape.ndim - 2;
  launch batch_axes = {.kernel = p->fold, .space = sides[OUT]->shape, .operands = p->sides};
  batch_axes.space.ndim = m_axis;
  for (int side = 0; side < SIDES; side++) p->sides[side] = operand_of(sides[side]);
  launch_normalise(&batch_axes, 0);
  p->space = batch_axes.space;
  if (p->space.ndim + 4 > MAX_DIMS) return false;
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

bool matmul_record(batch *b, const array *out, const array *left, const array *right) {
  const dtype t = out->dtype;
  const instruction code[FOLD_LENGTH] = {{K_LOAD, .dtype = t, .slot = LEFT},
                                         {K_LOAD, .dtype = t, .slot = RIGHT},
                                         {K_APPLY, OP_multiply, t, .args = {0, 1}},
                                         {K_REDUCE, REDUCE_SUM, t, true, .args = {2}},
                                         {K_STORE, .dtype = t, .per_row = true, .slot = OUT, .args = {3}}};
  kernel fold = kernel_describe(code, FOLD_LENGTH);
  product p = {.dtype = t, .fold = &fold};
  // Shared memory is the slowest that a software renderer has.
  method best = b->can->wide ? TILES : BLOCKS;
  for (method how = best; how <= BLOCKS; how++) {
    subject what = {t, how};
    recipe r = {.title = "matmul", .write = write_matmul, .subject = &what, .subject_bytes = sizeof what};
    p.programs[how] = program_get(b->gpu, &r);
    if (!p.programs[how]) return false;
  }
  if (!launch_prepare(b, &fold) || !describe(&p, (const array *[]){left, right, out})) return false;

  p.method = is_thrifty(b->can, t, best, &p.space) ? best : BLOCKS;
  if (!is_thrifty(b->can, t, p.method, &p.space)) return record_fold(b, p);
  int64_t parts = busy_invocations(b->can) / 4 / count_invocations(b->can, t, p.method, &p.space);
  parts = smaller(parts, p.space.dims[p.space.ndim - 1] / SHORTEST_PART);
  return parts > 1 ? record_split(b, &p, parts) : record_tiled(b, &p);
}
