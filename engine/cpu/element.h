// The loop and the conversions that precompiled and generated code share, so that both give the same bits.
// This text is part of the prelude of generated C, so it includes nothing.
#ifndef VGPU_ELEMENT_H
#define VGPU_ELEMENT_H

// Loops run in blocks of this many elements. A uniform input is one block of copies of its value, and has the mask 0;
// other inputs have the mask -1. So one loop serves both kinds.
#define BLOCK 32

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

// Runs the statements for `count` elements. The last block may go over some again, so outputs must not be inputs.
#define EACH_ELEMENT(count, ...)                                                                                       \
  if ((count) < BLOCK) {                                                                                               \
    for (long start = 0, lane = 0; start < (count); start++) {                                                         \
      __VA_ARGS__                                                                                                      \
    }                                                                                                                  \
  } else {                                                                                                             \
    for (long next = 0, last = (count)-BLOCK; next < (count); next += BLOCK) {                                         \
      long start = next < last ? next : last;                                                                          \
      INDEPENDENT for (long lane = 0; lane < BLOCK; lane++) { __VA_ARGS__ }                                            \
    }                                                                                                                  \
  }
#define INPUT(type, values, mask) ((const type *)(values))[(start & (mask)) + lane]
#define OUTPUT(type, values) ((type *)(values))[start + lane]

// The whole part of x, modulo 2^64; 0 for NaN and beyond 64 bits. Adding 1.5 * 2^52 to a small whole number leaves it
// in the low bits, which vectorises where conversions to 64 bits do not.
static inline __attribute__((always_inline, unused)) unsigned long long whole_bits(double x) {
  typedef union {
    double value;
    unsigned long long bits;
  } word;
  const word shift = {0x1.8p52};
  double whole = ((x >= -0x1p63) & (x < 0x1p64)) ? __builtin_trunc(x) : 0;
  word high = {whole * 0x1p-32 + shift.value};
  word low = {whole - (high.value - shift.value) * 0x1p32 + shift.value};
  return (high.bits << 32) + (low.bits - shift.bits);
}

// A reduction keeps BLOCK lanes, whatever the width of the CPU's vectors, so it works in the same order on all of them.
// Unrolled early, the short loops over lanes would never become vectors.
#define EACH_LANE_BELOW(count) _Pragma("GCC unroll 1") for (int lane = 0; lane < (count); lane++)
#define HALVE_LANES(JOIN)                                                                                              \
  EACH_LANE_BELOW(16) { JOIN(16); }                                                                                    \
  EACH_LANE_BELOW(8) { JOIN(8); }                                                                                      \
  EACH_LANE_BELOW(4) { JOIN(4); }                                                                                      \
  EACH_LANE_BELOW(2) { JOIN(2); }                                                                                      \
  EACH_LANE_BELOW(1) { JOIN(1); }

// For each of at least BLOCK elements, runs the statements and TAKEs the `value` that they declare. In the last block,
// `identity` stands in for the elements that come again.
#define FEED_LANES(count, TAKE, value, identity, ...)                                                                  \
  long start = 0;                                                                                                      \
  for (; start + BLOCK <= (count); start += BLOCK) {                                                                   \
    for (long lane = 0; lane < BLOCK; lane++) {                                                                        \
      __VA_ARGS__ TAKE(value);                                                                                         \
    }                                                                                                                  \
  }                                                                                                                    \
  if (start < (count)) {                                                                                               \
    int repeated = (int)start + BLOCK - (count);                                                                       \
    start -= repeated;                                                                                                 \
    for (int lane = 0; lane < BLOCK; lane++) {                                                                         \
      __VA_ARGS__ TAKE(lane < repeated ? (__typeof__(value))(identity) : (value));                                     \
    }                                                                                                                  \
  }

// Reduces `count` values with the function `join`. The variable `result` starts as its identity.
#define REDUCE_ELEMENTS(count, result, value, ...)                                                                     \
  if ((count) < BLOCK) {                                                                                               \
    for (long start = 0, lane = 0; start < (count); start++) {                                                         \
      __VA_ARGS__ result = join(result, value);                                                                        \
    }                                                                                                                  \
  } else {                                                                                                             \
    __typeof__(result) lanes[BLOCK];                                                                                   \
    for (int lane = 0; lane < BLOCK; lane++) lanes[lane] = result;                                                     \
    FEED_LANES(count, TAKE_INTO_LANE, value, result, __VA_ARGS__)                                                      \
    HALVE_LANES(JOIN_LANES)                                                                                            \
    (result) = lanes[0];                                                                                               \
  }
#define TAKE_INTO_LANE(value) lanes[lane] = join(lanes[lane], value)
#define JOIN_LANES(half) TAKE_INTO_LANE(lanes[lane + (half)])

static inline __attribute__((unused)) double add_doubles(double a, double b) { return a + b; }

// The T of ir/ops.def. Whoever uses a formula names its type `element`.
#define T(x) ((element)(x))

#endif
