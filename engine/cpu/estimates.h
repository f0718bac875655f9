// 1 / sqrt(a) over an array, for generated C under fastmath. The CPU's estimate and a short series give 2 ULP, in a
// third of the divider's time. A vector that holds a 0, an infinity or the like shows in the residual `r`, and is then
// done exactly. `out` is not `a`.
// This text is part of the prelude of generated C, so it includes nothing.
#ifndef VGPU_ESTIMATES_H
#define VGPU_ESTIMATES_H

// NOLINTBEGIN(bugprone-macro-parentheses): types
#define ESTIMATED_RSQRT(type, bytes, estimate, any_is_off, series)                                                     \
  M_INLINE void estimate_rsqrt_##type(int64_t count, type *out, const type *a) {                                       \
    typedef type vector __attribute__((vector_size(bytes), aligned(sizeof(type))));                                    \
    enum { WIDTH = bytes / sizeof(type), NOT_LESS = 5, USUAL_ROUNDING = 4, ALL = -1 };                                 \
    const vector zero = {0}, small = zero + 0x1p-8F;                                                                   \
    for (int64_t k = 0; count < WIDTH && k < count; k++) out[k] = 1 / m_sqrt_##type(a[k]);                             \
    _Pragma("GCC unroll 4") for (int64_t next = 0; count >= WIDTH && next < count; next += WIDTH) {                    \
      int64_t at = next < count - WIDTH ? next : count - WIDTH;                                                        \
      vector x = *(const vector *)(a + at), y = estimate, r = x * y * y - 1;                                           \
      y += y * r * (series);                                                                                           \
      if (__builtin_expect(any_is_off, 0)) {                                                                           \
        type exact[WIDTH];                                                                                             \
        *(vector *)exact = x;                                                                                          \
        for (int k = 0; k < WIDTH; k++) exact[k] = 1 / m_sqrt_##type(exact[k]);                                        \
        y = *(vector *)exact;                                                                                          \
      }                                                                                                                \
      *(vector *)(out + at) = y;                                                                                       \
    }                                                                                                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

#if defined(__AVX512F__)
ESTIMATED_RSQRT(float, 64, __builtin_ia32_rsqrt14ps512_mask(x, zero, ALL),
                __builtin_ia32_cmpps512_mask(r, small, NOT_LESS, ALL, USUAL_ROUNDING), -0.5F)
ESTIMATED_RSQRT(double, 64, __builtin_ia32_rsqrt14pd512_mask(x, zero, ALL),
                __builtin_ia32_cmppd512_mask(r, small, NOT_LESS, ALL, USUAL_ROUNDING), (0.375 - 0.3125 * r) * r - 0.5)
#elif defined(__AVX2__)
ESTIMATED_RSQRT(float, 32, __builtin_ia32_rsqrtps256(x), __builtin_ia32_movmskps256((vector) ~(r *r < small)),
                0.375F * r - 0.5F)
#endif

#endif
