// The 16-bit floats, held as their bits. Rounding is to the nearest, with ties going to the even one.
// This text is part of the prelude of generated C, so it includes nothing. shaders/values.glsl does the same in GLSL.
#ifndef VGPU_HALF_H
#define VGPU_HALF_H

#define HALF_FUNCTION static inline __attribute__((always_inline, unused))

typedef union {
  float value;
  unsigned bits;
} float32_word;

HALF_FUNCTION float widen_float16(unsigned short half) {
  int size = half & 0x7fff;
  float32_word tiny = {(float)size * 0x1p-24F};
  float32_word wide = {.bits = ((unsigned)size << 13) + (size >= 0x7c00 ? 224U << 23 : 112U << 23)};
  wide.bits = (size < 0x400 ? tiny.bits : wide.bits) | (half & 0x8000U) << 16;
  return wide.value;
}

// Adding 0.5 to a number below 2^-14 leaves it, as a rounded count of 2^-24, in the low bits.
HALF_FUNCTION unsigned short round_to_float16(float x) {
  float32_word wide = {x}, size = {.bits = wide.bits & 0x7fffffff}, tiny = {size.value + 0.5F};
  int bits = (int)size.bits, half = (int)((size.bits - (112U << 23) + 0xfff + (size.bits >> 13 & 1)) >> 13);
  half = bits < 113 << 23 ? (int)(tiny.bits & 0x7ff) : half < 0x7c00 ? half : 0x7c00;
  return (unsigned short)((bits > 0x7f800000 ? 0x7e00U : (unsigned)half) | (wide.bits >> 16 & 0x8000));
}

HALF_FUNCTION float widen_bfloat16(unsigned short half) {
  float32_word wide = {.bits = (unsigned)half << 16};
  return wide.value;
}

HALF_FUNCTION unsigned short round_to_bfloat16(float x) {
  float32_word wide = {x};
  unsigned rounded = wide.bits + 0x7fff + (wide.bits >> 16 & 1);
  return (unsigned short)(((int)(wide.bits & 0x7fffffff) > 0x7f800000 ? wide.bits | 0x400000 : rounded) >> 16);
}

#endif
