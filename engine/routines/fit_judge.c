// Decides what a trial has shown: whether to move there, how far to trust the next step, and when to stop.
//
// A short step or a small fall proves nothing, since the trust region may be what made it so. A model converges only
// when the undamped step from where it stands promises little: beside the scatter of the data, or beside the rounding
// of the cost. Every test is a ratio, so the scale of the data and of the parameters plays no part.
//
// This file is GLSL too: see tools/c_to_glsl.lua.
#include "routines/fit_model.h"

static bool is_faulty(const evaluation *e) { return e->fault != VG_FIT_CONVERGED; }
// What a fall in the cost is measured against.
static double scatter(const model *m) { return m->fit->has_floor ? larger(m->now->cost, 0.0) : m->now->squares; }
static double variance(const model *m) { return scatter(m) / larger(freedom(m), 1.0); }
// How much of the model is due to a parameter, to first order.
static double effect(const model *m, int i) { return fabs(m->values[i]) * m->lengths[i] / m->now->unit; }

// The squared length of the rounding errors in the residuals.
static double residual_noise(const model *m) {
  double size = m->now->power, epsilon = fit_epsilon(m);
  for (int i = 0; i < m->n; i++) size += effect(m, i) * effect(m, i);
  return smaller(4.0 * epsilon * epsilon * size, 1e-4 * m->now->power);
}

// A change in the cost that rounding could hide.
static double rounding(const model *m) {
  double errors = residual_noise(m);
  return errors + 2.0 * sqrt(errors * scatter(m) / larger(freedom(m), 1.0)) + 4.0 * fit_epsilon(m) * fabs(m->now->cost);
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
  double tolerance = m->fit->tolerance, usual = sqrt(gives_float32(m) ? FLT_EPSILON : DBL_EPSILON);
  return m->at->promise <=
         scatter(m) * (tolerance > 2.0 * usual ? smaller(tolerance, 0.01) : 0.01 / larger(freedom(m), 100.0));
}

static void finish(const model *m, vg_fit_status status) {
  m->at->finished = true;
  m->at->status = status;
}

static void choose_scales(const model *m, bool afresh) {
  double misfit = sqrt(scatter(m)) * m->now->unit, size = 0.0;
  for (int i = 0; i < m->n; i++) {
    if (m->at->attempt != ATTEMPT_CAUTIOUS) m->scales[i] = afresh ? m->lengths[i] : larger(m->lengths[i], m->scales[i]);
  }
  if (!afresh) return;
  for (int i = 0; i < m->n; i++) size += effect(m, i) * effect(m, i);
  // A parameter that is a place, such as a timestamp, is large only because its origin is far away.
  if (!m->fit->is_second_pass) size = smaller(size, 4.0 * m->now->power);
  m->at->radius = larger(sqrt(size) * m->now->unit, misfit) * (m->at->attempt == ATTEMPT_BOLD ? 100.0 : 1.0);
  m->at->misfit_at_rescale = misfit;
  if (m->at->attempt != ATTEMPT_CAUTIOUS) return;
  // Steps are measured against the parameters themselves, so one that has little effect cannot run away.
  for (int i = 0; i < m->n; i++) m->scales[i] = misfit / (m->values[i] != 0.0 ? fabs(m->values[i]) : 1.0);
  m->at->radius = misfit / 2.0;
}

static void move_to_trial(const model *m, const evaluation *found) {
  take_evaluation(m, found);
  for (int i = 0; i < m->n; i++) m->values[i] = m->trial[i];
  if (!is_faulty(found)) find_newton_step(m);
}

// The slopes include the weights, which but for least squares depend on the model, and steeply so near a mean of 0.
static bool slopes_are_alike(const model *m, const evaluation *found) {
  double most = m->fit->is_least_squares ? 2.0 : 1e4;
  for (int i = 0; i < m->n; i++) {
    if (!(LENGTHS(found)[i] <= most * m->lengths[i] && m->lengths[i] <= most * LENGTHS(found)[i])) return false;
  }
  return !is_faulty(found);
}

// A parameter with next to no effect is either near 0, or on a plateau, such as the far tail of a peak. A trial a tenth
// of a standard error away tells which: on a plateau that is a vast step, and the slopes there are quite different.
static void converge(const model *m) {
  double error = sqrt(variance(m));
  fit_vector x;
  bool moves = false;
  for (int i = 0; i < m->n; i++) {
    m->trial[i] = m->values[i];
    x[i] = 0.0;
    if (is_among(m->at->held, i) || !(m->lengths[i] > 0.0) || effect(m, i) >= error / 100.0) continue;
    double change = error / 10.0 * m->now->unit / m->lengths[i], above = m->high[i] - m->values[i],
           below = m->values[i] - m->low[i];
    bool goes_up = above == below ? m->values[i] >= 0.0 : above > below;
    m->trial[i] += goes_up ? smaller(change, above / 2.0) : -smaller(change, below / 2.0);
    x[i] = (m->trial[i] - m->values[i]) * m->lengths[i] / m->now->unit;
    moves = true;
  }
  if (moves && scatter(m) > 4.0 * residual_noise(m)) {
    m->at->trial = TRIAL_PROBE;
    m->at->fall = triangle_linear_fall(m->n, m->triangle, x);
  } else {
    finish(m, VG_FIT_CONVERGED);
  }
}

// Whether the next step would be lost in rounding. The cost alone cannot say: where the data is exact and tails away to
// nothing, it goes on falling for as long as an offset gets nearer to 0.
static bool is_exact(const model *m) {
  double epsilon = fit_epsilon(m);
  if (m->at->promise > epsilon * m->now->power || m->at->promise > residual_noise(m) / 4.0) return false;
  double at_a_point = epsilon * sqrt(m->now->power / REAL(m->fit->points));
  return newton_step_is_under(m, smaller(m->fit->tolerance, 4.0 * epsilon), at_a_point);
}

