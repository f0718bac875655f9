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

// The running totals of some rows. Beside each value may go 8 more bytes: a sum's error, or a position.
typedef struct {
  void *values, *extras;
} row_totals;

// Takes in `length` more values of each row, of which the first is at `position` in its row.
typedef void (*fold_loop)(int rows, row_totals t, const void *values, int length, int64_t pitch, int64_t position);

typedef struct {
  int total_size; // of one of the totals' values
  void (*start)(int rows, row_totals t);
  // One row's values are adjacent, and the next row's are `pitch` later. The first takes them as one segment.
  fold_loop in_lanes, in_turn;
  fold_loop across; // the rows' values at one position are adjacent
  void (*merge)(int rows, row_totals t, row_totals later);
  void (*finish)(int rows, void *out, row_totals t);
} reducer_loops;

static inline row_totals totals_from_row(const reducer_loops *loops, row_totals t, int64_t row) {
  return (row_totals){(char *)t.values + row * loops->total_size, (int64_t *)t.extras + row};
}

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
