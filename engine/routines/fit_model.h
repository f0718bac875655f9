// One model of a fit, on its way to a minimum. shaders/fit.glsl declares the same things for a GPU.
#pragma once
#include "routines/fit_equations.h"
#include "routines/fit_types.h"

#include <float.h>
#include <math.h>
#include <string.h>

// What the first pass's kernel says of a trial: see fit.h.
typedef double fit_sums[(FIT_MOST_PARAMETERS + 1) * (FIT_MOST_PARAMETERS + 2) / 2 + 2];

// What is known of one place in the parameters' space. Its numbers are free of the data's scale: sums of squares are
// in units of `unit` squared, and an unknown of the triangle is a parameter's step over its span.
typedef struct {
  vg_fit_status fault; // VG_FIT_CONVERGED if it has none
  double unit, cost;
  double squares, power; // of the residuals, and of the model's values
  double numbers[];      // the length of each column of slopes; each span, `unit` over that or 0; the triangle
} evaluation;

#define LENGTHS(e) ((e)->numbers)
#define SPANS(e, n) ((e)->numbers + (n))
#define TRIANGLE(e, n) ((e)->numbers + (n) + (n))

typedef union {
  evaluation e;
  double room[sizeof(evaluation) / sizeof(double) + (size_t)2 * FIT_MOST_PARAMETERS + LARGEST_TRIANGLE];
} any_evaluation;

// The second pass goes on from where the first left off. If that fails, it starts afresh in each of the other ways.
typedef enum { ATTEMPT_USUAL, ATTEMPT_BOLD, ATTEMPT_CAUTIOUS, ATTEMPTS } attempt_kind;
typedef enum { TRIAL_START, TRIAL_STEP, TRIAL_PROBE } trial_kind;

typedef struct {
  int64_t model, iterations;
  attempt_kind attempt;
  trial_kind trial;
  bool finished;
  vg_fit_status status;        // once it has finished
  vg_fit_status obstacle;      // the fault of the last trial that had one, since the last step that went well
  parameter_set held;          // on a bound that the cost presses them against
  double promise;              // the fall in the cost that the undamped step expects
  double radius, damping;      // of the trust region
  double step_length, fall;    // of the trial that is out, as expected
  double misfit_at_rescale;    // when the scales were last chosen afresh
  double best_cost, best_unit; // of the attempts so far
  double numbers[];
} progress;

// The parts of a slot's state.
typedef struct {
  const vg_fit *fit;
  progress *at;
  int n;
  double *values, *trial, *low, *high;
  double *scales;  // a step's length is measured in these
  double *newton;  // the undamped step, as unknowns of the triangle
  evaluation *now; // of `values`
  double *lengths, *spans, *triangle;
  double *record;     // where the state lies between steps, if it is in one
  const double *rows; // what the second pass's kernel says of the trial
} model;

static inline double larger(double a, double b) { return a > b ? a : b; }
static inline double smaller(double a, double b) { return a < b ? a : b; }
static inline bool gives_float32(const model *m) { return m->fit->dtype == VG_FLOAT32; }
static inline bool works_in_float32(const model *m) { return gives_float32(m) && !m->fit->is_second_pass; }
static inline double fit_epsilon(const model *m) { return works_in_float32(m) ? FLT_EPSILON : DBL_EPSILON; }
static inline double rounded(const model *m, double x) { return works_in_float32(m) ? (float)x : x; }
// A power of two near x, whose reciprocal is finite.
static inline double unit_for(double x) { return x > 0 ? ldexp(1, (int)smaller(larger(ilogb(x), -1020), 1020)) : 1; }
static inline int sum_count(int n) { return product_at(n + 1, 0) + 2; }
static inline size_t evaluation_bytes(int n) {
  return sizeof(evaluation) + (size_t)(2 * n + triangle_size(n)) * sizeof(double);
}
static inline double of_model(vg_fit_column column, int64_t which) { return column.numbers[which * column.stride]; }
static inline double freedom(const model *m) { return of_model(m->fit->weighted, m->at->model) - m->n; }
static inline void take_evaluation(const model *m, const evaluation *e) { memcpy(m->now, e, evaluation_bytes(m->n)); }
static inline double row_number(const model *m, int64_t point, int i) { return m->rows[point * (m->n + 3) + i]; }
static inline int record_width(int n) { return VG_FIT_VECTORS_AT + VG_FIT_COVARIANCES * n + triangle_size(n); }
static inline double record_get(const model *m, int at) { return m->record[at]; }
static inline void record_put(const model *m, int at, double x) { m->record[at] = x; }

static inline void store_real(bool is_float32, void *numbers, int64_t i, double value) {
  if (is_float32) ((float *)numbers)[i] = (float)value;
  if (!is_float32) ((double *)numbers)[i] = value;
}

enum { STATE_VECTORS = 6 };
static inline size_t state_bytes(int n) {
  return sizeof(progress) + (size_t)(STATE_VECTORS * n) * sizeof(double) + evaluation_bytes(n);
}

// The model whose state lies in that many bytes from `at`.
INLINED model model_at(const vg_fit *fit, progress *at) {
  int64_t n = fit->count;
  double *v = at->numbers;
  evaluation *now = (evaluation *)(v + STATE_VECTORS * n);
  model m = {fit, at, fit->count, v, v + n, v + 2 * n, v + 3 * n, v + 4 * n, v + 5 * n, .now = now};
  m.lengths = LENGTHS(now), m.spans = SPANS(now, n), m.triangle = TRIANGLE(now, n);
  return m;
}

// Of what the kernel wrote (fit_sums.c and fit_rows.c). The sums are used up.
vg_fit_status fault_of(double cost, bool is_finite);
void evaluate_sums(const model *m, evaluation *e, fit_sums sums);
void evaluate_rows(const model *m, evaluation *e);
// Takes the rows into a triangle, with each column times its factor (fit_blocks.c).
void add_rows(const model *m, fit_triangle t, const fit_vector factors);

// Finds `held`, `newton` and `promise` (fit_step.c).
void find_newton_step(const model *m);
// Sets the trial, and what is expected of it.
void propose_step(const model *m);

// Takes in what was found at the trial, and either sets another or finishes (fit_judge.c).
void judge_trial(const model *m, const evaluation *found);

// Follows each verdict. If the attempt is at an end, it settles the status, and returns whether the data can tell the
// parameters apart; then `inverted` is the inverse of the triangle's matrix (fit_results.c).
bool review_attempt(const model *m, fit_square inverted);
// Turns `inverted` into the covariances, if there is a place for them, and gives the standard errors.
void find_errors(const model *m, bool is_regular, bool with_covariances, fit_square inverted, fit_vector errors);
double final_cost(const model *m);

// Sets the first trial (fit_attempts.c).
void start_attempt(const model *m, attempt_kind which, const fit_vector starts);
// Of one that has finished: whether its results replace the earlier ones', and then whether another is to follow.
bool becomes_best_attempt(const model *m);
bool needs_another_attempt(const model *m, bool is_best);

// One step, for an unfinished model that is in a record (fit_record.c).
void advance_record(const model *m, const evaluation *found);
