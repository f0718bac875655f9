#include "array/promote.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/text.h"
#include "ir/build.h"

#include <math.h>

dtype promote_dtypes(dtype a, dtype b) {
  if (a == b || a == VG_BOOL) return b;
  if (is_complex(a) || is_complex(b)) return complex_dtype(promote_dtypes(part_dtype(a), part_dtype(b)));
  if (is_half(a) && is_half(b)) return a == b ? a : VG_FLOAT32;
  if (dtypes[a].kind < dtypes[b].kind) return promote_dtypes(b, a);
  if (dtypes[a].kind == dtypes[b].kind) return dtype_size(a) >= dtype_size(b) ? a : b;
  if (b == VG_BOOL || a == VG_FLOAT64 || dtype_size(a) > dtype_size(b)) return a;
  if (is_half(a)) return promote_dtypes(VG_FLOAT32, b);
  if (is_float(a) || b == VG_UINT64) return settings.default_float;
  return b == VG_UINT8 ? VG_INT16 : b == VG_UINT16 ? VG_INT32 : VG_INT64;
}

static bool gives_way(const node *x) { return x->type.weak || x->literal; }

dtype common_dtype(int count, node *const *operands) {
  dtype t = VG_BOOL;
  weakness weakest = STRONG;
  bool any_tensor = false, any_literal = false;
  for (int i = 0; i < count; i++) { // floats first: two integers may meet in a wider float than either needs
    if (!gives_way(operands[i]) && is_inexact(operands[i]->type.dtype)) t = promote_dtypes(t, operands[i]->type.dtype);
  }
  for (int i = 0; i < count; i++) {
    const value_type *type = &operands[i]->type;
    if (type->weak > weakest) weakest = type->weak;
    if (!gives_way(operands[i])) t = promote_dtypes(t, type->dtype);
    any_tensor |= !type->weak;
    any_literal |= operands[i]->literal;
  }
  if (any_literal) return complex_dtype(is_inexact(t) ? t : settings.default_float);
  if (!any_tensor || (weakest == WEAK_REAL && !is_inexact(t))) return settings.default_float;
  return weakest && t == VG_BOOL ? VG_INT64 : t;
}

node *convert_operand(node *x, dtype t) {
  if (x && is_complex(x->type.dtype) && !is_complex(t)) {
    return refuse("%s cannot hold complex values: take vg.real or vg.abs of them first", dtype_name(t));
  }
  if (!x || !x->type.weak || is_inexact(t)) return ir_cast(x, t);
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

node *as_tensor(node *x) {
  if (!x || !gives_way(x)) return x;
  return ir_cast(x, x->literal ? complex_dtype(settings.default_float) : settings.default_float);
}

node *convert_for_storing(node *value, dtype t) {
  dtype_kind room = is_half(t) ? KIND_FLOAT : dtypes[t].kind;
  if (!value || value->type.weak || dtypes[value->type.dtype].kind <= room) return convert_operand(value, t);
  return refuse("cannot store %s values in %s without losing information: cast them with :astype first",
                dtype_name(value->type.dtype), dtype_name(t));
}
