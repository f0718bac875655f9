// The elementwise ops on complex numbers, as formulas on their parts. Branch cuts follow the sign of zero, as in C.
// The inverse functions and tanh take the forms of Kahan's "Branch Cuts for Complex Elementary Functions".
#include "ir/complex.h"

#include <math.h>

static const double LN_2 = 0.6931471805599453, LN_10 = 2.302585092994046, HALF_PI = 1.5707963267948966;

#define F(op, x) ir_unary(OP_##op, x)
#define F2(op, x, y) ir_binary(OP_##op, x, y)
#define WITH(op, x, number) ir_with_number(OP_##op, x, number)

static node *number_like(node *x, double value) { return x ? ir_number(x->type.dtype, value) : NULL; }
static node *add(node *a, node *b) { return F2(add, a, b); }
static node *subtract(node *a, node *b) { return F2(subtract, a, b); }
static node *times(node *a, node *b) { return F2(multiply, a, b); }
static node *over(node *a, node *b) { return F2(divide, a, b); }
static node *both(node *a, node *b) { return F2(logical_and, a, b); }
static node *either(node *a, node *b) { return F2(logical_or, a, b); }
static node *choose(node *condition, node *a, node *b) { return ir_apply(OP_where, condition, a, b); }
static node *unless(node *condition, double value, node *x) { return choose(condition, number_like(x, value), x); }
static node *is_zero(node *x) { return WITH(equal, x, 0); }
static node *one_minus(node *x) { return subtract(number_like(x, 1), x); }
static bool is_single(node *x) { return x && x->type.dtype == VG_FLOAT32; }

// A product in which a zero wins over an infinity or a NaN, as it does when the zero is exact.
static node *exactly_times(node *a, node *b) {
  node *product = times(a, b);
  return unless(both(F(isnan, product), either(is_zero(a), is_zero(b))), 0, product);
}

static pair choose_pair(node *condition, pair a, pair b) {
  return (pair){choose(condition, a.re, b.re), choose(condition, a.im, b.im)};
}

static pair real_number(pair like, double value) {
  return (pair){number_like(like.re, value), number_like(like.re, 0)};
}
static pair each(op_code op, pair z) { return (pair){ir_unary(op, z.re), ir_unary(op, z.im)}; }
static pair scaled(pair z, node *by) { return (pair){times(z.re, by), times(z.im, by)}; }
static pair swapped(pair z) { return (pair){z.im, z.re}; }
static pair plus_one(pair z) { return (pair){WITH(add, z.re, 1), z.im}; }
static pair from_one(pair z) { return (pair){one_minus(z.re), F(negative, z.im)}; }
static node *larger_part(pair z) { return F2(maximum, F(absolute, z.re), F(absolute, z.im)); }
static node *has_nan(pair z) { return either(F(isnan, z.re), F(isnan, z.im)); }
static node *is_origin(pair z) { return both(is_zero(z.re), is_zero(z.im)); }
static node *magnitude(pair z) { return F2(hypot, z.re, z.im); }

// ---- Arithmetic ----

static pair sum(pair a, pair b) { return (pair){add(a.re, b.re), add(a.im, b.im)}; }
static pair difference(pair a, pair b) { return (pair){subtract(a.re, b.re), subtract(a.im, b.im)}; }

static pair product_by(node *(*multiply)(node *, node *), pair a, pair b) {
  return (pair){subtract(multiply(a.re, b.re), multiply(a.im, b.im)), add(multiply(a.re, b.im), multiply(a.im, b.re))};
}

static pair product(pair a, pair b) { return product_by(times, a, b); }

// Smith's method: dividing through by the divisor's larger part keeps its square from overflowing.
static pair quotient(pair a, pair b) {
  node *is_flat = F2(greater_equal, F(absolute, b.re), F(absolute, b.im)), *by_zero = is_origin(b);
  pair top = choose_pair(is_flat, a, (pair){a.im, F(negative, a.re)});
  pair bottom = choose_pair(is_flat, b, (pair){b.im, F(negative, b.re)});
  node *slope = over(bottom.im, bottom.re), *size = unless(by_zero, 0, add(bottom.re, times(bottom.im, slope)));
  slope = unless(by_zero, 0, slope);
  return (pair){over(add(top.re, times(top.im, slope)), size), over(subtract(top.im, times(top.re, slope)), size)};
}

