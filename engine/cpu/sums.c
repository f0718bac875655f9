// Sums of floats. They are all but exact, so that the order in which fusion takes the terms does not show in a result:
// float32 is summed in float64, and float64 with a compensation term. Every level takes the terms in the same order.
#include "cpu/sums.h"

#include "cpu/combine.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define EACH_BELOW(i, count)                                                                                           \
  _Pragma("GCC unroll 16") for (int64_t i = 0; i < (count); i++) // NOLINT(bugprone-macro-parentheses)

#if defined(__AVX512F__)
#define WIDTH 8
#define EVERY(x) (x)[0], (x)[1], (x)[2], (x)[3], (x)[4], (x)[5], (x)[6], (x)[7]
#elif defined(__AVX__)
#define WIDTH 4
#define EVERY(x) (x)[0], (x)[1], (x)[2], (x)[3]
#else
#define WIDTH 2
#define EVERY(x) (x)[0], (x)[1]
#endif
typedef double vector __attribute__((vector_size(WIDTH * sizeof(double)), aligned(sizeof(double)), may_alias));

// A multiply-add by 1 rounds as a sum does, and some CPUs run it on units that would otherwise stand idle. The 1 is
// hidden there, or the compiler would turn it back into a sum.
#ifdef __FMA__
static const volatile double ONE = 1;
#else
static const double ONE = 1;
#endif

// One run through memory leaves the hardware's prefetcher short of the full bandwidth.
INLINE void prefetch_ahead(const void *x) {
  enum { AHEAD = 6144, CACHE_LINE = 64 };
  EACH_BELOW(line, 2) __builtin_prefetch((const char *)x + AHEAD + line * CACHE_LINE);
}

enum { POSITIONS_AT_ONCE = 4 }; // across rows; a total stays in a register meanwhile

// Copies the last `lanes` elements of a row, with 0 in place of those that whole steps of `lanes` have taken.
#define COPY_REST(rest, lanes, x, length)                                                                              \
  for (int lane = 0, taken = (lanes) - (length) % (lanes); lane < (lanes); lane++) {                                   \
    __auto_type value = ((x) + (length) - (lanes))[lane];                                                              \
    (rest)[lane] = lane < taken ? 0 : value;                                                                           \
  }

// ---- float32: the totals are float64 ----

INLINE vector widen(const float *x) { return (vector){EVERY(x)}; }

// The order is that of REDUCE_ELEMENTS, which generated code uses.
INLINE double sum_row(const float *x, int length, double one) {
  vector lanes[BLOCK / WIDTH];
  EACH_BELOW(v, BLOCK / WIDTH) lanes[v] = widen(x + v * WIDTH);
  for (int64_t at = BLOCK; at + BLOCK <= length; at += BLOCK) {
    prefetch_ahead(x + at);
    EACH_BELOW(v, BLOCK / WIDTH) lanes[v] += widen(x + at + v * WIDTH) * one;
  }
  if (length % BLOCK) {
    float rest[BLOCK];
    COPY_REST(rest, BLOCK, x, length)
    EACH_BELOW(v, BLOCK / WIDTH) lanes[v] += widen(rest + v * WIDTH);
  }
  EACH_BELOW(level, __builtin_ctz(BLOCK / WIDTH)) {
    int half = BLOCK / WIDTH / 2 >> level;
    EACH_BELOW(v, half) lanes[v] += lanes[v + half];
  }
  double last[] = {EVERY(lanes[0])};
  EACH_BELOW(level, __builtin_ctz(WIDTH)) {
    int half = WIDTH / 2 >> level;
    EACH_BELOW(lane, half) last[lane] += last[lane + half];
  }
  return last[0];
}

void SUM_LOOP(float32, start)(int rows, void *totals) { memset(totals, 0, rows * sizeof(double)); }

FOLD_SIGNATURE(SUM_LOOP(float32, along)) {
  double *sums = totals, one = ONE;
  const float *x = values;
  for (int64_t r = 0; r < rows; r++, x += length) {
    double sum = length < BLOCK ? 0 : sum_row(x, length, one);
    for (int at = 0; length < BLOCK && at < length; at++) sum += x[at];
    sums[r] += sum;
  }
}

INLINE void add_positions(double *sums, int64_t rows, const float *x, int count, double one) {
  int64_t r = 0;
#pragma GCC unroll 2
  for (; r + WIDTH <= rows; r += WIDTH) {
    vector sum = *(vector *)(sums + r);
    EACH_BELOW(at, count) sum += widen(x + at * rows + r) * one;
    *(vector *)(sums + r) = sum;
  }
  for (; r < rows; r++) {
    EACH_BELOW(at, count) sums[r] += x[at * rows + r];
  }
}

FOLD_SIGNATURE(SUM_LOOP(float32, across)) {
  const float *x = values;
  double one = ONE;
  int64_t at = 0;
  for (; at + POSITIONS_AT_ONCE <= length; at += POSITIONS_AT_ONCE)
    add_positions(totals, rows, x + at * rows, POSITIONS_AT_ONCE, one);
  if (length - at == 3) add_positions(totals, rows, x + at * rows, 3, one);
  if (length - at == 2) add_positions(totals, rows, x + at * rows, 2, one);
  if (length - at == 1) add_positions(totals, rows, x + at * rows, 1, one);
}

