// Decides what a trial has shown: whether to move there, how far to trust the next step, and when to stop.
//
// A short step or a small fall proves nothing, since the trust region may be what made it so. A model converges only
// when the undamped step from where it stands promises little: beside the scatter of the data, or beside the rounding
// of the cost. Every test is a ratio, so the scale of the data and of the parameters plays no part.
#include "routines/fit_model.h"

#include <string.h>

// What a fall in the cost is measured against.
static double scatter(const model *m) { return m->fit->has_floor ? larger(m->now->cost, 0) : m->now->squares; }
static double variance(const model *m) { return scatter(m) / larger(freedom(m), 1); }
// How much of the model is due to a parameter, to first order.
static double effect(const model *m, int i) { return fabs(m->values[i]) * m->lengths[i] / m->now->unit; }

// The squared length of the rounding errors in the residuals.
static double noise(const model *m) {
  double size = m->now->power, epsilon = fit_epsilon(m->fit);
  for (int i = 0; i < m->n; i++) size += effect(m, i) * effect(m, i);
  return smaller(4 * epsilon * epsilon * size, 1e-4 * m->now->power);
}

// A change in the cost that rounding could hide.
static double rounding(const model *m) {
  double errors = noise(m);
  return errors + 2 * sqrt(errors * scatter(m) / larger(freedom(m), 1)) + 4 * fit_epsilon(m->fit) * fabs(m->now->cost);
}

// Whether the undamped step changes each parameter by under this part of itself, or has an effect under `anyway`.
static bool newton_step_is_under(const model *m, double part, double anyway) {
  for (int i = 0; i < m->n; i++) {
    if (!(fabs(m->newton[i]) <= larger(part * effect(m, i), anyway))) return false;
  }
  return true;
}

// Whether it is within a tenth of a standard error of the minimum, or as near as a loose tolerance asks for. No
// step promises more than the whole cost, so past some looseness every slope would pass.
static bool is_near(const model *m) {
  double tolerance = m->fit->tolerance, usual = sqrt(m->fit->dtype == VG_FLOAT32 ? FLT_EPSILON : DBL_EPSILON);
  return m->at->promise <=
         scatter(m) * (tolerance > 2 * usual ? smaller(tolerance, 0.01) : 0.01 / larger(freedom(m), 100));
}

static void finish(const model *m, vg_fit_status status) {
  m->at->finished = true;
  m->at->status = status;
}

static void choose_scales(const model *m, bool afresh) {
  double misfit = sqrt(scatter(m)) * m->now->unit, size = 0;
  for (int i = 0; i < m->n && m->at->attempt != ATTEMPT_CAUTIOUS; i++) {
    m->scales[i] = afresh ? m->lengths[i] : larger(m->lengths[i], m->scales[i]);
  }
  if (!afresh) return;
  for (int i = 0; i < m->n; i++) size += effect(m, i) * effect(m, i);
  // A parameter that is a place, such as a timestamp, is large only because its origin is far away.
  if (!m->fit->is_second_pass) size = smaller(size, 4 * m->now->power);
  m->at->radius = larger(sqrt(size) * m->now->unit, misfit) * (m->at->attempt == ATTEMPT_BOLD ? 100 : 1);
  m->at->misfit_at_rescale = misfit;
  if (m->at->attempt != ATTEMPT_CAUTIOUS) return;
  // Steps are measured against the parameters themselves, so one that has little effect cannot run away.
  for (int i = 0; i < m->n; i++) m->scales[i] = misfit / (m->values[i] != 0 ? fabs(m->values[i]) : 1);
  m->at->radius = misfit / 2;
}

static void move_to_trial(const model *m, const evaluation *found) {
  memcpy(m->now, found, evaluation_bytes(m->n));
  for (int i = 0; i < m->n; i++) m->values[i] = m->trial[i];
  if (!found->fault) find_newton_step(m);
}

// The slopes include the weights, which but for least squares depend on the model, and steeply so near a mean of 0.
static bool slopes_are_alike(const model *m, const evaluation *found) {
  double most = m->fit->is_least_squares ? 2 : 1e4;
  for (int i = 0; i < m->n; i++) {
    if (!(found->numbers[i] <= most * m->lengths[i] && m->lengths[i] <= most * found->numbers[i])) return false;
  }
  return !found->fault;
}

// A parameter with next to no effect is either near 0, or on a plateau, such as the far tail of a peak. A trial a tenth
// of a standard error away tells which: on a plateau that is a vast step, and the slopes there are quite different.
static void converge(const model *m) {
  double error = sqrt(variance(m)), x[FIT_MOST_PARAMETERS];
  bool any = false;
  for (int i = 0; i < m->n; i++) {
    m->trial[i] = m->values[i];
    x[i] = 0;
    if (is_among(m->at->held, i) || !(m->lengths[i] > 0) || effect(m, i) >= error / 100) continue;
    double change = error / 10 * m->now->unit / m->lengths[i], above = m->high[i] - m->values[i],
           below = m->values[i] - m->low[i];
    bool goes_up = above == below ? m->values[i] >= 0 : above > below;
    m->trial[i] += goes_up ? smaller(change, above / 2) : -smaller(change, below / 2);
    x[i] = (m->trial[i] - m->values[i]) * m->lengths[i] / m->now->unit;
    any = true;
  }
  if (any && scatter(m) > 4 * noise(m)) {
    m->at->trial = TRIAL_PROBE;
    m->at->fall = triangle_linear_fall(m->n, m->triangle, x);
  } else {
    finish(m, VG_FIT_CONVERGED);
  }
}

