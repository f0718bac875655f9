#include "cpu/small.h"

#include "cpu/box.h"
#include "cpu/combine.h"
#include "cpu/order.h"
#include "cpu/simd.h"
#include "ir/product.h"

#include <string.h>

// A row is then a single segment, whatever the kernel.
enum { MOST_ROWS = 256, MOST_PRODUCTS = 1024 };

void small_copy(const shape *s, int size, void *to, const layout *to_layout, const void *from,
                const layout *from_layout) {
  to = (char *)to + to_layout->offset * size;
  from = (const char *)from + from_layout->offset * size;
  box b;
  bool is_uniform = true;
  b.rank = s->ndim;
  b.count = 1;
  for (int d = 0; d < s->ndim; d++) {
    b.count *= b.sizes[d] = (int)s->dims[d];
    is_uniform &= s->dims[d] == 1 || !from_layout->strides[d];
  }
  bool is_run = layout_is_row_major(to_layout, s);
  if (is_run && layout_is_row_major(from_layout, s)) {
    memcpy(to, from, (size_t)b.count * size);
  } else if (is_run && is_uniform) {
    fill_elements(to, from, size, b.count);
  } else {
    box_copy(&b, size, to, to_layout->strides, from, from_layout->strides);
  }
}

static bool takes_lanes(const small_fold *f) {
  bool in_turn = f->how == REDUCE_PROD && is_float(f->dtype);
  return !in_turn && f->length >= LANES_FOR(f->dtype == VG_FLOAT64) &&
         !(f->interleaved && f->rows >= FEWEST_ROWS_ACROSS);
}

bool small_fold_plan(small_fold *f, reducer how, dtype t, const shape *s, uint32_t axes) {
  *f = (small_fold){how, t, 1, 1, false};
  for (int d = 0; d < s->ndim; d++) {
    if (s->dims[d] == 1) continue;
    if (axes >> d & 1) {
      if (f->interleaved) return false;
      f->length *= (int)s->dims[d];
    } else {
      if (f->length > 1 && f->rows > 1 && !f->interleaved) return false;
      f->interleaved = f->length > 1;
      f->rows *= (int)s->dims[d];
    }
  }
  return f->length > 1 && f->rows <= MOST_ROWS && !(f->interleaved && takes_lanes(f));
}

void small_fold_run(const small_fold *f, void *out, const void *values) {
  _Alignas(64) int64_t totals[MOST_ROWS], extras[MOST_ROWS];
  const reducer_loops *loops = &simd->reductions->of[f->how][f->dtype];
  row_totals t = {totals, extras};
  fold_loop take = takes_lanes(f) ? loops->in_lanes : f->interleaved ? loops->across : loops->in_turn;
  loops->start(f->rows, t);
  take(f->rows, t, values, f->length, f->length, 0);
  loops->finish(f->rows, out, t);
}

bool small_thin_product(const array *out, const array *a, const array *b) {
  if (out->shape.ndim != 2 || !a->buffer->host || !b->buffer->host || !array_host_to_write(out)) return false;
  dtype t = out->dtype;
  int64_t rows = shape_size(&out->shape), terms = a->shape.dims[1], size = dtype_size(t);
  if (rows > MOST_ROWS || rows * terms > MOST_PRODUCTS || a->layout.strides[1] != 1 || b->layout.strides[0] != 1)
    return false;
  int64_t a_step = out->shape.dims[0] > 1 ? a->layout.strides[0] * size : 0;
  int64_t b_step = out->shape.dims[1] > 1 ? b->layout.strides[1] * size : 0;
  const char *left = array_host(a), *right = array_host(b);
  _Alignas(64) char products[MOST_PRODUCTS * sizeof(scalar)];
  for (int64_t r = 0; r < rows; r++) {
    simd->elements->apply[OP_multiply][t]((int)terms, products + r * terms * size, left + r * a_step,
                                          right + r * b_step, NULL, 0);
  }
  small_fold_run(&(small_fold){product_reducer(t, terms), t, (int)rows, (int)terms, false}, array_host(out), products);
  return true;
}
