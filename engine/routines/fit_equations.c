// This file is GLSL too: see tools/c_to_glsl.lua.
#include "routines/fit_equations.h"

void triangle_add_row(int n, fit_triangle t, fit_vector row, double weight, int first) {
  for (int i = first; i < n; i++) {
    int own = row_start(n, i);
    double x = row[i], total = t[own + i] + weight * x * x;
    if (!(weight > 0.0) || x == 0.0 || total < NEGLIGIBLE_WEIGHT) continue;
    double share = 1.0 / total, kept = t[own + i] * share, taken = weight * x * share;
    t[own + i] = total;
    weight *= kept;
    for (int k = i + 1; k <= n; k++) {
      double entry = row[k];
      row[k] = entry - x * t[own + k];
      t[own + k] = kept * t[own + k] + taken * entry;
    }
  }
}

void triangle_restrict(int n, fit_triangle rest, const fit_triangle t, parameter_set held, const fit_vector x) {
  for (int i = 0; i < triangle_size(n); i++) rest[i] = 0.0;
  for (int i = n - 1; i >= 0; i--) {
    int own = row_start(n, i);
    fit_vector row;
    row[n] = t[own + n];
    for (int k = i; k < n; k++) {
      row[k] = k == i ? 1.0 : t[own + k];
      if (is_among(held, k)) row[n] -= row[k] * x[k], row[k] = 0.0;
    }
    triangle_add_row(n, rest, row, t[own + i], i);
  }
}

INLINED void solve(int n, const fit_triangle t, parameter_set held, fit_vector x) {
  UNROLLED for (int i = n - 1; i >= 0; i--) {
    int own = row_start(n, i);
    double rest = t[own + n];
    UNROLLED for (int k = n - 1; k > i; k--) rest -= t[own + k] * x[k];
    if (!is_among(held, i)) x[i] = rest;
  }
}

void triangle_solve(int n, const fit_triangle t, parameter_set held, fit_vector x) {
  FOR_SIZE(n, solve(N, t, held, x));
}

INLINED double fall_with(int n, const fit_triangle t, const fit_vector x, double curvature) {
  double fall = 0.0;
  UNROLLED for (int i = 0; i < n; i++) {
    int own = row_start(n, i);
    double reached = x[i];
    UNROLLED for (int k = i + 1; k < n; k++) reached += t[own + k] * x[k];
    fall += t[own + i] * reached * (2.0 * t[own + n] - curvature * reached);
  }
  return fall;
}

double triangle_fall(int n, const fit_triangle t, const fit_vector x) { FOR_SIZE(n, return fall_with(N, t, x, 1.0)); }

double triangle_linear_fall(int n, const fit_triangle t, const fit_vector x) { return fall_with(n, t, x, 0.0); }

void triangle_gradient(int n, const fit_triangle t, fit_vector gradient) {
  for (int i = n - 1; i >= 0; i--) {
    int own = row_start(n, i);
    gradient[i] = t[own + i] * t[own + n];
    for (int k = i + 1; k < n; k++) gradient[k] += t[own + k] * gradient[i];
  }
}

double triangle_inverse_form(int n, const fit_triangle t, fit_vector q) {
  double form = 0.0;
  for (int i = 0; i < n; i++) {
    int own = row_start(n, i);
    if (t[own + i] > 0.0) form += q[i] * q[i] / t[own + i];
    for (int k = i + 1; k < n; k++) q[k] -= t[own + k] * q[i];
  }
  return form;
}

INLINED bool invert(int n, const fit_triangle t, fit_square inverted) {
  bool is_regular = true;
  UNROLLED for (int i = n - 1; i >= 0; i--) {
    int own = row_start(n, i);
    is_regular = is_regular && t[own + i] > 0.0;
    double diagonal = 1.0 / t[own + i];
    UNROLLED for (int j = i + 1; j < n; j++) {
      double sum = 0.0;
      UNROLLED for (int k = i + 1; k < n; k++) sum -= t[own + k] * inverted[j * n + k];
      inverted[i * n + j] = inverted[j * n + i] = sum;
      diagonal -= t[own + j] * sum;
    }
    inverted[i * n + i] = diagonal;
  }
  return is_regular;
}

bool triangle_invert(int n, const fit_triangle t, fit_square inverted) { FOR_SIZE(n, return invert(N, t, inverted)); }
