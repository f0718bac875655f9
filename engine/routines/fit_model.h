// One model of a fit, on its way to a minimum.
#pragma once
#include "routines/fit_equations.h"
#include "routines/fit_types.h"

#include <float.h>
#include <math.h>

// What is known of one place in the parameters' space. Its numbers are free of the data's scale: sums of squares are
// in units of `unit` squared, and an unknown of the triangle is a parameter's step over its span.
typedef struct {
  vg_fit_status fault; // VG_FIT_CONVERGED if it has none
  double unit, cost;
  double squares, power; // of the residuals, and of the model's values
  double numbers[];      // the length of each column of slopes; each span, `unit` over that or 0; the triangle
} evaluation;

typedef union {
  evaluation e;
  double room[sizeof(evaluation) / sizeof(double) + (size_t)2 * FIT_MOST_PARAMETERS + LARGEST_TRIANGLE];
} any_evaluation;

// The second pass goes on from where the first left off. If that fails, it starts afresh in each of the other ways.
typedef enum { ATTEMPT_USUAL, ATTEMPT_BOLD, ATTEMPT_CAUTIOUS, ATTEMPTS } attempt;
typedef enum { TRIAL_START, TRIAL_STEP, TRIAL_PROBE } trial_kind;

typedef struct {
  int64_t model, iterations;
  attempt attempt;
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
} model;

static inline double larger(double a, double b) { return a > b ? a : b; }
static inline double smaller(double a, double b) { return a < b ? a : b; }
static inline bool works_in_float32(const vg_fit *fit) { return fit->dtype == VG_FLOAT32 && !fit->is_second_pass; }
static inline double fit_epsilon(const vg_fit *fit) { return works_in_float32(fit) ? FLT_EPSILON : DBL_EPSILON; }
static inline size_t evaluation_bytes(int n) {
  return sizeof(evaluation) + (size_t)(2 * n + triangle_size(n)) * sizeof(double);
}
static inline double of_model(vg_fit_column column, int64_t which) { return column.numbers[which * column.stride]; }
static inline double freedom(const model *m) { return of_model(m->fit->weighted, m->at->model) - m->n; }

// Of what the kernel wrote for a slot (fit_evaluation.c).
void evaluate_sums(evaluation *e, const vg_fit *fit, const void *sums, int slot);
void evaluate_rows(evaluation *e, const vg_fit *fit, const double *rows, int slot);

// Finds `held`, `newton` and `promise` (fit_step.c).
void find_newton_step(const model *m);
// Sets the trial, and what is expected of it.
void propose_step(const model *m);

// Takes in what was found at the trial, and either sets another or finishes (fit_judge.c).
void judge_trial(const model *m, const evaluation *found);
