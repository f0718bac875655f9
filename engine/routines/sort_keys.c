// A quicksort of keys, which skips the pieces that are not wanted and shares the rest among threads.
#include "routines/sort_keys.h"

#include "base/pool.h"
#include "cpu/simd.h"

#include <stdlib.h>

enum { MOST_PIECES = 256, PIECES_PER_THREAD = 4 };

_Alignas(32) uint32_t split_shuffles[256][8];

__attribute__((constructor)) static void list_shuffles(void) {
  for (uint32_t mask = 0; mask < 256; mask++) {
    uint32_t *next = split_shuffles[mask];
    for (uint32_t i = 0; i < 16; i++) {
      if ((mask >> i % 8 & 1) == i / 8) *next++ = i % 8;
    }
  }
}

const key_loops *key_loops_for(int size) {
#ifdef __x86_64__
  if (simd->level > 0) return key_loops_avx2[size == 8];
#endif
  return key_loops_baseline[size == 8];
}

typedef struct {
  int64_t start, count;
  int64_t lowest, highest; // bounds on its keys
  int guesses;             // how many more pivots may come from samples
} piece;

typedef struct {
  const key_loops *loops;
  char *keys;
  stretch wanted;
  piece *pieces;
  int piece_count;
} quicksort;

static bool needs_work(const quicksort *q, const piece *p) {
  return p->count > 1 && p->lowest < p->highest && p->start < q->wanted.end && p->start + p->count > q->wanted.start;
}

// Leaves the lower part in `p` and returns the upper. When samples keep failing it halves the bounds instead, so that
// no input takes more than 64 further levels.
static piece split_piece(const quicksort *q, piece *p) {
  char *keys = q->keys + p->start * q->loops->size;
  int64_t middle = p->lowest + (int64_t)(((uint64_t)p->highest - (uint64_t)p->lowest) / 2);
  int64_t pivot = p->guesses-- > 0 ? q->loops->pivot(keys, p->count) : middle;
  pivot -= pivot == p->highest;
  int64_t below = q->loops->split(keys, p->count, pivot);
  piece upper = {p->start + below, p->count - below, pivot + 1, p->highest, p->guesses};
  p->count = below;
  p->highest = pivot;
  return upper;
}

static void sort_piece(const quicksort *q, piece p) {
  while (needs_work(q, &p) && p.count > q->loops->few) {
    piece upper = split_piece(q, &p);
    sort_piece(q, p);
    p = upper;
  }
  if (needs_work(q, &p)) q->loops->sort_few(q->keys + p.start * q->loops->size, p.count);
}

static void split_task(void *context, int64_t index, int worker) {
  (void)worker;
  const quicksort *q = context;
  piece *p = &q->pieces[index];
  q->pieces[q->piece_count + index] = needs_work(q, p) && p->count > q->loops->few ? split_piece(q, p) : (piece){0};
}

static void sort_task(void *context, int64_t index, int worker) {
  (void)worker;
  const quicksort *q = context;
  sort_piece(q, q->pieces[index]);
}

static int longest_first(const void *a, const void *b) {
  int64_t left = ((const piece *)a)->count, right = ((const piece *)b)->count;
  return (left < right) - (left > right);
}

static void sort_shared(quicksort q, piece whole, int threads) {
  piece pieces[MOST_PIECES];
  pieces[0] = whole;
  q.pieces = pieces;
  for (q.piece_count = 1; q.piece_count < PIECES_PER_THREAD * threads && q.piece_count < MOST_PIECES;) {
    pool_run_on(threads, q.piece_count, split_task, &q);
    q.piece_count *= 2;
  }
  qsort(pieces, (size_t)q.piece_count, sizeof *pieces, longest_first);
  pool_run_on(threads, q.piece_count, sort_task, &q);
}

void sort_keys(const key_loops *loops, void *keys, int64_t count, stretch wanted, int threads) {
  if (count <= loops->few) {
    loops->sort_few(keys, count);
    return;
  }
  int64_t highest = loops->size == 4 ? INT32_MAX : INT64_MAX;
  piece whole = {0, count, ~highest, highest, 2 * (64 - __builtin_clzll((uint64_t)count))};
  quicksort q = {.loops = loops, .keys = keys, .wanted = wanted};
  if (threads > 1 && count >= SHARE_KEYS_FROM) {
    sort_shared(q, whole, threads);
  } else {
    sort_piece(&q, whole);
  }
}
