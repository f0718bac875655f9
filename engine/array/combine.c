// Ops that combine many elements: reductions, running totals and matrix products.
#include "array/ops.h"

#include "array/at_hand.h"
#include "array/promote.h"
#include "base/error.h"
#include "base/settings.h"
#include "ir/build.h"
#include "ir/extent.h"
#include "ir/program.h"
#include "run/devices.h"
#include "run/evaluate.h"

#include <inttypes.h>

// Brings x to the dtype that the reduction works in, and picks the reducer for that dtype.
static node *prepare(node *x, vg_reduction how, int asked, reducer *chosen) {
  static const reducer reducers[] = {
      [VG_SUM] = REDUCE_SUM,       [VG_PROD] = REDUCE_PROD,     [VG_MAX] = REDUCE_MAX, [VG_MIN] = REDUCE_MIN,
      [VG_ARGMAX] = REDUCE_ARGMAX, [VG_ARGMIN] = REDUCE_ARGMIN, [VG_ANY] = REDUCE_MAX, [VG_ALL] = REDUCE_MIN};
  dtype t = asked == VG_INFER ? x->type.dtype : (dtype)asked;
  bool totals = how == VG_SUM || how == VG_PROD;
  if (how == VG_ANY || how == VG_ALL) t = VG_BOOL;
  if (asked == VG_INFER && totals && !is_inexact(t)) t = dtypes[t].kind == KIND_UNSIGNED ? VG_UINT64 : VG_INT64;
  *chosen = totals && t == VG_BOOL ? (how == VG_SUM ? REDUCE_MAX : REDUCE_MIN) : reducers[how];
  return array_cast(place_for_work(x, (workload){t, (double)node_size(x), (double)node_size(x)}), t);
}

static node *checked_not_empty(node *x, uint32_t axes, reducer how) {
  for (int d = 0; x && d < x->type.shape.ndim; d++) {
    node *length = axes >> d & 1 ? node_extent(x, d) : NULL;
    if (length) x = ir_limit(x, d, ir_guarded(length, ir_with_number(OP_equal, length, 0), CHECK_NOT_EMPTY, how));
  }
  return x;
}

// Over several axes, a position depends on their run-time lengths. It is the least among those of the best elements.
static node *limited_position(node *x, uint32_t axes, reducer how) {
  if (!x) return NULL;
  const shape *s = &x->type.shape;
  int spanned = 0;
  for (int d = 0; d < s->ndim; d++) spanned += axes >> d & 1 && s->dims[d] > 1;
  if (spanned <= 1) return ir_reduce(x, axes, how);
  dtype t = offset_dtype(node_size(x));
  node *position = ir_integer(t, 0);
  for (int d = 0; d < s->ndim; d++) {
    if (!(axes >> d & 1)) continue;
    layout along = {0};
    along.strides[d] = 1;
    position = ir_binary(OP_multiply, position, ir_cast(ir_length(x, d), t));
    position = ir_binary(OP_add, position, ir_iota(t, s, &along, x->type.device));
  }
  node *is_best = ir_binary(OP_equal, x, ir_reduce(x, axes, how == REDUCE_ARGMAX ? REDUCE_MAX : REDUCE_MIN));
  is_best = ir_binary(OP_logical_or, is_best, ir_unary(OP_isnan, x));
  position = ir_apply(OP_where, is_best, ir_limit_all(position, node_extents(x)), ir_integer(t, node_size(x)));
  return ir_cast(ir_reduce(position, axes, REDUCE_MIN), VG_INT64);
}

node *array_reduce(node *x, vg_reduction how, uint32_t axes, bool keep_axes, bool may_be_empty, bool may_fuse, int t) {
  if (!x) return NULL;
  shape result;
  result.ndim = 0;
  bool over_nothing = false, needs_one = how >= VG_MAX && how <= VG_ARGMIN;
  node *kept[MAX_DIMS];
  for (int d = 0; d < x->type.shape.ndim; d++) {
    bool reduced = axes >> d & 1;
    over_nothing |= reduced && x->type.shape.dims[d] == 0;
    kept[result.ndim] = reduced ? NULL : node_extent(x, d);
    if (keep_axes || !reduced) result.dims[result.ndim++] = reduced ? 1 : x->type.shape.dims[d];
  }
  reducer chosen;
  x = prepare(x, how, t, &chosen);
  if (!x) return NULL;
  if (over_nothing && needs_one) {
    return refuse("there is no %s of no elements (the shape is %s)", reducer_names[chosen],
                  show_shape(&x->type.shape).chars);
  }
  if (over_nothing) {
    return ir_limit_all(ir_full(ir_number(x->type.dtype, how == VG_PROD || how == VG_ALL), &result, x->type.device),
                        kept);
  }
  node *reduced = may_fuse ? NULL : at_hand_reduce(x, axes, chosen, &result);
  if (reduced || failed()) return reduced;
  bool limited = x->extents;
  if (limited && needs_one && !may_be_empty) x = checked_not_empty(x, axes, chosen);
  reduced = (limited && reducer_finds_position(chosen) ? limited_position : ir_reduce)(x, axes, chosen);
  return ir_reshape(reducer_finds_position(chosen) ? ir_with_number(OP_add, reduced, 1) : reduced, &result);
}

