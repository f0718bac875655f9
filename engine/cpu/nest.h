// A loop nest: everything that the C for one launch depends on, so two launches with equal nests share their code.
//
// One axis of the space runs as the lanes of vectors, and the others are plain loops around it. A nest knows only the
// small strides and a short last axis. Its other numbers are ANY_NUMBER, and reach the code through its frame, unless
// the kernel is part of a compiled loop, which knows them all.
#pragma once
#include "cpu/order.h"

#define ANY_NUMBER INT64_MIN
enum { NO_NEST_AXIS = -1 };

// It has no padding that is not zero, so that it can be hashed and compared as bytes.
typedef struct {
  size_t bytes; // of all this, the strides included
  int rank, kept;
  int64_t dims[MAX_DIMS];
  int lane_axis;
  // An axis that runs inside each segment of the lanes, `block` positions at a time, while those are in the cache.
  int block_axis, block;
  // The lanes go in blocks of this many, of which the last overlaps the one before. 0 for a loop of any length.
  int width;
  int64_t segment;      // of the lane axis, which each stretch of the kernel goes over in turn; 0 for all of it
  int64_t capacity;     // no segment is longer than this, and in the rows form no row
  int lanes;            // of its reductions: see cpu/order.h
  bool is_even;         // a run is a whole number of blocks of lanes
  bool chunked;         // it leaves a chunk's totals, and does no per-row work
  bool limited;         // the lane axis has a run-time length, which may be less than `lanes`
  bool splits;          // lookups and library calls have loops of their own; otherwise all is one stretch
  bool masked;          // the lane axis is longer than one block, and fits in one vector of twice its width
  bool streams;         // its operands are too large for a core's own cache
  bool estimates_roots; // rsqrt does without the divider
  bool narrow_checks, fastmath;
  int64_t strides[]; // for each operand: along each axis, and then its leader and its lag
} loop_nest;

static inline size_t nest_bytes(const launch *l) {
  return sizeof(loop_nest) + (size_t)l->kernel->operand_count * (l->space.ndim + 2) * sizeof(int64_t);
}
// Whether cpu/estimates.h has a loop for it on this CPU.
bool can_be_estimated(const instruction *i);
// `n` has room for nest_bytes.
void nest_make(loop_nest *n, const launch *l, const reduction_order *order, bool knows_all);
static inline int64_t nest_stride(const loop_nest *n, int position, int axis) {
  return n->strides[position * (n->rank + 2) + axis];
}
static inline int nest_leader(const loop_nest *n, int position) { return (int)nest_stride(n, position, n->rank); }
static inline int64_t nest_lag(const loop_nest *n, int position) { return nest_stride(n, position, n->rank + 1); }
static inline bool nest_is_across(const loop_nest *n) { return n->lane_axis < n->kept && n->kept < n->rank; }
// The least length of a part of this axis that the code can be given.
int64_t nest_grain(const loop_nest *n, int axis);

// Where a frame's `numbers` has each operand's strides and then its offset, the sizes, and each check's four bounds.
static inline int number_of_stride(int rank, int position, int axis) { return position * (rank + 1) + axis; }
static inline int number_of_size(int rank, const kernel *k, int axis) { return k->operand_count * (rank + 1) + axis; }
static inline int number_of_bounds(int rank, const kernel *k, int check) {
  return number_of_size(rank, k, rank) + 4 * check;
}
// Fills them in, for a space with its run-time lengths.
void nest_numbers(int64_t *numbers, const launch *l, const shape *space);