void SUM_LOOP(float32, merge)(int rows, void *totals, const void *later) {
  INDEPENDENT for (int r = 0; r < rows; r++)((double *)totals)[r] += ((const double *)later)[r];
}

void SUM_LOOP(float32, finish)(int rows, void *out, const void *totals) {
  INDEPENDENT for (int r = 0; r < rows; r++)((float *)out)[r] = (float)((const double *)totals)[r];
}

// ---- float64: the totals are the sums of every row, and then their errors ----

enum { EXACT_LANES = 16 }; // their sums and errors fit AVX2's registers

// add_compensated, with its work shared between the two kinds of unit.
INLINE void add_exactly(vector *sum, vector *error, vector x, double one) {
  vector before = *sum, after = before + x, taken = after - before;
  *error += (before - (after - taken) * one) + (x - taken * one) * one;
  *sum = after;
}

INLINE void add_row(double *sum, double *error, const double *x, int length, double one) {
  enum { VECTORS = EXACT_LANES / WIDTH };
  vector sums[VECTORS], errors[VECTORS];
  EACH_BELOW(v, VECTORS) {
    sums[v] = ((const vector *)x)[v];
    errors[v] = (vector){0};
  }
  for (int64_t at = EXACT_LANES; at + EXACT_LANES <= length; at += EXACT_LANES) {
    prefetch_ahead(x + at);
    EACH_BELOW(v, VECTORS) add_exactly(&sums[v], &errors[v], ((const vector *)(x + at))[v], one);
  }
  if (length % EXACT_LANES) {
    double rest[EXACT_LANES];
    COPY_REST(rest, EXACT_LANES, x, length)
    EACH_BELOW(v, VECTORS) add_exactly(&sums[v], &errors[v], ((const vector *)rest)[v], one);
  }
  EACH_BELOW(level, __builtin_ctz(VECTORS)) {
    int half = VECTORS / 2 >> level;
    EACH_BELOW(v, half) {
      errors[v] += errors[v + half];
      add_exactly(&sums[v], &errors[v], sums[v + half], one);
    }
  }
  double last_sums[] = {EVERY(sums[0])}, last_errors[] = {EVERY(errors[0])};
  EACH_BELOW(level, __builtin_ctz(WIDTH)) {
    int half = WIDTH / 2 >> level;
    EACH_BELOW(lane, half) {
      last_errors[lane] += last_errors[lane + half];
      add_compensated(&last_sums[lane], &last_errors[lane], last_sums[lane + half]);
    }
  }
  *error += last_errors[0];
  add_compensated(sum, error, last_sums[0]);
}

void SUM_LOOP(float64, start)(int rows, void *totals) { SUM_LOOP(float32, start)(2 * rows, totals); }

FOLD_SIGNATURE(SUM_LOOP(float64, along)) {
  double *sums = totals, *errors = sums + rows, one = ONE;
  const double *x = values;
  for (int64_t r = 0; r < rows; r++, x += length) {
    if (length >= EXACT_LANES) add_row(&sums[r], &errors[r], x, length, one);
    for (int at = 0; length < EXACT_LANES && at < length; at++) add_compensated(&sums[r], &errors[r], x[at]);
  }
}

INLINE void add_positions_exactly(double *sums, int64_t rows, const double *x, int count, double one) {
  double *errors = sums + rows;
  int64_t r = 0;
  for (; r + 2 * (int64_t)WIDTH <= rows; r += 2 * (int64_t)WIDTH) { // two chains, since one would wait on itself
    vector *sum = (vector *)(sums + r), *error = (vector *)(errors + r);
    vector held[] = {sum[0], sum[1]}, lost[] = {error[0], error[1]};
    EACH_BELOW(at, count) {
      EACH_BELOW(v, 2) add_exactly(&held[v], &lost[v], ((const vector *)(x + at * rows + r))[v], one);
    }
    EACH_BELOW(v, 2) {
      sum[v] = held[v];
      error[v] = lost[v];
    }
  }
  for (; r < rows; r++) {
    EACH_BELOW(at, count) add_compensated(&sums[r], &errors[r], x[at * rows + r]);
  }
}

FOLD_SIGNATURE(SUM_LOOP(float64, across)) {
  const double *x = values, one = ONE;
  int64_t at = 0;
  for (; at + POSITIONS_AT_ONCE <= length; at += POSITIONS_AT_ONCE)
    add_positions_exactly(totals, rows, x + at * rows, POSITIONS_AT_ONCE, one);
  for (; at < length; at++) add_positions_exactly(totals, rows, x + at * rows, 1, one);
}

void SUM_LOOP(float64, merge)(int rows, void *totals, const void *later) {
  SUM_LOOP(float32, merge)(rows, (double *)totals + rows, (const double *)later + rows);
  SUM_LOOP(float64, across)(rows, totals, later, 1, 0);
}

void SUM_LOOP(float64, finish)(int rows, void *out, const void *totals) {
  const double *sums = totals, *errors = sums + rows;
  INDEPENDENT for (int r = 0; r < rows; r++)((double *)out)[r] = compensated_value(sums[r], errors[r]);
}
