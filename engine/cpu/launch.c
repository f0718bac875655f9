// Shares a launch's tiles among threads. A fold with few bands cuts each into chunks, whose totals are merged in order;
// that cut depends on the shape alone, so the result does not depend on the number of threads.
#include "cpu/launch.h"

#include "base/memory.h"
#include "base/pool.h"
#include "cpu/worker.h"

#include <string.h>

// Work is counted in cheap operations on one element.
enum {
  WORK_OF_A_THREAD = 64 << 10, // less than this does not pay for one more
  WORK_OF_A_TASK = 32 << 10,
  MOST_TASKS_PER_THREAD = 32,
  POINTS_OF_A_CHUNK = 32 << 10,
  MOST_CHUNKS = 128,        // over all bands
  SMALL_LAUNCH = 128 << 10, // points; up to here, scheduling is a good part of the time
  STACK_BYTES = 24 << 10,
  CACHE_LINE = 64,
};

typedef struct {
  const schedule *schedule;
  int threads;
  int64_t tasks, chunks; // `chunks` is for each band
  char *workers, *totals;
  size_t worker_spacing, total_spacing;
  bool started[MAX_THREADS];
} job;

static int64_t clamp(int64_t x, int64_t high) { return x < 1 ? 1 : x > high ? high : x; }

static int64_t count_chunks(const schedule *s, int64_t points) {
  // With fewer positions in a chunk, merging the totals would rival making them. It pays to stay well clear of that
  // once there are a few chunks.
  enum { FEWEST_POSITIONS = 32, AMPLE_POSITIONS = 128, FEW_CHUNKS = 8 };
  const tiling *t = &s->tiling;
  if (t->band_length == 1 || t->bands > MOST_CHUNKS / 2) return 1;
  const instruction *reduction = &s->launch->kernel->code[s->reduction];
  if (reduction->op == REDUCE_PROD && is_float(reduction->dtype)) return 1; // it goes in order: see cpu/reducers.c
  int64_t length = launch_row_length(s->launch), most = clamp(length / FEWEST_POSITIONS, FEW_CHUNKS);
  most = clamp(length / AMPLE_POSITIONS > most ? length / AMPLE_POSITIONS : most, MOST_CHUNKS / t->bands);
  return clamp(points / t->bands / POINTS_OF_A_CHUNK, clamp(most, t->band_length));
}

static void divide_work(job *j) {
  const schedule *s = j->schedule;
  int64_t points = shape_size(&s->launch->space), work = points * s->cost;
  j->chunks = count_chunks(s, points);
  j->threads = (int)clamp(work / WORK_OF_A_THREAD, clamp(settings.threads, s->tiling.bands * j->chunks));
  int64_t most_tasks = j->threads == 1 ? 1 : clamp((int64_t)j->threads * MOST_TASKS_PER_THREAD, s->tiling.bands);
  j->tasks = j->chunks > 1 ? s->tiling.bands * j->chunks : clamp(work / WORK_OF_A_TASK, most_tasks);
  j->worker_spacing = worker_bytes(s);
  j->total_spacing = j->chunks > 1 ? ((size_t)s->first.rows.count * TOTAL_BYTES + CACHE_LINE - 1) & -CACHE_LINE : 0;
}

static worker *worker_of(job *j, int thread) {
  worker *w = (worker *)(j->workers + thread * j->worker_spacing);
  if (!j->started[thread]) {
    worker_start(w, j->schedule);
    j->started[thread] = true;
  }
  return w;
}

static void run_bands(void *context, int64_t task, int thread) {
  job *j = context;
  int64_t bands = j->schedule->tiling.bands;
  worker_run_bands(worker_of(j, thread), bands * task / j->tasks, bands * (task + 1) / j->tasks);
}

static void run_chunk(void *context, int64_t task, int thread) {
  job *j = context;
  int64_t length = j->schedule->tiling.band_length, band = task / j->chunks, chunk = task % j->chunks;
  int64_t first = length * chunk / j->chunks, end = length * (chunk + 1) / j->chunks;
  worker_fold_tiles(worker_of(j, thread), band * length + first, end - first, j->totals + task * j->total_spacing);
}

static bool report_failure(job *j) {
  check_failure first = {.position = NO_FAILURE};
  for (int thread = 0; thread < j->threads; thread++) {
    if (j->started[thread] && failure_precedes(&worker_of(j, thread)->failure, &first)) {
      first = worker_of(j, thread)->failure;
    }
  }
  const launch *l = j->schedule->launch;
  return first.position == NO_FAILURE ||
         range_check_fail(&l->checks[l->kernel->code[first.instruction].slot], first.value);
}

static bool run_job(job *j, char *memory) {
  const launch *l = j->schedule->launch;
  for (int i = 0; i < l->kernel->length; i++) {
    if (l->kernel->code[i].code == K_STORE) buffer_drop_remote(l->operands[l->kernel->code[i].slot].buffer);
  }
  j->workers = memory;
  j->totals = memory + j->threads * j->worker_spacing;
  for (int thread = 0; thread < j->threads; thread++) j->started[thread] = false;
  pool_run_on(j->threads, j->tasks, j->chunks > 1 ? run_chunk : run_bands, j);
  for (int64_t band = 0; j->chunks > 1 && band < j->schedule->tiling.bands; band++) {
    char *totals = j->totals + band * j->chunks * j->total_spacing;
    worker_finish_band(worker_of(j, 0), band, totals, j->chunks, j->total_spacing);
  }
  return !l->kernel->check_count || report_failure(j);
}

bool cpu_keep_schedule(launch *l) {
  if (l->kept_schedule || l->kernel->looping || shape_size(&l->space) > SMALL_LAUNCH) return false;
  l->kept_schedule = mem_alloc(sizeof(schedule));
  if (l->kept_schedule) memset(l->kept_schedule, 0, offsetof(schedule, tiling)); // the rest is mostly never touched
  return l->kept_schedule;
}

bool cpu_launch(const launch *l) {
  schedule fresh;
  if (!(l->kept_schedule ? schedule_renew(l) : schedule_make(&fresh, l))) return false;
  job j;
  j.schedule = l->kept_schedule ? l->kept_schedule : &fresh;
  divide_work(&j);
  _Alignas(CACHE_LINE) char nearby[STACK_BYTES];
  size_t bytes = j.threads * j.worker_spacing + j.tasks * j.total_spacing;
  char *memory = bytes <= sizeof nearby ? nearby : block_alloc(bytes);
  bool passed = memory && run_job(&j, memory);
  if (memory != nearby) block_free(memory, bytes);
  return passed;
}
