// The reducers' loops, but for widened and compensated sums (sums.c). Floats are taken in the order that cpu/order.h
// describes, so every level gives the same bits.
#include "cpu/combine.h"
#include "cpu/loops.h"
#include "cpu/sums.h"

#include <math.h>
#include <string.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types

// Unrolled early, the short loops over lanes would never become vectors.
#define EACH_LANE_BELOW(count) _Pragma("GCC unroll 1") for (int lane = 0; lane < (count); lane++)
#define JOIN_HALVES(join, lanes, half)                                                                                 \
  if ((half) < LANES) EACH_LANE_BELOW(half) lanes[lane] = join(lanes[lane], lanes[lane + (half) % LANES]);

// ---- Reducers whose total is one value, of the type `wide` ----

// Lanes are for floats. Integers give the same total in any order, so the compiler may choose one.
#define PLAIN_REDUCER(name, type, wide, identity, COMBINE, in_lanes)                                                   \
  static inline wide name##_join(wide total, wide x) { return (wide)COMBINE(total, x); }                               \
  static inline wide name##_segment(const type *x, int length) {                                                       \
    enum { LANES = LANES_FOR(sizeof(type) == sizeof(double)) };                                                        \
    type padded[LANES];                                                                                                \
    wide lanes[LANES];                                                                                                 \
    PAD_SHORT_SEGMENT(x, length, padded, LANES, identity)                                                              \
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = identity;                                                   \
    for (int64_t at = 0; at + LANES <= length; at += LANES) {                                                          \
      for (int lane = 0; lane < LANES; lane++) lanes[lane] = name##_join(lanes[lane], x[at + lane]);                   \
    }                                                                                                                  \
    if (length % LANES) {                                                                                              \
      type rest[LANES];                                                                                                \
      COPY_REST(rest, LANES, x, length, identity)                                                                      \
      for (int lane = 0; lane < LANES; lane++) lanes[lane] = name##_join(lanes[lane], rest[lane]);                     \
    }                                                                                                                  \
    JOIN_HALVES(name##_join, lanes, 16)                                                                                \
    JOIN_HALVES(name##_join, lanes, 8)                                                                                 \
    JOIN_HALVES(name##_join, lanes, 4)                                                                                 \
    JOIN_HALVES(name##_join, lanes, 2)                                                                                 \
    return name##_join(lanes[0], lanes[1]);                                                                            \
  }                                                                                                                    \
  static void name##_start(int rows, row_totals t) {                                                                   \
    for (int r = 0; r < rows; r++) ((wide *)t.values)[r] = identity;                                                   \
  }                                                                                                                    \
  static ROW_LOOP(name##_in_turn) {                                                                                    \
    const type *x = values;                                                                                            \
    for (int r = 0; r < rows; r++, x += pitch) {                                                                       \
      wide total = ((wide *)t.values)[r];                                                                              \
      for (int at = 0; at < length; at++) total = name##_join(total, x[at]);                                           \
      ((wide *)t.values)[r] = total;                                                                                   \
    }                                                                                                                  \
  }                                                                                                                    \
  static ROW_LOOP(name##_in_lanes) {                                                                                   \
    wide *total = t.values;                                                                                            \
    const type *x = values;                                                                                            \
    if (!(in_lanes)) name##_in_turn(rows, t, values, length, pitch, position);                                         \
    for (int r = 0; (in_lanes) && r < rows; r++, x += pitch) {                                                         \
      total[r] = name##_join(total[r], name##_segment(x, length));                                                     \
    }                                                                                                                  \
  }                                                                                                                    \
  static ROW_LOOP(name##_across) {                                                                                     \
    wide *total = t.values;                                                                                            \
    const type *x = values;                                                                                            \
    for (int at = 0; at < length; at++, x += rows) {                                                                   \
      INDEPENDENT for (int r = 0; r < rows; r++) total[r] = name##_join(total[r], x[r]);                               \
    }                                                                                                                  \
  }                                                                                                                    \
  static void name##_merge(int rows, row_totals t, row_totals later) {                                                 \
    wide *total = t.values;                                                                                            \
    INDEPENDENT for (int r = 0; r < rows; r++) total[r] = name##_join(total[r], ((const wide *)later.values)[r]);      \
  }                                                                                                                    \
  static void name##_finish(int rows, void *out, row_totals t) {                                                       \
    INDEPENDENT for (int r = 0; r < rows; r++)((type *)out)[r] = (type)((const wide *)t.values)[r];                    \
  }

// ---- Positions: beside each row's best value goes where it is ----

