// Sums of floats. They are all but exact, so that the order in which fusion takes the terms does not show in a result:
// float32 is summed in float64, and float64 with a compensation term. Terms are taken as cpu/order.h says.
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

enum { FLOAT_LANES = LANES_FOR(false), EXACT_LANES = LANES_FOR(true) };
enum { POSITIONS_AT_ONCE = 4 }; // across rows; a total stays in a register meanwhile

// ---- float32: the totals are float64 ----

INLINE vector widen(const float *x) { return (vector){EVERY(x)}; }

INLINE double sum_row(const float *x, int length, double one) {
  vector lanes[FLOAT_LANES / WIDTH];
  float padded[FLOAT_LANES];
  PAD_SHORT_SEGMENT(x, length, padded, FLOAT_LANES, 0)
  EACH_BELOW(v, FLOAT_LANES / WIDTH) lanes[v] = widen(x + v * WIDTH);
  for (int64_t at = FLOAT_LANES; at + FLOAT_LANES <= length; at += FLOAT_LANES) {
    prefetch_ahead(x + at);
    EACH_BELOW(v, FLOAT_LANES / WIDTH) lanes[v] += widen(x + at + v * WIDTH) * one;
  }
  if (length % FLOAT_LANES) {
    float rest[FLOAT_LANES];
    COPY_REST(rest, FLOAT_LANES, x, length, 0)
    EACH_BELOW(v, FLOAT_LANES / WIDTH) lanes[v] += widen(rest + v * WIDTH);
  }
  EACH_BELOW(level, __builtin_ctz(FLOAT_LANES / WIDTH)) {
    int half = FLOAT_LANES / WIDTH / 2 >> level;
    EACH_BELOW(v, half) lanes[v] += lanes[v + half];
  }
  double last[] = {EVERY(lanes[0])};
  EACH_BELOW(level, __builtin_ctz(WIDTH)) {
    int half = WIDTH / 2 >> level;
    EACH_BELOW(lane, half) last[lane] += last[lane + half];
  }
  return last[0];
}

void SUM_LOOP(float32, start)(int rows, row_totals t) { memset(t.values, 0, rows * sizeof(double)); }

ROW_LOOP(SUM_LOOP(float32, in_lanes)) {
  double *sums = t.values, one = ONE;
  for (int r = 0; r < rows; r++) sums[r] += sum_row((const float *)values + r * pitch, length, one);
}

ROW_LOOP(SUM_LOOP(float32, in_turn)) {
  double *sums = t.values;
  for (int r = 0; r < rows; r++) {
    for (int at = 0; at < length; at++) sums[r] += ((const float *)values)[r * pitch + at];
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

ROW_LOOP(SUM_LOOP(float32, across)) {
  const float *x = values;
  double one = ONE;
  int64_t at = 0;
  for (; at + POSITIONS_AT_ONCE <= length; at += POSITIONS_AT_ONCE)
    add_positions(t.values, rows, x + at * rows, POSITIONS_AT_ONCE, one);
  if (length - at == 3) add_positions(t.values, rows, x + at * rows, 3, one);
  if (length - at == 2) add_positions(t.values, rows, x + at * rows, 2, one);
  if (length - at == 1) add_positions(t.values, rows, x + at * rows, 1, one);
}

void SUM_LOOP(float32, merge)(int rows, row_totals t, row_totals later) {
  INDEPENDENT for (int r = 0; r < rows; r++)((double *)t.values)[r] += ((const double *)later.values)[r];
}

void SUM_LOOP(float32, finish)(int rows, void *out, row_totals t) {
  INDEPENDENT for (int r = 0; r < rows; r++)((float *)out)[r] = (float)((const double *)t.values)[r];
}

// ---- float64: beside each sum goes its error ----

// add_compensated, with its work shared between the two kinds of unit.
INLINE void add_exactly(vector *sum, vector *error, vector x, double one) {
  vector before = *sum, after = before + x, taken = after - before;
  *error += (before - (after - taken) * one) + (x - taken * one) * one;
  *sum = after;
}

INLINE void add_row(double *sum, double *error, const double *x, int length, double one) {
  enum { VECTORS = EXACT_LANES / WIDTH };
  vector sums[VECTORS], errors[VECTORS];
  double padded[EXACT_LANES];
  PAD_SHORT_SEGMENT(x, length, padded, EXACT_LANES, 0)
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
    COPY_REST(rest, EXACT_LANES, x, length, 0)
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

void SUM_LOOP(float64, start)(int rows, row_totals t) {
  memset(t.values, 0, rows * sizeof(double));
  memset(t.extras, 0, rows * sizeof(double));
}

ROW_LOOP(SUM_LOOP(float64, in_lanes)) {
  double *sums = t.values, *errors = t.extras, one = ONE;
  for (int r = 0; r < rows; r++) add_row(&sums[r], &errors[r], (const double *)values + r * pitch, length, one);
}

ROW_LOOP(SUM_LOOP(float64, in_turn)) {
  double *sums = t.values, *errors = t.extras;
  for (int r = 0; r < rows; r++) {
    double sum = sums[r], error = errors[r];
    for (int at = 0; at < length; at++) add_compensated(&sum, &error, ((const double *)values)[r * pitch + at]);
    sums[r] = sum;
    errors[r] = error;
  }
}

INLINE void add_positions_exactly(row_totals t, int64_t rows, const double *x, int count, double one) {
  double *sums = t.values, *errors = t.extras;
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

ROW_LOOP(SUM_LOOP(float64, across)) {
  const double *x = values, one = ONE;
  int64_t at = 0;
  for (; at + POSITIONS_AT_ONCE <= length; at += POSITIONS_AT_ONCE)
    add_positions_exactly(t, rows, x + at * rows, POSITIONS_AT_ONCE, one);
  for (; at < length; at++) add_positions_exactly(t, rows, x + at * rows, 1, one);
}

void SUM_LOOP(float64, merge)(int rows, row_totals t, row_totals later) {
  SUM_LOOP(float32, merge)(rows, (row_totals){t.extras, NULL}, (row_totals){later.extras, NULL});
  SUM_LOOP(float64, across)(rows, t, later.values, 1, 0, 0);
}

void SUM_LOOP(float64, finish)(int rows, void *out, row_totals t) {
  const double *sums = t.values, *errors = t.extras;
  INDEPENDENT for (int r = 0; r < rows; r++)((double *)out)[r] = compensated_value(sums[r], errors[r]);
}
