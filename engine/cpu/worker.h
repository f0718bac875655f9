// The tile interpreter: one thread's part of a launch.
#pragma once
#include "cpu/schedule.h"

// The earliest point, in row-major order, at which a range check failed.
typedef struct {
  int64_t position; // NO_FAILURE if none has
  int check;
  double value;
} check_failure;
#define NO_FAILURE INT64_MAX

static inline bool failure_precedes(const check_failure *a, const check_failure *b) {
  return a->position != b->position ? a->position < b->position : a->check < b->check;
}

typedef struct {
  const schedule *schedule;
  char *scratch;
  tile tile;
  const int64_t *from, *to;
  const row_totals *outside; // the chunk's, for the first row of the box; NULL if the worker keeps its own
  check_failure failure;
  // For a kernel with loops: how many steps it may still run, and how many more each tile earns it.
  int64_t patience, patience_of_a_tile;
  void *values[]; // each instruction's, for the current tile
} worker;

// The memory that a worker needs, scratch included; a multiple of 64.
size_t worker_bytes(const schedule *s);
void worker_start(worker *w, const schedule *s);

// Runs a box of the space. Given each reduction's totals for the box's rows, it leaves a chunk's totals there, and
// does no per-row work. False if it stopped inside a loop: for a failed check, an interrupt or want of patience.
bool worker_run(worker *w, const int64_t *from, const int64_t *to, const row_totals *chunk);
// Does the per-row work of a box whose chunks have been merged into these totals.
void worker_finish(worker *w, const int64_t *from, const int64_t *to, const row_totals *merged);
