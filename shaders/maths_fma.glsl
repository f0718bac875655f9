// a * b + c with one rounding. GLSL's own fma need not fuse, so this is done in integers of 128 bits, low word first.

//: m_wide_sum shared
uvec4 m_wide_sum(uvec4 a, uvec4 b) {
  uvec4 sum = a + b;
  uint into_y = uint(sum.x < a.x);
  uint into_z = uint(sum.y < a.y || sum.y + into_y < into_y);
  uint into_w = uint(sum.z < a.z || sum.z + into_z < into_z);
  return sum + uvec4(0u, into_y, into_z, into_w);
}

//: m_wide_negate shared
uvec4 m_wide_negate(uvec4 x) { return m_wide_sum(~x, uvec4(1u, 0u, 0u, 0u)); }

//: m_wide_product shared
uvec4 m_wide_product(uvec2 a, uvec2 b) {
  uvec4 high, low;
  umulExtended(a.xxyy, b.xyxy, high, low);
  uvec4 middle = m_wide_sum(uvec4(0u, low.y, high.y, 0u), uvec4(0u, low.z, high.z, 0u));
  return m_wide_sum(uvec4(low.x, high.x, low.w, high.w), middle);
}

//: m_wide_shift shared
// x >> n, for x below 2^127. The bits that are shifted out leave a trace in the lowest one.
uvec4 m_wide_shift(uvec4 x, int n) {
  n = clamp(n, 0, 127);
  uint lost = n >= 64 ? x.x | x.y : 0u;
  x = n >= 64 ? uvec4(x.zw, 0u, 0u) : x;
  lost |= (n & 32) != 0 ? x.x : 0u;
  x = (n & 32) != 0 ? uvec4(x.yzw, 0u) : x;
  n &= 31;
  lost |= x.x << 1 << (31 - n);
  return x >> n | uvec4(x.yzw, 0u) << 1 << (31 - n) | uvec4(min(lost, 1u), 0u, 0u, 0u);
}

//: m_wide_top shared
// The place of the highest bit that is set.
int m_wide_top(uvec4 x) {
  ivec4 top = findMSB(x);
  return x.w != 0u ? top.w + 96 : x.z != 0u ? top.z + 64 : x.y != 0u ? top.y + 32 : top.x;
}

//: m_digits
// |x| / 2^(exponent - 62), which has its highest bit at place 62.
uvec2 m_digits(T x, out int exponent) {
  const int point = WIDE ? 20 : 23, spare = 30 - point;
  uvec2 words = m_words(m_significand(x, exponent));
  uint top = (words.y & ((1u << point) - 1u)) | 1u << point;
  return uvec2(words.x << spare, top << spare | words.x >> (32 - spare));
}

//: m_wide_round
// x * 2^exponent, to the nearest or even. The two bits below the last place decide.
T m_wide_round(uvec4 x, int exponent) {
  const int digits = WIDE ? 53 : 24, least = WIDE ? -1074 : -149, furthest = WIDE ? 2040 : 250;
  int shift = max(max(m_wide_top(x) + 1 - digits, least - exponent) - 2, 0);
  x = m_wide_shift(x, shift);
  x = m_wide_shift(m_wide_sum(x, uvec4(1u + (x.x >> 2 & 1u), 0u, 0u, 0u)) & uvec4(~3u, ~0u, ~0u, ~0u), 2);
  return m_scale(m_keep(T(x.y) * 4294967296.0 + T(x.x)), min(exponent + shift + 2, furthest));
}

//: m_fma
// Both terms end in at least 20 zeros, so a shift loses something only where they are too far apart to cancel.
T m_fma(T a, T b, T c) {
  int a_exponent, b_exponent, c_exponent;
  uvec4 product = m_wide_product(m_digits(a, a_exponent), m_digits(b, b_exponent));
  uvec4 term = m_wide_shift(uvec4(0u, 0u, m_digits(c, c_exponent)), 2);
  int exponent = max(a_exponent + b_exponent, c_exponent);
  product = m_wide_shift(product, exponent - a_exponent - b_exponent);
  term = m_wide_shift(term, exponent - c_exponent);
  bool is_negative = m_signbit(a) != m_signbit(b);
  uvec4 sum = m_wide_sum(product, is_negative == m_signbit(c) ? term : m_wide_negate(term));
  bool flips = sum.w >= 0x80000000u;
  T size = m_wide_round(flips ? m_wide_negate(sum) : sum, exponent - 124);
  T usual = m_copysign(size, is_negative != flips && sum != uvec4(0u) ? -1.0 : 1.0), plain = m_keep(a * b);
  if (!m_isfinite(a) || !m_isfinite(b) || a == 0.0 || b == 0.0) return m_keep(plain + m_keep(c));
  return !m_isfinite(c) ? c : c == 0.0 ? plain : usual;
}
