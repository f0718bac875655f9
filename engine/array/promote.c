#include "array/promote.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/text.h"
#include "ir/build.h"

#include <math.h>

dtype promote_dtypes(dtype a, dtype b) {
  if (dtypes[a].kind < dtypes[b].kind) return promote_dtypes(b, a);
  if (dtypes[a].kind == dtypes[b].kind) return dtype_size(a) >= dtype_size(b) ? a : b;
  if (b == VG_BOOL || a == VG_FLOAT64 || dtype_size(a) > dtype_size(b)) return a;
  if (is_float(a) || b == VG_UINT64) return settings.default_float;
  return b == VG_UINT8 ? VG_INT16 : b == VG_UINT16 ? VG_INT32 : VG_INT64;
}

dtype common_dtype(int count, node *const *operands) {
  dtype t = VG_BOOL;
  weakness weakest = STRONG;
  bool any_tensor = false;
  for (int i = 0; i < count; i++) { // floats first: two integers may meet in a wider float than either needs
    if (!operands[i]->type.weak && is_float(operands[i]->type.dtype)) t = promote_dtypes(t, operands[i]->type.dtype);
  }
  for (int i = 0; i < count; i++) {
    const value_type *type = &operands[i]->type;
    if (type->weak > weakest) weakest = type->weak;
    if (!type->weak) t = promote_dtypes(t, type->dtype);
    any_tensor |= !type->weak;
  }
  if (!any_tensor || (weakest == WEAK_REAL && !is_float(t))) return settings.default_float;
  return weakest && t == VG_BOOL ? VG_INT64 : t;
}

node *convert_operand(node *x, dtype t) {
  if (!x || !x->type.weak || is_float(t)) return ir_cast(x, t);
  scalar known;
  if (node_is_uniform(x, &known)) {
    double value = known.float64;
    if (value == floor(value) && value >= (double)dtype_lowest(t) && value < (double)dtype_highest(t) + 1) {
      return ir_number(t, value);
    }
    return refuse("the number %s does not fit %s", show_number(value).chars, dtype_name(t));
  }
  range_check fits = {.low = dtype_lowest(t), .high = (int64_t)(dtype_highest(t) >> (t == VG_UINT64))};
  fits.purpose = CHECK_FITS;
  return ir_cast(ir_check(x, VG_INT64, &fits), t);
}

node *as_tensor(node *x) { return x && x->type.weak ? ir_cast(x, settings.default_float) : x; }

node *convert_for_storing(node *value, dtype t) {
  if (!value || value->type.weak || dtypes[value->type.dtype].kind <= dtypes[t].kind) return convert_operand(value, t);
  return refuse("cannot store %s values in %s without losing information: cast them with :astype first",
                dtype_name(value->type.dtype), dtype_name(t));
}
