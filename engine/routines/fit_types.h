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

// A number for each model. With a stride of 0 they share one.
typedef struct {
  const double *numbers;
  int64_t stride;
} vg_fit_column;

typedef struct {
  vg_fit_column start, low, high;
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
  int slots, busy; // the busy slots come first
  int chunks;      // lanes of the kernel for each slot
  int64_t lanes;   // in all, of which some may belong to no slot
  size_t bytes;
  int64_t started, finished;
  void *state;           // of each slot; it starts the pass's one block
  int32_t *places;       // {slots}: which of those states each has
  void *trials;          // {count, lanes}: where to evaluate next
  int64_t *trial_models; // {lanes}: from 0, and -1 where the slot is not busy
} vg_fit;
