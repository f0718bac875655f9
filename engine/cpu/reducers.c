// The reducers' loops, but for sums of floats (sums.c). Floats are always taken in the same order, so every level gives
// the same bits.
#include "cpu/combine.h"
#include "cpu/loops.h"
#include "cpu/sums.h"

#include <math.h>

#define FOLD_LOOP(name) static FOLD_SIGNATURE(name)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types

// ---- Reducers whose total is one value, of the type `wide` ----

// Lanes are for floats. Integers give the same total in any order, so the compiler may choose one.
#define PLAIN_REDUCER(name, type, wide, identity, COMBINE, in_lanes)                                                   \
  static inline wide name##_join(wide total, wide x) { return (wide)COMBINE(total, x); }                               \
  static inline wide name##_row(wide total, const type *x, int length) {                                               \
    wide (*const join)(wide, wide) = name##_join;                                                                      \
    if (!(in_lanes)) {                                                                                                 \
      for (int i = 0; i < length; i++) total = join(total, x[i]);                                                      \
      return total;                                                                                                    \
    }                                                                                                                  \
    wide part = identity;                                                                                              \
    REDUCE_ELEMENTS(length, part, value, type value = INPUT(type, x, -1);)                                             \
    return join(total, part);                                                                                          \
  }                                                                                                                    \
  static void name##_start(int rows, void *totals) {                                                                   \
    for (int r = 0; r < rows; r++) ((wide *)totals)[r] = identity;                                                     \
  }                                                                                                                    \
  FOLD_LOOP(name##_along) {                                                                                            \
    wide *total = totals;                                                                                              \
    const type *x = values;                                                                                            \
    for (int r = 0; r < rows; r++, x += length) total[r] = name##_row(total[r], x, length);                            \
  }                                                                                                                    \
  FOLD_LOOP(name##_across) {                                                                                           \
    wide *total = totals;                                                                                              \
    const type *x = values;                                                                                            \
    for (int at = 0; at < length; at++, x += rows) {                                                                   \
      INDEPENDENT for (int r = 0; r < rows; r++) total[r] = name##_join(total[r], x[r]);                               \
    }                                                                                                                  \
  }                                                                                                                    \
  static void name##_merge(int rows, void *totals, const void *later) {                                                \
    wide *total = totals;                                                                                              \
    INDEPENDENT for (int r = 0; r < rows; r++) total[r] = name##_join(total[r], ((const wide *)later)[r]);             \
  }                                                                                                                    \
  static void name##_finish(int rows, void *out, const void *totals) {                                                 \
    INDEPENDENT for (int r = 0; r < rows; r++)((type *)out)[r] = (type)((const wide *)totals)[r];                      \
  }

// ---- Positions: the totals are the positions of every row, and then the best values ----

#define BEATS(x, best, ORDER) (((x)ORDER(best)) | (is_nan(x) & !is_nan(best)))

#define POSITION_REDUCER(name, type, extreme, identity, ORDER)                                                         \
  static void name##_start(int rows, void *totals) {                                                                   \
    for (int r = 0; r < rows; r++) ((int64_t *)totals)[r] = 0;                                                         \
    extreme##_start(rows, (int64_t *)totals + rows);                                                                   \
  }                                                                                                                    \
  FOLD_LOOP(name##_along) {                                                                                            \
    int64_t *where = totals;                                                                                           \
    type *best = (type *)(where + rows);                                                                               \
    const type *x = values;                                                                                            \
    for (int r = 0; r < rows; r++, x += length) {                                                                      \
      type found = identity;                                                                                           \
      extreme##_along(1, &found, x, length, 0);                                                                        \
      if (!BEATS(found, best[r], ORDER)) continue;                                                                     \
      int first = length;                                                                                              \
      for (int i = 0; i < length; i++) {                                                                               \
        int here = ((x[i] == found) | is_nan(x[i])) ? i : length;                                                      \
        first = here < first ? here : first;                                                                           \
      }                                                                                                                \
      best[r] = found;                                                                                                 \
      where[r] = position + first;                                                                                     \
    }                                                                                                                  \
  }                                                                                                                    \
  FOLD_LOOP(name##_across) {                                                                                           \
    int64_t *where = totals;                                                                                           \
    type *best = (type *)(where + rows);                                                                               \
    const type *x = values;                                                                                            \
    for (int at = 0; at < length; at++, x += rows) {                                                                   \
      INDEPENDENT for (int r = 0; r < rows; r++) {                                                                     \
        type candidate = x[r], holder = best[r];                                                                       \
        int64_t held = where[r];                                                                                       \
        where[r] = BEATS(candidate, holder, ORDER) ? position + at : held;                                             \
        best[r] = extreme##_join(holder, candidate);                                                                   \
      }                                                                                                                \
    }                                                                                                                  \
  }                                                                                                                    \
  static void name##_merge(int rows, void *totals, const void *later) {                                                \
    int64_t *where = totals;                                                                                           \
    type *best = (type *)(where + rows);                                                                               \
    const type *rival = (const type *)((const int64_t *)later + rows);                                                 \
    for (int r = 0; r < rows; r++) {                                                                                   \
      if (!BEATS(rival[r], best[r], ORDER)) continue;                                                                  \
      best[r] = rival[r];                                                                                              \
      where[r] = ((const int64_t *)later)[r];                                                                          \
    }                                                                                                                  \
  }

