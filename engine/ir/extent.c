// How run-time lengths flow from node to node, and what happens where two of them meet. See extent.h for the rules.
#include "ir/extent.h"

#include "base/error.h"
#include "base/memory.h"
#include "ir/build.h"
#include "ir/program.h"

#include <string.h>

void *refuse_limited(const char *what) {
  return refuse("a range with traced ends has a run-time length, so it cannot be %s: reduce that axis, write it to a "
                "range of a Ref, or use vg.ds(start, size), whose size is fixed",
                what);
}

// ---- Flow ----

static bool add_length(node **lengths, int axis, node *length) {
  if (length && lengths[axis] && lengths[axis] != length) return refuse("internal error: two lengths met unchecked");
  if (length) lengths[axis] = length;
  return true;
}

static bool add_lengths(node **lengths, const node *x) {
  for (int d = 0; x && d < x->type.shape.ndim; d++) {
    if (!add_length(lengths, d, node_extent(x, d))) return false;
  }
  return true;
}

// An axis stays whole if it has the same size, and as many elements before it. Empty axes are passed over.
static int reshaped_axis(const shape *from, int axis, const shape *to) {
  int64_t before = 1, passed = 1;
  for (int d = 0; d < axis; d++) before *= from->dims[d] ? from->dims[d] : 1;
  for (int d = 0; d < to->ndim; d++) {
    if (passed == before && to->dims[d] == from->dims[axis]) return d;
    passed *= to->dims[d] ? to->dims[d] : 1;
  }
  return -1;
}

static bool flow_through_reshape(node **lengths, const node *x, const shape *to) {
  for (int d = 0; d < x->type.shape.ndim; d++) {
    if (!node_extent(x, d)) continue;
    int axis = reshaped_axis(&x->type.shape, d, to);
    if (axis < 0) return refuse_limited("reshaped");
    lengths[axis] = node_extent(x, d);
  }
  return true;
}

static bool flow_through_matmul(node **lengths, const node *a, const node *b) {
  int last = a->type.shape.ndim - 1;
  for (int d = 0; d <= last; d++) {
    lengths[d] = d == last ? NULL : node_extent(a, d);
    if (d != last - 1 && !add_length(lengths, d, node_extent(b, d))) return false;
  }
  return node_extent(a, last) == node_extent(b, last - 1) || refuse("internal error: two lengths met unchecked");
}

static bool find_lengths(node **lengths, const node *n, const node *model) {
  const node *x = n->args[0];
  int ndim = n->type.shape.ndim;
  switch (n->prim) {
  case PRIM_LIMIT:
    add_lengths(lengths, x);
    lengths[model->axis] = n->args[1];
    return true;
  case PRIM_RESHAPE: return flow_through_reshape(lengths, x, &n->type.shape);
  case PRIM_PERMUTE:
    for (int d = 0; d < ndim; d++) lengths[d] = node_extent(x, model->order[d]);
    return true;
  case PRIM_REDUCE:
    for (int d = 0; d < ndim; d++) lengths[d] = model->axes >> d & 1 ? NULL : node_extent(x, d);
    return true;
  case PRIM_MATMUL: return flow_through_matmul(lengths, x, n->args[1]);
  case PRIM_BITCAST:
    if (dtype_size(x->type.dtype) != dtype_size(n->type.dtype))
      return refuse_limited("seen as a dtype of another size");
    return add_lengths(lengths, x);
  case PRIM_UPDATE:
  case PRIM_SET:
  case PRIM_ADDUPDATE: return !x->extents || refuse_limited("used here");
  case PRIM_SWAP: return add_lengths(lengths, n->args[1]);
  case PRIM_REF_VIEW: return true;
  case PRIM_GATHER:
  case PRIM_GET: return x->extents ? refuse_limited("used here") != NULL : add_lengths(lengths, node_offsets(n));
  case PRIM_LOOP: return refuse_limited("carried by a loop");
  case PRIM_NEW: return refuse_limited("made into a Ref");
  case PRIM_PRINT: return refuse_limited("printed");
  default: break;
  }
  if (node_family(n) != FAMILY_POINTWISE && node_family(n) != FAMILY_VIEW) return refuse_limited("used here");
  for (int i = 0; i < n->count; i++) {
    if (!add_lengths(lengths, n->args[i])) return false;
  }
  return true;
}

static bool keep_lengths(node *n, node *const *lengths) {
  bool any = false;
  for (int d = 0; d < n->type.shape.ndim; d++) any |= lengths[d] != NULL;
  if (!any) return true;
  if (!(n->extents = mem_new(extents, 1))) return false;
  memcpy(n->extents->lengths, lengths, (size_t)n->type.shape.ndim * sizeof(node *));
  return true;
}

bool extents_flow(node *n, const node *model) {
  node *lengths[MAX_DIMS] = {0};
  return find_lengths(lengths, n, model) && keep_lengths(n, lengths);
}

bool extents_hold(node *view, node *const *lengths) {
  if (lengths && !keep_lengths(view, lengths)) return false;
  for (int d = 0; d < view->type.shape.ndim; d++) {
    if (node_extent(view, d)) node_retain(node_extent(view, d));
  }
  return true;
}

void extents_free(node *n) {
  for (int d = 0; n->prim == PRIM_REF_VIEW && d < n->type.shape.ndim; d++) node_release(node_extent(n, d));
  mem_free(n->extents);
  n->extents = NULL;
}

