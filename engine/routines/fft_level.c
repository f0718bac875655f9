// The loops of Fourier transforms for one instruction set. This file is built once for each, and never with FMA.
#include "cpu/loops.h"
#include "routines/fft.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

#ifdef __AVX__
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif
enum {
  NEAR_BYTES = 16 << 10, // what stays in the first cache
  ITEMS_AHEAD = 12,      // how far to prefetch down columns
  ROW_AHEAD = 512,       // and along rows, in bytes
};

typedef float vector_float __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef double vector_double __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef int32_t picks_float __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t picks_double __attribute__((vector_size(VECTOR_BYTES)));

// The shuffles between complex numbers and their parts. None crosses a 16-byte boundary, which would be slower.
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (NAME(picks)){__VA_ARGS__})
#endif
#ifdef __AVX__
#define EVEN_float 0, 2, 8, 10, 4, 6, 12, 14
#define ODD_float 1, 3, 9, 11, 5, 7, 13, 15
#define LOW_float 0, 8, 1, 9, 4, 12, 5, 13
#define HIGH_float 2, 10, 3, 11, 6, 14, 7, 15
#define EVEN_double 0, 4, 2, 6
#define ODD_double 1, 5, 3, 7
#else
#define EVEN_float 0, 2, 4, 6
#define ODD_float 1, 3, 5, 7
#define LOW_float 0, 4, 1, 5
#define HIGH_float 2, 6, 3, 7
#define EVEN_double 0, 2
#define ODD_double 1, 3
#endif
#define LOW_double EVEN_double
#define HIGH_double ODD_double

// A complex number is moved as doubles: one for float, and two for double. Those of `count` lanes lie `pitch` bytes
// apart, and lanes past the count repeat the last. This is where double number `word` of vector `half` is.
INLINE int64_t word_offset(int words, int half, int word, int64_t pitch, int count) {
  int place = word / 2 * 4 + half * 2 + word % 2, lane = place / words;
  return (lane < count ? lane : count - 1) * pitch + place % words * (int64_t)sizeof(double);
}

typedef double loose_word __attribute__((aligned(4), may_alias));
typedef double loose_pair __attribute__((vector_size(16), aligned(4), may_alias));

INLINE loose_pair load_pair(int words, const char *from, int half, int word, int64_t pitch, int count) {
  const char *first = from + word_offset(words, half, word, pitch, count);
  if (words == 2 || (__builtin_constant_p(pitch) && pitch == sizeof(double) && count * 4 == VECTOR_BYTES)) {
    return *(const loose_pair *)first;
  }
  return (loose_pair){*(const loose_word *)first,
                      *(const loose_word *)(from + word_offset(1, half, word + 1, pitch, count))};
}

INLINE void store_pair(int words, char *to, int half, int word, int64_t pitch, int count, loose_pair pair) {
  char *first = to + word_offset(words, half, word, pitch, count);
  if (words == 2 || (__builtin_constant_p(pitch) && pitch == sizeof(double) && count * 4 == VECTOR_BYTES)) {
    *(loose_pair *)first = pair;
    return;
  }
  *(loose_word *)first = pair[0];
  *(loose_word *)(to + word_offset(1, half, word + 1, pitch, count)) = pair[1];
}

#ifdef __AVX__
// The builtins spare the build the intrinsics' header, and GCC makes poor code of the portable spelling.
INLINE vector_double load_half(int words, const char *from, int half, int64_t pitch, int count) {
  loose_pair low = load_pair(words, from, half, 0, pitch, count), high = load_pair(words, from, half, 2, pitch, count);
#ifdef __clang__
  return __builtin_shufflevector(low, high, 0, 1, 2, 3);
#else
  return __builtin_ia32_vinsertf128_pd256(__builtin_ia32_pd256_pd(low), high, 1);
#endif
}

INLINE void store_half(int words, char *to, int half, int64_t pitch, int count, vector_double v) {
  store_pair(words, to, half, 0, pitch, count, __builtin_ia32_vextractf128_pd256(v, 0));
  store_pair(words, to, half, 2, pitch, count, __builtin_ia32_vextractf128_pd256(v, 1));
}
#else
INLINE vector_double load_half(int words, const char *from, int half, int64_t pitch, int count) {
  return load_pair(words, from, half, 0, pitch, count);
}

INLINE void store_half(int words, char *to, int half, int64_t pitch, int count, vector_double v) {
  store_pair(words, to, half, 0, pitch, count, v);
}
#endif

// NOLINTBEGIN(readability-duplicate-include)
#define REAL float
#include "routines/fft_loops.h"
#define REAL double
#include "routines/fft_loops.h"
// NOLINTEND(readability-duplicate-include)

const fft_loops *const NAME_AT(fft_loops, LEVEL)[2] = {&loops_float, &loops_double};
