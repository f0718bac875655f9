// Reducers, each named after the op $O that it is built on. common.glsl describes the sections.
// A total is a uvec4: a value's bits, and two more words that are the reducer's own. One element is the total whose
// own words are 0, or for a position its place and 0. merge takes the earlier total first; result gives bits.

//: plain
uvec4 merge_$O_$D(uvec4 a, uvec4 b) { return uvec4(from_$D($O_$D(to_$D(a.xy), to_$D(b.xy))), 0u, 0u); }
uvec2 result_$O_$D(uvec4 total) { return total.xy; }

//: compensated
// Beside the sum goes all that its roundings have lost, each found exactly (Knuth's two-sum).
uvec4 merge_$O_$D(uvec4 a, uvec4 b) {
  T x = to_$D(a.xy), y = to_$D(b.xy);
  EXACT T sum = KEEP(x + y);
  EXACT T from_y = KEEP(sum - x);
  EXACT T lost = KEEP(x - KEEP(sum - from_y)) + KEEP(y - from_y);
  return uvec4(from_$D(sum), from_$D(to_$D(a.zw) + to_$D(b.zw) + lost));
}

uvec2 result_$O_$D(uvec4 total) {
  T lost = to_$D(total.zw);
  return m_isfinite(lost) && lost != 0.0 ? from_$D(to_$D(total.xy) + lost) : total.xy;
}

//: scaled
// The exponent is kept apart. Otherwise one part's product could overflow and meet another's 0, where a product taken
// in order would have stayed 0.
T rescale_$D(uvec4 total, inout int exponent) {
  T x = to_$D(total.xy);
  int more;
  T significand = m_copysign(m_significand(x, more), x);
  bool ordinary = m_isfinite(x) && x != 0.0;
  exponent += int(total.z) + (ordinary ? more : 0);
  return ordinary ? significand : x;
}

uvec4 merge_$O_$D(uvec4 a, uvec4 b) {
  int exponent = 0;
  T x = rescale_$D(a, exponent), y = rescale_$D(b, exponent);
  EXACT T product = x * y;
  return uvec4(from_$D(product), uint(clamp(exponent, -(1 << 29), 1 << 29)), 0u);
}

uvec2 result_$O_$D(uvec4 total) {
  const int furthest = $B == 32 ? 250 : 2040;
  return from_$D(m_scale(to_$D(total.xy), clamp(int(total.z), -furthest, furthest)));
}

//: position
bool beats_$O_$D(uvec2 a, uvec2 b) {
  return $O_$D(to_$D(a), to_$D(b)) != 0u || isnan_$D(to_$D(a)) > isnan_$D(to_$D(b));
}

uvec4 merge_$O_$D(uvec4 a, uvec4 b) {
  return beats_$O_$D(b.xy, a.xy) || (!beats_$O_$D(a.xy, b.xy) && b.z < a.z) ? b : a;
}

uvec2 result_$O_$D(uvec4 total) { return total.zw; }
