// Where each attempt at a model starts, and which of them stands. This file is GLSL too: see tools/c_to_glsl.lua.
#include "routines/fit_model.h"

// On a bound a model is often flat or undefined.
static double off_bounds(const model *m, int i, double x) {
  if (x != m->low[i] && x != m->high[i]) return x;
  double part = m->at->attempt == ATTEMPT_BOLD ? 1e-3 : 0.1;
  double gap = part * smaller(m->high[i] - m->low[i], x != 0.0 ? fabs(x) : 1.0);
  return x == m->low[i] ? x + gap : x - gap;
}

void start_attempt(const model *m, attempt_kind which, const fit_vector starts) {
  m->at->attempt = which, m->at->trial = TRIAL_START, m->at->iterations = 0, m->at->finished = false;
  m->at->status = m->at->obstacle = VG_FIT_CONVERGED, m->at->held = NO_PARAMETERS;
  m->at->promise = m->at->radius = m->at->damping = m->at->step_length = m->at->fall = m->at->misfit_at_rescale = 0.0;
  for (int i = 0; i < m->n; i++) {
    double x = rounded(m, starts[i]);
    bool is_twin = false; // equal starts can make two terms of a model one, and no step would part them
    for (int k = 0; which == ATTEMPT_CAUTIOUS && k < i; k++) is_twin = is_twin || starts[k] == x;
    if (is_twin) x *= 1.0 + 0.25 * REAL(i);
    x = isnan(x) ? x : x < m->low[i] ? m->low[i] : x > m->high[i] ? m->high[i] : x;
    m->trial[i] = which == ATTEMPT_USUAL ? x : off_bounds(m, i, x);
  }
}

// A minimum that is higher than where another attempt got to is not the answer, whether or not it converged.
bool becomes_best_attempt(const model *m) {
  if (m->at->attempt != ATTEMPT_USUAL) {
    double ratio = m->at->best_unit / m->now->unit, margin = 1e-6 * m->now->squares + 1e-28 * m->now->power;
    double limit = m->at->best_cost * ratio * ratio + (m->at->status == VG_FIT_CONVERGED ? margin : -margin);
    if (m->now->fault != VG_FIT_CONVERGED || (!isnan(limit) && m->now->cost >= limit)) return false;
  }
  m->at->best_cost = m->now->cost, m->at->best_unit = m->now->unit;
  return true;
}

bool needs_another_attempt(const model *m, bool is_best) {
  vg_fit_status status = m->at->status;
  bool gives_up = status == VG_FIT_OUT_OF_ITERATIONS && (m->fit->is_large_batch || m->fit->max_iterations == 0);
  bool is_settled = is_best && (status == VG_FIT_CONVERGED || status == VG_FIT_IN_DOUBT);
  return m->fit->is_second_pass && !is_settled && !gives_up && m->at->attempt + 1 < ATTEMPTS;
}
