// The primitives that only give their argument's elements new addresses.
#include "ir/build.h"

static bool bitcast_layout(const node *view, const layout *source, layout *result) {
  const value_type *from = &view->args[0]->type, *to = &view->type;
  int64_t old_size = dtype_size(from->dtype), new_size = dtype_size(to->dtype), start = source->offset * old_size;
  if (old_size == new_size) {
    *result = *source;
    return true;
  }
  if (!layout_is_row_major(source, &from->shape) || start % new_size) return false;
  *result = layout_row_major(&to->shape);
  result->offset = start / new_size;
  return true;
}

bool view_layout(const node *view, const layout *source, layout *result) {
  const shape *from = &view->args[0]->type.shape, *to = &view->type.shape;
  if (view->prim == PRIM_RESHAPE) return layout_reshape(result, to, source, from);
  if (view->prim == PRIM_BITCAST) return bitcast_layout(view, source, result);
  result->offset = view->prim == PRIM_PART ? 2 * source->offset + view->op : source->offset;
  for (int d = 0; d < to->ndim; d++) {
    int64_t stride = source->strides[view->prim == PRIM_PERMUTE ? view->order[d] : d];
    if (view->prim == PRIM_BROADCAST && from->dims[d] == 1) stride = 0;
    if (view->prim == PRIM_PART) stride *= 2;
    if (view->prim == PRIM_SLICE) {
      result->offset += view->slice.start[d] * stride;
      stride *= view->slice.step[d];
    }
    result->strides[d] = stride;
  }
  return true;
}

bool node_is_view_of(const node *n, const node *source) {
  while (n != source && node_family(n) == FAMILY_VIEW) n = n->args[0];
  return n == source;
}

bool reshape_reorders(const node *n) {
  if (n->prim != PRIM_RESHAPE || n->args[0]->prim != PRIM_PERMUTE) return false;
  layout own = layout_row_major(&n->args[0]->args[0]->type.shape), turned, reshaped;
  view_layout(n->args[0], &own, &turned);
  return !view_layout(n, &turned, &reshaped);
}

// A view is drafted on the stack, since that of a constant is just another constant.
static void draft(node *view, primitive prim, node *x, const shape *to) {
  view->prim = prim;
  view->op = 0;
  view->count = 1;
  view->args = view->few_args;
  view->args[0] = x;
  view->type = x->type;
  view->type.weak = STRONG;
  view->type.shape = *to;
}

static node *finish(const node *view) {
  const node *x = view->args[0];
  layout moved;
  if (x->prim != PRIM_CONST || !view_layout(view, &x->data.layout, &moved)) return node_like(view, view->args);
  node *n = ir_constant(&(array){x->data.buffer, view->type.dtype, view->type.shape, moved}, view->type.device);
  if (n) n->formula |= x->formula;
  return n;
}

node *ir_reshape(node *x, const shape *to) {
  if (x && x->prim == PRIM_RESHAPE && !shape_equal(&x->type.shape, to)) x = x->args[0];
  if (!x || shape_equal(&x->type.shape, to)) return x;
  node view;
  draft(&view, PRIM_RESHAPE, x, to);
  return finish(&view);
}

node *ir_permute(node *x, const int *order) {
  if (!x) return NULL;
  node view;
  draft(&view, PRIM_PERMUTE, x, &x->type.shape);
  bool moves = false;
  for (int d = 0; d < x->type.shape.ndim; d++) {
    view.type.shape.dims[d] = x->type.shape.dims[order[d]];
    view.order[d] = order[d];
    moves |= order[d] != d;
  }
  return moves ? finish(&view) : x;
}

// Every number beside a tensor comes this way, so it is spared the node for its reshape.
static node *spread_constant(const node *x, const shape *to) {
  node *n =
      ir_constant(&(array){x->data.buffer, x->type.dtype, *to, {.offset = x->data.layout.offset}}, x->type.device);
  if (n) n->formula |= x->formula;
  return n;
}

node *ir_broadcast(node *x, const shape *to) {
  if (!x || shape_equal(&x->type.shape, to)) return x;
  if (x->prim == PRIM_CONST && x->type.shape.ndim == 0) return spread_constant(x, to);
  shape padded = {.ndim = to->ndim};
  int added = to->ndim - x->type.shape.ndim;
  for (int d = 0; d < to->ndim; d++) padded.dims[d] = d < added ? 1 : x->type.shape.dims[d - added];
  x = ir_reshape(x, &padded);
  if (!x || shape_equal(&padded, to)) return x;
  node view;
  draft(&view, PRIM_BROADCAST, x, to);
  return finish(&view);
}

node *ir_slice(node *x, const shape *to, const int64_t *start, const int64_t *step) {
  if (!x) return NULL;
  node view;
  draft(&view, PRIM_SLICE, x, to);
  bool moves = !shape_equal(&x->type.shape, to);
  for (int d = 0; d < to->ndim; d++) {
    view.slice.start[d] = to->dims[d] ? start[d] : 0;
    view.slice.step[d] = to->dims[d] > 1 ? step[d] : 1;
    moves |= view.slice.step[d] != 1;
  }
  return moves ? finish(&view) : x;
}

node *ir_bitcast(node *x, dtype t, const shape *to) {
  if (!x || x->type.dtype == t) return ir_reshape(x, to);
  node view;
  draft(&view, PRIM_BITCAST, x, dtype_size(t) == dtype_size(x->type.dtype) ? &x->type.shape : to);
  view.type.dtype = t;
  return ir_reshape(finish(&view), to);
}

bool ir_shows_parts(const node *z) {
  enum { MOST_VIEWS = 8 };
  if (z->extents) return false;
  for (int i = 0; i < MOST_VIEWS && node_family(z) == FAMILY_VIEW; i++, z = z->args[0]) {
    if (z->prim == PRIM_BITCAST || z->prim == PRIM_STOP) return false;
  }
  return z->prim == PRIM_COMPLEX;
}

node *ir_part(node *z, complex_part which) {
  if (!z) return NULL;
  if (z->prim == PRIM_COMPLEX && !z->extents) return ir_move(z->args[which], z->type.device);
  bool through = ir_shows_parts(z);
  node view, *source = through ? ir_part(z->args[0], which) : z;
  if (!source) return NULL;
  draft(&view, through ? z->prim : PRIM_PART, source, &z->type.shape);
  view.type.dtype = part_dtype(z->type.dtype);
  view.type.device = z->type.device;
  if (through) view.slice = z->slice;
  if (!through) view.op = which;
  return finish(&view);
}

node *ir_move(node *x, int device) {
  if (!x || x->type.device == device) return x;
  node view;
  draft(&view, PRIM_MOVE, x, &x->type.shape);
  view.type.device = (int16_t)device;
  return finish(&view);
}

static node *stop(node *x, bool round_trip) {
  if (!x || !x->owner) return x;
  node view;
  draft(&view, PRIM_STOP, x, &x->type.shape);
  view.type.weak = x->type.weak;
  view.round_trip = round_trip;
  return finish(&view);
}

node *ir_stop_gradient(node *x) { return stop(x, false); }
node *ir_round_trip(node *x) { return stop(x, true); }
