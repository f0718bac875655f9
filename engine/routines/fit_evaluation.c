// Turns the kernel's numbers for one trial into a linear problem.
#include "routines/fit_model.h"

#include <string.h>

static vg_fit_status fault_of(double cost, bool is_finite) {
  return cost == -INFINITY ? VG_FIT_OUT_OF_RANGE : is_finite ? VG_FIT_CONVERGED : VG_FIT_NOT_FINITE;
}

void evaluate_sums(evaluation *e, const vg_fit *fit, const void *sums, int slot) {
  int n = fit->count, products = product_at(n + 1, 0), count = products + 2;
  double totals[(FIT_MOST_PARAMETERS + 1) * (FIT_MOST_PARAMETERS + 2) / 2 + 2], inverse_lengths[FIT_MOST_PARAMETERS];
  memset(totals, 0, (size_t)count * sizeof *totals);
  for (int64_t lane = (int64_t)slot * fit->chunks; lane < (int64_t)(slot + 1) * fit->chunks; lane++) {
    for (int k = 0; fit->dtype == VG_FLOAT32 && k < count; k++) totals[k] += ((const float *)sums)[lane * count + k];
    for (int k = 0; fit->dtype != VG_FLOAT32 && k < count; k++) totals[k] += ((const double *)sums)[lane * count + k];
  }
  *e = (evaluation){.unit = 1, .squares = totals[products - 1], .power = totals[products]};
  e->cost = fit->is_least_squares ? e->squares : totals[products + 1];
  double all = e->cost + e->squares + e->power; // no product is larger than both its squares
  for (int i = 0; i < n; i++) {
    double square = totals[product_at(i, i)];
    all += square;
    e->numbers[i] = sqrt(square);
    inverse_lengths[i] = square > 0 ? 1 / e->numbers[i] : 0;
  }
  e->fault = fault_of(totals[products + 1], isfinite(all));
  triangle_from_products(n, e->numbers + n, totals, inverse_lengths, 8 * fit_epsilon(fit));
}

// A power of two near x, whose reciprocal is finite.
static double unit_for(double x) { return x > 0 ? ldexp(1, (int)smaller(larger(ilogb(x), -1020), 1020)) : 1; }

void evaluate_rows(evaluation *e, const vg_fit *fit, const double *rows, int slot) {
  int n = fit->count, width = n + 3;
  const double *first = rows + slot * fit->points * width, *end = first + fit->points * width;
  double peaks[FIT_MOST_PARAMETERS + 2], factors[FIT_MOST_PARAMETERS + 2], squares[FIT_MOST_PARAMETERS + 2];
  double cost = 0, nothing = 0; // which a number that is not finite turns to NaN
  for (int i = 0; i < n + 2; i++) peaks[i] = squares[i] = 0;
  for (const double *row = first; row < end; row += width) {
    for (int i = 0; i < n + 2; i++) peaks[i] = larger(fabs(row[i]), peaks[i]), squares[i] += 0 * row[i];
    cost = row[n + 2] == -INFINITY || cost == -INFINITY ? -INFINITY : cost + row[n + 2];
  }
  for (int i = 0; i < n + 2; i++) nothing += squares[i];
  memset(e, 0, evaluation_bytes(n));
  e->unit = 1;
  e->cost = NAN;
  if ((e->fault = fault_of(cost, isfinite(cost + nothing)))) return;

  e->unit = peaks[n] = peaks[n + 1] = unit_for(larger(peaks[n], peaks[n + 1] * 1e-100));
  for (int i = 0; i < n + 2; i++) factors[i] = 1 / unit_for(peaks[i]);
  for (const double *row = first; row < end; row += width) {
    for (int i = 0; i < n + 2; i++) squares[i] += (row[i] * factors[i]) * (row[i] * factors[i]);
  }
  e->squares = squares[n];
  e->power = squares[n + 1];
  e->cost = fit->is_least_squares ? e->squares : cost / e->unit / e->unit;
  for (int i = 0; i < n; i++) {
    e->numbers[i] = smaller(sqrt(squares[i]) / factors[i], DBL_MAX);
    factors[i] = e->numbers[i] >= DBL_MIN ? 1 / e->numbers[i] : 0;
  }
  for (const double *row = first; row < end; row += width) {
    double scaled[FIT_MOST_PARAMETERS + 1];
    for (int i = 0; i <= n; i++) scaled[i] = row[i] * factors[i];
    triangle_add_row(n, e->numbers + n, scaled, 1, 0);
  }
  triangle_drop_dependent(n, e->numbers + n, DBL_EPSILON * DBL_EPSILON * (256 + 4 * (double)fit->points));
}
