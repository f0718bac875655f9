// Turns the kernel's numbers for one trial into a linear problem.
#include "routines/fit_model.h"

#include <string.h>

static vg_fit_status fault_of(double cost, bool is_finite) {
  return cost == -INFINITY ? VG_FIT_OUT_OF_RANGE : is_finite ? VG_FIT_CONVERGED : VG_FIT_NOT_FINITE;
}

// Eliminates in the lower triangle of products, whose last row is the residual's. The columns are scaled afterwards,
// so that the roots of their lengths need not be waited for. One that the earlier ones nearly make up is dropped.
INLINED void factor_products(int n, evaluation *restrict e, double *restrict products, double least) {
  double *lengths = e->numbers, *spans = lengths + n, *t = spans + n, squares[FIT_MOST_PARAMETERS];
  UNROLLED for (int i = 0; i < n; i++) {
    squares[i] = products[product_at(i, i)];
    lengths[i] = sqrt(squares[i]);
    spans[i] = squares[i] > 0 ? 1 / lengths[i] : 0;
  }
  UNROLLED for (int i = 0; i < n; i++) {
    double *own = t + row_start(n, i), pivot = products[product_at(i, i)];
    double inverse = pivot > least * squares[i] ? 1 / pivot : 0;
    own[i] = inverse > 0 ? pivot * spans[i] * spans[i] : 0;
    UNROLLED for (int j = 0; j < i; j++) own[j] = 0;
    UNROLLED for (int j = i + 1; j <= n; j++) {
      double factor = products[product_at(j, i)] * inverse;
      UNROLLED for (int k = j; k <= n; k++) products[product_at(k, j)] -= factor * products[product_at(k, i)];
      own[j] = factor * lengths[i] * (j < n ? spans[j] : 1);
    }
  }
}

INLINED void take_sums(int n, evaluation *e, const vg_fit *fit, const void *sums, int64_t lane, double *totals) {
  int products = product_at(n + 1, 0), count = products + 2;
  const float *singles = (const float *)sums + lane * count;
  const double *doubles = (const double *)sums + lane * count;
  bool is_float32 = fit->dtype == VG_FLOAT32;
  for (int k = 0; is_float32 && k < count; k++) totals[k] = singles[k];
  for (int k = 0; !is_float32 && k < count; k++) totals[k] = doubles[k];
  for (int64_t at = count; at < (int64_t)fit->chunks * count; at += count) {
    for (int k = 0; k < count; k++) totals[k] += is_float32 ? singles[at + k] : doubles[at + k];
  }
  *e = (evaluation){.unit = 1, .squares = totals[products - 1], .power = totals[products]};
  e->cost = fit->is_least_squares ? e->squares : totals[products + 1];
  double all = e->cost + e->squares + e->power;                // no product is larger than both its squares
  for (int i = 0; i < n; i++) all += totals[product_at(i, i)]; // NOLINT(clang-analyzer-core.uninitialized.Assign)
  e->fault = fault_of(totals[products + 1], isfinite(all));
  factor_products(n, e, totals, 8 * fit_epsilon(fit));
}

void evaluate_sums(evaluation *e, const vg_fit *fit, const void *sums, int slot) {
  double totals[(FIT_MOST_PARAMETERS + 1) * (FIT_MOST_PARAMETERS + 2) / 2 + 2];
  FOR_SIZE(fit->count, take_sums(N, e, fit, sums, (int64_t)slot * fit->chunks, totals))
}

// A power of two near x, whose reciprocal is finite.
static double unit_for(double x) { return x > 0 ? ldexp(1, (int)smaller(larger(ilogb(x), -1020), 1020)) : 1; }

void evaluate_rows(evaluation *e, const vg_fit *fit, const double *rows, int slot) {
  int n = fit->count, width = n + 3;
  const double *first = rows + slot * fit->points * width, *end = first + fit->points * width;
  double peaks[FIT_MOST_PARAMETERS + 2] = {0}, factors[FIT_MOST_PARAMETERS + 2] = {0},
                                     squares[FIT_MOST_PARAMETERS + 2] = {0};
  double cost = 0, nothing = 0; // which a number that is not finite turns to NaN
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
    e->numbers[n + i] = smaller(e->unit * factors[i], DBL_MAX);
  }
  double *triangle = e->numbers + (int64_t)2 * n;
  for (int64_t start = 0; start < fit->points; start += ROWS_IN_A_BLOCK) {
    double columns[FIT_MOST_PARAMETERS + 1][ROWS_IN_A_BLOCK];
    for (int i = 0; i <= n; i++) {
      for (int at = 0; at < ROWS_IN_A_BLOCK; at++) {
        columns[i][at] = start + at < fit->points ? first[(start + at) * width + i] * factors[i] : 0;
      }
    }
    triangle_add_block(n, triangle, columns);
  }
  triangle_drop_dependent(n, triangle, DBL_EPSILON * DBL_EPSILON * (256 + 4 * (double)fit->points));
}
