// One started GPU: its queue, and the state that callers share under its lock.
#pragma once
#include "device/backend.h"
#include "gl/queue.h"

enum { SIZE_CLASSES = 512, PROGRAM_BUCKETS = 512, CHECK_SLOTS = 256 };

// A figure of gl/probe.h, which is 0 while it is not known.
typedef struct {
  double value;
  bool sought, measured;
} finding;

typedef struct {
  queue queue;
  device_info info;
  int number; // from 1
  pthread_mutex_t lock;
  int generation;     // counts contexts; what an earlier one held is lost
  bool dead;          // a lost context could not be replaced
  int shortages_seen; // those of the queue's that have been dealt with

  struct {
    struct storage *idle[SIZE_CLASSES]; // a list for each
    int64_t last_used[SIZE_CLASSES], uses;
    int64_t count, idle_bytes, allocated_bytes;
  } pool;
  struct {
    finding paces[2], emulation; // the second pace is float64's
    double budgets_spent[2];     // before the pace was known
  } probed;
  struct {
    struct program *buckets[PROGRAM_BUCKETS];
    int count;
  } programs;
  struct {
    struct storage *table;
    range_check slots[CHECK_SLOTS];
    int used;
    struct verdict *open;
  } checks;
} gpu;

static inline const abilities *abilities_of(const gpu *g) { return &g->queue.context.can; }

// Starts GPU `number` if need be. NULL when it cannot be used, with the reason in `*why` and no error set.
gpu *gpu_get(int number, const char **why);
// The same, but it starts nothing.
gpu *gpu_if_started(int number);

// Takes the lock, which a thread may hold more than once. Fails in a forked child, which must not touch the driver.
bool gpu_lock(gpu *g);
void gpu_unlock(gpu *g);
// Puts the closing of every GPU ahead of all that has been set to run at exit so far, such as a driver's own clean-up.
void gpu_close_at_exit(void);
// Replaces a lost context. Whatever was made in it must have been let go.
bool gpu_restart(gpu *g);
