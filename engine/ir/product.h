// The matrix products that the CPU does as a multiplication and a reduction, which can fuse with their neighbours.
// Eager code and compiled programs ask the same questions here, so that both take the terms in the same order.
#pragma once
#include "ir/op.h"

// `result` is the product's shape, and `terms` the length of the axis that it sums over.
static inline bool product_is_thin(const shape *result) {
  return result->dims[result->ndim - 1] == 1 || result->dims[result->ndim - 2] == 1;
}

// So few terms are always taken one after another.
static inline bool product_is_tiny(const shape *result, int64_t terms) {
  enum { MOST_TERMS = 15, MOST_WORK = 512 };
  return terms <= MOST_TERMS && shape_size(result) <= MOST_WORK / (terms ? terms : 1);
}

// Past some thousands of terms, float32 would lose digits that the manual promises.
static inline reducer product_reducer(dtype t, int64_t terms) {
  enum { MOST_PLAIN_TERMS = 8192 };
  return !is_float(t) || (t == VG_FLOAT32 && terms > MOST_PLAIN_TERMS) ? REDUCE_SUM : REDUCE_QUICK_SUM;
}
