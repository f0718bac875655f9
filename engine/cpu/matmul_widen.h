// Loads narrow elements (ir/product.h) as floats, for the instruction set of this build. The dtypes must be constants.
#pragma once
#include "base/dtype.h"
#include "base/half.h"

#define INLINE static inline __attribute__((always_inline))

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

INLINE int64_t narrow_size(dtype t) { return t == VG_INT8 ? 1 : 2; }

INLINE float widen_element(dtype t, const void *from) {
  if (t == VG_INT8) return *(const int8_t *)from;
  return t == VG_BFLOAT16 ? widen_bfloat16(*(const uint16_t *)from) : widen_float16(*(const uint16_t *)from);
}

#ifdef __AVX2__
// GCC makes poor code of the portable spelling, and would not find the instructions for float16.
#include <immintrin.h>

// The elements are in the low bytes of `packed`.
INLINE __m256 widen_eight(dtype t, __m128i packed) {
  if (t == VG_INT8) return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(packed));
  return t == VG_FLOAT16 ? _mm256_cvtph_ps(packed) : (__m256)_mm256_slli_epi32(_mm256_cvtepu16_epi32(packed), 16);
}

INLINE __m256 load_eight(dtype t, const void *from) {
  return widen_eight(t, t == VG_INT8 ? _mm_loadl_epi64(from) : _mm_loadu_si128(from));
}
#endif

#if defined(__AVX512F__)
INLINE __m512 widen_vector_float(dtype t, const void *from) {
  if (t == VG_INT8) return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from)));
  __m256i packed = _mm256_loadu_si256(from);
  return t == VG_FLOAT16 ? _mm512_cvtph_ps(packed) : (__m512)_mm512_slli_epi32(_mm512_cvtepu16_epi32(packed), 16);
}

INLINE __m512d widen_vector_double(dtype t, const void *from) { return _mm512_cvtps_pd(load_eight(t, from)); }
#elif defined(__AVX2__)
INLINE __m256 widen_vector_float(dtype t, const void *from) { return load_eight(t, from); }

INLINE __m256d widen_vector_double(dtype t, const void *from) {
  int four_bytes;
  __builtin_memcpy(&four_bytes, from, sizeof four_bytes);
  __m128i packed = t == VG_INT8 ? _mm_cvtsi32_si128(four_bytes) : _mm_loadl_epi64(from);
  return _mm256_cvtps_pd(_mm256_castps256_ps128(widen_eight(t, packed)));
}
#else
typedef float four_floats __attribute__((vector_size(VECTOR_BYTES)));
typedef double two_doubles __attribute__((vector_size(VECTOR_BYTES)));

INLINE four_floats widen_vector_float(dtype t, const void *from) {
  typedef uint16_t halves __attribute__((vector_size(8), aligned(1), may_alias));
  typedef int8_t bytes __attribute__((vector_size(4), aligned(1), may_alias));
  typedef int32_t words __attribute__((vector_size(VECTOR_BYTES)));
  if (t == VG_INT8) return __builtin_convertvector(__builtin_convertvector(*(const bytes *)from, words), four_floats);
  words bits = __builtin_convertvector(*(const halves *)from, words);
  if (t == VG_BFLOAT16) return (four_floats)(bits << 16);
  // widen_float16, with masks in place of its choices
  words size = bits & 0x7fff, is_tiny = size < 0x400;
  words tiny = (words)(__builtin_convertvector(size, four_floats) * 0x1p-24F);
  words wide = (size << 13) + (112 << 23) + ((size >= 0x7c00) & 112 << 23);
  return (four_floats)((is_tiny & tiny) | (~is_tiny & wide) | (bits & 0x8000) << 16);
}

INLINE two_doubles widen_vector_double(dtype t, const void *from) {
  return (two_doubles){widen_element(t, from), widen_element(t, (const char *)from + narrow_size(t))};
}
#endif
