// Binary searches without branches, several at a time so that their waits for memory overlap.
#include "base/pool.h"
#include "routines/sort_cpu.h"

#include <math.h>

enum { TOGETHER = 8, TASK_VALUES = 4096, SHARE_FROM = 4 * TASK_VALUES };

// Finds positions, from 1, for `count` values in a row that is not empty.
typedef void (*search_loop)(int64_t *out, const void *row, int64_t length, const void *values, int64_t count);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SEARCH_LOOP(name, T, precedes)                                                                                 \
  static inline void name##_group(int64_t *out, const T *row, int64_t length, const T *values, const int count) {      \
    int64_t at[TOGETHER] = {0};                                                                                        \
    for (int64_t half; (half = length / 2) > 0; length -= half) {                                                      \
      _Pragma("GCC unroll 8") for (int k = 0; k < count; k++) {                                                        \
        at[k] += half & -(int64_t)(row[at[k] + half] precedes values[k]);                                              \
      }                                                                                                                \
    }                                                                                                                  \
    _Pragma("GCC unroll 8") for (int k = 0; k < count; k++) out[k] = at[k] + 1 + (row[at[k]] precedes values[k]);      \
  }                                                                                                                    \
  static void name(int64_t *out, const void *row, int64_t length, const void *values, int64_t count) {                 \
    int64_t i = 0;                                                                                                     \
    for (; i + TOGETHER <= count; i += TOGETHER) name##_group(out + i, row, length, (const T *)values + i, TOGETHER);  \
    for (; i < count; i++) name##_group(out + i, row, length, (const T *)values + i, 1);                               \
  }
// NOLINTEND(bugprone-macro-parentheses)

#define SEARCHED_DTYPES(X)                                                                                             \
  X(VG_INT32, int32_t)                                                                                                 \
  X(VG_INT64, int64_t) X(VG_UINT32, uint32_t) X(VG_UINT64, uint64_t) X(VG_FLOAT32, float) X(VG_FLOAT64, double)
#define X(id, T) SEARCH_LOOP(before_##T, T, <) SEARCH_LOOP(after_##T, T, <=)
SEARCHED_DTYPES(X)
#undef X

static const search_loop search_loops[DTYPE_COUNT][2] = {
#define X(id, T) [id] = {before_##T, after_##T},
    SEARCHED_DTYPES(X)
#undef X
};

typedef struct {
  dtype dtype;
  bool after_equals;
  const char *sorted, *values;
  int64_t *out;
  int64_t length, row_values, total;
} job;

// A NaN compares with nothing, but its place is after every number.
static void place_nans(const job *j, int64_t *out, const void *row, const void *values, int64_t count) {
  static const float single_infinity = INFINITY;
  static const double double_infinity = INFINITY;
  bool single = j->dtype == VG_FLOAT32;
  const void *infinity = single ? (const void *)&single_infinity : &double_infinity;
  int64_t place = j->after_equals ? j->length + 1 : 0;
  for (int64_t i = 0; i < count; i++) {
    if (!(single ? isnan(((const float *)values)[i]) : isnan(((const double *)values)[i]))) continue;
    if (!place) search_loops[j->dtype][true](&place, row, j->length, infinity, 1);
    out[i] = place;
  }
}

static void search_task(void *context, int64_t index, int worker) {
  (void)worker;
  const job *j = context;
  int64_t at = index * TASK_VALUES, end = at + TASK_VALUES < j->total ? at + TASK_VALUES : j->total;
  for (int64_t size = dtype_size(j->dtype), row = at / j->row_values; at < end; row++) {
    int64_t row_end = (row + 1) * j->row_values, count = (row_end < end ? row_end : end) - at;
    const char *sorted = j->sorted + row * j->length * size, *values = j->values + at * size;
    search_loops[j->dtype][j->after_equals](j->out + at, sorted, j->length, values, count);
    if (is_float(j->dtype)) place_nans(j, j->out + at, sorted, values, count);
    at += count;
  }
}

bool search_on_cpu(const array *result, const array *sorted, const array *values, bool after_equals) {
  int last = sorted->shape.ndim - 1;
  job j = {.dtype = sorted->dtype,
           .after_equals = after_equals,
           .sorted = array_host(sorted),
           .length = sorted->shape.dims[last],
           .row_values = values->shape.dims[last],
           .total = shape_size(&values->shape)};
  j.values = j.sorted ? array_host(values) : NULL;
  j.out = j.values ? array_host_to_write(result) : NULL;
  if (!j.out) return false;
  pool_run_on(j.total < SHARE_FROM ? 1 : settings.threads, (j.total + TASK_VALUES - 1) / TASK_VALUES, search_task, &j);
  return true;
}
