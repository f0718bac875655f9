#include "routines/fit_equations.h"

#include <string.h>

static const double NEGLIGIBLE = 1e-280; // a weight whose reciprocal could overflow a product

void triangle_add_row(int n, double *t, double *row, double weight, int first) {
  for (int i = first; i < n && weight > 0; i++) {
    double *own = t + row_start(n, i), x = row[i], total = own[i] + weight * x * x;
    if (x == 0 || total < NEGLIGIBLE) continue;
    double inverse = 1 / total, kept = own[i] * inverse, taken = weight * x * inverse;
    own[i] = total;
    weight *= kept;
    for (int k = i + 1; k <= n; k++) {
      double entry = row[k];
      row[k] = entry - x * own[k];
      own[k] = kept * own[k] + taken * entry;
    }
  }
}

static double block_product(const double *a, const double *b) {
  enum { LANES = 8 };
  double sums[LANES] = {0};
  for (int at = 0; at < ROWS_IN_A_BLOCK; at += LANES) {
    for (int l = 0; l < LANES; l++) sums[l] += a[at + l] * b[at + l];
  }
  return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

// Modified Gram-Schmidt brings the block down to n rows.
void triangle_add_block(int n, double *t, double (*columns)[ROWS_IN_A_BLOCK]) {
  for (int i = 0; i < n; i++) {
    double row[FIT_MOST_PARAMETERS + 1], weight = block_product(columns[i], columns[i]);
    if (weight < NEGLIGIBLE) continue;
    row[i] = 1;
    for (int k = i + 1; k <= n; k++) {
      double factor = row[k] = block_product(columns[i], columns[k]) / weight;
      for (int at = 0; at < ROWS_IN_A_BLOCK; at++) columns[k][at] -= factor * columns[i][at];
    }
    triangle_add_row(n, t, row, weight, i);
  }
}

void triangle_drop_dependent(int n, double *t, double least) {
  for (int i = 0; i < n; i++) {
    double *own = t + row_start(n, i);
    if (own[i] > least) continue;
    triangle_add_row(n, t, own, own[i], i + 1);
    memset(own, 0, (size_t)(n + 1) * sizeof *own);
  }
}

void triangle_restrict(int n, double *out, const double *t, parameter_set held, const double *x) {
  memset(out, 0, (size_t)triangle_size(n) * sizeof *out);
  for (int i = n - 1; i >= 0; i--) {
    const double *own = t + row_start(n, i);
    double row[FIT_MOST_PARAMETERS + 1];
    row[n] = own[n];
    for (int k = i; k < n; k++) {
      row[k] = k == i ? 1 : own[k];
      if (is_among(held, k)) row[n] -= row[k] * x[k], row[k] = 0;
    }
    triangle_add_row(n, out, row, own[i], i);
  }
}

INLINED void solve(int n, const double *restrict t, parameter_set held, double *restrict x) {
  UNROLLED for (int i = n - 1; i >= 0; i--) {
    const double *own = t + row_start(n, i);
    double rest = own[n];
    UNROLLED for (int k = n - 1; k > i; k--) rest -= own[k] * x[k];
    if (!is_among(held, i)) x[i] = rest;
  }
}

void triangle_solve(int n, const double *t, parameter_set held, double *x){FOR_SIZE(n, solve(N, t, held, x))}

INLINED double fall_with(int n, const double *t, const double *x, double curvature) {
  double fall = 0;
  UNROLLED for (int i = 0; i < n; i++) {
    const double *own = t + row_start(n, i);
    double reached = x[i];
    UNROLLED for (int k = i + 1; k < n; k++) reached += own[k] * x[k];
    fall += own[i] * reached * (2 * own[n] - curvature * reached);
  }
  return fall;
}

double triangle_fall(int n, const double *t, const double *x) { FOR_SIZE(n, return fall_with(N, t, x, 1)) }

double triangle_linear_fall(int n, const double *t, const double *x) { return fall_with(n, t, x, 0); }

void triangle_gradient(int n, const double *t, double *gradient) {
  for (int i = n - 1; i >= 0; i--) {
    const double *own = t + row_start(n, i);
    gradient[i] = own[i] * own[n];
    for (int k = i + 1; k < n; k++) gradient[k] += own[k] * gradient[i];
  }
}

double triangle_inverse_form(int n, const double *t, double *q) {
  double form = 0;
  for (int i = 0; i < n; i++) {
    const double *own = t + row_start(n, i);
    if (own[i] > 0) form += q[i] * q[i] / own[i];
    for (int k = i + 1; k < n; k++) q[k] -= own[k] * q[i];
  }
  return form;
}

INLINED bool invert(int n, const double *t, double *inverse) {
  UNROLLED for (int i = n - 1; i >= 0; i--) {
    const double *own = t + row_start(n, i);
    if (!(own[i] > 0)) return false;
    double diagonal = 1 / own[i];
    UNROLLED for (int j = i + 1; j < n; j++) {
      double sum = 0;
      UNROLLED for (int k = i + 1; k < n; k++) sum -= own[k] * inverse[j * n + k];
      inverse[i * n + j] = inverse[j * n + i] = sum;
      diagonal -= own[j] * sum;
    }
    inverse[i * n + i] = diagonal;
  }
  return true;
}

bool triangle_invert(int n, const double *t, double *inverse) { FOR_SIZE(n, return invert(N, t, inverse)) }
