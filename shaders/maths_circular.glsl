// Sine, cosine, tangent and their inverses. Arguments of any size are reduced without loss: small ones by subtracting
// pi / 2 in pieces (Cody and Waite), large ones by multiplying with the right words of 1 / 2 pi (Payne and Hanek).

//: m_turn_words shared
// 1 / 2 pi in fixed point, with the point after the first word.
const uint m_turn_words[38] = uint[38](
    0x00000000u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau,
    0xf7aef158u, 0x6dc91b8eu, 0x909374b8u, 0x01924bbau, 0x82746487u, 0x3f877ac7u, 0x2c4a69cfu, 0xba208d7du,
    0x4baed121u, 0x3a671c09u, 0xad17df90u, 0x4e64758eu, 0x60d4ce7du, 0x272117e2u, 0xef7e4a0eu, 0xc7fe25ffu,
    0xf7816603u, 0xfbcbc462u, 0xd6829b47u, 0xdb4d9fb3u, 0xc9f2c26du, 0xd3d18fd9u, 0xa797fa8bu, 0x5d49eeb1u,
    0xfaf97c5eu, 0xcf41ce7du, 0xe294a4bau, 0x9afed7ecu, 0x47e35742u, 0x1580cc11u);

//: m_turn_word shared
// The 32 bits that start this many bits into the table.
uint m_turn_word(int start) {
  int shift = start & 31;
  return (m_turn_words[start >> 5] << shift) | (m_turn_words[(start >> 5) + 1] >> 1 >> (31 - shift));
}

//: m_multiply_add shared
// The low word of a * b + addend + carry; the high word becomes the carry.
uint m_multiply_add(uint a, uint b, uint addend, inout uint carry) {
  uint high, low, first, second;
  umulExtended(a, b, high, low);
  low = uaddCarry(low, addend, first);
  low = uaddCarry(low, carry, second);
  carry = high + first + second;
  return low;
}

//: m_turns float
// The fractional part of a / 2 pi in fixed point, highest word first. With a = digits * 2^e, the table's first e bits
// after the point give only whole turns, and are skipped.
uvec4 m_turns(T a) {
  uint bits = floatBitsToUint(a), digits = (bits & 0x7fffffu) | 0x800000u, carry = 0u;
  int start = max(int(bits >> 23) - 150 + 32, 0);
  uvec4 turns = uvec4(0u);
  turns.z = m_multiply_add(digits, m_turn_word(start + 64), 0u, carry);
  turns.y = m_multiply_add(digits, m_turn_word(start + 32), 0u, carry);
  turns.x = digits * m_turn_word(start) + carry;
  return turns;
}

//: m_turns double
uvec4 m_turns(T a) {
  uvec2 bits = unpackDouble2x32(a);
  uint low = bits.x, high = (bits.y & 0xfffffu) | 0x100000u;
  int start = max(int(bits.y >> 20) - 1075 + 32, 0);
  uvec4 words = uvec4(m_turn_word(start), m_turn_word(start + 32), m_turn_word(start + 64), m_turn_word(start + 96));
  uvec2 further = uvec2(m_turn_word(start + 128), m_turn_word(start + 160));
  uvec4 turns;
  uint carry = 0u;
  m_multiply_add(low, further.x, 0u, carry);
  turns.w = m_multiply_add(low, words.w, 0u, carry);
  turns.z = m_multiply_add(low, words.z, 0u, carry);
  turns.y = m_multiply_add(low, words.y, 0u, carry);
  turns.x = low * words.x + carry;
  carry = 0u;
  m_multiply_add(high, further.y, 0u, carry);
  turns.w = m_multiply_add(high, further.x, turns.w, carry);
  turns.z = m_multiply_add(high, words.w, turns.z, carry);
  turns.y = m_multiply_add(high, words.z, turns.y, carry);
  turns.x += high * words.y + carry;
  return turns;
}

//: m_reduce_large
T m_reduce_large(T a, out int quarters) {
  uvec4 turns = m_turns(a);
  quarters = int((turns.x + 0x20000000u) >> 30);
  bool negative = (turns.x & 0x20000000u) != 0u;
  if (negative) turns = ~turns;
  // In units of the top word's last bit. The head has 24 bits, so it converts exactly.
  T word = m_two_to(0.0, -32), head = T(turns.x & 0x1fffffe0u);
  T rest = T(turns.x & 0x1fu) + word * (T(turns.y) + word * (T(turns.z) + word * T(turns.w)));
  PAIR product = m_product(head, 1.5707963267948966);
  T r = product.x + m_keep(product.y + head * m_half_pi_rest(1.0) + rest * 1.5707963267948966);
  return r * m_two_to(0.0, -30) * (negative ? -1.0 : 1.0);
}

