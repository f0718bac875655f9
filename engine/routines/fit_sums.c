// Turns the first pass's sums for one trial into a linear problem. This file is GLSL too: see tools/c_to_glsl.lua.
#include "routines/fit_model.h"

vg_fit_status fault_of(double cost, bool is_finite) {
  return isinf(cost) && cost < 0.0 ? VG_FIT_OUT_OF_RANGE : is_finite ? VG_FIT_CONVERGED : VG_FIT_NOT_FINITE;
}

// Eliminates in the lower triangle of products, whose last row is the residual's. The columns are scaled afterwards,
// so that the roots of their lengths need not be waited for. One that the earlier ones nearly make up is dropped.
INLINED void factor_products(int n, evaluation *restrict e, fit_sums products, double least, double per_unit) {
  fit_vector squares, lengths, spans;
  UNROLLED for (int i = 0; i < n; i++) {
    squares[i] = products[product_at(i, i)];
    LENGTHS(e)[i] = lengths[i] = sqrt(squares[i]);
    spans[i] = squares[i] > 0.0 ? 1.0 / lengths[i] : 0.0;
    SPANS(e, n)[i] = spans[i] * e->unit;
  }
  UNROLLED for (int i = 0; i < n; i++) {
    int own = row_start(n, i);
    double pivot = products[product_at(i, i)], share = pivot > least * squares[i] ? 1.0 / pivot : 0.0;
    TRIANGLE(e, n)[own + i] = share > 0.0 ? pivot * spans[i] * spans[i] : 0.0;
    UNROLLED for (int j = 0; j < i; j++) TRIANGLE(e, n)[own + j] = 0.0;
    UNROLLED for (int j = i + 1; j <= n; j++) {
      double factor = products[product_at(j, i)] * share;
      UNROLLED for (int k = j; k <= n; k++) products[product_at(k, j)] -= factor * products[product_at(k, i)];
      TRIANGLE(e, n)[own + j] = factor * lengths[i] * (j < n ? spans[j] : per_unit);
    }
  }
}

INLINED void take_sums(int n, const model *m, evaluation *restrict e, fit_sums sums) {
  int products = product_at(n + 1, 0);
  double squares = sums[products - 1], power = sums[products], epsilon = fit_epsilon(m);
  double cost = m->fit->is_least_squares ? squares : sums[products + 1];
  double total = cost + squares + power; // no product is larger than both its squares
  for (int i = 0; i < n; i++) total += sums[product_at(i, i)];
  e->fault = fault_of(sums[products + 1], isfinite(total));
  e->unit = m->fit->is_in_records ? unit_for(sqrt(larger(squares, epsilon * epsilon * power))) : 1.0;
  double per_unit = m->fit->is_in_records ? 1.0 / e->unit : 1.0;
  e->squares = squares * per_unit * per_unit;
  e->power = power * per_unit * per_unit;
  e->cost = cost * per_unit * per_unit;
  factor_products(n, e, sums, 8.0 * epsilon, per_unit);
}

void evaluate_sums(const model *m, evaluation *e, fit_sums sums) { FOR_SIZE(m->n, take_sums(N, m, e, sums)); }
