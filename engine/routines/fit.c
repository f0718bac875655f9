// Levenberg-Marquardt on the normal equations of many models. Kernels make the sums; this takes the steps, in double.
//
// Parameters are scaled by the largest length that their column of the Jacobian has had, and the damping is chosen to
// keep a step inside a trust region, after Moré (1978). A parameter that presses against a bound sits the step out.
#include "routines/fit.h"

#include "base/pool.h"
#include "ir/map.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { MOST = MAP_MOST_INPUTS, SLOTS_IN_A_TASK = 128, DAMPING_TRIES = 12 };

typedef struct {
  int64_t model, iterations; // -1 iterations until its start has been evaluated
  bool finished;
  double cost, radius, damping;
  double step_length, expected_fall; // of the trial that is out
  double numbers[];
} progress;

// A model's numbers. `gradient` is J'Wr, and `curvature` the lower triangle of J'WJ, by rows.
typedef struct {
  const vg_fit *fit;
  progress *at;
  int count;
  double *values, *trial, *scales, *gradient, *curvature;
} model;

static double larger(double a, double b) { return a > b ? a : b; }
static int triangle(int row, int column) { return row * (row + 1) / 2 + column; }
static int sum_count(int parameters) { return 1 + parameters + triangle(parameters, 0); }

size_t fit_state_bytes(int parameters) {
  return sizeof(progress) + (size_t)(4 * parameters + triangle(parameters, 0)) * sizeof(double);
}

static model model_in(const vg_fit *fit, int slot) {
  progress *at = (progress *)((char *)fit->state + slot * fit_state_bytes(fit->parameters));
  int64_t n = fit->parameters;
  double *v = at->numbers;
  return (model){fit, at, fit->parameters, v, v + n, v + 2 * n, v + 3 * n, v + 4 * n};
}

static inline double load(const vg_fit *fit, const void *numbers, int64_t i) {
  return fit->dtype == VG_FLOAT32 ? ((const float *)numbers)[i] : ((const double *)numbers)[i];
}

static inline void store(const vg_fit *fit, void *numbers, int64_t i, double value) {
  if (fit->dtype == VG_FLOAT32) ((float *)numbers)[i] = (float)value;
  if (fit->dtype != VG_FLOAT32) ((double *)numbers)[i] = value;
}

static double epsilon(const vg_fit *fit) { return fit->dtype == VG_FLOAT32 ? FLT_EPSILON : DBL_EPSILON; }

// The nearest value that is in bounds and that the dtype can hold.
static inline double admissible(const vg_fit *fit, int i, double x) {
  x = x < fit->low[i] ? fit->low[i] : x > fit->high[i] ? fit->high[i] : x;
  if (fit->dtype != VG_FLOAT32) return x;
  float near = (float)x;
  return near < fit->low[i] ? nextafterf(near, INFINITY) : near > fit->high[i] ? nextafterf(near, -INFINITY) : near;
}

// ---- Small linear algebra ----

// The curvature of some of the parameters, in scaled units, and its factors L D L'.
typedef struct {
  int count, which[MOST];
  double units[MOST]; // 1 / scale
  double matrix[MOST * (MOST + 1) / 2], lower[MOST * (MOST + 1) / 2], inverse_pivots[MOST];
} equations;

static void scale_matrix(equations *s, const model *m) {
  for (int i = 0, at = 0; i < s->count; i++) {
    for (int k = 0; k <= i; k++)
      s->matrix[at++] = m->curvature[triangle(s->which[i], s->which[k])] * s->units[i] * s->units[k];
  }
}

// False if a pivot is lost in the rounding of its diagonal element.
static bool factor(equations *s, double damping, double rounding) {
  for (int i = 0; i < s->count; i++) {
    double *row = s->lower + triangle(i, 0), unscaled[MOST];
    double diagonal = s->matrix[triangle(i, i)] + damping, pivot = diagonal;
    for (int k = 0; k < i; k++) {
      double sum = s->matrix[triangle(i, k)];
      for (int j = 0; j < k; j++) sum -= unscaled[j] * s->lower[triangle(k, j)];
      unscaled[k] = sum;
      row[k] = sum * s->inverse_pivots[k];
      pivot -= sum * row[k];
    }
    if (!(pivot > rounding * diagonal)) return false;
    s->inverse_pivots[i] = 1 / pivot;
  }
  return true;
}

