// The end of an attempt: its status, and its errors. This file is GLSL too: see tools/c_to_glsl.lua.
#include "routines/fit_model.h"

enum { ITERATIONS_BETWEEN_CHECKS = 32 };

// A GPU's compiler may take a comparison with NaN either way, so no verdict that rests on one is sound.
static bool verdict_was_of_numbers(const model *m) { return isfinite(m->at->promise) && isfinite(m->now->cost); }

// The first pass's sums lose digits with the square of the condition number, and lose small numbers altogether.
static bool sums_were_sound(const model *m, const fit_square inverted) {
  double shortest = gives_float32(m) ? 1e-14 : 1e-140, most_inflation = gives_float32(m) ? 1e4 : 1e8;
  double epsilon = fit_epsilon(m);
  bool is_sound = verdict_was_of_numbers(m);
  for (int i = 0; i < m->n; i++) {
    double inflation = inverted[i * m->n + i];
    is_sound = is_sound && m->lengths[i] > shortest && isfinite(inflation) && inflation < most_inflation;
  }
  return is_sound &&
         larger(m->now->squares, epsilon * epsilon * m->now->power) * m->now->unit * m->now->unit > shortest * shortest;
}

bool review_attempt(const model *m, fit_square inverted) {
  // A model may be slow only because of the sums' rounding.
  bool is_slow = !m->fit->is_second_pass && m->at->iterations > 0 && m->at->iterations % ITERATIONS_BETWEEN_CHECKS == 0;
  if (!m->at->finished && !is_slow) return false;
  bool is_regular = m->now->fault == VG_FIT_CONVERGED && triangle_invert(m->n, m->triangle, inverted);
  bool is_sound = m->fit->is_second_pass || (is_regular && sums_were_sound(m, inverted));
  if (!m->at->finished && is_sound) return false;

  vg_fit_status status = m->at->finished ? m->at->status : VG_FIT_STALLED;
  // A loss that is level all around also leaves no residuals, but then it has a cost.
  bool is_perfect = status == VG_FIT_CONVERGED && m->now->squares == 0.0 && (m->fit->has_floor || m->now->cost == 0.0);
  if (!is_regular && !is_perfect && (status == VG_FIT_CONVERGED || status == VG_FIT_STALLED)) status = VG_FIT_SINGULAR;
  for (int i = 0; i < m->n; i++) {
    bool fits = isfinite(m->values[i]) && fabs(m->values[i]) <= FLT_MAX;
    if (status == VG_FIT_CONVERGED && gives_float32(m) && !fits) status = VG_FIT_NOT_FINITE;
  }
  bool is_final = is_sound && (status == VG_FIT_CONVERGED || status == VG_FIT_OUT_OF_ITERATIONS);
  if (m->fit->is_second_pass)
    is_final = !m->fit->is_in_records || status != VG_FIT_CONVERGED || verdict_was_of_numbers(m);
  m->at->finished = true;
  m->at->status = is_final || status == VG_FIT_NO_POINTS ? status : VG_FIT_IN_DOUBT;
  return is_regular;
}

void find_errors(const model *m, bool is_regular, bool with_covariances, fit_square inverted, fit_vector errors) {
  int n = m->n;
  double spread = 1.0, unknown = m->now->fault != VG_FIT_CONVERGED ? NAN : INFINITY;
  if (m->fit->scale_errors) spread = freedom(m) > 0.0 ? sqrt(m->now->squares / freedom(m)) * m->now->unit : INFINITY;
  bool is_known = is_regular && isfinite(spread);
  for (int i = 0; i < n; i++) {
    double own = spread / m->lengths[i];
    errors[i] = is_known ? sqrt(inverted[i * n + i]) * own : unknown;
    for (int k = 0; with_covariances && k < n; k++) {
      inverted[i * n + k] = is_known ? inverted[i * n + k] * (own * (spread / m->lengths[k])) : unknown;
    }
  }
}

double final_cost(const model *m) {
  return m->now->fault != VG_FIT_CONVERGED ? NAN : m->now->cost * m->now->unit * m->now->unit;
}
