// Entry points for the functions in Lua that take axes with run-time lengths.
#include "api/call.h"

#include "array/ops.h"
#include "array/promote.h"
#include "array/ref.h"
#include "ir/extent.h"

vg_status vg_axis_length(vg_value *out, const vg_value *x, int64_t axis) {
  int scope = call_begin(), along;
  node *n = unwrap_tensor(x);
  if (!n || !resolve_axis(axis, n->type.shape.ndim, &along)) return call_end(scope);
  node *length = node_extent(n, along);
  return call_return(scope, out, length ? ir_weaken(length, WEAK_WHOLE) : ir_weak((double)n->type.shape.dims[along]));
}

vg_status vg_reshape_largest(vg_value *out, const vg_value *x, int ndim, const int64_t *dims) {
  int scope = call_begin();
  node *n = as_tensor(unwrap_any(x));
  shape to;
  if (!n || !resolve_reshape(&to, &n->type.shape, ndim, dims)) return call_end(scope);
  return call_return(scope, out, (n->type.is_ref ? ref_reshape : ir_reshape)(n, &to));
}

vg_status vg_pad_lengths(vg_value *out, const vg_value *x, const vg_value *filler) {
  int scope = call_begin();
  node *n = unwrap_tensor(x);
  if (!n) return call_end(scope);
  selection whole = selection_whole(&n->type.shape);
  node *all = ir_full(convert_operand(unwrap_operand(filler), n->type.dtype), &whole.shape, n->type.device);
  return call_return(scope, out, ir_update(all, &whole, n, REDUCE_LAST));
}

vg_status vg_limit_like(vg_value *out, const vg_value *x, const vg_value *like) {
  int scope = call_begin();
  node *n = need_fixed(unwrap_tensor(x), "limited again"), *model = unwrap_tensor(like);
  if (!n || !model) return call_end(scope);
  if (!shape_equal(&n->type.shape, &model->type.shape)) n = refuse_limited("used here");
  return call_return(scope, out, ir_limit_all(n, node_extents(model)));
}
