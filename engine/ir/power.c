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

// The base, and the terms that a formula may name twice, each made on first use.
typedef struct {
  node *x, *inverse, *scale;
} power_terms;

static node *number_like(const node *x, double value) { return ir_number(x->type.dtype, value); }
static node *without_negative_zero(node *x) { return ir_with_number(OP_add, x, 0); }

static node *root_of(node *x) {
  node *is_lowest = ir_with_number(OP_equal, x, -INFINITY);
  return ir_unary(OP_sqrt, ir_apply(OP_where, is_lowest, number_like(x, INFINITY), without_negative_zero(x)));
}

static node *inverse_of(power_terms *terms) {
  if (!terms->inverse) terms->inverse = ir_unary(OP_reciprocal, without_negative_zero(terms->x));
  return terms->inverse;
}

static node *scale_of(power_terms *terms) {
  if (terms->scale) return terms->scale;
  node *x = terms->x, *is_large = ir_with_number(OP_greater, ir_unary(OP_absolute, x), 1);
  return terms->scale = ir_apply(OP_where, is_large, number_like(x, 0x1p-64), number_like(x, 0x1p64));
}

#define BASE base
#define ONE number_like(base, 1)
#define ROOT root_of(base)
#define INVERSE inverse_of(&terms)
#define SCALE scale_of(&terms)
#define ABS(a) ir_unary(OP_absolute, a)
#define SQRT(a) ir_unary(OP_sqrt, a)
#define SQUARE(a) ir_unary(OP_square, a)
#define TIMES(a, b) ir_binary(OP_multiply, a, b)
#define OVER(a, b) ir_binary(OP_divide, a, b)

node *power_by_formula(node *base, const node *exponent) {
  double value;
  if (!base || !exponent_is_known(exponent, &value)) return NULL;
  power_terms terms = {.x = base};
  node *result = NULL;
#define POWER(plain, formula)                                                                                          \
  if (value == (plain)) result = formula;
#include "ir/powers.def" // NOLINT(readability-duplicate-include)
  return value == 0 ? ir_limit_all(ir_full(result, &base->type.shape, base->type.device), node_extents(base)) : result;
}
