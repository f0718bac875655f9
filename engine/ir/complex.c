// Expands the primitives on complex tensors into work on their parts.
#include "ir/complex.h"

#include "base/error.h"
#include "ir/expand.h"

#include <math.h>

static node *joined(const node *model, pair z) {
  if (!z.re || !z.im) return NULL;
  const shape *s = &model->type.shape;
  return node_new(PRIM_COMPLEX, &model->type, 2, (node *[]){ir_broadcast(z.re, s), ir_broadcast(z.im, s)});
}

static pair combine(reducer how, pair a, pair b) { return complex_apply(reducer_op(how), a, b, b); }
static node *choose(node *condition, node *a, node *b) { return ir_apply(OP_where, condition, a, b); }
static node *number_like(const node *x, double value) { return x ? ir_number(x->type.dtype, value) : NULL; }

static node *expand_apply(const node *model, node *const *args) {
  pair operands[3] = {0};
  // These formulas never work on one operand alone, which would be done where that operand is.
  bool mixes = model->op == OP_add || model->op == OP_subtract || model->op == OP_multiply || model->op == OP_where;
  for (int i = 0; i < model->count; i++) {
    node *x = mixes ? args[i] : ir_move(args[i], model->type.device);
    operands[i] = is_complex(args[i]->type.dtype) ? parts_of(x) : (pair){x, NULL};
  }
  if (!complex_can_apply(model->op) && model->op != OP_hypot) {
    return refuse("%s is not defined for complex numbers", ops[model->op].name);
  }
  pair result = complex_apply(model->op, operands[0], operands[1], operands[2]);
  return is_complex(model->type.dtype) ? joined(model, result) : result.re;
}

// A cast to a half may need expanding in its turn.
static node *cast_like(const node *model, node *x) {
  if (!x) return NULL;
  node plain = *model;
  plain.args = &x;
  return node_needs_expanding(&plain, &x) ? ir_expand(&plain, &x) : node_like(&plain, &x);
}

static node *expand_cast(const node *model, node *x) {
  dtype to = model->type.dtype, part = part_dtype(to);
  if (!is_complex(x->type.dtype)) {
    node *real = is_half(x->type.dtype) ? ir_cast(x, VG_FLOAT32) : x;
    return joined(model, (pair){ir_cast(real, part), ir_number(part, 0)});
  }
  pair z = parts_of(x);
  if (is_complex(to)) return joined(model, (pair){cast_to_float(z.re, part), cast_to_float(z.im, part)});
  return cast_like(model, to == VG_BOOL ? ir_binary(OP_logical_or, ir_cast(z.re, to), ir_cast(z.im, to)) : z.re);
}

// ---- Windows ----

// All the parts in a row. A chain of updates stays in that form.
static node *interleaved(node *z) {
  if (!z) return NULL;
  dtype t = part_dtype(z->type.dtype);
  shape row = {1, {2 * node_size(z)}};
  return ir_bitcast(z->prim == PRIM_BITCAST && z->args[0]->type.dtype == t ? z->args[0] : z, t, &row);
}

// Where the window's real parts lie in that row. The imaginary ones are one further on.
static selection real_window(const node *model, node *const *args) {
  selection part = selection_with(model, args);
  part.layout.offset *= 2;
  for (int d = 0; d < part.shape.ndim; d++) part.layout.strides[d] *= 2;
  if (!part.offsets) return part;
  node *offsets = ir_cast(part.offsets, offset_dtype(2 * node_size(args[0])));
  part.offsets = ir_binary(OP_add, offsets, offsets);
  return part;
}

static pair read_pair(node *row, selection part) {
  node *re = ir_gather(row, &part);
  part.layout.offset++;
  return (pair){re, ir_gather(row, &part)};
}

// For each element of the window, `first` combined with all the values that share its address.
static node *by_address(const node *row, const selection *part, double first, node *values, reducer how) {
  node *start = ir_update(ir_empty(&row->type), part, number_like(row, first), REDUCE_LAST);
  return ir_gather(ir_update(start, part, values, how), part);
}

// Magnitudes multiply and angles add. A value that has its address to itself is spared the rounding.
static pair product_by_address(const node *row, const selection *part, pair z) {
  node *size = by_address(row, part, 1, ir_binary(OP_hypot, z.re, z.im), REDUCE_PROD);
  node *angle = by_address(row, part, 0, ir_binary(OP_atan2, z.im, z.re), REDUCE_SUM);
  node *is_alone = ir_with_number(OP_equal, by_address(row, part, 0, number_like(row, 1), REDUCE_SUM), 1);
  return (pair){choose(is_alone, z.re, ir_binary(OP_multiply, size, ir_unary(OP_cos, angle))),
                choose(is_alone, z.im, ir_binary(OP_multiply, size, ir_unary(OP_sin, angle)))};
}

