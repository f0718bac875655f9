// The batch of a fit: gives models to slots, and writes the results of those that finish.
#include "routines/fit.h"

#include "base/memory.h"
#include "base/notice.h"
#include "base/pool.h"
#include "base/stats.h"
#include "routines/fit_model.h"

#include <string.h>

enum { SUMS_IN_A_TASK = 64, POINTS_IN_A_TASK = 1024 };

INLINED model model_in(const vg_fit *fit, int slot) {
  return model_at(fit, (progress *)((char *)fit->state + fit->places[slot] * state_bytes(fit->count)));
}

// ---- Results ----

static void write_results(const model *m, bool is_regular, fit_square inverted) {
  const vg_fit *fit = m->fit;
  bool is_float32 = gives_float32(m);
  int64_t which = m->at->model, n = m->n;
  fit_vector errors;
  find_errors(m, is_regular, fit->covariances, inverted, errors);
  for (int i = 0; i < n; i++) {
    store_real(is_float32, fit->values, i * fit->models + which, m->values[i]);
    store_real(is_float32, fit->errors, i * fit->models + which, errors[i]);
  }
  for (int i = 0; fit->covariances && i < n * n; i++)
    store_real(is_float32, fit->covariances, which * n * n + i, inverted[i]);
  store_real(is_float32, fit->costs, which, final_cost(m));
  fit->iterations[which] = m->at->iterations;
  fit->statuses[which] = (int32_t)m->at->status;
}

// ---- Starts ----

static void begin_attempt(const model *m, attempt_kind which) {
  const vg_fit *fit = m->fit;
  int64_t own = m->at->model;
  bool resumes = fit->is_second_pass && which == ATTEMPT_USUAL && fit->iterations[own] > 0;
  fit_vector starts;
  starts[0] = 0; // the compiler cannot see that there is a parameter
  for (int i = 0; i < m->n; i++) {
    const vg_fit_parameter *p = &fit->parameters[i];
    int64_t place = i * fit->models + own;
    starts[i] = of_model(p->start, own);
    if (resumes) starts[i] = gives_float32(m) ? ((float *)fit->values)[place] : ((double *)fit->values)[place];
    m->low[i] = of_model(p->low, own);
    m->high[i] = of_model(p->high, own);
  }
  start_attempt(m, which, starts);
  if (resumes) m->at->iterations = fit->iterations[own];
}

// False if every model has begun. Which slot a model gets has no effect on its result.
static bool start_next_model(vg_fit *fit, const model *m) {
  do {
    m->at->model = __atomic_fetch_add(&fit->started, 1, __ATOMIC_RELAXED);
    if (m->at->model >= fit->models) return false;
  } while (fit->is_second_pass && fit->statuses[m->at->model] != VG_FIT_IN_DOUBT);
  begin_attempt(m, ATTEMPT_USUAL);
  return true;
}

// ---- Slots ----

// Tells the kernel what to evaluate in a slot.
static void publish(const vg_fit *fit, int slot, const model *m) {
  for (int64_t lane = (int64_t)slot * fit->chunks; lane < (int64_t)(slot + 1) * fit->chunks; lane++) {
    fit->trial_models[lane] = m ? m->at->model : -1;
    for (int i = 0; m && i < m->n; i++)
      store_real(works_in_float32(m), fit->trials, i * fit->lanes + lane, m->trial[i]);
  }
}

// Adds up what the slot's lanes found.
INLINED void gather_sums(int n, fit_sums totals, const vg_fit *fit, const void *sums, int slot) {
  int64_t count = sum_count(n), first = (int64_t)slot * fit->chunks * count;
  const float *singles = (const float *)sums + first;
  const double *doubles = (const double *)sums + first;
  bool is_float32 = fit->dtype == VG_FLOAT32;
  for (int k = 0; is_float32 && k < count; k++) totals[k] = singles[k];
  for (int k = 0; !is_float32 && k < count; k++) totals[k] = doubles[k];
  for (int64_t at = count; at < fit->chunks * count; at += count) {
    for (int k = 0; k < count; k++) totals[k] += is_float32 ? singles[at + k] : doubles[at + k];
  }
}

