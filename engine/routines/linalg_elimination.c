// Gaussian elimination with row exchanges, on columns that lie end to end.
#include "routines/linalg_elimination.h"

#include <math.h>

#define REAL_SIZE(x) fabs((double)(x))
#define COMPLEX_SIZE(z) (fabs(creal(z)) + fabs(cimag(z)))

#define ELIMINATION(name, type, size_of, conjugate)                                                                    \
  typedef type name##_element;                                                                                         \
  static inline void swap_##name(name##_element *x, int64_t n, int64_t columns, int64_t row, int64_t other) {          \
    for (int64_t k = 0; k < columns; k++, x += n) {                                                                    \
      type held = x[other];                                                                                            \
      x[other] = x[row];                                                                                               \
      x[row] = held;                                                                                                   \
    }                                                                                                                  \
  }                                                                                                                    \
  static void eliminate_##name(name##_element *a, int *swaps, int64_t n) {                                             \
    for (int64_t j = 0; j < n; j++) {                                                                                  \
      name##_element *column = a + j * n;                                                                              \
      int64_t best = j;                                                                                                \
      for (int64_t i = j + 1; i < n; i++) best = size_of(column[i]) > size_of(column[best]) ? i : best;                \
      swaps[j] = (int)best + 1;                                                                                        \
      swap_##name(a, n, n, j, best);                                                                                   \
      if (column[j] == 0) continue;                                                                                    \
      for (int64_t i = j + 1; i < n; i++) column[i] /= column[j];                                                      \
      for (name##_element *later = column + n; later < a + n * n; later += n) {                                        \
        type top = later[j];                                                                                           \
        for (int64_t i = j + 1; i < n; i++) later[i] -= column[i] * top;                                               \
      }                                                                                                                \
    }                                                                                                                  \
  }                                                                                                                    \
  static inline __attribute__((always_inline)) void solve_##name(const type *a, name##_element *b, int64_t n,          \
                                                                 int64_t columns, int form) {                          \
    bool adjoint = form & ADJOINT, downward = (bool)(form & LOWER) != adjoint;                                         \
    for (int64_t step = 0; step < n; step++) {                                                                         \
      int64_t i = downward ? step : n - 1 - step, first = downward ? 0 : i + 1;                                        \
      for (name##_element *x = b; x < b + n * columns; x += n) {                                                       \
        type rest = x[i];                                                                                              \
        for (int64_t j = first; j < first + step; j++)                                                                 \
          rest -= (adjoint ? conjugate(a[i * n + j]) : a[j * n + i]) * x[j];                                           \
        x[i] = form & UNIT_DIAGONAL ? rest : rest / (adjoint ? conjugate(a[i * n + i]) : a[i * n + i]);                \
      }                                                                                                                \
    }                                                                                                                  \
  }                                                                                                                    \
  static void triangle_##name(const type *a, name##_element *b, int64_t n, int64_t columns, int form) {                \
    solve_##name(a, b, n, columns, form);                                                                              \
  }                                                                                                                    \
  static void factors_##name(const type *lu, const int *swaps, name##_element *b, int64_t n, int64_t columns,          \
                             bool adjoint) {                                                                           \
    if (adjoint) {                                                                                                     \
      triangle_##name(lu, b, n, columns, ADJOINT);                                                                     \
      triangle_##name(lu, b, n, columns, ADJOINT | LOWER | UNIT_DIAGONAL);                                             \
      for (int64_t i = n - 1; i >= 0; i--) swap_##name(b, n, columns, i, swaps[i] - 1);                                \
    } else {                                                                                                           \
      for (int64_t i = 0; i < n; i++) swap_##name(b, n, columns, i, swaps[i] - 1);                                     \
      solve_##name(lu, b, n, columns, LOWER | UNIT_DIAGONAL);                                                          \
      solve_##name(lu, b, n, columns, 0);                                                                              \
    }                                                                                                                  \
  }
ELIMINATION(float, float, REAL_SIZE, )
ELIMINATION(double, double, REAL_SIZE, )
ELIMINATION(complex64, float complex, COMPLEX_SIZE, conjf)
ELIMINATION(complex128, double complex, COMPLEX_SIZE, conj)

#define FOR_ELEMENTS(p, function, ...)                                                                                 \
  ((p)->is_complex  ? (p)->is_double ? function##_complex128(__VA_ARGS__) : function##_complex64(__VA_ARGS__)          \
    : (p)->is_double ? function##_double(__VA_ARGS__)                                                                  \
                    : function##_float(__VA_ARGS__))

void eliminate(const problem *p, void *matrix, int *swaps) { FOR_ELEMENTS(p, eliminate, matrix, swaps, p->n); }

void substitute_factors(const problem *p, const void *factors, const int *swaps, void *b, int columns, bool adjoint) {
  FOR_ELEMENTS(p, factors, factors, swaps, b, p->n, columns, adjoint);
}

void substitute_triangle(const problem *p, const void *triangle, void *b, int columns, int form) {
  FOR_ELEMENTS(p, triangle, triangle, b, p->n, columns, form);
}
