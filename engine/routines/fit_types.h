// The state of a fit, which Lua shares with the solver. Lua's FFI reads this file too.
#pragma once
#include "vgpu.h"

// lua/vgpu/kernel/fit/results.lua has these in words.
typedef enum {
  VG_FIT_CONVERGED,
  VG_FIT_OUT_OF_ITERATIONS,
  VG_FIT_STALLED,
  VG_FIT_SINGULAR,
  VG_FIT_NOT_FINITE,
  VG_FIT_OUT_OF_RANGE,
  VG_FIT_NO_POINTS,
  VG_FIT_IN_DOUBT, // between the two passes only
} vg_fit_status;

// On a GPU each model's state is a record: a row of numbers in the results' dtype. It starts as zeros, but for those
// marked as given. Once it has finished, it has the results in the places that are named for them.
// In the second pass a row is two float64 records: the attempt that is under way, and then the best that has finished.
enum {
  VG_FIT_FINISHED_AT,
  VG_FIT_STATUS_AT,
  VG_FIT_ITERATIONS_AT, // given, where the second pass goes on from the first
  VG_FIT_COST_AT,
  VG_FIT_WEIGHTED_AT,  // given
  VG_FIT_TOLERANCE_AT, // given
  VG_FIT_TRIAL_KIND_AT,
  VG_FIT_OBSTACLE_AT,
  VG_FIT_PROMISE_AT,
  VG_FIT_RADIUS_AT,
  VG_FIT_DAMPING_AT,
  VG_FIT_STEP_LENGTH_AT,
  VG_FIT_FALL_AT,
  VG_FIT_MISFIT_AT,
  VG_FIT_UNIT_AT,
  VG_FIT_SQUARES_AT,
  VG_FIT_POWER_AT,
  VG_FIT_ATTEMPT_AT,
  VG_FIT_BEST_COST_AT,
  VG_FIT_BEST_UNIT_AT,
  VG_FIT_VECTORS_AT,
};
// The vectors, which have a number for each of the n parameters.
enum {
  VG_FIT_VALUES,
  VG_FIT_ERRORS,
  VG_FIT_TRIAL,  // given
  VG_FIT_LOW,    // given
  VG_FIT_HIGH,   // given
  VG_FIT_STARTS, // given, in the second pass
  VG_FIT_SCALES,
  VG_FIT_LENGTHS,
  VG_FIT_SPANS,
  VG_FIT_HELD,
  VG_FIT_COVARIANCES, // n + 1 of them, which hold the triangle until then
};
// The settings of the routine that steps records.
enum {
  VG_FIT_COUNT,
  VG_FIT_POINTS,
  VG_FIT_IS_SECOND_PASS,
  VG_FIT_MAX_ITERATIONS,
  VG_FIT_IS_LEAST_SQUARES,
  VG_FIT_HAS_FLOOR,
  VG_FIT_SCALE_ERRORS,
  VG_FIT_IS_LARGE_BATCH,
  VG_FIT_GIVES_FLOAT32
};

// A number for each model. With a stride of 0 they share one.
typedef struct {
  const double *numbers;
  int64_t stride;
} vg_fit_column;

typedef struct {
  vg_fit_column start, low, high; // the bounds are numbers of the results' dtype
} vg_fit_parameter;

// A fit under way. Each slot holds one model at a time, and the caller owns the problem and the results.
typedef struct {
  // The problem.
  int64_t models, points, max_iterations;
  int count; // of the parameters
  const vg_fit_parameter *parameters;
  vg_fit_column weighted; // how many of a model's points have weight
  double tolerance;
  bool is_least_squares; // the cost is the sum of the squared residuals
  bool has_floor;        // the cost is 0 for a perfect fit, and never less
  bool scale_errors;     // by the squared residuals for each degree of freedom
  bool is_large_batch;   // which has models of mere noise, and those use up any number of iterations

  // The results.
  vg_dtype dtype;        // of those that have no type
  void *values, *errors; // {count, models}
  void *costs;           // {models}
  void *covariances;     // {models, count, count}, or NULL
  int64_t *iterations;   // {models}
  int32_t *statuses;     // {models}
  int64_t doubted;       // how many are VG_FIT_IN_DOUBT

  // The pass. The first works from sums in `dtype`, and the second from rows in float64.
  bool is_second_pass;
  bool is_fallback;   // the first was on a GPU
  bool is_in_records; // which may be float32, and so need an evaluation's unit to keep squares in range
  int slots, busy;    // the busy slots come first
  int chunks;         // lanes of the kernel for each slot
  int64_t lanes;      // in all, of which some may belong to no slot
  size_t bytes;
  int64_t started, finished;
  void *state;           // of each slot; it starts the pass's one block
  int32_t *places;       // {slots}: which of those states each has
  void *trials;          // {count, lanes}: where to evaluate next
  int64_t *trial_models; // {lanes}: from 0, and -1 where the slot is not busy
} vg_fit;