// Returns whether the model goes on.
static bool advance_model(vg_fit *fit, model *m, const void *evaluated, int slot) {
  any_evaluation found;
  fit_square inverted;
  if (fit->is_second_pass) {
    m->rows = (const double *)evaluated + slot * fit->points * (m->n + 3);
    evaluate_rows(m, &found.e);
  } else {
    fit_sums totals;
    FOR_SIZE(m->n, gather_sums(N, totals, fit, evaluated, slot));
    evaluate_sums(m, &found.e, totals);
  }
  judge_trial(m, &found.e);
  bool is_regular = review_attempt(m, inverted);
  if (!m->at->finished) return true;
  if (m->at->status == VG_FIT_IN_DOUBT) __atomic_add_fetch(&fit->doubted, 1, __ATOMIC_RELAXED);
  bool is_best = becomes_best_attempt(m);
  if (is_best) write_results(m, is_regular, inverted);
  if (!needs_another_attempt(m, is_best)) return false;
  begin_attempt(m, m->at->attempt + 1);
  return true;
}

typedef struct {
  vg_fit *fit;
  const void *evaluated;
  int slots_in_a_task;
} batch;

static void advance_slots(void *context, int64_t task, int worker) {
  const batch *b = context;
  int first = (int)task * b->slots_in_a_task, finished = 0;
  (void)worker;
  for (int slot = first; slot < b->fit->busy && slot < first + b->slots_in_a_task; slot++) {
    model m = model_in(b->fit, slot);
    bool goes_on = b->evaluated && advance_model(b->fit, &m, b->evaluated, slot);
    finished += b->evaluated && !goes_on;
    publish(b->fit, slot, goes_on || start_next_model(b->fit, &m) ? &m : NULL);
  }
  __atomic_add_fetch(&b->fit->finished, finished, __ATOMIC_RELAXED);
}

void fit_advance(vg_fit *fit, const void *evaluated) {
  int share = fit->is_second_pass ? (int)(POINTS_IN_A_TASK / fit->points) + 1 : SUMS_IN_A_TASK;
  pool_run((fit->busy + share - 1) / share, advance_slots, &(batch){fit, evaluated, share});
  for (int slot = fit->busy - 1; slot >= 0; slot--) {
    if (fit->trial_models[(int64_t)slot * fit->chunks] >= 0 || slot == --fit->busy) continue;
    fit->places[slot] = fit->places[fit->busy];
    model m = model_in(fit, slot);
    publish(fit, slot, &m);
    publish(fit, fit->busy, NULL);
  }
}

bool fit_begin_pass(vg_fit *fit) {
  if (fit->is_fallback) {
    stat_add(fallbacks, 1);
    log_event("fallback: the second pass of a fit runs on the CPU, for %lld models", (long long)fit->doubted);
  }
  size_t slots = (size_t)fit->slots, lanes = (size_t)fit->lanes;
  size_t states = slots * state_bytes(fit->count), trials = lanes * (size_t)fit->count * sizeof(double);
  fit->bytes = states + trials + lanes * sizeof *fit->trial_models + slots * sizeof *fit->places;
  if (!(fit->state = block_alloc(fit->bytes))) return false;
  fit->trials = memset((char *)fit->state + states, 0, trials);
  fit->trial_models = (int64_t *)((char *)fit->trials + trials);
  fit->places = (int32_t *)(fit->trial_models + lanes);
  for (size_t lane = 0; lane < lanes; lane++) fit->trial_models[lane] = -1;
  for (int slot = 0; slot < fit->slots; slot++) fit->places[slot] = slot;
  fit->busy = fit->slots;
  fit->started = fit->finished = 0;
  fit_advance(fit, NULL);
  return true;
}

void fit_end_pass(vg_fit *fit) {
  if (fit->state) block_free(fit->state, fit->bytes);
  fit->state = NULL;
}