// Whether the next step would be lost in rounding. The cost alone cannot say: where the data is exact and tails away to
// nothing, it goes on falling for as long as an offset gets nearer to 0.
static bool is_exact(const model *m) {
  double epsilon = fit_epsilon(m->fit);
  if (m->at->promise > epsilon * m->now->power || m->at->promise > noise(m) / 4) return false;
  double at_a_point = epsilon * sqrt(m->now->power / (double)m->fit->points);
  return newton_step_is_under(m, smaller(m->fit->tolerance, 4 * epsilon), at_a_point);
}

static void go_on(const model *m) {
  // Measured in standard errors, the next step would be a few times the tolerance.
  double tolerance = m->fit->tolerance,
         slight = smaller(256 * tolerance * tolerance * variance(m), tolerance * scatter(m));
  if (scatter(m) == 0) {
    finish(m, VG_FIT_CONVERGED);
  } else if (is_exact(m) || (m->at->promise <= slight && is_near(m))) {
    converge(m);
  } else if (m->at->iterations >= m->fit->max_iterations) {
    finish(m, VG_FIT_OUT_OF_ITERATIONS);
  } else {
    m->at->trial = TRIAL_STEP;
    propose_step(m);
  }
}

// Whether a model that no step improves is at a minimum all the same.
static bool is_at_rest(const model *m) {
  double promise = m->at->promise, tolerance = larger(m->fit->tolerance, sqrt(fit_epsilon(m->fit)));
  bool is_short = newton_step_is_under(m, tolerance, 0), is_hidden = promise <= 4 * rounding(m);
  if (is_near(m) && newton_step_is_under(m, 0.1, sqrt(variance(m)))) return true;
  if (!m->fit->is_second_pass) return is_hidden && (is_short || !works_in_float32(m->fit));
  if (is_hidden || (is_short && promise <= DBL_EPSILON * m->now->power)) return true; // the model's own cancellation
  // At a kink, the slopes of either side always promise something.
  return !m->at->obstacle && promise <= smaller(variance(m) / 2, scatter(m) / 100) &&
         newton_step_is_under(m, 0.1, sqrt(variance(m)));
}

static void get_unstuck(const model *m) {
  if (is_at_rest(m)) {
    converge(m);
  } else if (sqrt(scatter(m)) * m->now->unit < 0.99 * m->at->misfit_at_rescale) {
    choose_scales(m, true); // those of a far start may be holding a parameter back
    go_on(m);
  } else {
    finish(m, m->at->obstacle == VG_FIT_OUT_OF_RANGE ? VG_FIT_OUT_OF_RANGE : VG_FIT_STALLED);
  }
}

static void judge_step(const model *m, const evaluation *found, double fall) {
  progress *at = m->at;
  double quality = at->fall > 0 ? fall / at->fall : -1, small = m->fit->tolerance * scatter(m);
  bool has_settled = at->damping == 0 && !found->fault && larger(fabs(fall), at->promise) <= small;
  bool is_stuck = false;
  at->iterations++;
  if (found->fault || quality > 0.75) at->obstacle = found->fault;
  if (!(quality >= 0.25)) {
    double length = at->step_length / m->now->unit, hidden = rounding(m);
    is_stuck = !(fabs(at->fall) > hidden) && !(at->fall <= 0 && length * length > 16 * hidden && at->promise > hidden);
    at->radius = smaller(at->radius, at->step_length) * (quality > 0 ? 0.5 : 0.25);
  } else if (quality > 0.75 || at->damping == 0) {
    at->radius = 2 * at->step_length;
  }
  if (fall > 0) move_to_trial(m, found), choose_scales(m, false);
  if (has_settled && at->promise <= m->fit->tolerance * scatter(m) && is_near(m)) {
    converge(m);
  } else {
    (is_stuck ? get_unstuck : go_on)(m);
  }
}

static void judge_probe(const model *m, const evaluation *found, double fall) {
  double expected = m->at->fall;
  if (fall > 2 * larger(expected, rounding(m)) + variance(m) / 1000) { // it was on a ridge
    m->at->iterations += m->at->iterations < m->fit->max_iterations;
    move_to_trial(m, found);
    choose_scales(m, true);
    if (m->at->iterations < m->fit->max_iterations)
      go_on(m);
    else
      finish(m, VG_FIT_OUT_OF_ITERATIONS);
    return;
  }
  // Where a count's mean is near 0 the weights change at once, and the cost rises in a straight line.
  bool is_straight = fall < 0 && fall <= expected / 2 && fall >= 2 * expected;
  finish(m, is_straight || slopes_are_alike(m, found) ? VG_FIT_CONVERGED : VG_FIT_SINGULAR);
}

void judge_trial(const model *m, const evaluation *found) {
  if (m->at->trial != TRIAL_START) {
    double ratio = found->unit / m->now->unit,
           fall = found->fault ? -INFINITY : m->now->cost - found->cost * ratio * ratio;
    (m->at->trial == TRIAL_STEP ? judge_step : judge_probe)(m, found, fall);
    return;
  }
  move_to_trial(m, found);
  if (found->fault || freedom(m) == -m->n) {
    finish(m, found->fault ? found->fault : VG_FIT_NO_POINTS);
  } else {
    choose_scales(m, true);
    go_on(m);
  }
}
