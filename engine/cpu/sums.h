// The loops that sum floats, for the table of reducers at this level, and what all the reducers' loops share.
#pragma once
#include "cpu/loops.h"

#define ROW_LOOP(name)                                                                                                 \
  void name(int rows, row_totals t, const void *values, int length, __attribute__((unused)) int64_t pitch,             \
            __attribute__((unused)) int64_t position)

// Makes a segment that is shorter than the lanes a whole block, with its elements last.
#define PAD_SHORT_SEGMENT(x, length, padded, lanes, identity)                                                          \
  if ((length) < (lanes)) {                                                                                            \
    for (int lane = 0; lane < (lanes) - (length); lane++) (padded)[lane] = (identity);                                 \
    memcpy((padded) + (lanes) - (length), x, (length) * sizeof *(x));                                                  \
    (x) = (padded);                                                                                                    \
    (length) = (lanes);                                                                                                \
  }

// Copies the last `lanes` elements of a segment, with the identity in place of those that whole blocks have taken.
#define COPY_REST(rest, lanes, x, length, identity)                                                                    \
  for (int lane = 0, taken = (lanes) - (length) % (lanes); lane < (lanes); lane++) {                                   \
    __auto_type value = ((x) + (length) - (lanes))[lane];                                                              \
    (rest)[lane] = lane < taken ? (identity) : value;                                                                  \
  }

#define SUM_LOOP(name, part) NAME_AT(sum_##name##_##part, LEVEL)
#define FLOAT_SUM_LOOPS(name)                                                                                          \
  {                                                                                                                    \
    sizeof(double), SUM_LOOP(name, start), SUM_LOOP(name, in_lanes), SUM_LOOP(name, in_turn), SUM_LOOP(name, across),  \
        SUM_LOOP(name, merge), SUM_LOOP(name, finish)                                                                  \
  }

#define X(dtype, name, type, kind)                                                                                     \
  void SUM_LOOP(name, start)(int rows, row_totals t);                                                                  \
  ROW_LOOP(SUM_LOOP(name, in_lanes));                                                                                  \
  ROW_LOOP(SUM_LOOP(name, in_turn));                                                                                   \
  ROW_LOOP(SUM_LOOP(name, across));                                                                                    \
  void SUM_LOOP(name, merge)(int rows, row_totals t, row_totals later);                                                \
  void SUM_LOOP(name, finish)(int rows, void *out, row_totals t);
FLOAT_DTYPES(X)
#undef X
