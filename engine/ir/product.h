// What is asked about a matrix product. Eager code and compiled programs ask the same questions here, so that both take
// the terms in the same order.
#pragma once
#include "ir/node.h"

// ---- Narrow operands ----
//
// Once it is expanded (ir/expand.h), a MATMUL of float32 or float64 may have operands of a narrow dtype. The back end
// widens their elements as it reads them. Derivatives and batching never meet such a node.

static inline bool is_narrow(dtype t) { return is_half(t) || t == VG_INT8; }

static inline bool product_widens(const node *n) {
  return n->args[0]->type.dtype != n->type.dtype || n->args[1]->type.dtype != n->type.dtype;
}

// The narrow value that the product `n` should read for an operand: the operand itself, or what it is an exact cast of,
// under any views. NULL if there is none, or if it is better to widen it first.
node *product_narrow_source(const node *n, node *operand);
// The same views of that source as the operand has.
node *product_without_casts(node *operand, const node *source);
// The narrow value that the GATHER `n` should read, if its table is an exact cast of one. A model's embedding is often
// the matrix of its last product, so a look-up must not have that cast computed.
node *gather_narrow_table(const node *n, node *table);

// ---- Products that the CPU does as a multiplication and a reduction, which can fuse with their neighbours ----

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
