// The maths prelude: the m_ functions of engine/ir/ops.def, with NumPy's special values. This file takes floats apart
// and puts them together; the other maths*.glsl build on it.
//
// engine/gl/prelude.c copies into a shader only the sections that it uses, each after those that it names. A section
// runs from one "//: NAME" line to the next, and is written out once for each type that needs it. "//: NAME float"
// serves that type alone, and "//: NAME shared" is written once for all. On the way these are replaced:
//   T, PAIR, UNSIGNED   the type, its vector of two, and the unsigned integer of its width
//   WIDE                whether the type has 64 bits
//   INFINITY, NAN, 0.1  constants of that type, as bit patterns
//
// Only what the GLSL specification promises is relied on. Compilers may assume that no value is NaN, infinite or -0,
// so those are tested and made through their bits. They may reorder sums, so steps whose order matters go through
// m_keep. The built-in division and root may be 3 ULP off. Denormals work where the device has them. Nothing needs
// 64-bit integers, and float needs no double, so the 32-bit sections are valid in GLES 3.1.

//: m_zero shared
// Never set, so always 0; but no compiler can know that.
uniform uint m_zero;

//: m_keep float
// x, rounded here and hidden from the optimiser. GLES 3.1 has no `precise`.
T m_keep(T x) { return uintBitsToFloat(floatBitsToUint(x) ^ m_zero); }

//: m_keep double
T m_keep(T x) { return packDouble2x32(unpackDouble2x32(x) ^ m_zero); }

//: m_apart float
// x, as a value that the optimiser cannot match with any other. A second m_keep could cancel the first.
T m_apart(T x) { return uintBitsToFloat(floatBitsToUint(x) + m_zero); }

//: m_words float
// The bits of x: sign and exponent are in the top word, y.
uvec2 m_words(T x) { return uvec2(0u, floatBitsToUint(x)); }

//: m_words double
uvec2 m_words(T x) { return unpackDouble2x32(x); }

//: m_with_top float
// x with another top word.
T m_with_top(T x, uint top) { return uintBitsToFloat(top); }

//: m_with_top double
T m_with_top(T x, uint top) { return packDouble2x32(uvec2(unpackDouble2x32(x).x, top)); }

//: m_signbit
bool m_signbit(T x) { return m_words(x).y >= 0x80000000u; }

//: m_abs
T m_abs(T x) { return m_with_top(x, m_words(x).y & 0x7fffffffu); }

//: m_negate
T m_negate(T x) { return m_with_top(x, m_words(x).y ^ 0x80000000u); }

//: m_copysign
T m_copysign(T x, T y) { return m_with_top(x, (m_words(x).y & 0x7fffffffu) | (m_words(y).y & 0x80000000u)); }

//: m_past_infinity
// Negative for a finite x, 0 for an infinite one and positive for NaN.
int m_past_infinity(T x) {
  uvec2 words = m_words(x);
  return int((words.y & 0x7fffffffu) | min(words.x, 1u)) - (WIDE ? 0x7ff00000 : 0x7f800000);
}

//: m_isnan
bool m_isnan(T x) { return m_past_infinity(x) > 0; }

//: m_isinf
bool m_isinf(T x) { return m_past_infinity(x) == 0; }

//: m_isfinite
bool m_isfinite(T x) { return m_past_infinity(x) < 0; }

//: m_two_to
// 2^n, which must be a normal number.
T m_two_to(T zero, int n) { return m_with_top(zero, WIDE ? uint(n + 1023) << 20 : uint(n + 127) << 23); }

//: m_scale
// x * 2^n, for n up to twice the range of exponents. It overflows and underflows as a product does.
T m_scale(T x, int n) { return m_keep(x * m_two_to(0.0, n >> 1)) * m_two_to(0.0, n - (n >> 1)); }

//: m_significand
// The f in [1, 2) for which |x| = f * 2^exponent, if x is finite and not 0.
T m_significand(T x, out int exponent) {
  const int point = WIDE ? 20 : 23, bias = WIDE ? 1023 : 127;
  bool denormal = (m_words(x).y & 0x7fffffffu) >> point == 0u;
  T normal = x * (denormal ? 18014398509481984.0 : 1.0);
  int top = int(m_words(normal).y & 0x7fffffffu);
  exponent = (top >> point) - (denormal ? bias + 54 : bias);
  return m_with_top(normal, uint((top & ((1 << point) - 1)) | (bias << point)));
}
