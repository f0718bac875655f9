// The engine's own single-threaded matrix products. Each takes any strides.
#pragma once
#include "base/dtype.h"

// out[m, n] = a[m, k] times b[k, n]. Strides count elements. An operand has out's dtype, or a narrow one
// (ir/product.h). Only the streaming kernel takes an `out_column` other than 1.
typedef struct {
  const void *a, *b;
  void *out;
  dtype a_dtype, b_dtype, out_dtype;
  int64_t m, n, k;
  int64_t a_row, a_column, b_row, b_column, out_row, out_column;
  // For the blocked kernel alone: whether it adds to what `out` holds, and what it may fetch for the caller meanwhile.
  bool adds;
  int wanted_count;
  struct wanted_lines *wanted_later;
} product;

static inline const void *element_at(const void *first, dtype t, int64_t position) {
  return (const char *)first + position * dtype_size(t);
}

typedef struct {
  int64_t start, length;
} span;

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

// The product of some rows, columns and terms of p. A span may run past the end.
static inline product product_part(const product *p, span rows, span columns, span terms) {
  product part = *p;
  part.a = element_at(p->a, p->a_dtype, rows.start * p->a_row + terms.start * p->a_column);
  part.b = element_at(p->b, p->b_dtype, terms.start * p->b_row + columns.start * p->b_column);
  part.out = (char *)p->out + (rows.start * p->out_row + columns.start * p->out_column) * dtype_size(p->out_dtype);
  part.m = least(rows.length, p->m - rows.start);
  part.n = least(columns.length, p->n - columns.start);
  part.k = least(terms.length, p->k - terms.start);
  return part;
}

// The blocked kernel copies this much of `a` at a time to its scratch, with some bytes of padding after each line.
enum { BLOCK_ROWS = 192, BLOCK_DEPTH = 256, LINE_PADDING = 64 };
enum { SCRATCH_BYTES = BLOCK_ROWS * (BLOCK_DEPTH * sizeof(double) + LINE_PADDING) };

// The streaming kernel takes at most so many rows, and a `b` whose rows or columns are contiguous and at least so long.
enum { MOST_STREAMED_ROWS = 16, SHORTEST_STREAMED_LINE = 32 };

typedef void (*product_kernel)(const product *p, void *scratch);

typedef struct {
  product_kernel blocked, streamed; // only floats have the second
  // out[i] = the sum of parts[i], parts[i + size], ..., with `count` terms
  void (*add_parts)(void *out, const void *parts, int64_t size, int64_t count);
} product_kernels;

// Plain loops, with nothing to set up, by dtype. They take no narrow operand.
extern const product_kernel tiny_products[DTYPE_COUNT];
// By dtype, for each build of matmul_level.c.
extern const product_kernels *const matmul_baseline[DTYPE_COUNT], *const matmul_avx2[DTYPE_COUNT],
                                                                      *const matmul_avx512[DTYPE_COUNT];