static double worst_for(reducer how) { return how == REDUCE_MAX ? -INFINITY : INFINITY; }

// The imaginary parts of those whose real part is the best one, or that have a NaN.
static node *contenders(pair z, node *best, reducer how) {
  node *contends = ir_binary(OP_logical_or, ir_binary(OP_equal, z.re, best), complex_apply(OP_isnan, z, z, z).re);
  return choose(contends, z.im, number_like(z.im, worst_for(how)));
}

static pair best_by_address(const node *row, const selection *part, pair z, reducer how) {
  node *re = by_address(row, part, worst_for(how), z.re, how);
  return (pair){re, by_address(row, part, worst_for(how), contenders(z, re, how), how)};
}

// Whether z's parts can be expected to lie in one row in memory already.
static bool lies_in_order(const node *z) {
  if (z->prim == PRIM_CONST) return layout_is_row_major(&z->data.layout, &z->type.shape);
  if (z->prim == PRIM_RESHAPE) return lies_in_order(z->args[0]);
  if (z->prim == PRIM_SLICE && z->type.shape.ndim == 1) return z->slice.step[0] == 1 && lies_in_order(z->args[0]);
  return z->prim == PRIM_BITCAST || (z->prim != PRIM_COMPLEX && node_family(z) != FAMILY_VIEW);
}

// Setting or adding to runs of neighbours treats both parts alike, so it is one update of runs twice as long.
static bool updates_whole_runs(const selection *part, const node *values, reducer how) {
  int last = part->shape.ndim - 1;
  return (how == REDUCE_SUM || how == REDUCE_LAST) && !part->offsets && last >= 0 && part->layout.strides[last] == 2 &&
         lies_in_order(values);
}

static node *expand_update(const node *model, node *const *args) {
  node *(*update)(node *, const selection *, node *, reducer) = model->window.in_place ? ir_update_in_place : ir_update;
  node *row = interleaved(args[0]);
  selection part = real_window(model, args);
  reducer how = model->op;
  if (failed()) return NULL;
  if (updates_whole_runs(&part, args[1], how)) {
    part.shape.dims[part.shape.ndim - 1] *= 2;
    part.layout.strides[part.shape.ndim - 1] = 1;
    row = update(row, &part, ir_reshape(interleaved(args[1]), &part.shape), how);
    return ir_bitcast(row, model->type.dtype, &model->type.shape);
  }
  pair values = parts_of(args[1]);
  if (how != REDUCE_SUM && how != REDUCE_LAST) {
    if (part.repeats && how == REDUCE_PROD) values = product_by_address(row, &part, values);
    if (part.repeats && how != REDUCE_PROD) values = best_by_address(row, &part, values, how);
    values = combine(how, read_pair(row, part), values);
    how = REDUCE_LAST;
  }
  for (int i = 0; i < 2; i++, part.layout.offset++) row = update(row, &part, i ? values.im : values.re, how);
  return ir_bitcast(row, model->type.dtype, &model->type.shape);
}

// ---- Reductions and running totals ----

static pair slice_along(pair z, int axis, int64_t first, int64_t count, int64_t stride) {
  if (!z.re) return z;
  int64_t start[MAX_DIMS] = {0}, step[MAX_DIMS];
  shape s = z.re->type.shape;
  for (int d = 0; d < MAX_DIMS; d++) step[d] = d == axis ? stride : 1;
  start[axis] = first;
  s.dims[axis] = count;
  return (pair){ir_slice(z.re, &s, start, step), ir_slice(z.im, &s, start, step)};
}

// Multiplies one half by the other until one element is left.
static pair product_along(pair z, int axis, int64_t length) {
  if (length == 1) return z;
  int64_t half = length / 2;
  pair pairs = combine(REDUCE_PROD, slice_along(z, axis, 0, half, 1), slice_along(z, axis, half, half, 1));
  pair all = product_along(pairs, axis, half);
  return length % 2 ? combine(REDUCE_PROD, all, slice_along(z, axis, length - 1, 1, 1)) : all;
}

static node *expand_reduce(const node *model, node *x) {
  pair z = parts_of(x);
  uint32_t axes = model->axes;
  reducer how = model->op;
  if (how == REDUCE_SUM) return joined(model, (pair){ir_reduce(z.re, axes, how), ir_reduce(z.im, axes, how)});
  if (how == REDUCE_PROD) {
    for (int d = 0; d < x->type.shape.ndim; d++) z = axes >> d & 1 ? product_along(z, d, x->type.shape.dims[d]) : z;
    return joined(model, z);
  }
  reducer order = how == REDUCE_MAX || how == REDUCE_ARGMAX ? REDUCE_MAX : REDUCE_MIN;
  node *re = ir_reduce(z.re, axes, order);
  pair best = {re, ir_reduce(contenders(z, re, order), axes, order)};
  if (how == order) return joined(model, best);
  node *has_nan = complex_apply(OP_isnan, z, z, z).re;
  return ir_reduce(ir_binary(OP_logical_or, has_nan, complex_apply(OP_equal, z, best, best).re), axes, REDUCE_ARGMAX);
}

