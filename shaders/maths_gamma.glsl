// The gamma function, its logarithm and its logarithmic derivative. Within 8 of the origin, gamma(x + 1) = x gamma(x)
// steps to a polynomial about 2. Further out there is Stirling's series, reflected by gamma(x) gamma(-x) =
// -pi / (x sin(pi x)) for a negative x. Only the higher derivatives loop.

//: m_sin_pi
// sin(pi r), for 0 <= r <= 1/2.
T m_sin_pi(T r) { return m_sin_from(m_keep(min(r, 0.5 - r) * 3.141592653589793), r > 0.25 ? 1 : 0); }

//: m_gamma_pole
bool m_gamma_pole(T x) { return x <= 0.0 && m_rint(x) == x; }

//: m_gamma_factors
// The product of z + k, for the three k from `first` that are below `end`.
T m_gamma_factors(T z, T first, T end) {
  T second = first + 1.0, third = first + 2.0;
  T pair = (first < end ? m_keep(z + first) : 1.0) * (second < end ? m_keep(z + second) : 1.0);
  return m_keep(pair * (third < end ? m_keep(z + third) : 1.0));
}

//: m_gamma_steps
// For |x| < 8: gamma(x) is e^logarithm times this if x >= 3/2, and otherwise divided by it.
T m_gamma_steps(T x, out T logarithm) {
  T whole = m_rint(x), z = m_keep(x - whole), first = min(whole, 2.0), end = max(whole, 2.0);
  logarithm = m_keep(z * m_lgamma_series(z));
  T near = m_gamma_factors(z, first, end) * m_gamma_factors(z, first + 3.0, end);
  return m_keep(near * (m_gamma_factors(z, first + 6.0, end) * m_gamma_factors(z, first + 9.0, end)));
}

//: m_stirling
// log(gamma(a)) - (a - 1/2) log(a) + a - log(2 pi) / 2, for a >= 8. Term k has B(2k) / (2k (2k - 1)), with B the
// Bernoulli numbers.
T m_stirling(T a) {
  T inverse = 1.0 / a, w = inverse * inverse, p = 0.0;
  if (WIDE) {
    p = (0.17964437236883057 * w - 0.029550653594771242) * w + 0.00641025641025641;
    p = ((p * w - 0.0019175269175269176) * w + 0.0008417508417508417) * w - 0.0005952380952380953;
  }
  return inverse * (((p * w + 0.0007936507936507937) * w - 0.002777777777777778) * w + 0.08333333333333333);
}

//: m_reflection
// |x sin(pi x)| / pi
T m_reflection(T x) { return m_keep(abs(x) * m_sin_pi(abs(m_keep(x - m_rint(x)))) * 0.3183098861837907); }

//: m_lgamma
T m_lgamma(T x) {
  T a = abs(x), about_two, steps = m_gamma_steps(x, about_two);
  bool near = a < 8.0;
  PAIR logarithm = m_log_pair(near ? steps : a);
  T far = m_keep((a - 0.5) * m_keep(m_keep(logarithm.x - 1.0) + logarithm.y));
  far += m_keep(0.4189385332046728 + m_stirling(a));
  if (x < 0.0) far = -m_keep(far + m_log(m_reflection(x)));
  if (x < 1.5) logarithm = -logarithm;
  T usual = near ? m_keep(about_two + logarithm.x) + logarithm.y : far;
  return m_isnan(x) ? x : m_isinf(x) || m_gamma_pole(x) ? INFINITY : x == 1.0 || x == 2.0 ? 0.0 : usual;
}

//: m_pair_plus
PAIR m_pair_plus(PAIR a, T b) {
  PAIR sum = abs(a.x) >= abs(b) ? m_sum(a.x, b) : m_sum(b, a.x);
  return PAIR(sum.x, m_keep(sum.y + a.y));
}

//: m_tgamma_far
// |gamma(x)| for |x| >= 8. Its logarithm is carried as a pair, since e^y magnifies an error in y by y.
T m_tgamma_far(T x) {
  T a = min(abs(x), 200.0), power = m_keep(a - 0.5);
  PAIR logarithm = m_log_pair(a), reflection = x < 0.0 ? m_log_pair(m_reflection(x)) : PAIR(0.0, 0.0);
  PAIR total = m_product(logarithm.x, power);
  total.y = m_keep(total.y + logarithm.y * power + reflection.y);
  total = m_pair_plus(m_pair_plus(total, -a), reflection.x);
  total = m_pair_plus(total, m_keep(0.9189385332046728 + m_stirling(a)));
  return m_exp_pair(x < 0.0 ? -total : total);
}

//: m_tgamma
T m_tgamma(T x) {
  T logarithm, steps = m_gamma_steps(x, logarithm), about_two = m_exp(logarithm);
  T near = x >= 1.5 ? about_two * steps : m_divide(about_two, steps);
  T half_floor = m_floor(x) * 0.5;
  T far = m_copysign(m_tgamma_far(x), x < 0.0 && m_rint(half_floor) != half_floor ? -1.0 : 1.0);
  return m_isnan(x) ? x : x == 0.0 ? m_copysign(INFINITY, x) : m_gamma_pole(x) ? NAN : abs(x) < 8.0 ? near : far;
}

//: m_inverses
// 1 / a + 1 / (a + 1)
T m_inverses(T a) { return m_keep(m_divide(1.0, a) + 1.0 / m_keep(a + 1.0)); }

