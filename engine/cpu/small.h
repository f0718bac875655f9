// Work on a few elements, done on this thread with no launch. Each gives the bits that its kernel would.
#pragma once
#include "base/buffer.h"
#include "ir/op.h"

// Each side's elements are at its layout from its address. The two must not overlap.
void small_copy(const shape *s, int size, void *to, const layout *to_layout, const void *from,
                const layout *from_layout);

typedef struct {
  reducer how;
  dtype dtype;
  int rows, length;
  bool interleaved; // see cpu/order.h
} small_fold;

// For a reduction of row-major values over their first axes or their last. False for one that needs a launch.
bool small_fold_plan(small_fold *f, reducer how, dtype t, const shape *s, uint32_t axes);
void small_fold_run(const small_fold *f, void *out, const void *values);

// A matrix times a vector, either way round, where the host has both and the terms of each sum are adjacent. False,
// having done nothing, for any other product.
bool small_thin_product(const array *out, const array *a, const array *b);
