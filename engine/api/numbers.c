// Makes a computed value a weak number again.
#include "api/call.h"
#include "api/numbers_binding.h"
#include "ir/build.h"

vg_status vg_weaken(vg_value *out, const vg_value *x) {
  int scope = call_begin();
  node *n = unwrap_operand(x);
  if (n && n->type.shape.ndim > 0) n = refuse("only a single number can be weak");
  return call_return(scope, out, n ? ir_weaken(n, is_inexact(n->type.dtype) ? WEAK_REAL : WEAK_WHOLE) : NULL);
}
