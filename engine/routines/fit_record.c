// A model's state as a row of numbers, which is how it lies on a GPU between steps: see fit_types.h.
// This file is GLSL too: see tools/c_to_glsl.lua.
#include "routines/fit_model.h"

static int vector_at(const model *m, int which, int i) { return VG_FIT_VECTORS_AT + which * m->n + i; }

// Saves a part of the state, or gives what was saved of it.
static double kept(const model *m, bool saves, int at, double x) {
  if (saves) record_put(m, at, x);
  return saves ? x : record_get(m, at);
}

// `from` is where the record starts in its row.
static void exchange_state(const model *m, bool saves, int from) {
  m->at->finished = kept(m, saves, from + VG_FIT_FINISHED_AT, m->at->finished ? 1.0 : 0.0) != 0.0;
  m->at->status = WHOLE(kept(m, saves, from + VG_FIT_STATUS_AT, REAL(m->at->status)));
  m->at->iterations = WHOLE(kept(m, saves, from + VG_FIT_ITERATIONS_AT, REAL(m->at->iterations)));
  m->at->trial = WHOLE(kept(m, saves, from + VG_FIT_TRIAL_KIND_AT, REAL(m->at->trial)));
  m->at->obstacle = WHOLE(kept(m, saves, from + VG_FIT_OBSTACLE_AT, REAL(m->at->obstacle)));
  m->at->attempt = WHOLE(kept(m, saves, from + VG_FIT_ATTEMPT_AT, REAL(m->at->attempt)));
  m->at->best_cost = kept(m, saves, from + VG_FIT_BEST_COST_AT, m->at->best_cost);
  m->at->best_unit = kept(m, saves, from + VG_FIT_BEST_UNIT_AT, m->at->best_unit);
  m->at->promise = kept(m, saves, from + VG_FIT_PROMISE_AT, m->at->promise);
  m->at->radius = kept(m, saves, from + VG_FIT_RADIUS_AT, m->at->radius);
  m->at->damping = kept(m, saves, from + VG_FIT_DAMPING_AT, m->at->damping);
  m->at->step_length = kept(m, saves, from + VG_FIT_STEP_LENGTH_AT, m->at->step_length);
  m->at->fall = kept(m, saves, from + VG_FIT_FALL_AT, m->at->fall);
  m->at->misfit_at_rescale = kept(m, saves, from + VG_FIT_MISFIT_AT, m->at->misfit_at_rescale);
  m->now->unit = kept(m, saves, from + VG_FIT_UNIT_AT, m->now->unit);
  m->now->cost = kept(m, saves, from + VG_FIT_COST_AT, m->now->cost);
  m->now->squares = kept(m, saves, from + VG_FIT_SQUARES_AT, m->now->squares);
  m->now->power = kept(m, saves, from + VG_FIT_POWER_AT, m->now->power);
  for (int i = 0; i < m->n; i++) {
    m->values[i] = kept(m, saves, from + vector_at(m, VG_FIT_VALUES, i), m->values[i]);
    m->newton[i] = kept(m, saves, from + vector_at(m, VG_FIT_ERRORS, i), m->newton[i]);
    m->trial[i] = kept(m, saves, from + vector_at(m, VG_FIT_TRIAL, i), m->trial[i]);
    m->low[i] = kept(m, saves, from + vector_at(m, VG_FIT_LOW, i), m->low[i]);
    m->high[i] = kept(m, saves, from + vector_at(m, VG_FIT_HIGH, i), m->high[i]);
    m->scales[i] = kept(m, saves, from + vector_at(m, VG_FIT_SCALES, i), m->scales[i]);
    m->lengths[i] = kept(m, saves, from + vector_at(m, VG_FIT_LENGTHS, i), m->lengths[i]);
    m->spans[i] = kept(m, saves, from + vector_at(m, VG_FIT_SPANS, i), m->spans[i]);
    bool is_held = kept(m, saves, from + vector_at(m, VG_FIT_HELD, i), is_among(m->at->held, i) ? 1.0 : 0.0) != 0.0;
    if (is_held) m->at->held |= only(i);
  }
  for (int i = 0; i < triangle_size(m->n); i++) {
    m->triangle[i] = kept(m, saves, from + vector_at(m, VG_FIT_COVARIANCES, i), m->triangle[i]);
  }
}

void advance_record(const model *m, const evaluation *found) {
  fit_square inverted;
  fit_vector starts;
  m->at->held = NO_PARAMETERS;
  m->now->fault = VG_FIT_CONVERGED;
  exchange_state(m, false, 0);
  for (int i = 0; i < m->n; i++) {
    starts[i] = record_get(m, vector_at(m, VG_FIT_STARTS, i));
    record_put(m, vector_at(m, VG_FIT_STARTS, i), starts[i]);
  }
  judge_trial(m, found);
  bool is_regular = review_attempt(m, inverted);
  if (m->at->finished) {
    bool is_best = becomes_best_attempt(m);
    find_errors(m, is_regular, true, inverted, m->newton);
    for (int i = 0; i < m->n * m->n; i++) m->triangle[i] = inverted[i];
    m->now->cost = final_cost(m);
    if (m->fit->is_second_pass && is_best) exchange_state(m, true, record_width(m->n));
    if (needs_another_attempt(m, is_best)) start_attempt(m, m->at->attempt + 1, starts);
  }
  exchange_state(m, true, 0);
}
