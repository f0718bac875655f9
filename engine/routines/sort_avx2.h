// Splitting and sorting keys with AVX2. Lengths count bytes, and a key's `size` is a constant wherever these inline.
#pragma once
#include <immintrin.h>

typedef __m256i vector;
enum { VECTOR = 32, MOST_VECTORS = 16, BATCH_VECTORS = 8, BATCH = BATCH_VECTORS * VECTOR };

// Unrolled, so that the vectors live in registers.
#define UNROLLED _Pragma("GCC unroll 16")

INLINE vector load(const char *at) { return _mm256_loadu_si256((const vector *)at); }
INLINE void store(char *at, vector v) { _mm256_storeu_si256((vector *)at, v); }
INLINE vector repeated(int64_t key, int size) {
  return size == 4 ? _mm256_set1_epi32((int32_t)key) : _mm256_set1_epi64x(key);
}
INLINE vector greater(vector a, vector b, int size) {
  return size == 4 ? _mm256_cmpgt_epi32(a, b) : _mm256_cmpgt_epi64(a, b);
}
INLINE vector choose(vector mask, vector yes, vector no) {
  return (vector)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)mask);
}

// ---- Splitting ----

// The room between the keys that are known to be low and those known to be high.
typedef struct {
  char *start, *end;
} gap;

// Puts the first `bytes` of v, low keys first, at both ends of the gap, and closes it over the ones that belong there.
INLINE void deal(gap *g, vector v, int bytes, vector pivot, int size) {
  unsigned high = (unsigned)_mm256_movemask_ps((__m256)greater(v, pivot, size)) & ((1U << bytes / 4) - 1);
  int64_t high_bytes = 4 * (int64_t)__builtin_popcount(high);
  v = _mm256_permutevar8x32_epi32(v, load((const char *)split_shuffles[high]));
  store(g->start, v);
  store(g->end - VECTOR, v);
  g->start += bytes - high_bytes;
  g->end -= high_bytes;
}

// A batch from each end is set aside to make room, and each further one is read from the end that has less.
INLINE int64_t split_vectors(char *keys, int64_t bytes, int64_t pivot_key, int size) {
  vector pivot = repeated(pivot_key, size), aside[3 * BATCH_VECTORS];
  gap g = {keys, keys + bytes}, unread = {keys + BATCH, keys + bytes - BATCH};
  UNROLLED for (int64_t i = 0; i < BATCH_VECTORS; i++) {
    aside[i] = load(keys + i * VECTOR);
    aside[BATCH_VECTORS + i] = load(unread.end + i * VECTOR);
  }
  while (unread.end - unread.start >= BATCH) {
    bool from_start = unread.start - g.start <= g.end - unread.end;
    const char *from = from_start ? unread.start : unread.end - BATCH;
    unread.start += from_start ? BATCH : 0;
    unread.end -= from_start ? 0 : BATCH;
    vector batch[BATCH_VECTORS];
    UNROLLED for (int64_t i = 0; i < BATCH_VECTORS; i++) batch[i] = load(from + i * VECTOR);
    UNROLLED for (int i = 0; i < BATCH_VECTORS; i++) deal(&g, batch[i], VECTOR, pivot, size);
  }
  int rest = (int)(unread.end - unread.start), whole = 2 * BATCH_VECTORS + rest / VECTOR;
  UNROLLED for (int64_t i = 0; i < BATCH_VECTORS; i++) aside[2 * BATCH_VECTORS + i] = load(unread.start + i * VECTOR);
  // The part of a vector goes first, so that the two stores of each later one coincide or do not meet.
  deal(&g, aside[whole], rest % VECTOR, pivot, size);
  for (int i = 0; i < whole; i++) deal(&g, aside[i], VECTOR, pivot, size);
  return g.start - keys;
}

// ---- A bitonic network ----
// Keys are numbered down the vectors first and across the lanes second, so that most steps need no shuffle.

INLINE void order_pair(vector *low, vector *high, int size) {
  vector a = *low, b = *high, swapped = greater(a, b, size);
  *low = size == 4 ? _mm256_min_epi32(a, b) : choose(swapped, b, a);
  *high = size == 4 ? _mm256_max_epi32(a, b) : choose(swapped, a, b);
}

// Word i of the result is word i ^ bits.
INLINE vector partners(vector v, int bits) {
  if (bits == 1) return _mm256_shuffle_epi32(v, 0xb1);
  if (bits == 2) return _mm256_shuffle_epi32(v, 0x4e);
  if (bits == 3) return _mm256_shuffle_epi32(v, 0x1b);
  if (bits == 4) return _mm256_permute2x128_si256(v, v, 1);
  v = _mm256_permute2x128_si256(v, v, 1);
  return bits == 6 ? _mm256_shuffle_epi32(v, 0x4e) : _mm256_shuffle_epi32(v, 0x1b);
}

