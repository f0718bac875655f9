// Gaussian elimination with row exchanges, on columns that lie end to end.
#include "routines/linalg_small.h"

#include <math.h>

#define ELIMINATION(type)                                                                                              \
  typedef type type##_element;                                                                                         \
  static void factor_##type(type##_element *a, int *swaps, int64_t n) {                                                \
    for (int64_t j = 0; j < n; j++) {                                                                                  \
      int64_t best = j;                                                                                                \
      for (int64_t i = j + 1; i < n; i++)                                                                              \
        best = fabs((double)a[j * n + i]) > fabs((double)a[j * n + best]) ? i : best;                                  \
      swaps[j] = (int)best + 1;                                                                                        \
      for (int64_t k = 0; k < n; k++) {                                                                                \
        type held = a[k * n + best];                                                                                   \
        a[k * n + best] = a[k * n + j];                                                                                \
        a[k * n + j] = held;                                                                                           \
      }                                                                                                                \
      for (int64_t i = j + 1; i < n && a[j * n + j] != 0; i++) {                                                       \
        type multiplier = a[j * n + i] /= a[j * n + j];                                                                \
        for (int64_t k = j + 1; k < n; k++) a[k * n + i] -= multiplier * a[k * n + j];                                 \
      }                                                                                                                \
    }                                                                                                                  \
  }                                                                                                                    \
  static void substitute_##type(const type *lu, const int *swaps, type##_element *b, int64_t n, int64_t columns) {     \
    for (int64_t i = 0; i < n; i++) {                                                                                  \
      for (type##_element *x = b; x < b + n * columns; x += n) {                                                       \
        type rest = x[swaps[i] - 1];                                                                                   \
        x[swaps[i] - 1] = x[i];                                                                                        \
        for (int64_t j = 0; j < i; j++) rest -= lu[j * n + i] * x[j];                                                  \
        x[i] = rest;                                                                                                   \
      }                                                                                                                \
    }                                                                                                                  \
    for (int64_t i = n - 1; i >= 0; i--) {                                                                             \
      for (type##_element *x = b; x < b + n * columns; x += n) {                                                       \
        type rest = x[i];                                                                                              \
        for (int64_t j = i + 1; j < n; j++) rest -= lu[j * n + i] * x[j];                                              \
        x[i] = rest / lu[i * n + i];                                                                                   \
      }                                                                                                                \
    }                                                                                                                  \
  }
ELIMINATION(float)
ELIMINATION(double)

void factor_small(const problem *p, void *matrix, int *swaps) {
  if (p->is_double) {
    factor_double(matrix, swaps, p->n);
  } else {
    factor_float(matrix, swaps, p->n);
  }
}

void substitute_small(const problem *p, const void *factors, const int *swaps, void *b, int columns) {
  if (p->is_double) {
    substitute_double(factors, swaps, b, p->n, columns);
  } else {
    substitute_float(factors, swaps, b, p->n, columns);
  }
}
