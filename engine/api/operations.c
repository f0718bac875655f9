// Entry points for array operations.
#include "api/call.h"

#include "array/ops.h"
#include "array/promote.h"
#include "array/ref.h"
#include "ir/extent.h"
#include "run/devices.h"
#include "run/evaluate.h"

#include <string.h>

const vg_op_info *vg_describe_op(int op) {
  static const vg_op_info table[] = {
#define OP(name, arity, rule, floats, integers, derivative, summary) {#name, summary, arity},
#include "ir/ops.def"
#undef OP
  };
  return op >= 0 && op < OP_COUNT ? &table[op] : NULL;
}

vg_status vg_find_op(int *op, const char *name) {
  error_clear();
  for (*op = 0; *op < OP_COUNT; ++*op) {
    if (strcmp(vg_describe_op(*op)->name, name) == 0) return VG_OK;
  }
  refuse("there is no elementwise op '%.40s'", name);
  return error_status();
}

vg_status vg_apply(vg_value *out, int op, const vg_value *a, const vg_value *b, const vg_value *c) {
  int scope = call_begin();
  if (!vg_describe_op(op)) return call_return(scope, out, refuse("there is no op number %d", op));
  int arity = ops[op].arity;
  node *operands[3] = {unwrap_operand(a), arity > 1 ? unwrap_operand(b) : NULL, arity > 2 ? unwrap_operand(c) : NULL};
  return call_return(scope, out, array_apply(op, operands));
}

vg_status vg_cast(vg_value *out, const vg_value *x, vg_dtype t) {
  int scope = call_begin();
  return call_return(scope, out, check_dtype(t) ? array_cast(unwrap_operand(x), t) : NULL);
}

vg_status vg_complex(vg_value *out, const vg_value *real, const vg_value *imaginary) {
  int scope = call_begin();
  return call_return(scope, out, array_complex(unwrap_operand(real), unwrap_operand(imaginary)));
}

vg_status vg_complex_part(vg_value *out, const vg_value *z, bool imaginary) {
  int scope = call_begin();
  node *n = unwrap_tensor(z);
  if (n && !is_complex(n->type.dtype)) n = refuse("needs a complex tensor, but got %s", dtype_name(n->type.dtype));
  return call_return(scope, out, ir_part(n, imaginary ? PART_IMAGINARY : PART_REAL));
}

int vg_promote_dtypes(vg_dtype a, vg_dtype b) {
  return vg_dtype_name(a) && vg_dtype_name(b) ? (int)promote_dtypes(a, b) : VG_INFER;
}

vg_status vg_copy(vg_value *out, const vg_value *x) {
  int scope = call_begin();
  return call_return(scope, out, evaluate(ir_copy(unwrap_tensor(x))));
}

vg_status vg_to_device(vg_value *out, const vg_value *x, const char *device) {
  int scope = call_begin(), home;
  return call_return(scope, out, device_by_name(device, &home) ? array_move(unwrap_tensor(x), home) : NULL);
}

vg_status vg_reshape(vg_value *out, const vg_value *x, int ndim, const int64_t *dims) {
  int scope = call_begin();
  node *n = need_fixed(as_tensor(unwrap_any(x)), "reshaped");
  shape to;
  if (!n || !resolve_reshape(&to, &n->type.shape, ndim, dims)) return call_end(scope);
  return call_return(scope, out, (n->type.is_ref ? ref_reshape : ir_reshape)(n, &to));
}

vg_status vg_permute(vg_value *out, const vg_value *x, int count, const int64_t *axes) {
  int scope = call_begin(), order[MAX_DIMS];
  node *n = as_tensor(unwrap_any(x));
  if (!n || !resolve_permutation(order, n->type.shape.ndim, count, axes)) return call_end(scope);
  return call_return(scope, out, (n->type.is_ref ? ref_permute : ir_permute)(n, order));
}

vg_status vg_bitcast(vg_value *out, const vg_value *x, vg_dtype t) {
  int scope = call_begin();
  node *n = as_tensor(unwrap_any(x));
  shape to;
  if (!n || !check_dtype(t) || !resolve_bitcast(&to, &n->type, t)) return call_end(scope);
  return call_return(scope, out, (n->type.is_ref ? ref_bitcast : array_bitcast)(n, t, &to));
}

