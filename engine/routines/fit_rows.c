// Turns the second pass's numbers for one trial, a row for each point, into a linear problem.
// This file is GLSL too: see tools/c_to_glsl.lua.
#include "routines/fit_model.h"

// Drops each unknown whose weight is not above `least`.
static void triangle_drop_dependent(int n, fit_triangle t, double least) {
  for (int i = 0; i < n; i++) {
    int own = row_start(n, i);
    if (t[own + i] > least) continue;
    fit_vector row;
    for (int k = 0; k <= n; k++) row[k] = t[own + k], t[own + k] = 0.0;
    triangle_add_row(n, t, row, row[i], i + 1);
  }
}

// Finds the largest size in each column, the fault, and the cost as it comes.
static void survey_rows(const model *m, evaluation *e, fit_vector peaks) {
  int n = m->n;
  double cost = 0.0;
  bool is_finite = true, has_strayed = false;
  for (int i = 0; i < n + 2; i++) peaks[i] = 0.0;
  for (int64_t point = 0; point < m->fit->points; point++) {
    for (int i = 0; i < n + 2; i++) {
      double x = row_number(m, point, i);
      peaks[i] = larger(fabs(x), peaks[i]);
      is_finite = is_finite && isfinite(x);
    }
    double own = row_number(m, point, n + 2);
    has_strayed = has_strayed || fault_of(own, true) == VG_FIT_OUT_OF_RANGE;
    cost += own;
  }
  e->fault = has_strayed ? VG_FIT_OUT_OF_RANGE : fault_of(cost, is_finite && isfinite(cost));
  e->cost = e->fault == VG_FIT_CONVERGED ? cost : NAN;
}

// NOLINTBEGIN(clang-analyzer-core.*): it takes the count of parameters to change between calls, or to be negative
void evaluate_rows(const model *m, evaluation *e) {
  int n = m->n;
  fit_vector factors, squares;
  e->unit = 1.0, e->squares = e->power = 0.0;
  for (int i = 0; i < n; i++) LENGTHS(e)[i] = SPANS(e, n)[i] = 0.0;
  for (int i = 0; i < triangle_size(n); i++) TRIANGLE(e, n)[i] = 0.0;
  survey_rows(m, e, factors);
  if (e->fault != VG_FIT_CONVERGED) return;

  e->unit = unit_for(larger(factors[n], factors[n + 1] * 1e-100));
  for (int i = 0; i < n + 2; i++) factors[i] = 1.0 / (i < n ? unit_for(factors[i]) : e->unit), squares[i] = 0.0;
  for (int64_t point = 0; point < m->fit->points; point++) {
    for (int i = 0; i < n + 2; i++) {
      double x = rounded(m, row_number(m, point, i) * factors[i]); // or a GPU's compiler might square before it scales
      squares[i] += x * x;
    }
  }
  e->squares = squares[n];
  e->power = squares[n + 1];
  e->cost = m->fit->is_least_squares ? e->squares : rounded(m, e->cost / e->unit) / e->unit;
  for (int i = 0; i < n; i++) {
    LENGTHS(e)[i] = smaller(sqrt(squares[i]) / factors[i], DBL_MAX);
    factors[i] = LENGTHS(e)[i] >= DBL_MIN ? 1.0 / LENGTHS(e)[i] : 0.0;
    SPANS(e, n)[i] = smaller(e->unit * factors[i], DBL_MAX);
  }
  add_rows(m, TRIANGLE(e, n), factors);
  triangle_drop_dependent(n, TRIANGLE(e, n), DBL_EPSILON * DBL_EPSILON * (256.0 + 4.0 * REAL(m->fit->points)));
}
// NOLINTEND(clang-analyzer-core.*)
