// Keys: signed integers of 4 or 8 bytes that stand for elements, and whose plain order is the order wanted.
// Equal keys cannot be told apart, so any way of sorting them gives the same bits.
#pragma once
#include "base/dtype.h"

typedef struct {
  dtype_kind kind;
  bool descending, nan_first;
} key_order;

// What a key does not keep of a float.
enum { LOST_SIGN_OF_ZERO = 1, LOST_NAN = 2 };

typedef struct {
  int64_t lowest, highest;
  uint64_t in_any, in_all; // bits
} key_survey;

// An item is a key's leading bits, (key - lowest) >> shift, above `bits` bits of its position. It is an 8-byte key.
typedef struct {
  int64_t lowest;
  int shift, bits;
} packing;

static inline int64_t pack_item(packing p, int64_t key, int64_t position) {
  return (int64_t)(((uint64_t)key - (uint64_t)p.lowest) >> p.shift << p.bits) | position;
}

typedef struct {
  int size, few;
  // Returns what was lost.
  int (*encode)(void *keys, const void *elements, int64_t count, key_order order);
  void (*decode)(void *elements, const void *keys, int64_t count, key_order order);
  // Puts what was lost of a row back into `out`, which has `count` of its sorted elements from `first`.
  void (*restore)(void *out, int64_t first, int64_t count, const void *row, const void *keys, int64_t length,
                  key_order order, int lost);
  key_survey (*survey)(const void *keys, int64_t count);
  void (*pack)(int64_t *items, const void *keys, int64_t start, int64_t end, packing p);
  // For up to `few` keys.
  void (*sort_few)(void *keys, int64_t count);
  // Near the median of more than `few` keys.
  int64_t (*pivot)(const void *keys, int64_t count);
  // Moves the keys that are at most `pivot` to the front, and counts them.
  int64_t (*split)(void *keys, int64_t count, int64_t pivot);
} key_loops;

// For 4 bytes and for 8, from each build of sort_level.c.
extern const key_loops *const key_loops_baseline[2], *const key_loops_avx2[2];
// For each mask of a vector's eight words: the unmarked words, and then the marked ones.
extern uint32_t split_shuffles[256][8];

const key_loops *key_loops_for(int size);

// Positions from `start` up to, but not including, `end`.
typedef struct {
  int64_t start, end;
} stretch;

// Gives the positions in `wanted` the keys that a sort would, with none greater before them and none smaller after.
void sort_keys(const key_loops *loops, void *keys, int64_t count, stretch wanted, int threads);

// Work on fewer keys than this is not worth sharing among threads.
enum { SHARE_KEYS_FROM = 1 << 15 };