vg_status vg_broadcast(vg_value *out, const vg_value *x, int ndim, const int64_t *dims) {
  int scope = call_begin();
  shape to;
  return call_return(scope, out, shape_make(&to, ndim, dims) ? array_broadcast(unwrap_tensor(x), &to) : NULL);
}

vg_status vg_concatenate(vg_value *out, const vg_value *const *pieces, int count, int64_t axis) {
  int scope = call_begin(), along;
  node **nodes = count > 0 ? unwrap_all(pieces, count, unwrap_tensor) : refuse("needs at least one tensor");
  if (!nodes || !resolve_axis(axis, nodes[0]->type.shape.ndim, &along)) return call_end(scope);
  return call_return(scope, out, array_concatenate(count, nodes, along));
}

static bool resolve_axes(uint32_t *set, int ndim, int count, const int64_t *axes) {
  *set = axes ? 0 : (1U << ndim) - 1;
  for (int i = 0, axis; axes && i < count; i++) {
    if (!resolve_axis(axes[i], ndim, &axis)) return false;
    if (*set >> axis & 1) return refuse("axis %d is repeated", axis + 1);
    *set |= 1U << axis;
  }
  return true;
}

static bool check_reduction(vg_reduction how) {
  return how <= VG_ALL || refuse("there is no reduction number %d", how);
}

vg_status vg_reduce(vg_value *out, const vg_value *x, vg_reduction how, int count, const int64_t *axes, int t,
                    int flags) {
  int scope = call_begin();
  node *n = unwrap_tensor(x);
  uint32_t set;
  if (!n || !check_reduction(how) || !check_dtype_or_infer(t) || !resolve_axes(&set, n->type.shape.ndim, count, axes)) {
    return call_end(scope);
  }
  n = array_reduce(n, how, set, flags & VG_KEEP_AXES, flags & VG_MAY_BE_EMPTY, flags & VG_DEFER, t);
  return call_return(scope, out, flags & VG_DEFER ? n : evaluate(n));
}

vg_status vg_cumulate(vg_value *out, const vg_value *x, vg_reduction how, int64_t axis, int t) {
  int scope = call_begin(), along;
  node *n = unwrap_tensor(x);
  if (!n || !check_dtype_or_infer(t) || !resolve_axis(axis, n->type.shape.ndim, &along)) return call_end(scope);
  return call_return(scope, out, array_cumulate(n, how, along, t));
}

vg_status vg_matmul(vg_value *out, const vg_value *a, const vg_value *b) {
  int scope = call_begin();
  return call_return(scope, out, array_matmul(unwrap_tensor(a), unwrap_tensor(b)));
}

vg_status vg_index(vg_value *out, const vg_value *x, int count, const vg_index_entry *index) {
  int scope = call_begin();
  index_list entries;
  node *n = as_tensor(unwrap_any(x));
  if (!n || !unwrap_index(&entries, count, index)) return call_end(scope);
  return call_return(scope, out, (n->type.is_ref ? ref_get : array_index)(n, &entries));
}

vg_status vg_update(vg_value *out, const vg_value *x, int count, const vg_index_entry *index, const vg_value *values,
                    vg_update_kind how) {
  static const reducer reducers[] = {REDUCE_LAST, REDUCE_SUM, REDUCE_PROD, REDUCE_MAX, REDUCE_MIN};
  int scope = call_begin();
  index_list entries;
  if (how > VG_UPDATE_MIN) refuse("there is no update number %d", how);
  if (failed() || !unwrap_index(&entries, count, index)) return call_end(scope);
  return call_return(scope, out, array_update(unwrap_tensor(x), &entries, unwrap_operand(values), reducers[how]));
}

vg_status vg_check_positions(vg_value *out, const vg_value *x, int64_t limit) {
  int scope = call_begin();
  node *n = unwrap_operand(x);
  if (n && limit < 1 && node_size(n) > 0)
    n = fail(VG_OUT_OF_RANGE, "every position is out of range when there are none");
  range_check check = {.low = 1, .high = limit, .purpose = CHECK_CLASS};
  return call_return(scope, out, ir_check(n, offset_dtype(limit), &check));
}

vg_status vg_true_positions(vg_value *out, const vg_value *x) {
  int scope = call_begin();
  node *positions = array_true_positions(ir_cast(unwrap_tensor(x), VG_BOOL), VG_INT64);
  return call_return(scope, out, ir_with_number(OP_add, positions, 1));
}