static pair square(pair z) {
  node *cross_term = times(z.re, z.im);
  return (pair){subtract(F(square, z.re), F(square, z.im)), add(cross_term, cross_term)};
}

static pair reciprocal(pair z) { return quotient(real_number(z, 1), z); }
static pair same(pair z) { return z; }
static pair negated(pair z) { return each(OP_negative, z); }
static pair absolute(pair z) { return (pair){magnitude(z), number_like(z.re, 0)}; }
static pair rounded(pair z) { return each(OP_rint, z); }

static node *share_of(node *own, node *other, node *size) {
  node *decides_alone = F2(greater, F(isinf, own), F(isinf, other));
  return unless(is_zero(size), 0, choose(decides_alone, F(sign, own), over(own, size)));
}

static pair direction(pair z) {
  node *size = magnitude(z);
  return (pair){share_of(z.re, z.im, size), share_of(z.im, z.re, size)};
}

static pair root(pair z) {
  node *is_large = WITH(greater, larger_part(z), 1);
  pair safe = scaled(z, unless(is_large, 0.125, number_like(z.re, 2))); // neither overflows nor loses a tiny number
  node *major = times(F(sqrt, add(F(absolute, safe.re), magnitude(safe))), unless(is_large, 2, number_like(z.re, 0.5)));
  node *minor = over(F(absolute, z.im), unless(is_zero(major), 1, add(major, major)));
  minor = unless(F(isinf, z.im), INFINITY, minor);
  major = unless(F(isinf, z.im), INFINITY, major);
  pair sizes = choose_pair(WITH(less, z.re, 0), (pair){minor, major}, (pair){major, minor});
  return (pair){sizes.re, F2(copysign, sizes.im, z.im)};
}

static pair reciprocal_root(pair z) { return reciprocal(root(z)); }
// Only the derivative of asinh asks for this.
static pair root_of_squares(pair a, pair b) { return root(sum(square(a), square(b))); }

// ---- Exponentials and logarithms ----

// A power that would overflow is applied in two halves, since the sine or cosine may bring it back into range.
static pair from_polar(op_code raise, node *exponent, node *angle) {
  node *is_large = WITH(greater, exponent, is_single(exponent) ? 88 : 709);
  node *size = ir_unary(raise, choose(is_large, WITH(multiply, exponent, 0.5), exponent));
  node *again = choose(is_large, size, number_like(size, 1));
  node *cosine = unless(both(F(isinf, exponent), F(logical_not, F(isfinite, angle))), 1, F(cos, angle));
  return (pair){times(times(size, cosine), again),
                choose(is_zero(angle), angle, times(exactly_times(size, F(sin, angle)), again))};
}

static pair exponential(pair z) { return from_polar(OP_exp, z.re, z.im); }
static pair two_to(pair z) { return from_polar(OP_exp2, z.re, WITH(multiply, z.im, LN_2)); }

static pair exponential_less_one(pair z) {
  node *fall = WITH(multiply, F(square, F(sin, WITH(multiply, z.im, 0.5))), 2);
  return (pair){subtract(times(F(expm1, z.re), F(cos, z.im)), fall), exactly_times(F(exp, z.re), F(sin, z.im))};
}

// Near the unit circle, the square of the magnitude less 1 is found without rounding it to 1 first.
static pair logarithm(pair z) {
  node *major = larger_part(z), *minor = F2(minimum, F(absolute, z.re), F(absolute, z.im));
  node *excess = add(times(WITH(subtract, major, 1), WITH(add, major, 1)), F(square, minor));
  node *is_huge = WITH(greater, major, 1e30), *is_near = WITH(less, F(absolute, excess), 0.5);
  node *far = F(log, magnitude(scaled(z, unless(is_huge, 0.5, number_like(major, 1)))));
  far = add(far, unless(is_huge, LN_2, number_like(far, 0)));
  return (pair){choose(is_near, WITH(multiply, F(log1p, excess), 0.5), far), F2(atan2, z.im, z.re)};
}

static pair in_base(pair z, double log_of_base) {
  pair natural = logarithm(z);
  return (pair){WITH(divide, natural.re, log_of_base), WITH(divide, natural.im, log_of_base)};
}

static pair logarithm_2(pair z) { return in_base(z, LN_2); }
static pair logarithm_10(pair z) { return in_base(z, LN_10); }