//: m_half_pi_rest
// What that many times pi / 2 lack, when pi / 2 is rounded to T.
T m_half_pi_rest(T times) { return times * (WIDE ? 6.123233995736766e-17 : -4.371139e-8); }

//: m_reduce
// The r in [-pi / 4, pi / 4] for which |x| = r + quarters * pi / 2, up to whole turns.
T m_reduce(T x, out int quarters) {
  T a = m_abs(x);
  if (a > (WIDE ? 1.6e6 : 800.0)) return m_reduce_large(a, quarters);
  // The first three products are exact, and so are the first two differences.
  T times = roundEven(a * 0.6366197723675814);
  T r = m_keep(a - times * (WIDE ? 1.570796325802803 : 1.5703125));
  r = m_keep(r - times * (WIDE ? 9.92093629470503e-10 : 0.0004838109));
  r = m_keep(r - times * (WIDE ? -4.9789962508669555e-17 : 1.589251e-8));
  quarters = int(times);
  return m_keep(r - times * (WIDE ? 3.5215598651832e-27 : 7.443548e-13));
}

//: m_sin_from
// sin(r + quarters * pi / 2), for a reduced r.
T m_sin_from(T r, int quarters) {
  T z = r * r;
  T value = (quarters & 1) == 0 ? r + r * z * m_sin_series(z) : 1.0 + m_keep(z * (z * m_cos_series(z) - 0.5));
  return (quarters & 2) == 0 ? value : -value;
}

//: m_odd
// An odd function at x, given its value at |x|; NaN unless x is finite.
T m_odd(T x, T value) { return !m_isfinite(x) ? NAN : x == 0.0 ? x : m_signbit(x) ? -value : value; }

//: m_sin
T m_sin(T x) {
  int quarters;
  T r = m_reduce(x, quarters);
  return m_odd(x, m_sin_from(r, quarters));
}

//: m_cos
T m_cos(T x) {
  int quarters;
  T r = m_reduce(x, quarters);
  return m_isfinite(x) ? m_sin_from(r, quarters + 1) : NAN;
}

//: m_tan
T m_tan(T x) {
  int quarters;
  T r = m_reduce(x, quarters), sine = m_sin_from(r, 0), cosine = m_sin_from(r, 1);
  bool even = (quarters & 1) == 0;
  return m_odd(x, m_divide(even ? sine : -cosine, even ? cosine : sine));
}

//: m_arc
// asin(a) for a <= 1/2; above that acos(a) / 2, which is asin(sqrt((1 - a) / 2)).
T m_arc(T a) {
  T z = a > 0.5 ? m_keep(1.0 - a) * 0.5 : a * a, s = a > 0.5 ? m_root(z) : a;
  return m_keep(s + s * z * m_asin_series(z));
}

//: m_quarters_less
// quarters * pi / 2 - angle, where quarters is a power of two.
T m_quarters_less(T quarters, T angle) {
  return quarters * 1.5707963267948966 - m_keep(angle - m_half_pi_rest(quarters));
}

//: m_asin
T m_asin(T x) {
  T a = abs(x), arc = m_arc(a);
  return a > 1.0 || m_isnan(x) ? NAN : m_copysign(a > 0.5 ? m_quarters_less(1.0, arc + arc) : arc, x);
}

//: m_acos
T m_acos(T x) {
  T a = abs(x), arc = m_arc(a);
  T angle = a <= 0.5 ? m_quarters_less(1.0, m_copysign(arc, x)) : x > 0.0 ? arc + arc : m_quarters_less(2.0, arc + arc);
  return a > 1.0 || m_isnan(x) ? NAN : angle;
}

//: m_atan2
T m_atan2(T y, T x) {
  T rise = abs(y), run = abs(x);
  bool steep = rise > run;
  T slope = rise == 0.0 ? 0.0 : rise == run ? 1.0 : m_divide(steep ? run : rise, steep ? rise : run);
  T t = slope > 0.5 ? m_keep(1.0 - slope) / (1.0 + slope) : slope;
  T angle = m_keep(t + t * (t * t) * m_atan_series(t * t));
  if (slope > 0.5) angle = m_quarters_less(0.5, angle);
  if (steep) {
    angle = m_quarters_less(1.0, m_copysign(angle, x));
  } else if (m_signbit(x)) {
    angle = m_quarters_less(2.0, angle);
  }
  return m_isnan(x) || m_isnan(y) ? NAN : m_copysign(angle, y);
}

//: m_atan
T m_atan(T x) { return m_atan2(x, 1.0); }
