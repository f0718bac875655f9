// Values to bits and back, and the conversions that GLSL leaves undefined. common.glsl describes the sections.
// An integer's bits are its value extended to 64, so to_X(from_Y(v)) casts between integers, and wraps.

//: narrow
T to_$D(uvec2 bits) { return T(bits.x << (32 - $B)) >> (32 - $B); }
uvec2 from_$D(T x) { return uvec2(uint(x), x < T(0) ? ~0u : 0u); }

//: long
// Not every compiler offers packUint2x32 before GLSL 4.50.
T to_$D(uvec2 bits) { return T(uint64_t(bits.y) << 32 | uint64_t(bits.x)); }
uvec2 from_$D(T x) { return uvec2(uint(x), uint(x >> 32)); }

//: paired
uvec2 to_$D(uvec2 bits) { return bits; }
uvec2 from_$D(uvec2 x) { return x; }

//: float32
T to_$D(uvec2 bits) { return uintBitsToFloat(bits.x); }
uvec2 from_$D(T x) { return uvec2(floatBitsToUint(x), 0u); }

//: float64
T to_$D(uvec2 bits) { return packDouble2x32(bits); }
uvec2 from_$D(T x) { return unpackDouble2x32(x); }

//: float16
// Halves are held as their bits. packHalf2x16 may round in any direction, and flush the small ones.
float widen_float16(uint bits) {
  uint size = bits & 0x7fffu, wide = (size << 13) + (size >= 0x7c00u ? 224u << 23 : 112u << 23);
  if (size < 0x400u) wide = floatBitsToUint(float(size) * uintBitsToFloat(103u << 23));
  return uintBitsToFloat(wide | (bits & 0x8000u) << 16);
}

uint round_to_float16(float x) {
  uint wide = floatBitsToUint(x), size = wide & 0x7fffffffu;
  uint bits = min((size - (112u << 23) + 0xfffu + (size >> 13 & 1u)) >> 13, 0x7c00u);
  if (size < 113u << 23) bits = uint(roundEven(uintBitsToFloat(size) * 16777216.0));
  return (size > 0x7f800000u ? 0x7e00u : bits) | (wide >> 16 & 0x8000u);
}

//: bfloat16
float widen_bfloat16(uint bits) { return uintBitsToFloat(bits << 16); }

uint round_to_bfloat16(float x) {
  uint wide = floatBitsToUint(x);
  return ((wide & 0x7fffffffu) > 0x7f800000u ? wide | 0x400000u : wide + 0x7fffu + (wide >> 16 & 1u)) >> 16;
}

//: truth
uint truth_of_$D(T x) { return uint(from_$D(m_abs(x)) != uvec2(0u)); }

//: truncate
// The whole part of x as a 64-bit integer; 0 if it has none that fits. Each step is exact.
uvec2 truncate_$D(T x) {
  bool fits = !m_isnan(x) && x >= -9223372036854775808.0 && x < 18446744073709551616.0;
  T size = fits ? m_abs(x) : 0.0;
  uint high = uint(size * 2.3283064365386963e-10);
  uvec2 bits = uvec2(uint(size - T(high) * 4294967296.0), high);
  return m_signbit(x) ? pair_negate(bits) : bits;
}

bool is_whole_$D(T x) { return !m_isnan(x) && m_abs(x) < 9223372036854775808.0 && m_trunc(x) == x; }

//: long to float32
// Rounds once: the bits that are shifted out leave a trace in the lowest one kept.
T long_to_$D(uvec2 bits, bool is_signed) {
  bool negative = is_signed && int(bits.y) < 0;
  uvec2 size = negative ? pair_negate(bits) : bits;
  uint shift = uint(findMSB(size.y) + 1);
  uint top = pair_shift_right(size, shift, false).x | uint(pair_shift_left(size, 32u - shift).x != 0u);
  T x = T(top) * m_two_to(0.0, int(shift));
  return negative ? -x : x;
}

//: long to float64
T long_to_$D(uvec2 bits, bool is_signed) {
  EXACT T x = (is_signed ? T(int(bits.y)) : T(bits.y)) * 4294967296.0 + T(bits.x);
  return x;
}
