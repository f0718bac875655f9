// 64-bit integers as pairs of words. Casts and range checks always use them. Where the driver has no int64, so do the
// ops: each later section is one op's formula, and an op that has none runs on the CPU.

//: arithmetic
uvec2 pair_add(uvec2 a, uvec2 b) { return a + b + uvec2(0u, a.x + b.x < a.x); }
uvec2 pair_negate(uvec2 a) { return pair_add(~a, uvec2(1u, 0u)); }

uvec2 pair_multiply(uvec2 a, uvec2 b) {
  uint high, low;
  umulExtended(a.x, b.x, high, low);
  return uvec2(low, high + a.x * b.y + a.y * b.x);
}

bool pair_less(uvec2 a, uvec2 b, bool is_signed) {
  return a.y == b.y ? a.x < b.x : is_signed ? int(a.y) < int(b.y) : a.y < b.y;
}

// A word cannot be shifted by 32, so the bits that cross from one to the other go in two steps.
uvec2 pair_shift_left(uvec2 a, uint n) {
  uint k = n & 31u;
  return n < 32u ? uvec2(a.x << k, a.y << k | a.x >> 1 >> (31u - k)) : uvec2(0u, n < 64u ? a.x << k : 0u);
}

uvec2 pair_shift_right(uvec2 a, uint n, bool is_signed) {
  uint k = n & 31u, fill = is_signed ? uint(int(a.y) >> 31) : 0u, high = (a.y ^ fill) >> k ^ fill;
  return n < 32u ? uvec2(a.x >> k | a.y << 1 << (31u - k), high) : uvec2(n < 64u ? high : fill, fill);
}

//: add
pair_add(a, b)
//: subtract
pair_add(a, pair_negate(b))
//: multiply
pair_multiply(a, b)
//: square
pair_multiply(a, a)
//: positive
a
//: negative
pair_negate(a)
//: absolute
pair_less(a, uvec2(0u), $S) ? pair_negate(a) : a
//: sign
pair_less(a, uvec2(0u), $S) ? uvec2(~0u) : uvec2(a != uvec2(0u), 0u)
//: relu
pair_less(a, uvec2(0u), $S) ? uvec2(0u) : a
//: floor
a
//: ceil
a
//: trunc
a
//: maximum
pair_less(a, b, $S) ? b : a
//: fmax
pair_less(a, b, $S) ? b : a
//: minimum
pair_less(a, b, $S) ? a : b
//: fmin
pair_less(a, b, $S) ? a : b
//: equal
a == b
//: not_equal
a != b
//: less
pair_less(a, b, $S)
//: less_equal
!pair_less(b, a, $S)
//: greater
pair_less(b, a, $S)
//: greater_equal
!pair_less(a, b, $S)
//: isnan
false
//: isinf
false
//: isfinite
true
//: signbit
pair_less(a, uvec2(0u), $S)
//: bitwise_and
a & b
//: bitwise_or
a | b
//: bitwise_xor
a ^ b
//: bitwise_invert
~a
//: left_shift
pair_shift_left(a, b.y == 0u ? b.x : 64u)
//: right_shift
pair_shift_right(a, b.y == 0u ? b.x : 64u, $S)