//: m_digamma
// The asymptotic series at a + 10, less the steps up to there. Term k has B(2k) / 2k. A negative x is reflected.
T m_digamma(T x) {
  T a = x < 0.0 ? m_keep(1.0 - x) : x, far = m_keep(a + 10.0), inverse = 1.0 / far, w = inverse * inverse, p = 0.0;
  if (WIDE) {
    p = ((0.08333333333333333 * w - 0.021092796092796094) * w + 0.007575757575757576) * w - 0.004166666666666667;
  }
  p = ((p * w + 0.003968253968253968) * w - 0.008333333333333333) * w + 0.08333333333333333;
  T steps = m_keep(inverse * (0.5 + inverse * p) + m_inverses(m_keep(a + 8.0)) + m_inverses(m_keep(a + 6.0)));
  steps = m_keep(m_keep(steps + m_inverses(m_keep(a + 4.0))) + m_inverses(m_keep(a + 2.0)));
  T value = m_keep(m_keep(m_log(far) - steps) - m_inverses(a)), r = m_keep(x - m_rint(x));
  T cotangent = m_divide(m_sin_pi(m_keep(0.5 - abs(r))), m_copysign(m_sin_pi(abs(r)), r));
  if (x == 0.0) return m_copysign(INFINITY, m_negate(x));
  return m_isnan(x) || m_gamma_pole(x) ? NAN : m_isinf(x) ? x : x < 0.0 ? value - 3.141592653589793 * cotangent : value;
}

//: m_zeta_tail
// The sum of (1 + j / z)^-s over j from 0, by the Euler-Maclaurin formula. Term k has B(2k) / (2k)!.
T m_zeta_tail(T s, T z) {
  T w = 1.0 / z / z, p = 0.0;
  if (WIDE) {
    p = 1.3382536530684679e-11 - 3.3896802963225827e-13 * ((s + 13.0) * (s + 14.0) * w);
    p = -5.284190138687493e-10 + p * ((s + 11.0) * (s + 12.0) * w);
    p = 2.08767569878681e-08 + p * ((s + 9.0) * (s + 10.0) * w);
  }
  p = -8.267195767195768e-07 + p * ((s + 7.0) * (s + 8.0) * w);
  p = 3.306878306878307e-05 + p * ((s + 5.0) * (s + 6.0) * w);
  p = -0.001388888888888889 + p * ((s + 3.0) * (s + 4.0) * w);
  p = 0.08333333333333333 + p * ((s + 1.0) * (s + 2.0) * w);
  return m_keep(m_divide(z, s - 1.0) + m_keep(0.5 + p * s / z));
}

//: m_zeta
// The sum of (x + j)^-s over j from 0, for s > 1 and x > 0, is this times 2^exponent. Each term is taken relative to
// the first, so that s does not magnify the rounding of x + j.
T m_zeta(T s, T x, out int exponent) {
  const int steps = WIDE ? 14 : 5;
  T total = 0.0;
  for (int j = steps; j > 0; j--) {
    T term = m_exp(-s * m_log1p(T(j) / x));
    total = m_keep(total + (j == steps ? term * m_zeta_tail(s, x + T(j)) : term));
  }
  int x_exponent;
  T size = m_significand(total + 1.0, exponent) * m_pow(m_significand(x, x_exponent), -s);
  exponent -= x_exponent * int(s);
  return size;
}

//: m_polygamma
// n! times the sum of -(-(x + j))^-(n + 1). For a negative x that is the sum over every whole j, which is two sums from
// the nearest poles outwards, less the sum below x.
T m_polygamma(T order, T x) {
  const int furthest = WIDE ? 2040 : 250;
  bool is_defined = !m_isnan(order) && order >= 0.0 && order <= 30.0 && m_rint(order) == order;
  T s = is_defined ? max(order, 1.0) + 1.0 : 2.0, parity = (int(s) & 1) == 0 ? 1.0 : -1.0;
  T factorial = 1.0, total = 0.0, rest = x < 0.0 ? m_keep(x - m_rint(x)) : x;
  for (int k = 2; k < int(s); k++) factorial = m_keep(factorial * T(k));
  int first_exponent = 0, exponent;
  for (int part = 0; part < (x < 0.0 ? 3 : 1); part++) {
    PAIR start = part == 0 ? PAIR(abs(rest), 0.0) : m_pair_plus(PAIR(1.0, 0.0), part == 1 ? -abs(rest) : -x);
    T size = m_zeta(s, start.x, exponent);
    if (part > 0) size = m_keep(size - size * (s * start.y / start.x)); // s magnifies the rounding of the start
    T direction = part == 2 ? -parity : m_signbit(rest) == (part == 0) ? parity : 1.0;
    first_exponent = part == 0 ? exponent : first_exponent;
    total = m_keep(total + direction * m_scale(size, clamp(exponent - first_exponent, -furthest, furthest)));
  }
  total = m_keep(total * m_significand(factorial, exponent));
  T size = m_scale(total, clamp(first_exponent + exponent, -furthest, furthest));
  size = x == 0.0 ? m_copysign(INFINITY, m_signbit(x) ? parity : 1.0) : m_isinf(x) ? 0.0 : size;
  if (!is_defined || m_isnan(x) || (x < 0.0 && m_gamma_pole(x))) return NAN;
  return order == 0.0 ? m_digamma(x) : parity < 0.0 ? m_negate(size) : size;
}
