// The loops that sum floats, for the table of reducers at this level.
#pragma once
#include "cpu/loops.h"

#define FOLD_SIGNATURE(name)                                                                                           \
  void name(int rows, void *totals, const void *values, int length, __attribute__((unused)) int64_t position)

#define SUM_LOOP(name, part) NAME_AT(sum_##name##_##part, LEVEL)
#define FLOAT_SUM_LOOPS(name)                                                                                          \
  {                                                                                                                    \
    SUM_LOOP(name, start), SUM_LOOP(name, along), SUM_LOOP(name, across), SUM_LOOP(name, merge),                       \
        SUM_LOOP(name, finish)                                                                                         \
  }

#define X(t, name, type, kind)                                                                                         \
  void SUM_LOOP(name, start)(int rows, void *totals);                                                                  \
  FOLD_SIGNATURE(SUM_LOOP(name, along));                                                                               \
  FOLD_SIGNATURE(SUM_LOOP(name, across));                                                                              \
  void SUM_LOOP(name, merge)(int rows, void *totals, const void *later);                                               \
  void SUM_LOOP(name, finish)(int rows, void *out, const void *totals);
FLOAT_DTYPES(X)
#undef X
