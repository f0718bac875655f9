// Levenberg-Marquardt steps within bounds. The damping is chosen to keep a step inside a trust region, after Moré
// (1978). A parameter that a step would take past a bound stops there, and the others are solved for again.
#include "routines/fit_model.h"

#include <string.h>

enum { DAMPING_TRIES = 12, SHY_ITERATIONS = 12 };

static void solve_holding(const model *m, parameter_set held, double *x) {
  double rest[LARGEST_TRIANGLE];
  if (held) triangle_restrict(m->n, rest, m->triangle, held, x);
  triangle_solve(m->n, held ? rest : m->triangle, held, x);
}

// A parameter is let off its bound if the step would then take it inwards. Where the others are at their best that is
// the sign of its gradient, but the gradient itself is mostly rounding when the columns are nearly parallel.
void find_newton_step(const model *m) {
  parameter_set on_bound = 0;
  for (int i = 0; i < m->n; i++) on_bound |= m->values[i] == m->low[i] || m->values[i] == m->high[i] ? only(i) : 0;
  parameter_set held = on_bound;
  for (int i = 0; on_bound && i < m->n; i++) {
    if (!is_among(on_bound, i)) continue;
    memset(m->newton, 0, (size_t)m->n * sizeof(double));
    solve_holding(m, held & ~only(i), m->newton);
    bool goes_in = m->newton[i] > 0 ? m->values[i] < m->high[i] : m->newton[i] < 0 && m->values[i] > m->low[i];
    if (goes_in) held &= ~only(i);
  }
  for (int i = 0; i < m->n; i++) m->newton[i] = 0;
  solve_holding(m, held, m->newton);
  m->at->held = held;
  m->at->promise = triangle_fall(m->n, m->triangle, m->newton);
}

typedef struct {
  const model *m;
  parameter_set held;
  double radius, damping;
  double ratios[FIT_MOST_PARAMETERS]; // of the scales to the lengths
  double x[FIT_MOST_PARAMETERS];
} step;

INLINED double free_length(const step *s) {
  double squares = 0;
  for (int i = 0; i < s->m->n; i++)
    squares += is_among(s->held, i) ? 0 : (s->ratios[i] * s->x[i]) * (s->ratios[i] * s->x[i]);
  return sqrt(squares);
}

// NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult): it takes the count of ratios to change between calls
static void solve_damped(step *s, double *damped, const double *plain) {
  int n = s->m->n;
  memcpy(damped, plain, (size_t)triangle_size(n) * sizeof *plain);
  for (int i = 0; s->damping > 0 && i < n; i++) {
    double row[FIT_MOST_PARAMETERS + 1];
    for (int k = i; k <= n; k++) row[k] = k == i;
    if (!is_among(s->held, i))
      triangle_add_row(n, damped, row, smaller(s->damping * s->ratios[i] * s->ratios[i], 1e250), i);
  }
  triangle_solve(n, damped, s->held, s->x);
}

// Finds the step whose length is within a tenth of the radius, or the undamped one if that is shorter.
static void fit_to_radius(step *s) {
  const model *m = s->m;
  int n = m->n;
  double rest[LARGEST_TRIANGLE], damped[LARGEST_TRIANGLE], q[FIT_MOST_PARAMETERS], low = 0, high = 0;
  if (s->held) triangle_restrict(n, rest, m->triangle, s->held, s->x);
  const double *plain = s->held ? rest : m->triangle;
  triangle_gradient(n, plain, q);
  for (int i = 0; i < n; i++) high += q[i] / s->ratios[i] * (q[i] / s->ratios[i]);
  high = sqrt(high) / s->radius;
  double next = 0;
  for (int tries = 0; tries < DAMPING_TRIES; tries++) {
    if (tries == 1 && m->at->damping > next && m->at->damping < high) next = m->at->damping;
    if (tries > 0 && !(next > low && next <= high)) next = larger(sqrt(low) * sqrt(high), high / 1000);
    s->damping = next;
    solve_damped(s, damped, plain);
    double length = free_length(s), excess = length - s->radius;
    if (fabs(excess) <= s->radius / 10 || (next == 0 && excess < 0)) break;
    *(excess < 0 ? &high : &low) = next;
    for (int i = 0; i < n; i++) q[i] = is_among(s->held, i) ? 0 : s->ratios[i] * (s->ratios[i] * s->x[i] / length);
    next += excess / s->radius / triangle_inverse_form(n, damped, q);
  }
}

// NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult)

// Sets the trial, and holds the parameter that meets its limit soonest. False if none does.
INLINED bool stop_at_first_bound(step *s) {
  const model *m = s->m;
  // On a bound a model is often degenerate, as when a height is 0. The later attempts keep off them for a while.
  double reach = m->at->attempt != ATTEMPT_USUAL && m->at->iterations < SHY_ITERATIONS ? 0.7 : 1;
  double soonest = 1, limit = 0;
  int first = -1;
  for (int i = 0; i < m->n; i++) {
    if (is_among(s->held, i)) continue;
    double change = s->x[i] * m->spans[i], bound = change > 0 ? m->high[i] : m->low[i];
    double room = reach * (bound - m->values[i]);
    m->trial[i] = m->values[i] + change;
    if (fabs(change) * soonest > fabs(room))
      first = i, soonest = room / change, limit = reach < 1 ? m->values[i] + room : bound;
  }
  if (first < 0) return false;
  m->trial[first] = limit;
  s->x[first] *= soonest;
  s->held |= only(first);
  return true;
}

void propose_step(const model *m) {
  step s;
  double per_unit = 1 / m->now->unit;
  bool rounds = works_in_float32(m->fit);
  s.m = m, s.held = m->at->held, s.radius = m->at->radius * per_unit, s.damping = 0;
  for (int i = 0; i < m->n; i++) {
    s.ratios[i] = m->lengths[i] > 0 ? smaller(larger(m->scales[i] * per_unit * m->spans[i], 1e-100), 1e100) : 1;
    s.x[i] = m->newton[i];
    m->trial[i] = m->values[i];
  }
  double length = free_length(&s);
  if (!(length <= 1.1 * s.radius)) fit_to_radius(&s), length = free_length(&s);
  while (stop_at_first_bound(&s)) fit_to_radius(&s);
  for (int i = 0; i < m->n; i++) {
    double value = rounds ? (float)m->trial[i] : m->trial[i];
    m->trial[i] = isnan(value) ? m->values[i] : smaller(larger(value, m->low[i]), m->high[i]);
    s.x[i] = (m->trial[i] - m->values[i]) * m->lengths[i] * per_unit;
  }
  m->at->damping = s.damping;
  m->at->step_length = length * m->now->unit;
  m->at->fall = triangle_fall(m->n, m->triangle, s.x);
}
