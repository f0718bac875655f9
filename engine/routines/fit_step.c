// Levenberg-Marquardt steps within bounds. The damping is chosen to keep a step inside a trust region, after Moré
// (1978). A parameter that a step would take past a bound stops there, and the others are solved for again.
//
// This file is GLSL too: see tools/c_to_glsl.lua.
#include "routines/fit_model.h"

enum { DAMPING_TRIES = 12, SHY_ITERATIONS = 12 };

// A parameter is let off its bound if the step would then take it inwards. Where the others are at their best that is
// the sign of its gradient, but the gradient itself is mostly rounding when the columns are nearly parallel.
void find_newton_step(const model *m) {
  parameter_set held = NO_PARAMETERS;
  for (int i = 0; i < m->n; i++) {
    if (m->values[i] == m->low[i] || m->values[i] == m->high[i]) held |= only(i);
  }
  // Each turn tries to let one off, and the last lets off none.
  for (int i = held == NO_PARAMETERS ? m->n : 0; i <= m->n; i++) {
    if (i < m->n && !is_among(held, i)) continue;
    parameter_set others = held & ~only(i);
    for (int k = 0; k < m->n; k++) m->newton[k] = 0.0;
    if (others == NO_PARAMETERS) {
      triangle_solve(m->n, m->triangle, others, m->newton);
    } else {
      fit_triangle rest;
      triangle_restrict(m->n, rest, m->triangle, others, m->newton);
      triangle_solve(m->n, rest, others, m->newton);
    }
    if (i == m->n) break;
    if (m->newton[i] > 0.0 ? m->values[i] < m->high[i] : m->newton[i] < 0.0 && m->values[i] > m->low[i]) held = others;
  }
  m->at->held = held;
  m->at->promise = triangle_fall(m->n, m->triangle, m->newton);
}

typedef struct {
  parameter_set held;
  double radius, damping;
  double *ratios; // of the scales to the lengths
  double *x;
} proposal;

INLINED double free_length(const model *m, const proposal *s) {
  double squares = 0.0;
  for (int i = 0; i < m->n; i++)
    squares += is_among(s->held, i) ? 0.0 : (s->ratios[i] * s->x[i]) * (s->ratios[i] * s->x[i]);
  return sqrt(squares);
}

// NOLINTBEGIN(clang-analyzer-core.*): it takes the count of ratios to change between calls
static void solve_damped(const model *m, proposal *s, fit_triangle damped, const fit_triangle plain) {
  int n = m->n;
  for (int i = 0; i < triangle_size(n); i++) damped[i] = plain[i];
  for (int i = 0; i < n; i++) {
    if (!(s->damping > 0.0) || is_among(s->held, i)) continue;
    fit_vector row;
    for (int k = i; k <= n; k++) row[k] = k == i ? 1.0 : 0.0;
    triangle_add_row(n, damped, row, smaller(s->damping * s->ratios[i] * s->ratios[i], WIDE ? 1e250 : 1e30), i);
  }
  triangle_solve(n, damped, s->held, s->x);
}

// Finds the step whose length is within a tenth of the radius, or the undamped one if that is shorter.
static void fit_to_radius(const model *m, proposal *s) {
  int n = m->n;
  fit_triangle plain, damped;
  fit_vector q;
  double low = 0.0, high = 0.0, next = 0.0;
  for (int i = 0; i < triangle_size(n); i++) plain[i] = m->triangle[i];
  if (s->held != NO_PARAMETERS) triangle_restrict(n, plain, m->triangle, s->held, s->x);
  triangle_gradient(n, plain, q);
  for (int i = 0; i < n; i++) high += q[i] / s->ratios[i] * (q[i] / s->ratios[i]);
  high = sqrt(high) / s->radius;
  for (int tries = 0; tries < DAMPING_TRIES; tries++) {
    if (tries == 1 && m->at->damping > next && m->at->damping < high) next = m->at->damping;
    if (tries > 0 && !(next > low && next <= high)) next = larger(sqrt(low) * sqrt(high), high / 1000.0);
    s->damping = next;
    solve_damped(m, s, damped, plain);
    double size = free_length(m, s), excess = size - s->radius;
    if (fabs(excess) <= s->radius / 10.0 || (next == 0.0 && excess < 0.0)) break;
    if (excess < 0.0) {
      high = next;
    } else {
      low = next;
    }
    for (int i = 0; i < n; i++) q[i] = is_among(s->held, i) ? 0.0 : s->ratios[i] * (s->ratios[i] * s->x[i] / size);
    next += excess / s->radius / triangle_inverse_form(n, damped, q);
  }
}

// NOLINTEND(clang-analyzer-core.*)

// Sets the trial, and holds the parameter that meets its limit soonest. False if none does.
INLINED bool stop_at_first_bound(const model *m, proposal *s) {
  // On a bound a model is often degenerate, as when a height is 0. The later attempts keep off them for a while.
  double reach = m->at->attempt != ATTEMPT_USUAL && m->at->iterations < SHY_ITERATIONS ? 0.7 : 1.0;
  double soonest = 1.0, limit = 0.0;
  int first = -1;
  for (int i = 0; i < m->n; i++) {
    if (is_among(s->held, i)) continue;
    double change = s->x[i] * m->spans[i], bound = change > 0.0 ? m->high[i] : m->low[i];
    double room = reach * (bound - m->values[i]);
    m->trial[i] = m->values[i] + change;
    if (fabs(change) * soonest > fabs(room))
      first = i, soonest = room / change, limit = reach < 1.0 ? m->values[i] + room : bound;
  }
  if (first < 0) return false;
  m->trial[first] = limit;
  s->x[first] *= soonest;
  s->held |= only(first);
  return true;
}

void propose_step(const model *m) {
  fit_vector ratios, x;
  proposal s[1];
  s->ratios = ratios, s->x = x;
  double per_unit = 1.0 / m->now->unit;
  s->held = m->at->held, s->radius = m->at->radius * per_unit, s->damping = 0.0;
  for (int i = 0; i < m->n; i++) {
    double ratio = m->scales[i] * per_unit * m->spans[i];
    s->ratios[i] = m->lengths[i] > 0.0 ? smaller(larger(ratio, WIDE ? 1e-100 : 1e-10), WIDE ? 1e100 : 1e10) : 1.0;
    s->x[i] = m->newton[i];
    m->trial[i] = m->values[i];
  }
  double size = free_length(m, s);
  bool is_first = true;
  do {
    if (!is_first || !(size <= 1.1 * s->radius)) {
      fit_to_radius(m, s);
      if (is_first) size = free_length(m, s);
    }
    is_first = false;
  } while (stop_at_first_bound(m, s));
  for (int i = 0; i < m->n; i++) {
    double value = rounded(m, m->trial[i]);
    m->trial[i] = isnan(value) ? m->values[i] : smaller(larger(value, m->low[i]), m->high[i]);
    s->x[i] = (m->trial[i] - m->values[i]) * m->lengths[i] * per_unit;
  }
  m->at->damping = s->damping;
  m->at->step_length = size * m->now->unit;
  m->at->fall = triangle_fall(m->n, m->triangle, s->x);
}