static pair logarithm_of_one_plus(pair z) {
  node *near = WITH(multiply, F(log1p, add(times(z.re, WITH(add, z.re, 2)), F(square, z.im))), 0.5);
  pair whole = plus_one(z);
  return (pair){choose(WITH(less, larger_part(z), 0.5), near, F(log, magnitude(whole))), F2(atan2, whole.im, whole.re)};
}

static pair power(pair a, pair b) {
  node *of_zero = unless(WITH(greater, b.re, 0), 0, number_like(b.re, NAN));
  pair general = exponential(product_by(exactly_times, b, logarithm(a)));
  return choose_pair(is_origin(b), real_number(b, 1), choose_pair(is_origin(a), (pair){of_zero, of_zero}, general));
}

// ---- Circular and hyperbolic functions ----
// Exchanging the parts is a reflection, which turns each odd hyperbolic function into its circular twin.

static pair hyperbolic_sine(pair z) {
  return (pair){exactly_times(F(sinh, z.re), F(cos, z.im)), exactly_times(F(cosh, z.re), F(sin, z.im))};
}

static pair hyperbolic_cosine(pair z) {
  return (pair){times(F(cosh, z.re), F(cos, z.im)), exactly_times(F(sinh, z.re), F(sin, z.im))};
}

static pair hyperbolic_tangent(pair z) {
  node *tangent = F(tan, z.im), *secant_squared = WITH(add, F(square, tangent), 1), *sine = F(sinh, z.re);
  node *stretched = times(secant_squared, sine), *divisor = WITH(add, times(stretched, sine), 1);
  pair near = {over(times(stretched, F(sqrt, WITH(add, F(square, sine), 1))), divisor), over(tangent, divisor)};
  node *size = F(absolute, z.re), *decay = WITH(multiply, F(exp, WITH(multiply, size, -2)), 4);
  pair far = {F2(copysign, number_like(size, 1), z.re), exactly_times(over(tangent, secant_squared), decay)};
  return choose_pair(WITH(greater, size, is_single(size) ? 11 : 22), far, near);
}

static pair sine(pair z) { return swapped(hyperbolic_sine(swapped(z))); }
static pair cosine(pair z) { return hyperbolic_cosine((pair){F(negative, z.im), z.re}); }
static pair tangent(pair z) { return swapped(hyperbolic_tangent(swapped(z))); }

static node *cross(pair a, pair b) { return subtract(exactly_times(a.re, b.im), exactly_times(a.im, b.re)); }

static pair inverse_sine(pair z) {
  pair below = root(from_one(z)), above = root(plus_one(z));
  return (pair){F2(atan2, z.re, product_by(exactly_times, below, above).re), F(asinh, cross(below, above))};
}

static pair inverse_cosine(pair z) {
  pair below = root(from_one(z)), above = root(plus_one(z));
  node *is_far = F(isinf, z.im); // both roots are then infinite, and say nothing of the direction
  node *angle = F2(atan2, below.re, choose(is_far, z.re, above.re));
  return (pair){choose(is_far, angle, add(angle, angle)), F(asinh, cross(above, below))};
}

static pair inverse_hyperbolic_cosine(pair z) {
  pair angle = inverse_cosine(z);
  return (pair){F(absolute, angle.im), F2(copysign, angle.re, z.im)};
}

static pair inverse_hyperbolic_tangent(pair z) {
  node *size = F(absolute, z.re), *gap = one_minus(size), *to_pole = F2(hypot, gap, z.im);
  node *usual = WITH(multiply, F(log1p, times(over(size, to_pole), over(number_like(size, 4), to_pole))), 0.25);
  node *at_pole = WITH(multiply, WITH(subtract, F(log, to_pole), LN_2), -0.5);
  node *inside = WITH(multiply, subtract(times(gap, WITH(add, size, 1)), F(square, z.im)), 0.5);
  node *re = choose(WITH(less, to_pole, 1e-17), at_pole, usual), *im = WITH(multiply, F2(atan2, z.im, inside), 0.5);
  node *is_far = F(isinf, to_pole), *is_known = F(logical_not, F(isnan, z.im));
  return (pair){F2(copysign, unless(is_far, 0, re), z.re),
                F2(copysign, unless(both(is_far, is_known), HALF_PI, im), z.im)};
}

