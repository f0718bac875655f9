// Integer functions with NumPy's rules, for signed and unsigned types alike. GLSL leaves division undefined for 0 and
// for negative operands, and shifts for counts outside the width, so none of those reach an operator.

//: m_magnitude
UNSIGNED m_magnitude(T x) { return x < T(0) ? UNSIGNED(0) - UNSIGNED(x) : UNSIGNED(x); }

//: m_quotient
// Rounded towards 0. The lowest integer over -1 wraps to itself.
T m_quotient(T a, T b) {
  UNSIGNED quotient = m_magnitude(a) / (b == T(0) ? UNSIGNED(1) : m_magnitude(b));
  return b == T(0) ? T(0) : T((a < T(0)) != (b < T(0)) ? UNSIGNED(0) - quotient : quotient);
}

//: m_fmod
T m_fmod(T a, T b) { return b == T(0) ? T(0) : a - m_quotient(a, b) * b; }

//: m_rounds_up
// Whether a / b is negative and not whole, so that rounding towards 0 passes its floor.
bool m_rounds_up(T a, T b) { return m_fmod(a, b) != T(0) && (a < T(0)) != (b < T(0)); }

//: m_floor_divide
T m_floor_divide(T a, T b) { return m_quotient(a, b) - (m_rounds_up(a, b) ? T(1) : T(0)); }

//: m_remainder
T m_remainder(T a, T b) { return m_fmod(a, b) + (m_rounds_up(a, b) ? b : T(0)); }

//: m_pow
// One turn of the loop for each bit of b. A range check refuses a negative b before it gets here.
T m_pow(T a, T b) {
  T power = T(1);
  for (; b > T(0); b >>= 1) {
    if ((b & T(1)) != T(0)) power *= a;
    a *= a;
  }
  return power;
}

//: m_left_shift
T m_left_shift(T a, T b) {
  const int last = WIDE ? 63 : 31;
  return UNSIGNED(b) > UNSIGNED(last) ? T(0) : a << (int(b) & last);
}

//: m_right_shift
T m_right_shift(T a, T b) {
  const int last = WIDE ? 63 : 31;
  return UNSIGNED(b) > UNSIGNED(last) ? (a < T(0) ? ~T(0) : T(0)) : a >> (int(b) & last);
}