// The words of `with` whose number has this bit, and the other words of `without`.
INLINE vector by_bit(int bit, vector with, vector without) {
  if (bit == 1) return _mm256_blend_epi32(without, with, 0xaa);
  return bit == 2 ? _mm256_blend_epi32(without, with, 0xcc) : _mm256_blend_epi32(without, with, 0xf0);
}

// Orders each key of `a` against its partner in `b`, which may be `a`. The greater goes to the words that have `bit`.
INLINE void order_across(vector *a, vector *b, int bits, int bit, int size) {
  vector low = *a, high = partners(*b, bits);
  if (size == 8) {
    vector swapped = _mm256_xor_si256(greater(low, high, size), by_bit(bit, repeated(-1, 4), repeated(0, 4)));
    *b = partners(choose(swapped, low, high), bits);
    *a = choose(swapped, high, low);
    return;
  }
  order_pair(&low, &high, size);
  *b = partners(by_bit(bit, low, high), bits);
  *a = by_bit(bit, high, low);
}

// Orders each vector against the one whose number differs in these bits.
INLINE void order_down(vector *v, int count, int bits, int size) {
  UNROLLED for (int i = 0; i < count; i++) {
    if (i < (i ^ bits)) order_pair(&v[i], &v[i ^ bits], size);
  }
}

INLINE void finish_down(vector *v, int count, int run, int size) {
  UNROLLED for (int level = 3; level >= 0; level--) {
    if (1 << level < run) order_down(v, count, 1 << level, size);
  }
}

// Each round moves the top bit of a key's place to the bottom.
INLINE void interleave(vector *v, int count, int size) {
  vector mixed[MOST_VECTORS];
  UNROLLED for (int i = 0; i < count; i += 2) {
    vector a = v[i / 2], b = v[(i + count) / 2];
    vector low = size == 4 ? _mm256_unpacklo_epi32(a, b) : _mm256_unpacklo_epi64(a, b);
    vector high = size == 4 ? _mm256_unpackhi_epi32(a, b) : _mm256_unpackhi_epi64(a, b);
    mixed[i] = _mm256_permute2x128_si256(low, high, 0x20);
    mixed[i + 1] = _mm256_permute2x128_si256(low, high, 0x31);
  }
  UNROLLED for (int i = 0; i < count; i++) v[i] = mixed[i];
}

INLINE void run_network(vector *v, int count, int size) {
  UNROLLED for (int level = 0; level < 4; level++) {
    if (1 << level >= count) continue;
    order_down(v, count, (2 << level) - 1, size);
    finish_down(v, count, 1 << level, size);
  }
  UNROLLED for (int level = size / 8; level < 3; level++) {
    int bit = 1 << level, mirror = 2 * bit - size / 4;
    UNROLLED for (int i = 0; i < (count + 1) / 2; i++) order_across(&v[i], &v[count - 1 - i], mirror, bit, size);
    UNROLLED for (int lower = 1; lower >= size / 8; lower--) {
      if (lower >= level) continue;
      UNROLLED for (int i = 0; i < count; i++) order_across(&v[i], &v[i], 1 << lower, 1 << lower, size);
    }
    finish_down(v, count, count, size);
  }
  UNROLLED for (int level = 0; level < 4; level++) {
    if (1 << level < count) interleave(v, count, size);
  }
}

// The keys fill more than half of `count` vectors. A vector that would pass their end is moved back to end with them,
// and the keys that it then repeats are replaced by the greatest.
INLINE void sort_in_registers(char *keys, int bytes, int count, int size) {
  vector v[MOST_VECTORS], greatest = repeated(size == 4 ? INT32_MAX : INT64_MAX, size);
  vector word_starts = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
  int last = bytes - VECTOR;
  UNROLLED for (int i = 0; i < count; i++) {
    int at = i < count / 2 || i * VECTOR < last ? i * VECTOR : last;
    v[i] = load(keys + at);
    if (i >= count / 2) v[i] = choose(greater(repeated(i * VECTOR - at, 4), word_starts, 4), greatest, v[i]);
  }
  run_network(v, count, size);
  char sorted[MOST_VECTORS * VECTOR];
  UNROLLED for (int i = 0; i < count; i++) {
    int at = i * VECTOR;
    store((i < count / 2 ? keys : sorted) + at, v[i]);
    if (i + 1 == count / 2) store(sorted + at, v[i]);
  }
  UNROLLED for (int i = count / 2; i < count; i++) {
    int at = i * VECTOR < last ? i * VECTOR : last;
    store(keys + at, load(sorted + at));
  }
}

// For one to MOST_VECTORS vectors of keys.
INLINE void sort_vectors(char *keys, int bytes, int size) {
  if (bytes > 8 * VECTOR) {
    sort_in_registers(keys, bytes, 16, size);
  } else if (bytes > 4 * VECTOR) {
    sort_in_registers(keys, bytes, 8, size);
  } else if (bytes > 2 * VECTOR) {
    sort_in_registers(keys, bytes, 4, size);
  } else if (bytes > VECTOR) {
    sort_in_registers(keys, bytes, 2, size);
  } else {
    sort_in_registers(keys, bytes, 1, size);
  }
}
