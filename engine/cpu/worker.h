// The tile interpreter: one thread's part of a launch.
#pragma once
#include "cpu/schedule.h"

// The earliest point, in row-major order, at which a range check failed.
typedef struct {
  int64_t position; // NO_FAILURE if none has
  int instruction;
  double value;
} check_failure;
#define NO_FAILURE INT64_MAX

static inline bool failure_precedes(const check_failure *a, const check_failure *b) {
  return a->position != b->position ? a->position < b->position : a->instruction < b->instruction;
}

typedef struct {
  const schedule *schedule;
  char *scratch;
  tile tile;
  check_failure failure;
  void *values[]; // each instruction's, for the current tile
} worker;

// The memory that a worker needs, scratch included; a multiple of 64.
size_t worker_bytes(const schedule *s);
void worker_start(worker *w, const schedule *s);

// Does all the work of the bands from `first` up to `end`.
void worker_run_bands(worker *w, int64_t first, int64_t end);
// For folds whose bands are shared out. Reduces `count` tiles of one band, from the tile `first`, into `totals`.
void worker_fold_tiles(worker *w, int64_t first, int64_t count, void *totals);
// Merges a band's `count` totals, which lie `spacing` bytes apart, and does its per-row work.
void worker_finish_band(worker *w, int64_t band, char *totals, int64_t count, size_t spacing);
