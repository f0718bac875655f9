// Ops that rearrange elements, and the checks on their arguments that Ref views share.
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

bool resolve_axis(int64_t axis, int ndim, int *resolved) {
  if (axis == 0) return refuse("there is no axis 0: axes start at 1, and -1 is the last");
  if (axis > ndim || axis < -ndim) {
    return refuse("axis %" PRId64 " is out of range for %d dimension%s", axis, ndim, ndim == 1 ? "" : "s");
  }
  *resolved = (int)(axis < 0 ? axis + ndim : axis - 1);
  return true;
}

bool resolve_reshape(shape *to, const shape *from, int ndim, const int64_t *dims) {
  if (ndim < 0 || ndim > MAX_DIMS) return shape_make(to, ndim, dims);
  shape asked = {.ndim = ndim};
  int unknown = -1;
  for (int d = 0; d < ndim; d++) {
    asked.dims[d] = dims[d];
    if (dims[d] == -1 && unknown >= 0) return refuse("only one size can be -1");
    if (dims[d] == -1) unknown = d;
  }
  *to = asked;
  if (unknown >= 0) to->dims[unknown] = 1;
  if (!shape_valid(to)) return false;
  int64_t size = shape_size(from), known = shape_size(to);
  if (unknown >= 0 && known > 0) to->dims[unknown] = size / known;
  if (shape_size(to) == size && (unknown < 0 || known > 0)) return true;
  return refuse("cannot give the %" PRId64 " elements of shape %s the shape %s", size, show_shape(from).chars,
                show_shape(&asked).chars);
}

bool resolve_permutation(int order[MAX_DIMS], int ndim, int count, const int64_t *axes) {
  if (count != ndim) return refuse("needs each of the %d axes once, but got %d", ndim, count);
  uint32_t seen = 0;
  for (int d = 0; d < ndim; d++) {
    if (!resolve_axis(axes[d], ndim, &order[d])) return false;
    if (seen >> order[d] & 1) return refuse("axis %d is repeated", order[d] + 1);
    seen |= 1U << order[d];
  }
  return true;
}

bool resolve_bitcast(shape *to, const value_type *from, dtype t) {
  *to = from->shape;
  int old_size = dtype_size(from->dtype), new_size = dtype_size(t);
  if (old_size == new_size) return true;
  if (to->ndim == 0 || to->dims[to->ndim - 1] * old_size % new_size) {
    return refuse("cannot see %s of shape %s as %s: the last axis must hold a whole number of them",
                  dtype_name(from->dtype), show_shape(to).chars, dtype_name(t));
  }
  to->dims[to->ndim - 1] = to->dims[to->ndim - 1] * old_size / new_size;
  return shape_valid(to);
}

node *array_broadcast(node *x, const shape *to) {
  shape joint;
  x = need_fixed(x, "broadcast to a shape");
  if (!x || (shape_broadcast(&joint, &x->type.shape, to) && shape_equal(&joint, to))) return ir_broadcast(x, to);
  return refuse("cannot broadcast the shape %s to %s", show_shape(&x->type.shape).chars, show_shape(to).chars);
}

node *array_bitcast(node *x, dtype t, const shape *to) {
  return ir_cast(ir_bitcast(x, t == VG_BOOL ? VG_UINT8 : t, to), t); // a bool must hold 0 or 1
}

static bool joined_type(value_type *type, int count, node *const *pieces, int axis) {
  *type = (value_type){.dtype = common_dtype(count, pieces), .shape = pieces[0]->type.shape};
  int64_t length = 0;
  for (int i = 0; i < count; i++) {
    const shape *s = &pieces[i]->type.shape;
    if (pieces[i]->extents) return refuse_limited("joined to others");
    if (s->ndim == type->shape.ndim) type->shape.dims[axis] = s->dims[axis];
    if (!shape_equal(s, &type->shape)) {
      return refuse("item %d has shape %s and item 1 has %s, but they may differ only along axis %d", i + 1,
                    show_shape(s).chars, show_shape(&pieces[0]->type.shape).chars, axis + 1);
    }
    if (length <= MAX_ELEMENTS) length += s->dims[axis];
    if (type->device == DEVICE_CPU) type->device = pieces[i]->type.device;
  }
  type->shape.dims[axis] = length;
  return shape_valid(&type->shape);
}

node *array_concatenate(int count, node **pieces, int axis) {
  value_type type;
  if (!joined_type(&type, count, pieces, axis)) return NULL;
  node *joined = at_hand_concatenate(&type, count, pieces, axis);
  if (joined || failed()) return joined;
  joined = ir_empty(&type);
  selection part = selection_whole(&type.shape);
  for (int i = 0; joined && i < count; i++) {
    part.shape = pieces[i]->type.shape;
    joined = ir_update(joined, &part, ir_cast(pieces[i], type.dtype), REDUCE_LAST);
    part.layout.offset += part.shape.dims[axis] * part.layout.strides[axis];
  }
  return joined;
}

node *array_give_home(node *x, int device) {
  if (!x || !device_adopt(device, x->data.buffer)) return NULL;
  x->type.device = (int16_t)device;
  return x;
}

// The result has a buffer of its own, so that neither tensor keeps memory taken on the other's device.
node *array_move(node *x, int device) {
  if (!x || x->type.device == device || x->owner || trace_current()) return ir_move(x, device);
  x = evaluate_in_order(x);
  void *data;
  node *moved = x ? ir_host_constant(x->type.dtype, &x->type.shape, &data) : NULL;
  if (!moved) return NULL;
  buffer *b = moved->data.buffer;
  size_t start = (size_t)x->data.layout.offset * dtype_size(x->type.dtype);
  if (b->bytes > 0 && !buffer_read(x->data.buffer, start, b->bytes, data)) return NULL;
  return array_give_home(moved, device);
}

node *array_count_up(dtype t, int64_t size, int device) {
  shape s = {1, {size}};
  return shape_valid(&s) ? ir_cast(ir_iota(offset_dtype(size), &s, &(layout){.strides = {1}}, device), t) : NULL;
}