// Replaces x by inverse(L) x, and returns x' inverse(L D L') x.
static double substitute_forward(const equations *s, double *x) {
  double form = 0;
  for (int i = 0; i < s->count; i++) {
    for (int k = 0; k < i; k++) x[i] -= s->lower[triangle(i, k)] * x[k];
    form += x[i] * x[i] * s->inverse_pivots[i];
  }
  return form;
}

// Returns the solution's length.
static double solve(const equations *s, double *x, const double *right) {
  double squares = 0;
  memcpy(x, right, (size_t)s->count * sizeof *x);
  substitute_forward(s, x);
  for (int i = s->count - 1; i >= 0; i--) {
    x[i] *= s->inverse_pivots[i];
    for (int k = i + 1; k < s->count; k++) x[i] -= s->lower[triangle(k, i)] * x[k];
    squares += x[i] * x[i];
  }
  return sqrt(squares);
}

// ---- One model ----

static double scaled_length(const model *m) {
  double squares = 0;
  for (int i = 0; i < m->count; i++) squares += m->scales[i] * m->values[i] * m->scales[i] * m->values[i];
  return sqrt(squares);
}

static inline bool presses_on_bound(const model *m, int i) {
  double bound = m->gradient[i] > 0 ? m->fit->high[i] : m->fit->low[i];
  return isfinite(bound) && m->values[i] == admissible(m->fit, i, bound) && m->gradient[i] != 0;
}

// Each parameter is judged by its own size, or by its effect beside the residuals if it is near 0.
static bool step_is_short(const model *m, double tolerance) {
  for (int i = 0; i < m->count; i++) {
    double change = fabs(m->trial[i] - m->values[i]);
    if (change > tolerance * fabs(m->values[i]) && change * m->scales[i] > tolerance * sqrt(m->at->cost)) return false;
  }
  return true;
}

// Whether moving any one parameter promises little, beside the cost or its rounding. A kink leaves some promise.
static bool is_at_rest(const model *m) {
  double promise = 0, size = 0;
  for (int i = 0; i < m->count; i++) {
    double curvature = m->curvature[triangle(i, i)];
    size += curvature * m->values[i] * m->values[i];
    if (curvature > 0 && !presses_on_bound(m, i))
      promise = larger(promise, m->gradient[i] / curvature * m->gradient[i]);
  }
  double noise = 4 * epsilon(m->fit) * sqrt(size);
  return promise <= larger(m->fit->tolerance, 1e-3) * m->at->cost + noise * (noise + sqrt(m->at->cost));
}

// A model whose parameters the data cannot tell apart has not converged, unless it fits exactly.
static void finish(const model *m, bool converged) {
  const vg_fit *fit = m->fit;
  equations s;
  s.count = m->count;
  for (int i = 0; i < s.count; i++) s.which[i] = i, s.units[i] = 1 / sqrt(m->curvature[triangle(i, i)]);
  scale_matrix(&s, m);
  bool regular = isfinite(m->at->cost) && factor(&s, 0, 2 * epsilon(fit));
  double freedom = (double)(fit->points[m->at->model] - m->count);
  double variance = !fit->scale_errors ? 1 : freedom > 0 ? m->at->cost / freedom : INFINITY;
  for (int i = 0; i < m->count; i++) {
    double unit[MOST];
    for (int k = 0; k < m->count; k++) unit[k] = k == i;
    double error = regular ? sqrt(substitute_forward(&s, unit) * variance) * s.units[i] : INFINITY;
    store(fit, fit->errors, m->at->model * m->count + i, isfinite(m->at->cost) ? error : NAN);
    store(fit, fit->values, m->at->model * m->count + i, m->values[i]);
  }
  store(fit, fit->costs, m->at->model, isnan(m->at->cost) ? NAN : m->at->cost);
  fit->iterations[m->at->model] = m->at->iterations;
  fit->converged[m->at->model] = converged && (regular || m->at->cost == 0) && fit->points[m->at->model] > 0;
  m->at->finished = true;
}

