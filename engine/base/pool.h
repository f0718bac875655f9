// The CPU's worker threads. They start on first use, spin briefly after each job and then sleep.
#pragma once
#include "base/settings.h"

// `worker` is 0 on the calling thread, and no two tasks of one job run with the same number at once.
// A task must not rely on the error state, which belongs to its thread.
typedef void (*pool_task)(void *context, int64_t index, int worker);

// Runs the task for every index below `count`, with worker numbers below `threads`, and returns when all are done.
// If the pool is busy, or its threads cannot start, the caller does all the work itself.
void pool_run_on(int threads, int64_t count, pool_task task, void *context);
// The same, for a pass over memory. Each thread takes its indices in the opposite order to the last job's, so that it
// starts with what its cache still holds.
void pool_sweep(int threads, int64_t count, pool_task task, void *context);

static inline void pool_run(int64_t count, pool_task task, void *context) {
  pool_run_on(settings.threads, count, task, context);
}
