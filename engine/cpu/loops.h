// The precompiled loops over a tile's values. Each table is built once for every instruction set, and all give the
// same bits.
#pragma once
#include "cpu/element.h"
#include "ir/op.h"

// Bit k of `uniform` says that input k is uniform (see cpu/element.h). Inputs that an op lacks are ignored.
typedef void (*op_loop)(int count, void *out, const void *a, const void *b, const void *c, unsigned uniform);
// Writes int64 results, and returns whether all the values passed.
typedef bool (*check_loop)(int count, int64_t *out, const void *values, const range_check *check);

typedef struct {
  op_loop apply[OP_COUNT][DTYPE_COUNT];
  op_loop cast[DTYPE_COUNT][DTYPE_COUNT]; // from, to
  check_loop check[DTYPE_COUNT];
} element_loops;

// The running totals of `rows` rows take TOTAL_BYTES each. Their layout depends on `rows`.
enum { TOTAL_BYTES = 16 };
// Takes in `length` more values of each row, of which the first is at `position` in its row.
typedef void (*fold_loop)(int rows, void *totals, const void *values, int length, int64_t position);

typedef struct {
  void (*start)(int rows, void *totals);
  fold_loop along;  // one row's values are adjacent
  fold_loop across; // the rows' values at one position are adjacent
  void (*merge)(int rows, void *totals, const void *later);
  void (*finish)(int rows, void *out, const void *totals);
} reducer_loops;

typedef struct {
  reducer_loops of[REDUCE_LAST][DTYPE_COUNT];
} reduction_loops;

// The build sets LEVEL for each copy of the loops but the portable one.
#ifndef LEVEL
#define LEVEL baseline
#endif
#define JOIN_NAMES(name, level) name##_##level
#define NAME_AT(name, level) JOIN_NAMES(name, level)

extern const element_loops element_loops_baseline, element_loops_avx2, element_loops_avx512;
extern const reduction_loops reduction_loops_baseline, reduction_loops_avx2, reduction_loops_avx512;
