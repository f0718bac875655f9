// Runs a method of linear algebra on each matrix of a batch, across the pool.
//
// A result is one flat axis of real numbers, on which a method lays its parts end to end; only a solution has the
// shape of its right-hand side.
#pragma once
#include "ir/matrices.h"
#include "ir/routine.h"

#include <complex.h>

enum { MOST_BLOCKS = 12 };

// One matrix of the batch. A thread keeps its record, and so its scratch, from one to the next.
typedef struct {
  bool is_complex, is_double;
  int parts, real_size, size; // real numbers in an element; bytes in one of those, and in an element
  int m, n, k, columns;       // the first operand is m by n; k is the lesser; the second has `columns`
  int64_t option;
  const char *args[ROUTINE_MOST_OPERANDS];
  char *out;
  struct {
    void *memory;
    size_t bytes;
    int count; // of elements, where it is LAPACK's workspace
  } blocks[MOST_BLOCKS];
  int taken;
  bool starved;
} problem;

// What a method needs: square matrices; a workspace, whose size must fit LAPACK's integers as well.
// One that ELIMINATES can do without LAPACK: see linalg_elimination.h.
enum { NEEDS_SQUARE = 1, NEEDS_WORKSPACE = 2, ELIMINATES = 4 };

typedef struct {
  int arity, needs;
  // How many real numbers the result holds. Without this, it is like the second operand.
  int64_t (*result_size)(const problem *p);
  matrix_verdict (*run)(problem *p);
} method;

bool linalg_describe(const method *how, value_type *result, node *const *args, const int64_t *given);
bool linalg_run(const method *how, const array *result, const array *args, const int64_t *given);
node *linalg_harmless(const node *n, int which);

// Defines the routine linalg_ID. Its name and any derivative rules follow, as designated members.
#define LINALG_ROUTINE(id, operands, needs, size, work, ...)                                                           \
  static const method id##_method = {operands, needs, size, work};                                                     \
  static bool describe_##id(value_type *result, node *const *args, const int64_t *given) {                             \
    return linalg_describe(&id##_method, result, args, given);                                                         \
  }                                                                                                                    \
  static bool run_##id(const array *result, const array *args, const int64_t *given) {                                 \
    return linalg_run(&id##_method, result, args, given);                                                              \
  }                                                                                                                    \
  const routine linalg_##id = {                                                                                        \
      .arity = operands, .describe = describe_##id, .run = run_##id, .harmless = linalg_harmless, __VA_ARGS__}

// Scratch. Every matrix must ask for the same sizes in the same order, though it may stop early.
// It is NULL, and `starved` is set, when memory has run out.
void *take(problem *p, int64_t count, int size);

// Whether `count` elements are finite, and the magnitudes of complex ones too.
bool all_finite(const problem *p, const void *elements, int64_t count);

// Copies a row-major matrix into columns that start `pitch` elements apart, as LAPACK wants it; and the reverse.
void to_columns(const problem *p, void *to, int64_t pitch, const void *from, int64_t rows, int64_t columns);
void to_rows(const problem *p, void *to, const void *from, int64_t pitch, int64_t rows, int64_t columns);
// Zeros what lies below, or above, the diagonal of a row-major matrix.
void clear_triangle(const problem *p, char *matrix, int64_t rows, int64_t columns, bool below);
void set_identity(const problem *p, char *matrix, int64_t n);

static inline double get_real(const problem *p, const void *reals, int64_t i) {
  return p->is_double ? ((const double *)reals)[i] : ((const float *)reals)[i];
}

static inline void put_real(const problem *p, void *reals, int64_t i, double value) {
  if (p->is_double) {
    ((double *)reals)[i] = value;
  } else {
    ((float *)reals)[i] = (float)value;
  }
}

static inline double complex get_element(const problem *p, const void *elements, int64_t i) {
  if (!p->is_complex) return get_real(p, elements, i);
  return __builtin_complex(get_real(p, elements, 2 * i), get_real(p, elements, 2 * i + 1));
}

static inline void put_element(const problem *p, void *elements, int64_t i, double complex value) {
  put_real(p, elements, i * p->parts, creal(value));
  if (p->is_complex) put_real(p, elements, 2 * i + 1, cimag(value));
}
