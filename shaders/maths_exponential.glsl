// Exponentials and logarithms, and what is built on them: powers, hyperbolic functions and the error function.
// All are free of loops. Special arguments go through the usual steps, and the right result is selected at the end.

//: m_ln2_head
// log(2) = head + rest. The head is short enough for its product with any exponent to be exact.
T m_ln2_head(T times) { return times * (WIDE ? 0.6931471805601177 : 0.69314575); }

//: m_ln2_rest
T m_ln2_rest(T times) { return times * (WIDE ? -1.7239444525614835e-13 : 1.4286068e-6); }

//: m_exp_range
// Past this, even e^x / 2 overflows and e^x underflows. NaN becomes a number.
T m_exp_range(T x) {
  T limit = WIDE ? 750.0 : 105.0;
  return abs(x) < limit ? x : m_copysign(limit, x);
}

//: m_exp_parts
// The f for which e^x = (1 + f) * 2^n.
T m_exp_parts(T x, out int n) {
  T times = roundEven(x * 1.4426950408889634);
  T r = m_keep(m_keep(x - m_ln2_head(times)) - m_ln2_rest(times));
  n = int(times);
  return m_keep(r + r * r * m_exp_series(r));
}

//: m_exp_scaled
// e^x * 2^shift, where the shift is 0 or -1.
T m_exp_scaled(T x, int shift) {
  int n;
  T f = m_exp_parts(m_exp_range(x), n);
  return m_isnan(x) ? x : m_scale(m_keep(1.0 + f), n + shift);
}

//: m_exp
T m_exp(T x) { return m_exp_scaled(x, 0); }

//: m_exp_pair
// e^(x.x + x.y) with little more error than one rounding, so that a representable result comes out exactly.
T m_exp_pair(PAIR x) {
  T bounded = m_exp_range(x.x), times = roundEven(bounded * 1.4426950408889634);
  PAIR r = m_sum(m_keep(bounded - m_ln2_head(times)), m_keep((bounded == x.x ? x.y : 0.0) - m_ln2_rest(times)));
  PAIR linear = m_sum(1.0, r.x);
  T rest = m_keep(linear.y + r.y + r.x * r.y + r.x * r.x * m_exp_series(r.x));
  return m_scale(m_keep(linear.x + rest), int(times));
}

//: m_exp2
T m_exp2(T x) {
  T limit = WIDE ? 1080.0 : 152.0;
  T bounded = abs(x) < limit ? x : m_copysign(limit, x), whole = roundEven(bounded);
  T r = m_keep(bounded - whole) * 0.6931471805599453;
  return m_isnan(x) ? x : m_scale(m_keep(1.0 + m_keep(r + r * r * m_exp_series(r))), int(whole));
}

//: m_expm1_moderate
// For |x| <= 80.
T m_expm1_moderate(T x) {
  int n;
  T f = m_exp_parts(x, n), power = m_two_to(0.0, n);
  return m_keep(power * f + m_keep(power - 1.0));
}

//: m_expm1
T m_expm1(T x) {
  int n;
  T f = m_exp_parts(m_exp_range(x), n);
  // The 1 is lost in rounding long before 2^n leaves the range, and the rest of the power is applied afterwards.
  int near = clamp(n, -64, 64);
  T power = m_two_to(0.0, near);
  T result = m_scale(m_keep(power * f + m_keep(power - 1.0)), max(n - near, 0));
  return x == 0.0 || m_isnan(x) ? x : result;
}

//: m_log_parts
// The f for which x = (1 + f) * 2^n, with 1 + f within a factor of sqrt(2) of 1.
T m_log_parts(T x, out T n) {
  int exponent;
  T significand = m_significand(x, exponent);
  bool high = significand > 1.4142135623730951;
  n = T(high ? exponent + 1 : exponent);
  return m_keep((high ? significand * 0.5 : significand) - 1.0);
}

//: m_log_near_one
// log(1 + f) = 2 atanh(s). Since 2 s = f - s f, the error of the division reaches only the smaller term.
T m_log_near_one(T f) {
  T s = f / (2.0 + f), z = s * s;
  return m_keep(f - s * (f - z * (0.6666666666666666 + z * m_log_series(z))));
}

//: m_log_special
// A logarithm of x, given its value for a positive finite x.
T m_log_special(T x, T usual) { return x == 0.0 ? -INFINITY : m_signbit(x) ? NAN : m_isfinite(x) ? usual : x; }

//: m_log
T m_log(T x) {
  T n, f = m_log_parts(x, n);
  return m_log_special(x, m_ln2_head(n) + m_keep(m_log_near_one(f) + m_ln2_rest(n)));
}

//: m_log2
T m_log2(T x) {
  T n, f = m_log_parts(x, n);
  return m_log_special(x, n + m_log_near_one(f) * 1.4426950408889634);
}

