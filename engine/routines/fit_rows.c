// Turns the second pass's numbers for one trial, a row for each point, into a linear problem.
#include "routines/fit_model.h"

#include <string.h>

enum { ROWS_IN_A_BLOCK = 64 };

static double block_product(const double *a, const double *b) {
  enum { LANES = 8 };
  double sums[LANES] = {0};
  for (int at = 0; at < ROWS_IN_A_BLOCK; at += LANES) {
    for (int l = 0; l < LANES; l++) sums[l] += a[at + l] * b[at + l];
  }
  return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

// Takes in rows of weight 1, given by columns, several times faster than one by one: modified Gram-Schmidt brings the
// block down to n rows.
static void triangle_add_block(int n, double *t, double (*columns)[ROWS_IN_A_BLOCK]) {
  for (int i = 0; i < n; i++) {
    double row[FIT_MOST_PARAMETERS + 1], weight = block_product(columns[i], columns[i]);
    if (weight < NEGLIGIBLE_WEIGHT) continue;
    row[i] = 1;
    for (int k = i + 1; k <= n; k++) {
      double factor = row[k] = block_product(columns[i], columns[k]) / weight;
      for (int at = 0; at < ROWS_IN_A_BLOCK; at++) columns[k][at] -= factor * columns[i][at];
    }
    triangle_add_row(n, t, row, weight, i);
  }
}

// Drops each unknown whose weight is not above `least`.
static void triangle_drop_dependent(int n, double *t, double least) {
  for (int i = 0; i < n; i++) {
    double *own = t + row_start(n, i);
    if (own[i] > least) continue;
    triangle_add_row(n, t, own, own[i], i + 1);
    memset(own, 0, (size_t)(n + 1) * sizeof *own);
  }
}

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
