// Products too small for vectors. Unlike the blocked kernels they use no fused multiply-add, so they give the bits that
// a compiled program gets from the same product: see ir/product.h.
#include "cpu/matmul_kernels.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define TINY_KERNEL(t, name, type, kind)                                                                               \
  static inline __attribute__((always_inline)) void columns_##name(const product *p, int64_t first, int width) {       \
    const type *a = p->a, *b = (const type *)p->b + first * p->b_column;                                               \
    for (int64_t i = 0; i < p->m; i++) {                                                                               \
      type sums[4] = {0}, *out = (type *)p->out + i * p->out_row + first;                                              \
      for (int64_t at = 0; at < p->k; at++) {                                                                          \
        type factor = a[i * p->a_row + at * p->a_column];                                                              \
        for (int j = 0; j < width; j++) sums[j] = (type)(sums[j] + factor * b[at * p->b_row + j * p->b_column]);       \
      }                                                                                                                \
      for (int j = 0; j < width; j++) out[j] = sums[j];                                                                \
    }                                                                                                                  \
  }                                                                                                                    \
  static void tiny_##name(const product *p, void *scratch) {                                                           \
    (void)scratch;                                                                                                     \
    int64_t j = 0;                                                                                                     \
    for (; j + 4 <= p->n; j += 4) columns_##name(p, j, 4);                                                             \
    if (p->n - j == 3) columns_##name(p, j, 3);                                                                        \
    if (p->n - j == 2) columns_##name(p, j, 2);                                                                        \
    if (p->n - j == 1) columns_##name(p, j, 1);                                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)
INTEGER_DTYPES(TINY_KERNEL)
FLOAT_DTYPES(TINY_KERNEL)

#define ENTRY(t, name, type, kind) [t] = tiny_##name,
const product_kernel tiny_products[DTYPE_COUNT] = {INTEGER_DTYPES(ENTRY) FLOAT_DTYPES(ENTRY)};