static pair write_every_other(pair into, int axis, int64_t first, pair values) {
  if (!into.re || !values.re) return (pair){0};
  selection part = selection_whole(&into.re->type.shape);
  part.shape = values.re->type.shape;
  part.layout.offset = first * part.layout.strides[axis];
  part.layout.strides[axis] *= 2;
  return (pair){ir_update(into.re, &part, values.re, REDUCE_LAST), ir_update(into.im, &part, values.im, REDUCE_LAST)};
}

// The totals of neighbouring pairs give every second result, and each of the rest is one step on from one of those.
static pair running(pair z, int axis, int64_t length, reducer how) {
  if (length == 1) return z;
  int64_t pairs = length / 2, rest = (length - 1) / 2;
  pair of_pairs = combine(how, slice_along(z, axis, 0, pairs, 2), slice_along(z, axis, 1, pairs, 2));
  pair second = running(of_pairs, axis, pairs, how), all = write_every_other(z, axis, 1, second);
  pair third = combine(how, slice_along(second, axis, 0, rest, 1), slice_along(z, axis, 2, rest, 2));
  return write_every_other(all, axis, 2, third);
}

static node *expand_cumulate(const node *model, node *x) {
  pair z = parts_of(x);
  int axis = model->axis;
  if (model->op != REDUCE_SUM) return joined(model, running(z, axis, x->type.shape.dims[axis], model->op));
  return joined(model, (pair){ir_cumulate(z.re, axis, REDUCE_SUM), ir_cumulate(z.im, axis, REDUCE_SUM)});
}

// ---- Matrix products ----

// A real matrix of twice the height and width: under each row of b, with its parts interleaved, is that row times i.
static node *as_real_matrix(node *b) {
  int last = b->type.shape.ndim - 1;
  value_type type = b->type;
  type.dtype = part_dtype(type.dtype);
  type.shape.dims[last] *= 4;
  selection part = selection_whole(&type.shape);
  part.shape = b->type.shape;
  part.layout.strides[last] = 2;
  pair z = parts_of(b);
  node *entries[] = {z.re, z.im, ir_unary(OP_negative, z.im), z.re}, *matrix = ir_empty(&type);
  for (int i = 0; i < 4; i++) {
    part.layout.offset = i % 2 + (i < 2 ? 0 : 2 * part.shape.dims[last]);
    matrix = ir_update(matrix, &part, entries[i], REDUCE_LAST);
  }
  type.shape.dims[last] /= 2;
  type.shape.dims[last - 1] *= 2;
  return ir_reshape(matrix, &type.shape);
}

static node *transposed(node *x) {
  int order[MAX_DIMS], ndim = x ? x->type.shape.ndim : 0;
  for (int d = 0; d < ndim; d++) order[d] = d < ndim - 2 ? d : 2 * ndim - 3 - d;
  return ir_permute(x, order);
}

// One real product does it, with the parts of a and of the result where they lie.
static node *multiply_matrices(node *a, node *b) {
  if (!a || !b) return NULL;
  int last = a->type.shape.ndim - 1;
  shape wide = a->type.shape, result = wide;
  wide.dims[last] *= 2;
  result.dims[last] = b->type.shape.dims[last];
  return ir_bitcast(ir_matmul(ir_reshape(interleaved(a), &wide), as_real_matrix(b)), a->type.dtype, &result);
}

// The matrix on the right is rewritten at twice its size, so one that dwarfs the other changes sides.
static node *expand_matmul(node *a, node *b) {
  enum { DWARFS = 8 };
  if (node_size(b) <= DWARFS * node_size(a)) return multiply_matrices(a, b);
  return transposed(multiply_matrices(transposed(b), transposed(a)));
}

node *expand_complex(const node *model, node *const *args) {
  switch (model->prim) {
  case PRIM_APPLY: return expand_apply(model, args);
  case PRIM_CAST: return expand_cast(model, args[0]);
  case PRIM_GATHER: return joined(model, read_pair(interleaved(args[0]), real_window(model, args)));
  case PRIM_UPDATE: return expand_update(model, args);
  case PRIM_REDUCE: return expand_reduce(model, args[0]);
  case PRIM_CUMULATE: return expand_cumulate(model, args[0]);
  default: return expand_matmul(args[0], args[1]);
  }
}