#define POSITION_REDUCER(name, type, extreme, identity, ORDER)                                                         \
  static void name##_start(int rows, row_totals t) {                                                                   \
    memset(t.extras, 0, rows * sizeof(int64_t));                                                                       \
    extreme##_start(rows, t);                                                                                          \
  }                                                                                                                    \
  static ROW_LOOP(name##_along) {                                                                                      \
    type *best = t.values;                                                                                             \
    const type *x = values;                                                                                            \
    for (int r = 0; r < rows; r++, x += pitch) {                                                                       \
      type found = identity;                                                                                           \
      (length < BLOCK ? extreme##_in_turn : extreme##_in_lanes)(1, (row_totals){&found, NULL}, x, length, 0, 0);       \
      if (!BEATS(found, best[r], ORDER)) continue;                                                                     \
      int first = length;                                                                                              \
      for (int i = 0; i < length; i++) {                                                                               \
        int here = ((x[i] == found) | is_nan(x[i])) ? i : length;                                                      \
        first = here < first ? here : first;                                                                           \
      }                                                                                                                \
      best[r] = found;                                                                                                 \
      ((int64_t *)t.extras)[r] = position + first;                                                                     \
    }                                                                                                                  \
  }                                                                                                                    \
  static ROW_LOOP(name##_across) {                                                                                     \
    int64_t *where = t.extras;                                                                                         \
    type *best = t.values;                                                                                             \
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
  static void name##_merge(int rows, row_totals t, row_totals later) {                                                 \
    type *best = t.values;                                                                                             \
    const type *rival = later.values;                                                                                  \
    for (int r = 0; r < rows; r++) {                                                                                   \
      if (!BEATS(rival[r], best[r], ORDER)) continue;                                                                  \
      best[r] = rival[r];                                                                                              \
      ((int64_t *)t.extras)[r] = ((const int64_t *)later.extras)[r];                                                   \
    }                                                                                                                  \
  }

// NOLINTEND(bugprone-macro-parentheses)

static void give_positions(int rows, void *out, row_totals t) { memcpy(out, t.extras, rows * sizeof(int64_t)); }

#define TOP_BIT(type) ((uint64_t)1 << (8 * sizeof(type) - 1))
#define HIGHEST(type, kind)                                                                                            \
  ((kind) == KIND_FLOAT ? (type)INFINITY : (type)(TOP_BIT(type) - 1 + ((kind) == KIND_SIGNED ? 0 : TOP_BIT(type))))
#define LOWEST(type, kind) ((kind) == KIND_FLOAT ? (type)-INFINITY : (type)((kind) == KIND_SIGNED ? TOP_BIT(type) : 0))

#define EXTREMES(t, name, type, kind)                                                                                  \
  PLAIN_REDUCER(max_##name, type, type, LOWEST(type, kind), COMBINE_MAX, IS_FLOAT(type))                               \
  PLAIN_REDUCER(min_##name, type, type, HIGHEST(type, kind), COMBINE_MIN, IS_FLOAT(type))                              \
  POSITION_REDUCER(argmax_##name, type, max_##name, LOWEST(type, kind), >)                                             \
  POSITION_REDUCER(argmin_##name, type, min_##name, HIGHEST(type, kind), <)
#define TOTALS(t, name, type, kind)                                                                                    \
  PLAIN_REDUCER(plain_sum_##name, type, type, 0, COMBINE_SUM, IS_FLOAT(type))                                          \
  PLAIN_REDUCER(prod_##name, type, WIDE(type), 1, COMBINE_PROD, false)

DTYPES(EXTREMES)
INTEGER_DTYPES(TOTALS)
FLOAT_DTYPES(TOTALS)

#define PLAIN(name, wide)                                                                                              \
  { sizeof(wide), name##_start, name##_in_lanes, name##_in_turn, name##_across, name##_merge, name##_finish }
#define POSITIONS(name, type)                                                                                          \
  { sizeof(type), name##_start, name##_along, name##_along, name##_across, name##_merge, give_positions }
#define TOTAL_ENTRIES(t, name, type, kind)                                                                             \
  [(kind) == KIND_FLOAT ? REDUCE_QUICK_SUM : REDUCE_SUM][t] = PLAIN(plain_sum_##name, type),                           \
                                             [REDUCE_PROD][t] = PLAIN(prod_##name, WIDE(type)),
#define FLOAT_SUM_ENTRY(t, name, type, kind) [REDUCE_SUM][t] = FLOAT_SUM_LOOPS(name),
#define EXTREME_ENTRIES(t, name, type, kind)                                                                           \
  [REDUCE_MAX][t] = PLAIN(max_##name, type), [REDUCE_MIN][t] = PLAIN(min_##name, type),                                \
  [REDUCE_ARGMAX][t] = POSITIONS(argmax_##name, type), [REDUCE_ARGMIN][t] = POSITIONS(argmin_##name, type),

const reduction_loops NAME_AT(reduction_loops, LEVEL) = {
    {INTEGER_DTYPES(TOTAL_ENTRIES) FLOAT_DTYPES(TOTAL_ENTRIES) FLOAT_DTYPES(FLOAT_SUM_ENTRY) DTYPES(EXTREME_ENTRIES)}};
