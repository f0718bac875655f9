// Rounding, quotients, remainders and roots of floats. The built-in division and root get a correcting step, so that
// a result which is representable comes out exactly: 6 / 3 is 2 on every device.

//: m_has_fraction
// Whether x is small enough to have digits after the point. Built-in rounding goes wrong beyond that in some drivers.
bool m_has_fraction(T x) { return (m_words(x).y & 0x7fffffffu) < (WIDE ? 0x43300000u : 0x4b000000u); }

//: m_floor
T m_floor(T x) { return m_has_fraction(x) ? m_copysign(floor(x), x) : x; }

//: m_ceil
T m_ceil(T x) { return m_has_fraction(x) ? m_copysign(ceil(x), x) : x; }

//: m_trunc
T m_trunc(T x) { return m_has_fraction(x) ? m_copysign(trunc(x), x) : x; }

//: m_rint
// The sum has no digits after the point. Mesa's roundEven takes the double just below 1/2 to 1.
T m_rint(T x) {
  T whole = m_two_to(0.0, WIDE ? 52 : 23);
  return m_has_fraction(x) ? m_copysign(m_keep(abs(x) + whole) - whole, x) : x;
}

//: m_is_tiny
// Whether rounding errors of a number as small as x could underflow.
bool m_is_tiny(T x) { return abs(x) < (WIDE ? 1.0e-270 : 1.0e-22); }

//: m_corrected
// The step falls just short, so that near a tie it cannot undo a result that the device rounded correctly.
T m_corrected(T rough, T shortfall, T slope) { return rough + shortfall / slope * 0.999999; }

//: m_divide
T m_divide(T a, T b) {
  // Devices multiply by 1 / b, which must not leave the normal range.
  bool huge = abs(b) > (WIDE ? 1.0e300 : 1.0e30);
  T factor = m_two_to(0.0, huge ? -2 : m_is_tiny(b) ? 64 : 0);
  T above = m_keep(a * factor), below = m_keep(b * factor);
  T rough = m_keep(above / below);
  T better = m_corrected(rough, m_shortfall(above, rough, below), below);
  T quotient = m_isfinite(better) && !m_is_tiny(above) && !m_is_tiny(rough) ? better : rough;
  return m_isnan(b) ? b : m_copysign(quotient, m_signbit(b) ? m_negate(a) : a);
}

//: m_muladd
// The rounded sum of the rounded product, and then what the two roundings lost.
T m_muladd(T a, T b, T c) {
  PAIR product = m_product(a, b);
  bool is_larger = abs(product.x) > abs(c);
  PAIR sum = m_sum(is_larger ? product.x : c, is_larger ? c : product.x);
  T lost = m_keep(sum.y + (m_is_tiny(product.x) ? 0.0 : product.y));
  bool keeps_sign = c == 0.0 && a != 0.0 && b != 0.0; // of a product that underflows
  return keeps_sign ? product.x : m_isfinite(lost) && lost != 0.0 ? sum.x + lost : sum.x;
}

//: m_fmod
// Long division of the significands, half a float's digits at a time so that every step is exact. The loop runs once
// for quotients below 2^11 (2^25 in double), and at most 26 (84) times.
T m_fmod(T a, T b) {
  int a_exponent, b_exponent;
  T rest = m_significand(a, a_exponent), divisor = m_significand(b, b_exponent);
  T head = m_head(divisor), tail = m_keep(divisor - head);
  bool invalid = !m_isfinite(a) || m_isnan(b) || b == 0.0;
  int gap = invalid ? 0 : max(a_exponent - b_exponent, 0);
  do {
    int digits = min(gap, WIDE ? 25 : 11);
    rest *= m_two_to(0.0, digits);
    T times = roundEven(rest / divisor);
    rest = m_keep(m_keep(rest - times * head) - times * tail);
    gap -= digits;
  } while (gap > 0);
  T magnitude = m_scale(rest < 0.0 ? rest + divisor : rest, b_exponent);
  return invalid ? NAN : abs(a) < abs(b) ? a : m_copysign(magnitude, a);
}

//: m_remainder
T m_remainder(T a, T b) {
  T rest = m_fmod(a, b);
  return m_isnan(rest) ? rest : m_copysign(rest != 0.0 && m_signbit(a) != m_signbit(b) ? rest + b : rest, b);
}

//: m_floor_divide
// From the exact remainder, since the floor of a rounded quotient can be 1 too high.
T m_floor_divide(T a, T b) {
  T rest = b == 0.0 ? 0.0 : m_fmod(a, b);
  bool negative = m_signbit(a) != m_signbit(b);
  T near = m_keep(m_divide(a - rest, b) - (negative && rest != 0.0 ? 1.0 : 0.0));
  T whole = m_floor(near);
  return m_copysign(near - whole > 0.5 ? whole + 1.0 : whole, negative ? -1.0 : 1.0);
}

//: m_root
// The square root of an x of moderate size.
T m_root(T x) {
  T rough = m_keep(sqrt(x));
  return x == 0.0 ? 0.0 : m_corrected(rough, m_shortfall(x, rough, rough), rough + rough);
}

//: m_sqrt
T m_sqrt(T x) {
  int exponent;
  T significand = m_significand(x, exponent);
  T root = m_root((exponent & 1) == 0 ? significand : significand + significand) * m_two_to(0.0, exponent >> 1);
  return x < 0.0 ? NAN : x == 0.0 || !m_isfinite(x) ? x : root;
}

//: m_cbrt
// Newton's steps from the built-in pow, which is good to about 20 bits on [1, 8).
T m_cbrt(T x) {
  int exponent;
  T cube = m_significand(x, exponent);
  int third = (exponent + 1200) / 3 - 400;
  cube *= m_two_to(0.0, exponent - 3 * third);
  T root = T(pow(float(cube), float(0.3333333333333333)));
  if (WIDE) root += (cube / (root * root) - root) * 0.3333333333333333;
  root = m_keep(root);
  PAIR square = m_product(root, root);
  root += (m_shortfall(cube, square.x, root) - square.y * root) / (3.0 * square.x);
  return x == 0.0 || !m_isfinite(x) ? x : m_copysign(root * m_two_to(0.0, third), x);
}

//: m_hypot
T m_hypot(T a, T b) {
  int exponent;
  m_significand(max(abs(a), abs(b)), exponent);
  T x = m_keep(m_scale(a, -exponent)), y = m_keep(m_scale(b, -exponent));
  T root = m_scale(m_root(m_keep(x * x + y * y)), exponent);
  return m_isinf(a) || m_isinf(b) ? INFINITY : m_isnan(a) || m_isnan(b) ? NAN : root;
}