static bool has_arrived(const model *m) {
  // Measured in standard errors, the next step would be a few times the tolerance.
  double tolerance = m->fit->tolerance,
         slight = smaller(256.0 * tolerance * tolerance * variance(m), tolerance * scatter(m));
  return is_exact(m) || (m->at->promise <= slight && is_near(m));
}

// Whether a model that no step improves is at a minimum all the same.
static bool is_at_rest(const model *m) {
  double promise = m->at->promise, tolerance = larger(m->fit->tolerance, sqrt(fit_epsilon(m)));
  bool is_short = newton_step_is_under(m, tolerance, 0.0), is_hidden = promise <= 4.0 * rounding(m);
  if (is_near(m) && newton_step_is_under(m, 0.1, sqrt(variance(m)))) return true;
  if (!m->fit->is_second_pass) return is_hidden && (is_short || !works_in_float32(m));
  if (is_hidden || (is_short && promise <= DBL_EPSILON * m->now->power)) return true; // the model's own cancellation
  // At a kink, the slopes of either side always promise something.
  return m->at->obstacle == VG_FIT_CONVERGED && promise <= smaller(variance(m) / 2.0, scatter(m) / 100.0) &&
         newton_step_is_under(m, 0.1, sqrt(variance(m)));
}

// Sets the radius by how well the step went, and returns whether a shorter one could show nothing either.
static bool adjust_radius(const model *m, const evaluation *found, double fall) {
  double expected = m->at->fall, quality = expected > 0.0 ? fall / expected : -1.0;
  if (is_faulty(found) || quality > 0.75) m->at->obstacle = found->fault;
  if (quality >= 0.25) {
    if (quality > 0.75 || m->at->damping == 0.0) m->at->radius = 2.0 * m->at->step_length;
    return false;
  }
  double size = m->at->step_length / m->now->unit, hidden = rounding(m);
  m->at->radius = smaller(m->at->radius, m->at->step_length) * (quality > 0.0 ? 0.5 : 0.25);
  return !(fabs(expected) > hidden) && !(expected <= 0.0 && size * size > 16.0 * hidden && m->at->promise > hidden);
}

// Finishes, unless the probe has found that the model was on a ridge.
static void judge_probe(const model *m, const evaluation *found, double fall) {
  double expected = m->at->fall;
  if (fall > 2.0 * larger(expected, rounding(m)) + variance(m) / 1000.0) {
    if (m->at->iterations < m->fit->max_iterations) m->at->iterations++;
    return;
  }
  // Where a count's mean is near 0 the weights change at once, and the cost rises in a straight line.
  bool is_straight = fall < 0.0 && fall <= expected / 2.0 && fall >= 2.0 * expected;
  finish(m, is_straight || slopes_are_alike(m, found) ? VG_FIT_CONVERGED : VG_FIT_SINGULAR);
}

// The scales of a far start may be holding a parameter back. If they cannot be, the model finishes.
static void get_unstuck(const model *m) {
  if (sqrt(scatter(m)) * m->now->unit < 0.99 * m->at->misfit_at_rescale) {
    choose_scales(m, true);
  } else {
    finish(m, m->at->obstacle == VG_FIT_OUT_OF_RANGE ? VG_FIT_OUT_OF_RANGE : VG_FIT_STALLED);
  }
}

static void go_on(const model *m, bool has_settled, bool is_stuck) {
  bool is_there =
      (has_settled && m->at->promise <= m->fit->tolerance * scatter(m) && is_near(m)) || (is_stuck && is_at_rest(m));
  if (is_stuck && !is_there) get_unstuck(m);
  if (m->at->finished) return;
  if (!is_there && scatter(m) == 0.0) {
    finish(m, VG_FIT_CONVERGED);
  } else if (is_there || has_arrived(m)) {
    converge(m);
  } else if (m->at->iterations >= m->fit->max_iterations) {
    finish(m, VG_FIT_OUT_OF_ITERATIONS);
  } else {
    m->at->trial = TRIAL_STEP;
    propose_step(m);
  }
}

// A shader inlines every call, so the long functions are each called from one place.
void judge_trial(const model *m, const evaluation *found) {
  trial_kind kind = m->at->trial;
  double fall = -INFINITY;
  if (kind != TRIAL_START && !is_faulty(found)) {
    double ratio = found->unit / m->now->unit;
    fall = m->now->cost - found->cost * ratio * ratio;
  }
  bool has_settled = false, is_stuck = false;
  if (kind == TRIAL_STEP) {
    double small = m->fit->tolerance * scatter(m);
    has_settled = m->at->damping == 0.0 && !is_faulty(found) && larger(fabs(fall), m->at->promise) <= small;
    is_stuck = adjust_radius(m, found, fall);
    m->at->iterations++;
  } else if (kind == TRIAL_PROBE) {
    judge_probe(m, found, fall);
    if (m->at->finished) return;
  }
  if (kind != TRIAL_STEP || fall > 0.0) {
    move_to_trial(m, found);
    choose_scales(m, kind != TRIAL_STEP);
  }
  if (kind == TRIAL_START && (is_faulty(found) || freedom(m) == REAL(-m->n))) {
    finish(m, is_faulty(found) ? found->fault : VG_FIT_NO_POINTS);
  } else if (kind == TRIAL_PROBE && m->at->iterations >= m->fit->max_iterations) {
    finish(m, VG_FIT_OUT_OF_ITERATIONS);
  } else {
    go_on(m, has_settled, is_stuck);
  }
}