// NOLINTEND(bugprone-macro-parentheses)

#define TOP_BIT(type) ((uint64_t)1 << (8 * sizeof(type) - 1))
#define HIGHEST(type, kind)                                                                                            \
  ((kind) == KIND_FLOAT ? (type)INFINITY : (type)(TOP_BIT(type) - 1 + ((kind) == KIND_SIGNED ? 0 : TOP_BIT(type))))
#define LOWEST(type, kind) ((kind) == KIND_FLOAT ? (type)-INFINITY : (type)((kind) == KIND_SIGNED ? TOP_BIT(type) : 0))

#define EXTREMES(t, name, type, kind)                                                                                  \
  PLAIN_REDUCER(max_##name, type, type, LOWEST(type, kind), COMBINE_MAX, IS_FLOAT(type))                               \
  PLAIN_REDUCER(min_##name, type, type, HIGHEST(type, kind), COMBINE_MIN, IS_FLOAT(type))                              \
  POSITION_REDUCER(argmax_##name, type, max_##name, LOWEST(type, kind), >)                                             \
  POSITION_REDUCER(argmin_##name, type, min_##name, HIGHEST(type, kind), <)
#define SUM(t, name, type, kind) PLAIN_REDUCER(sum_##name, type, type, 0, COMBINE_SUM, false)
// A product goes in order, or a lane that overflowed would turn an earlier 0 into NaN.
#define PRODUCT(t, name, type, kind) PLAIN_REDUCER(prod_##name, type, WIDE(type), 1, COMBINE_PROD, false)

DTYPES(EXTREMES)
INTEGER_DTYPES(SUM)
INTEGER_DTYPES(PRODUCT)
FLOAT_DTYPES(PRODUCT)

#define LOOPS(name, finish)                                                                                            \
  { name##_start, name##_along, name##_across, name##_merge, finish }
#define SUM_ENTRY(t, name, type, kind) [REDUCE_SUM][t] = LOOPS(sum_##name, sum_##name##_finish),
#define FLOAT_SUM_ENTRY(t, name, type, kind) [REDUCE_SUM][t] = FLOAT_SUM_LOOPS(name),
#define PRODUCT_ENTRY(t, name, type, kind) [REDUCE_PROD][t] = LOOPS(prod_##name, prod_##name##_finish),
#define EXTREME_ENTRIES(t, name, type, kind)                                                                           \
  [REDUCE_MAX][t] = LOOPS(max_##name, max_##name##_finish), [REDUCE_MIN][t] = LOOPS(min_##name, min_##name##_finish),  \
  [REDUCE_ARGMAX][t] = LOOPS(argmax_##name, max_int64_finish),                                                         \
  [REDUCE_ARGMIN][t] = LOOPS(argmin_##name, max_int64_finish),

const reduction_loops NAME_AT(reduction_loops, LEVEL) = {{INTEGER_DTYPES(SUM_ENTRY) FLOAT_DTYPES(FLOAT_SUM_ENTRY)
                                                              INTEGER_DTYPES(PRODUCT_ENTRY) FLOAT_DTYPES(PRODUCT_ENTRY)
                                                                  DTYPES(EXTREME_ENTRIES)}};
