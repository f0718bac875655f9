// Batched matrix products over any strides.
#include "cpu/matmul.h"

static int64_t batch_offset(const array *x, int64_t batch) {
  int64_t offset = 0;
  for (int d = x->shape.ndim - 3; d >= 0; d--) {
    offset += batch % x->shape.dims[d] * x->layout.strides[d];
    batch /= x->shape.dims[d];
  }
  return offset;
}

outcome cpu_matmul(int device, const array *out, const array *a, const array *b) {
  (void)device;
  const void *left = array_host(a), *right = array_host(b);
  void *result = left && right ? array_host_to_write(out) : NULL;
  if (!result) return FAILED;
  int row = out->shape.ndim - 2;
  int64_t m = out->shape.dims[row], n = out->shape.dims[row + 1], k = a->shape.dims[row + 1];
  const int64_t *as = a->layout.strides + row, *bs = b->layout.strides + row;
  for (int64_t at = 0; at < shape_size(&out->shape); at++) {
    int64_t x = batch_offset(a, at / (m * n)) + at / n % m * as[0], y = batch_offset(b, at / (m * n)) + at % n * bs[1];
    switch (out->dtype) {
#define X(code, name, type, kind)                                                                                      \
  case code: {                                                                                                         \
    __typeof__(_Generic((type)0, float : 0.0, double : 0.0, default : 0ULL)) sum = 0;                                  \
    for (int64_t p = 0; p < k; p++)                                                                                    \
      sum += (__typeof__(sum))((const type *)left)[x + p * as[1]] * ((const type *)right)[y + p * bs[0]];              \
    ((type *)result)[at] = (type)sum;                                                                                  \
    break;                                                                                                             \
  }
      DTYPES(X)
    }
  }
  return RAN;
}
