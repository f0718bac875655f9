// Attention in float32, for one head, a block of its queries at a time. routines/attention.c shares out the work.
#pragma once
#include "cpu/matmul_kernels.h"

// A block's scores lie with a row for each key, so that its queries are the lanes of vectors.
enum { QUERY_LANES = 32 };

typedef struct {
  const void *first;
  int64_t row, column; // strides, in elements
} strided_matrix;

typedef struct {
  strided_matrix q, k, v, mask, dy; // the mask is of bools, and only the gradient has dy
  float *out;                       // the result; or the gradients by q, k and v, one after another
  int64_t out_size;
  int64_t queries, keys, key_width, value_width;
  int64_t block; // queries at a time: a multiple of QUERY_LANES
  float scale;
  bool is_causal;
} attention_head;

// Room for the products' own use, a transposed block of q or dy, and two tables of scores.
static inline int64_t attention_scratch_bytes(const attention_head *h) {
  return SCRATCH_BYTES + (h->key_width + h->value_width + 2 * h->keys + 1) * h->block * (int64_t)sizeof(float);
}

// Takes some of a head's queries, and meanwhile fetches the operands of `next`, which may be NULL.
// The gradient adds to those by k and v.
typedef void attention_loop(const attention_head *h, span queries, const attention_head *next, void *scratch);

// For each build of attention_level.c.
attention_loop attention_baseline, attention_avx2, attention_avx512;