// Solves for the step whose length is within a tenth of the radius, or for the undamped one if that is shorter.
static bool find_step(equations *s, const progress *at, const double *gradient, double *step, double *damping) {
  double low = 0, high = 0, correction[MOST];
  for (int i = 0; i < s->count; i++) high += gradient[i] * gradient[i];
  high = sqrt(high) / at->radius;
  bool solved = false;
  double next = 0;
  for (int tries = 0; tries < DAMPING_TRIES || (!solved && tries < 4 * DAMPING_TRIES); tries++) {
    if (tries == 1 && at->damping > next && at->damping < high) next = at->damping;
    if (tries > 0 && !(next > low && next <= high)) next = fmax(sqrt(low * high), high / 1000);
    if (!factor(s, next, DBL_EPSILON)) {
      low = next;
      high = fmax(high, 10 * low);
      continue;
    }
    double length = solve(s, step, gradient), excess = length - at->radius;
    solved = true;
    *damping = next;
    if (fabs(excess) <= at->radius / 10 || (next == 0 && excess < 0)) break;
    *(excess > 0 ? &low : &high) = next;
    memcpy(correction, step, (size_t)s->count * sizeof *step);
    next += excess / at->radius * length * length / substitute_forward(s, correction);
  }
  return solved;
}

static void propose(const model *m) {
  const vg_fit *fit = m->fit;
  equations s;
  double gradient[MOST] = {0}, step[MOST] = {0};
  bool is_flat = true;
  s.count = 0;
  for (int i = 0; i < m->count; i++) {
    m->trial[i] = m->values[i];
    if (presses_on_bound(m, i)) continue;
    s.which[s.count] = i;
    s.units[s.count] = 1 / m->scales[i];
    gradient[s.count] = m->gradient[i] * s.units[s.count];
    s.count++;
    is_flat &= m->gradient[i] == 0;
  }
  scale_matrix(&s, m);
  if (is_flat || m->at->iterations >= fit->max_iterations || !find_step(&s, m->at, gradient, step, &m->at->damping)) {
    finish(m, is_flat);
    return;
  }
  double moved[MOST] = {0}, fall = 0, squares = 0;
  for (int k = 0; k < s.count; k++) {
    int i = s.which[k];
    m->trial[i] = admissible(fit, i, m->values[i] + step[k] * s.units[k]);
    moved[k] = (m->trial[i] - m->values[i]) * m->scales[i];
    squares += step[k] * step[k];
    fall += moved[k] * (2 * gradient[k] - s.matrix[triangle(k, k)] * moved[k]);
    for (int j = 0; j < k; j++) fall -= 2 * moved[k] * s.matrix[triangle(k, j)] * moved[j];
  }
  m->at->step_length = sqrt(squares);
  m->at->expected_fall = fall;
}

static void accept(const model *m, const double *sums) {
  m->at->cost = sums[0];
  for (int i = 0; i < m->count; i++) m->values[i] = m->trial[i];
  memcpy(m->gradient, sums + 1, (size_t)(sum_count(m->count) - 1) * sizeof(double));
  for (int i = 0; i < m->count; i++) {
    double length = sqrt(m->curvature[triangle(i, i)]);
    m->scales[i] = larger(length, m->scales[i]);
    if (m->scales[i] == 0) m->scales[i] = 1;
  }
}

static void begin(const model *m, const double *sums, bool is_finite) {
  accept(m, sums);
  m->at->radius = larger(scaled_length(m), sqrt(m->at->cost) / 10);
  if (!is_finite && isfinite(m->at->cost)) m->at->cost = NAN;
  if (!is_finite || m->at->cost == 0) finish(m, is_finite);
}