//: m_log_pair
// log |x| with about 10 more bits than T has: the first two terms of 2 atanh(s) are carried as pairs.
PAIR m_log_pair(T x) {
  T n, f = m_log_parts(x, n);
  PAIR below = m_sum(2.0, f);
  T s = m_keep(f / below.x), s_rest = (m_shortfall(f, s, below.x) - s * below.y) / below.x;
  PAIR z = m_product(s, s), cube = m_product(z.x, s);
  PAIR cubic = m_product(cube.x, 0.6666666666666666);
  cubic.y += (cube.y + z.y * s) * 0.6666666666666666 + cube.x * (WIDE ? 3.700743415417188e-17 : -1.9868216e-8);
  PAIR linear = m_sum(m_ln2_head(n), s + s), total = m_sum(linear.x, cubic.x);
  T small = linear.y + total.y + cubic.y + 2.0 * s_rest * (1.0 + z.x + z.x * z.x) + m_ln2_rest(n);
  return m_sum(total.x, m_keep(small + cube.x * z.x * m_log_series(z.x)));
}

//: m_log10
// Through pairs, so that powers of ten give whole numbers.
T m_log10(T x) {
  PAIR natural = m_log_pair(x), product = m_product(natural.x, 0.4342944819032518);
  T rest = product.y + natural.y * 0.4342944819032518 + natural.x * (WIDE ? 1.098319650216765e-17 : -1.010305e-8);
  return m_log_special(x, product.x + m_keep(rest));
}

//: m_log1p
T m_log1p(T x) {
  T sum = m_keep(1.0 + x), logarithm = m_log(sum);
  T lost = m_keep(x - m_keep(sum - 1.0));
  return sum == 1.0 || m_isnan(x) ? x : sum > 0.0 && sum < 1.0e18 ? logarithm + lost / sum : logarithm;
}

//: m_pow
T m_pow(T a, T b) {
  // An exponent beyond 10^20 is even, and takes every base but 1 out of range.
  T exponent = abs(b) < 1.0e20 ? b : m_copysign(1.0e20, b);
  PAIR logarithm = m_log_pair(a), product = m_product(logarithm.x, exponent);
  T power = m_exp_pair(PAIR(product.x, m_keep(product.y + logarithm.y * exponent)));
  bool whole = m_rint(exponent) == exponent, odd = whole && m_rint(exponent * 0.5) != exponent * 0.5;
  if (a == 0.0 || m_isinf(a)) {
    power = (a == 0.0) == m_signbit(b) ? INFINITY : 0.0;
  } else if (m_signbit(a) && !whole) {
    power = NAN;
  }
  if (m_signbit(a) && odd) power = m_negate(power);
  return a == 1.0 || b == 0.0 ? 1.0 : m_isnan(a) || m_isnan(b) ? NAN : power;
}

//: m_exp10
T m_exp10(T x) { return m_pow(10.0, x); }

//: m_logb
T m_logb(T x) {
  int exponent;
  m_significand(x, exponent);
  return x == 0.0 ? -INFINITY : m_isfinite(x) ? T(exponent) : m_abs(x);
}

//: m_sinh
T m_sinh(T x) {
  T a = abs(x), e = m_expm1_moderate(min(a, 20.0));
  T magnitude = a > 20.0 ? m_exp_scaled(a, -1) : 0.5 * m_keep(e + e / (e + 1.0));
  return m_is_tiny(x) || m_isnan(x) ? x : m_copysign(magnitude, x);
}

//: m_cosh
T m_cosh(T x) {
  T rising = m_exp_scaled(abs(x), -1);
  return rising < 1.0e18 ? rising + 0.25 / rising : rising;
}

//: m_tanh
T m_tanh(T x) {
  T a = min(abs(x), 20.0), e = m_expm1_moderate(a + a);
  // The second form rises to exactly 1, whatever the division's error.
  T ratio = (a < 0.75 ? e : 2.0) / (e + 2.0);
  return m_isnan(x) ? x : m_copysign(a < 0.75 ? ratio : 1.0 - ratio, x);
}

//: m_asinh
T m_asinh(T x) {
  T a = abs(x);
  bool large = a > 1.0e18; // where it is log(2 a)
  T magnitude = m_log1p(large ? a : a + a * a / (1.0 + sqrt(1.0 + a * a))) + (large ? 0.6931471805599453 : 0.0);
  return m_isnan(x) ? x : m_copysign(magnitude, x);
}

//: m_acosh
T m_acosh(T x) {
  T past_one = m_keep(x - 1.0);
  bool large = x > 1.0e18;
  T result = m_log1p(large ? x : past_one + m_root(m_keep(past_one * (x + 1.0)))) + (large ? 0.6931471805599453 : 0.0);
  return x < 1.0 || m_isnan(x) ? NAN : result;
}

//: m_atanh
T m_atanh(T x) {
  T a = abs(x), twice = a + a;
  T magnitude = a == 1.0 ? INFINITY : 0.5 * m_log1p(twice + twice * a / m_keep(1.0 - a));
  return a > 1.0 || m_isnan(x) ? NAN : m_copysign(magnitude, x);
}

//: m_erfc
T m_erfc(T x) {
  T a = min(abs(x), WIDE ? 28.0 : 10.5), u = a / (a + 3.0);
  T bell = m_exp_pair(-m_product(a, a));
  T tail = bell * m_keep((1.0 + u * m_erfc_series(u - 0.5)) / (1.0 + 2.0 * a));
  return m_isnan(x) ? x : x < 0.0 ? 2.0 - tail : tail;
}

//: m_erf
T m_erf(T x) {
  T a = abs(x);
  return m_isnan(x) ? x : m_copysign(a < 1.0 ? a + a * m_erf_series(a * a) : 1.0 - m_erfc(a), x);
}
