// The order in which the CPU takes the terms of a reduction. It follows from the kernel, shapes and strides alone, and
// both the interpreter and generated C keep to it, so a result has the same bits on every tier and thread count.
//
// A long row is cut into chunks, whose totals are merged in turn. Within a chunk, a row's elements are either taken one
// after another, or in lanes: each segment of a run along the last axis is dealt out to the lanes a block at a time,
// the lanes are merged by halves, and that joins the total. A last, short block fills the highest lanes.
#pragma once
#include "kernel/kernel.h"

enum { FEWEST_ROWS_ACROSS = 8, FEWEST_ADJACENT_ROWS = 4 };

typedef struct {
  int lanes;       // 0 if elements are taken one after another, as they also are in a run shorter than this
  int64_t segment; // a power of two
  int chunk_axis;
  int64_t chunk; // positions along that axis, a power of two; the last chunk also takes what is left over. 0 for none
  bool interleaved; // in memory, the next row is closer than the next element of a row
} reduction_order;

// For the launch's largest space, whatever its run-time lengths.
reduction_order order_for(const launch *l);
// Whether the kernel only reduces one operand as it lies.
bool is_bare_fold(const kernel *k);
