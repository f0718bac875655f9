// The state of a fit, which Lua shares with the solver. Lua's FFI reads this file too.
#pragma once
#include "vgpu.h"

// A fit under way. Each slot holds one model at a time, and the caller owns all the memory.
typedef struct {
  int64_t models, started, max_iterations;
  int slots, busy, parameters; // the busy slots come first
  bool scale_errors;           // by the cost for each degree of freedom
  vg_dtype dtype;              // of the arrays below that have no type
  double tolerance;
  const double *low, *high; // {parameters}
  const int64_t *points;    // {models}: those that have weight
  void *values, *errors;    // {models, parameters}; the values start as the first guess
  void *costs;              // {models}
  int64_t *iterations;      // {models}
  bool *converged;          // {models}
  void *state;              // vg_fit_state_bytes for each slot
  void *trials;             // {slots, parameters}: where to evaluate next
  int64_t *trial_models;    // {slots}: from 0, and -1 for a slot that is not busy
} vg_fit;
