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

// The T of ir/ops.def. Whoever uses a formula names its type `element`.
#define T(x) ((element)(x))

#endif
