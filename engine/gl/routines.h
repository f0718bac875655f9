// The work that has shaders of its own, with arguments as in device/backend.h. Every buffer must already have a copy
// on the device. But for matmul, each loads all the programs that any size could need, so a new size compiles nothing.
#pragma once
#include "gl/batch.h"

bool matmul_record(batch *b, const array *out, const array *left, const array *right);
bool cumulate_record(batch *b, const array *out, const array *in, int axis, reducer how);
bool scatter_record(batch *b, const array *target, const array *offsets, const array *values, reducer how);

// Those that take a routine's operands as they are. Empty operands have no copy on the device.
typedef bool routine_recorder(batch *b, const routine_work *work, const array *result, const array *args);
// Sorts and searches decline a row that does not fit a storage block at 8 bytes an element.
routine_recorder sort_record, argsort_record, search_record;
routine_recorder fft_record, lu_record, solve_record, cholesky_record, fit_record;
// Waits for the verdict on an LU, a solution or a Cholesky factor. Programs test a matrix by catching that call's
// error, so it cannot be left until the result is read.
bool matrices_accepted(const routine_work *work, const array *result, const array *args);

// Sorts `count` pairs of words by the first, which is under 2^bits, stably. The pairs must fit one block.
typedef struct {
  buffer *pairs, *spare; // swapped as it goes
  buffer *counts;        // scratch, laid out by the rest as in shaders/sort.glsl
  int32_t part_length, band, bands, set;
} sorter;
bool sorter_prepare(batch *b);
// Gives a sorter whose `pairs` is set the rest of its buffers.
bool sorter_equip(batch *b, sorter *s);
bool sorter_record(batch *b, sorter *s, int64_t count, int bits);
