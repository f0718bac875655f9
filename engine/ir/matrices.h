// What the routines of linear algebra ask of a device, and how they refuse a matrix.
#pragma once
#include "base/shape.h"

// The settings: whether the elements are complex, and then the method's own option.
enum { SETTING_COMPLEX, SETTING_OPTION };
// The option of `solve`. Without TRIANGULAR its third operand is the result of `lu`.
enum { ADJOINT = 1, TRIANGULAR = 2, LOWER = 4, UNIT_DIAGONAL = 8, ALLOW_NON_FINITE = 16, ALLOW_SINGULAR = 32 };

typedef enum {
  DONE,
  NOT_FINITE,
  SINGULAR,
  NOT_POSITIVE,
  OUT_OF_RANGE,
  NO_CONVERGENCE,
  NO_MEMORY, // these two are no fault of the matrix
  NO_LAPACK,
  VERDICT_COUNT
} matrix_verdict;

// A failure is the matrix's place in the batch, times VERDICT_COUNT, plus its verdict. This sets the error for one.
bool matrix_fail(int64_t failure, const shape *batch);