// A small fall or step settles it only if the radius did not hold the step back.
static void judge(const model *m, const double *sums, bool is_finite) {
  progress *at = m->at;
  double fall = at->cost - sums[0], tolerance = larger(m->fit->tolerance, epsilon(m->fit));
  double quality = is_finite && at->expected_fall > 0 ? fall / at->expected_fall : -1;
  bool has_settled =
      is_finite && at->damping == 0 && larger(fabs(fall), fabs(at->expected_fall)) <= tolerance * at->cost;
  bool is_short = step_is_short(m, tolerance);
  bool is_stuck = is_short && quality < 0.25 && (is_at_rest(m) || step_is_short(m, epsilon(m->fit)));
  has_settled |= is_finite && is_short && at->damping == 0;
  if (quality < 0.25) at->radius = fmin(at->radius, at->step_length) * (quality < 0 ? 0.25 : 0.5);
  if (quality > 0.75 || (quality >= 0.25 && at->damping == 0)) at->radius = 2 * at->step_length;
  if (is_finite && fall > 0) accept(m, sums);
  if (has_settled || is_stuck || at->cost == 0) finish(m, has_settled || at->cost == 0 || is_at_rest(m));
}

// ---- The batch ----

// Tells the kernel what to evaluate in a slot.
static void publish(const vg_fit *fit, int slot) {
  model m = model_in(fit, slot);
  fit->trial_models[slot] = m.at->model;
  for (int i = 0; i < m.count; i++) store(fit, fit->trials, (int64_t)slot * m.count + i, m.trial[i]);
}

// False if every model has begun. Which slot a model gets has no effect on its result.
static bool start_next_model(vg_fit *fit, const model *m) {
  int64_t next = __atomic_fetch_add(&fit->started, 1, __ATOMIC_RELAXED);
  if (next >= fit->models) return false;
  *m->at = (progress){.model = next, .iterations = -1};
  for (int i = 0; i < m->count; i++) {
    m->trial[i] = admissible(fit, i, load(fit, fit->values, next * m->count + i));
    m->scales[i] = 0;
  }
  return true;
}

static void advance_model(const model *m, const void *all_sums, int64_t slot) {
  int count = sum_count(m->count);
  double sums[1 + MOST + MOST * (MOST + 1) / 2];
  bool is_finite = isfinite(sums[0] = load(m->fit, all_sums, slot * count));
  for (int k = 1; k < count; k++) is_finite &= isfinite(sums[k] = load(m->fit, all_sums, slot * count + k));
  (m->at->iterations++ < 0 ? begin : judge)(m, sums, is_finite);
  if (!m->at->finished) propose(m);
}

typedef struct {
  vg_fit *fit;
  const void *sums;
} batch;

static void advance_slots(void *context, int64_t task, int worker) {
  const batch *b = context;
  (void)worker;
  for (int slot = (int)task * SLOTS_IN_A_TASK; slot < b->fit->busy && slot < (task + 1) * SLOTS_IN_A_TASK; slot++) {
    model m = model_in(b->fit, slot);
    if (b->sums) advance_model(&m, b->sums, slot);
    b->fit->trial_models[slot] = -1;
    if ((b->sums && !m.at->finished) || start_next_model(b->fit, &m)) publish(b->fit, slot);
  }
}

void fit_advance(vg_fit *fit, const void *sums) {
  if (!sums) fit->busy = fit->slots;
  pool_run((fit->busy + SLOTS_IN_A_TASK - 1) / SLOTS_IN_A_TASK, advance_slots, &(batch){fit, sums});
  for (int slot = fit->busy - 1; slot >= 0; slot--) {
    if (fit->trial_models[slot] >= 0 || slot == --fit->busy) continue;
    memcpy(model_in(fit, slot).at, model_in(fit, fit->busy).at, fit_state_bytes(fit->parameters));
    publish(fit, slot);
    fit->trial_models[fit->busy] = -1;
  }
  if (fit->started > fit->models) fit->started = fit->models;
}