// ---- Builders ----

node *ir_limit(node *x, int axis, node *length) {
  if (!x || !length) return NULL;
  if (node_extent(x, axis) == length) return x;
  node model = {.prim = PRIM_LIMIT, .count = 2, .type = x->type, .axis = axis};
  return node_like(&model, (node *[]){x, length});
}

node *ir_limit_all(node *x, node *const *lengths) {
  for (int d = 0; x && lengths && d < x->type.shape.ndim; d++) {
    if (lengths[d]) x = ir_limit(x, d, lengths[d]);
  }
  return x;
}

node *ir_widened(node *x) {
  if (!x || !x->extents) return x;
  shape wide = x->type.shape;
  for (int d = 0; d < wide.ndim; d++) wide.dims[d] += wide.dims[d] == 1 && node_extent(x, d);
  return ir_broadcast(x, &wide);
}

node *ir_padded(node *x) {
  if (!x || !x->extents) return x;
  if (x->extents->padded) return x->extents->padded;
  selection whole = selection_whole(&x->type.shape);
  program *inner = trace_switch(x->owner);
  node *padded = ir_update(ir_empty(&x->type), &whole, x, REDUCE_LAST);
  trace_switch(inner);
  if (padded && padded->owner) x->extents->padded = padded; // which keeps it alive
  return padded;
}

// ---- Lengths that meet ----

node *ir_length(const node *x, int axis) {
  return node_extent(x, axis) ? node_extent(x, axis) : ir_integer(VG_INT64, x->type.shape.dims[axis]);
}

node *ir_guarded(node *x, node *fault, check_purpose purpose, int detail) {
  return x ? ir_binary(OP_add, x, ir_check(fault, x->type.dtype, &(range_check){.purpose = purpose, .axis = detail}))
           : NULL;
}

// Whether two single values are the same formula of the same things. It gives up when the budget of steps is spent.
static bool plainly_equal(const node *a, const node *b, int *budget) {
  a = node_captured_from(a);
  b = node_captured_from(b);
  if (a == b) return true;
  if (--*budget < 0 || a->prim != b->prim || a->op != b->op || a->type.dtype != b->type.dtype) return false;
  if (a->type.shape.ndim > 0 || b->type.shape.ndim > 0) return false;
  scalar first, second;
  if (node_is_uniform(a, &first) && node_is_uniform(b, &second)) return first.int64 == second.int64;
  bool equal = a->prim == PRIM_APPLY || a->prim == PRIM_CAST ||
               (a->prim == PRIM_CHECK && memcmp(&a->check, &b->check, offsetof(range_check, purpose)) == 0);
  for (int i = 0; equal && i < a->count; i++) equal = plainly_equal(a->args[i], b->args[i], budget);
  return equal;
}

node *ir_common_length(node *a, node *b) {
  int budget = 500;
  if (!a || !b) return NULL;
  if (plainly_equal(a, b, &budget)) return a;
  node *difference = ir_binary(OP_subtract, a, b);
  return ir_guarded(ir_binary(OP_minimum, a, b), difference, CHECK_LENGTHS, 0);
}

node *ir_shorten(node *x, int axis, int64_t size, node *length) {
  if (!(x = ir_limit(x, axis, length))) return NULL;
  shape cut = x->type.shape;
  int64_t start[MAX_DIMS] = {0}, step[MAX_DIMS];
  for (int d = 0; d < MAX_DIMS; d++) step[d] = 1;
  cut.dims[axis] = size;
  return ir_slice(x, &cut, start, step);
}

// `axes` has -1 for a value that takes no part.
static bool match(int count, node **values, const int *axes) {
  node *length = NULL;
  int64_t size = INT64_MAX;
  for (int i = 0; i < count; i++) {
    if (axes[i] < 0) continue;
    node *own = ir_length(values[i], axes[i]);
    if (!(length = length ? ir_common_length(length, own) : own)) return false;
    if (values[i]->type.shape.dims[axes[i]] < size) size = values[i]->type.shape.dims[axes[i]];
  }
  for (int i = 0; i < count; i++) {
    if (axes[i] >= 0 && !(values[i] = ir_shorten(values[i], axes[i], size, length))) return false;
  }
  return true;
}

bool ir_match_axes(node **a, int a_axis, node **b, int b_axis) {
  if (!*a || !*b) return false;
  node *pair[] = {*a, *b};
  if ((node_extent(*a, a_axis) || node_extent(*b, b_axis)) && !match(2, pair, (int[]){a_axis, b_axis})) return false;
  *a = pair[0];
  *b = pair[1];
  return true;
}

bool ir_match_lengths(int count, node **values, int spared) {
  bool any = false, ok = true;
  for (int i = 0; i < count; i++) {
    if (!values[i]) return false;
    any |= values[i]->extents != NULL;
  }
  if (!any) return true;
  int *axes = mem_new(int, count);
  for (int from_end = spared + 1; axes && ok && from_end <= MAX_DIMS; from_end++) {
    bool limited = false;
    for (int i = 0; i < count; i++) {
      int axis = values[i]->type.shape.ndim - from_end;
      bool has_length = axis >= 0 && node_extent(values[i], axis);
      axes[i] = has_length || (axis >= 0 && values[i]->type.shape.dims[axis] != 1) ? axis : -1;
      limited |= has_length;
    }
    ok = !limited || match(count, values, axes);
  }
  mem_free(axes);
  return axes && ok;
}
