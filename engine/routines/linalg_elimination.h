// LU factors, and solutions from them, with no library: for small matrices, and for any where there is no LAPACK.
// Layout and pivoting are LAPACK's, so either may use the other's factors.
#pragma once
#include "routines/linalg_batch.h"

void eliminate(const problem *p, void *matrix, int *swaps);
// Both replace the columns of b by those of the solution.
void substitute_factors(const problem *p, const void *factors, const int *swaps, void *b, int columns, bool adjoint);
void substitute_triangle(const problem *p, const void *triangle, void *b, int columns, int form);