static pair inverse_hyperbolic_sine(pair z) { return swapped(inverse_sine(swapped(z))); }
static pair inverse_tangent(pair z) { return swapped(inverse_hyperbolic_tangent(swapped(z))); }

// ---- Tests and order ----
// As in NumPy, the real parts decide the order, and the imaginary parts break ties.

static pair truth(node *test) { return (pair){test, NULL}; }
static pair is_nan(pair z) { return truth(has_nan(z)); }
static pair is_infinite(pair z) { return truth(either(F(isinf, z.re), F(isinf, z.im))); }
static pair is_finite(pair z) { return truth(both(F(isfinite, z.re), F(isfinite, z.im))); }
static pair equal(pair a, pair b) { return truth(both(F2(equal, a.re, b.re), F2(equal, a.im, b.im))); }
static pair not_equal(pair a, pair b) { return truth(F(logical_not, equal(a, b).re)); }

static pair before(op_code on_a_tie, pair a, pair b) {
  node *outright = both(F2(less, a.re, b.re), F(logical_not, has_nan((pair){a.im, b.im})));
  return truth(either(outright, both(F2(equal, a.re, b.re), ir_binary(on_a_tie, a.im, b.im))));
}

static pair less(pair a, pair b) { return before(OP_less, a, b); }
static pair less_equal(pair a, pair b) { return before(OP_less_equal, a, b); }
static pair greater(pair a, pair b) { return less(b, a); }
static pair greater_equal(pair a, pair b) { return less_equal(b, a); }

static pair maximum(pair a, pair b) { return choose_pair(either(has_nan(a), greater_equal(a, b).re), a, b); }
static pair minimum(pair a, pair b) { return choose_pair(either(has_nan(a), less_equal(a, b).re), a, b); }
static pair maximum_number(pair a, pair b) { return choose_pair(either(has_nan(b), greater_equal(a, b).re), a, b); }
static pair minimum_number(pair a, pair b) { return choose_pair(either(has_nan(b), less_equal(a, b).re), a, b); }

static pair (*const unary[OP_COUNT])(pair) = {
    [OP_positive] = same,
    [OP_negative] = negated,
    [OP_absolute] = absolute,
    [OP_sign] = direction,
    [OP_square] = square,
    [OP_reciprocal] = reciprocal,
    [OP_rint] = rounded,
    [OP_sqrt] = root,
    [OP_rsqrt] = reciprocal_root,
    [OP_exp] = exponential,
    [OP_exp2] = two_to,
    [OP_expm1] = exponential_less_one,
    [OP_log] = logarithm,
    [OP_log2] = logarithm_2,
    [OP_log10] = logarithm_10,
    [OP_log1p] = logarithm_of_one_plus,
    [OP_sin] = sine,
    [OP_cos] = cosine,
    [OP_tan] = tangent,
    [OP_asin] = inverse_sine,
    [OP_acos] = inverse_cosine,
    [OP_atan] = inverse_tangent,
    [OP_sinh] = hyperbolic_sine,
    [OP_cosh] = hyperbolic_cosine,
    [OP_tanh] = hyperbolic_tangent,
    [OP_asinh] = inverse_hyperbolic_sine,
    [OP_acosh] = inverse_hyperbolic_cosine,
    [OP_atanh] = inverse_hyperbolic_tangent,
    [OP_isnan] = is_nan,
    [OP_isinf] = is_infinite,
    [OP_isfinite] = is_finite,
};

static pair (*const binary[OP_COUNT])(pair, pair) = {
    [OP_add] = sum,
    [OP_subtract] = difference,
    [OP_multiply] = product,
    [OP_divide] = quotient,
    [OP_power] = power,
    [OP_hypot] = root_of_squares,
    [OP_maximum] = maximum,
    [OP_minimum] = minimum,
    [OP_fmax] = maximum_number,
    [OP_fmin] = minimum_number,
    [OP_equal] = equal,
    [OP_not_equal] = not_equal,
    [OP_less] = less,
    [OP_less_equal] = less_equal,
    [OP_greater] = greater,
    [OP_greater_equal] = greater_equal,
};

bool complex_can_apply(op_code op) { return op != OP_hypot && (unary[op] || binary[op] || op == OP_where); }

pair complex_apply(op_code op, pair a, pair b, pair c) {
  return unary[op] ? unary[op](a) : binary[op] ? binary[op](a, b) : choose_pair(a.re, b, c);
}
