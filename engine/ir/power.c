// Builds the formulas of ir/powers.def out of nodes.
#include "ir/power.h"

#include "ir/extent.h"

#include <math.h>

bool exponent_is_known(const node *exponent, double *value) {
  scalar known;
  if (!is_float(exponent->type.dtype) || !node_is_uniform(exponent, &known)) return false;
  *value = scalar_to_double(exponent->type.dtype, known);
  return true;
}

bool power_has_formula(const node *exponent) {
  double value;
  if (!exponent_is_known(exponent, &value)) return false;
#define POWER(plain, formula)                                                                                          \
  if (value == (plain)) return true;
#include "ir/powers.def"
#undef POWER
  return false;
}

static node *number_like(const node *x, double value) { return ir_number(x->type.dtype, value); }
static node *without_negative_zero(node *x) { return ir_with_number(OP_add, x, 0); }

static node *root_of(node *x) {
  node *is_lowest = ir_with_number(OP_equal, x, -INFINITY);
  return ir_unary(OP_sqrt, ir_apply(OP_where, is_lowest, number_like(x, INFINITY), without_negative_zero(x)));
}

static node *scale_of(node *x) {
  node *is_large = ir_with_number(OP_greater, ir_unary(OP_absolute, x), 1);
  return ir_apply(OP_where, is_large, number_like(x, 0x1p-32), number_like(x, 0x1p32));
}

static node *mended(node *a, node *b, node *small) {
  node *is_finite = ir_with_number(OP_less, ir_unary(OP_absolute, small), INFINITY);
  return a ? ir_apply(OP_muladd, a, b, ir_apply(OP_where, is_finite, small, number_like(a, -0.0))) : NULL;
}

#define BASE base
#define NUMBER(value) number_like(base, value)
#define ONE NUMBER(1)
#define ROOT root_of(base)
#define INVERSE ir_unary(OP_reciprocal, without_negative_zero(base))
#define SCALE scale_of(base)
#define ABS(a) ir_unary(OP_absolute, a)
#define SQRT(a) ir_unary(OP_sqrt, a)
#define SQUARE(a) ir_unary(OP_square, a)
#define TIMES(a, b) ir_binary(OP_multiply, a, b)
#define OVER(a, b) ir_binary(OP_divide, a, b)
#define MULADD(a, b, c) ir_apply(OP_muladd, a, b, c)
#define GAP(a, b, c) MULADD(a, b, ir_unary(OP_negative, c))
#define MENDED(a, b, c) mended(a, b, c)

node *power_by_formula(node *base, const node *exponent) {
  double value;
  if (!base || !exponent_is_known(exponent, &value)) return NULL;
  node *result = NULL, *i, *r, *s;
#define POWER(plain, formula)                                                                                          \
  if (value == (plain)) result = formula;
#include "ir/powers.def" // NOLINT(readability-duplicate-include)
  return value == 0 ? ir_limit_all(ir_full(result, &base->type.shape, base->type.device), node_extents(base)) : result;
}