node *array_cumulate(node *x, vg_reduction how, int axis, int t) {
  if (how > VG_MIN) return refuse("only a sum, product, maximum or minimum can be kept running");
  reducer chosen;
  x = x ? prepare(x, how, t, &chosen) : NULL;
  return x ? ir_cumulate(x, axis, chosen) : NULL;
}

static shape leading_axes(const shape *s) {
  shape leading = *s;
  leading.ndim = s->ndim > 2 ? s->ndim - 2 : 0;
  return leading;
}

static shape with_matrix(shape batch, int64_t rows, int64_t columns) {
  batch.dims[batch.ndim++] = rows;
  batch.dims[batch.ndim++] = columns;
  return batch;
}

static node *as_matrices(node *x, const shape *batch, int64_t rows, int64_t columns) {
  shape own = with_matrix(leading_axes(&x->type.shape), rows, columns), all = with_matrix(*batch, rows, columns);
  return shape_valid(&all) ? ir_broadcast(ir_reshape(x, &own), &all) : NULL;
}

// Vectors become matrices first, since an inner axis that is cut to size 1 could not be told from a new one.
static bool match_matrices(node **a, node **b) {
  if ((*a)->type.shape.ndim == 1) *a = ir_reshape(*a, &(shape){2, {1, node_size(*a)}});
  if ((*b)->type.shape.ndim == 1) *b = ir_reshape(*b, &(shape){2, {node_size(*b), 1}});
  node *pair[] = {*a, *b};
  if (!ir_match_lengths(2, pair, 2)) return false;
  shape batch = leading_axes(&pair[0]->type.shape), other = leading_axes(&pair[1]->type.shape);
  if (!shape_broadcast(&batch, &batch, &other)) return refuse("the operands' leading axes do not broadcast");
  node *lengths[MAX_DIMS] = {0};
  for (int i = 0; i < 2; i++) {
    const int64_t *matrix = pair[i]->type.shape.dims + pair[i]->type.shape.ndim - 2;
    if (!(pair[i] = as_matrices(pair[i], &batch, matrix[0], matrix[1]))) return false;
    for (int d = 0; d < batch.ndim; d++) lengths[d] = lengths[d] ? lengths[d] : node_extent(pair[i], d);
  }
  *a = ir_limit_all(pair[0], lengths);
  *b = ir_limit_all(pair[1], lengths);
  if (!ir_match_axes(a, batch.ndim + 1, b, batch.ndim)) return false;
  int64_t columns = (*a)->type.shape.dims[batch.ndim + 1], rows = (*b)->type.shape.dims[batch.ndim];
  return columns == rows ||
         refuse("cannot multiply: the inner sizes %" PRId64 " and %" PRId64 " differ", columns, rows);
}

static node *limited_matmul(node *a, node *b, dtype working) {
  bool has_rows = a->type.shape.ndim > 1, has_columns = b->type.shape.ndim > 1;
  node *product = match_matrices(&a, &b) ? ir_cast(a, working) : NULL;
  if (!(product = ir_matmul(product, ir_cast(b, working)))) return NULL;
  const shape *s = &product->type.shape;
  shape result = leading_axes(s);
  if (has_rows) result.dims[result.ndim++] = s->dims[s->ndim - 2];
  if (has_columns) result.dims[result.ndim++] = s->dims[s->ndim - 1];
  return ir_reshape(product, &result);
}

