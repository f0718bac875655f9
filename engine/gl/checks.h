// Range checks without a read-back for each dispatch. Every call here needs the GPU's lock.
//
// Each check of a launch gets a slot in a table on the device, where a shader records a bad value. Each copy of a
// buffer carries a verdict: the slots that its contents depend on. The table is read only when such a copy is, or
// when the slots run out; that settles every verdict and frees the slots.
#pragma once
#include "gl/storage.h"

typedef struct verdict {
  uint64_t slots[CHECK_SLOTS / 64]; // checks not yet read
  bool failed;
  range_check check; // the one that failed,
  double value;      // and on what
  struct verdict *next, **link;
} verdict;

// The table, made if need be. NULL as for storage_take.
const storage *checks_table(gpu *g);
// Takes a run of slots, and adds them to `v`. Returns the first, or -1 if there can be no room.
int checks_reserve(gpu *g, const range_check *checks, int count, verdict *v);
// For a lost context.
void checks_forget(gpu *g);

// Makes `v` depend on all that `source` does.
void verdict_include(gpu *g, verdict *v, const verdict *source);
// A verdict must be cleared before its memory goes.
void verdict_clear(verdict *v);
// Reads the table if `v` depends on it. False if the context is lost.
bool verdict_settle(gpu *g, verdict *v);
