// LU factors of small real matrices, and solutions from them. Calling LAPACK would cost more than the arithmetic.
// Layout and pivoting are LAPACK's, so either may use the other's factors.
#pragma once
#include "routines/linalg_batch.h"

enum { SMALL_SIDE = 8 };

static inline bool is_small(const problem *p) { return !p->is_complex && p->n <= SMALL_SIDE; }

void factor_small(const problem *p, void *matrix, int *swaps);
// Replaces the columns of b by those of the solution.
void substitute_small(const problem *p, const void *factors, const int *swaps, void *b, int columns);