node *array_matmul(node *a, node *b) {
  if (!a || !b) return NULL;
  const shape *const left = &a->type.shape, *const right = &b->type.shape;
  if (left->ndim == 0 || right->ndim == 0)
    return refuse("needs at least one dimension in each operand: use * to scale");
  dtype t = promote_dtypes(a->type.dtype, b->type.dtype), working = t == VG_BOOL ? VG_FLOAT32 : t;
  if (a->extents || b->extents) return ir_cast(limited_matmul(a, b, working), t);
  int64_t m = left->ndim > 1 ? left->dims[left->ndim - 2] : 1, k = left->dims[left->ndim - 1];
  int64_t n = right->ndim > 1 ? right->dims[right->ndim - 1] : 1;
  shape batch = leading_axes(left), other = leading_axes(right);
  bool inner_sizes_agree = k == right->dims[right->ndim > 1 ? right->ndim - 2 : 0];
  if (!inner_sizes_agree || !shape_broadcast(&batch, &batch, &other)) {
    return refuse("cannot multiply the shapes %s and %s: %s", show_shape(left).chars, show_shape(right).chars,
                  inner_sizes_agree ? "their leading axes do not broadcast" : "their inner sizes differ");
  }
  shape result = batch;
  if (left->ndim > 1) result.dims[result.ndim++] = m;
  if (right->ndim > 1) result.dims[result.ndim++] = n;
  if (!shape_valid(&result)) return NULL;

  double size = (double)shape_size(&result), operands = (double)shape_size(left) + (double)shape_size(right);
  a = ir_cast(place_for_work(a, (workload){working, size * (double)k / PRODUCTS_PER_UNIT_OF_WORK, operands + size}),
              working);
  b = ir_cast(b, working);
  node *product = at_hand_matmul(a, b, &result);
  if (product || failed()) return ir_cast(product, t);
  if (other.ndim == 0) { // one matrix on the right: the batch is just more rows
    shape rows = {2, {shape_size(&batch) * m, k}};
    a = ir_reshape(a, &rows);
    m = rows.dims[0];
    batch.ndim = 0;
  }
  if (!a || !b) return NULL;
  return ir_cast(ir_reshape(ir_matmul(as_matrices(a, &batch, m, k), as_matrices(b, &batch, k, n)), &result), t);
}

static node *true_positions_on_host(node *mask, dtype t) {
  array bools = node_array(mask);
  const uint8_t *is_true = array_host(&bools);
  if (!is_true) return NULL;
  int64_t size = node_size(mask), end = size;
  shape found = {1, {0}};
  for (int64_t i = 0; i < size; i++) found.dims[0] += is_true[i];
  while (end > 0 && !is_true[end - 1]) end--;
  void *data;
  node *positions = ir_host_constant(t, &found, &data);
  if (!positions) return NULL;
  // Every position is written and only the true ones kept, since a branch here would be a guess each time.
  for (int64_t i = 0, at = 0; i < end; at += is_true[i++]) {
    if (t == VG_INT32) {
      ((int32_t *)data)[at] = (int32_t)i;
    } else {
      ((int64_t *)data)[at] = i;
    }
  }
  return positions;
}

// Only the count is read back. Each true element adds its position to its own slot, and the false ones add nothing.
static node *true_positions_on_gpu(node *mask, dtype t) {
  shape flat = {1, {node_size(mask)}}, one = {1, {1}};
  mask = ir_reshape(mask, &flat);
  node *running = evaluate(ir_cumulate(ir_cast(mask, t), 0, REDUCE_SUM));
  node *last = ir_slice(running, &one, (int64_t[]){flat.dims[0] - 1}, (int64_t[]){1});
  if (!last) return NULL;
  array last_total = node_array(last);
  scalar total;
  if (!array_first(&last_total, &total)) return NULL;
  shape found = {1, {scalar_to_int(t, total)}};
  int device = mask->type.device;
  node *zero = ir_number(t, 0), *positions = ir_full(zero, &found, device);
  if (found.dims[0] == 0) return positions;
  selection slots = {flat, .offsets = ir_binary(OP_maximum, ir_with_number(OP_subtract, running, 1), zero), true};
  node *values = ir_apply(OP_where, mask, array_count_up(t, flat.dims[0], device), zero);
  return slots.offsets ? ir_update(positions, &slots, values, REDUCE_SUM) : NULL;
}

node *array_true_positions(node *mask, dtype t) {
  if (!mask) return NULL;
  if (mask->owner) {
    return refuse("the result's shape would depend on a traced mask: use vg.where, which keeps the shape");
  }
  if (mask->type.device != DEVICE_CPU && node_size(mask) > 0 && !trace_current()) return true_positions_on_gpu(mask, t);
  int device = mask->type.device;
  mask = evaluate_in_order(mask);
  return mask ? ir_move(true_positions_on_host(mask, t), device) : NULL;
}
