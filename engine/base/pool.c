// One job at a time. Each thread starts on its own share of the indices, so that it meets the same memory from one
// job to the next, and then helps with the others' shares. The caller never waits for a worker that has not joined.
#include "base/pool.h"

#include "base/thread.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>

// The spin outlasts a cycle of the host's collector, which comes between large ops: waking costs more than such an op.
enum { SPIN_NANOSECONDS = 500000, SPINS_PER_LOOK = 64, SPINS_BEFORE_YIELDING = 4096, CACHE_LINE = 64 };

// Written by the caller that holds `busy`, while no worker is inside.
static struct {
  pool_task task;
  void *context;
  int threads;
  bool backwards; // through each share
  struct {
    _Alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t first, end;
  } shares[MAX_THREADS];
} job;

static struct {
  _Alignas(CACHE_LINE) _Atomic uint64_t ticket; // odd while a job is open, and never the same twice
  _Alignas(CACHE_LINE) atomic_int inside;       // workers that may be looking at the job
  _Alignas(CACHE_LINE) atomic_bool busy;
  int started; // under `busy`
  struct seat {
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    atomic_bool asleep;
  } seats[MAX_THREADS];
} pool;

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void take_tasks(int worker) {
  for (int i = 0; i < job.threads; i++) {
    int share = (worker + i) % job.threads;
    for (;;) {
      int64_t index = atomic_fetch_add_explicit(&job.shares[share].next, 1, memory_order_relaxed);
      if (index >= job.shares[share].end) break;
      if (job.backwards) index = job.shares[share].first + job.shares[share].end - 1 - index;
      job.task(job.context, index, worker);
    }
  }
}

// Whether the job was still open and had a place for this worker.
static bool join(int worker, uint64_t ticket) {
  pool.inside++;
  bool wanted = pool.ticket == ticket && worker < job.threads;
  if (wanted) take_tasks(worker);
  pool.inside--;
  return wanted;
}

static void sleep_unless_changed(struct seat *seat, uint64_t ticket) {
  pthread_mutex_lock(&seat->mutex);
  seat->asleep = true;
  if (pool.ticket == ticket) pthread_cond_wait(&seat->wake, &seat->mutex);
  seat->asleep = false;
  pthread_mutex_unlock(&seat->mutex);
}

static void *serve(void *place) {
  struct seat *seat = place;
  uint64_t seen = 0;
  int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
  for (unsigned spins = 1;; spins++) {
    uint64_t ticket = pool.ticket;
    if (ticket != seen && ticket % 2 && join((int)(seat - pool.seats), ticket)) {
      deadline = nanoseconds() + SPIN_NANOSECONDS;
    }
    seen = ticket;
    relax();
    if (spins % SPINS_PER_LOOK) continue;
    sched_yield(); // on a crowded machine, the caller may be waiting for this very core
    if (nanoseconds() < deadline) continue;
    sleep_unless_changed(seat, seen);
    deadline = nanoseconds() + SPIN_NANOSECONDS;
  }
  return NULL;
}

static bool start_worker(struct seat *seat) {
  pthread_mutex_init(&seat->mutex, NULL);
  pthread_cond_init(&seat->wake, NULL);
  seat->asleep = false;
  return thread_start(NULL, serve, seat, 0);
}

static void wake(struct seat *seat) {
  if (!seat->asleep) return;
  pthread_mutex_lock(&seat->mutex); // once this is ours, the worker is waiting or has seen the new ticket
  pthread_mutex_unlock(&seat->mutex);
  pthread_cond_signal(&seat->wake);
}

static void run_job(int threads, int64_t count, pool_task task, void *context) {
  while (pool.started < threads - 1 && start_worker(&pool.seats[pool.started + 1])) pool.started++;
  job.task = task;
  job.context = context;
  job.threads = threads <= pool.started ? threads : pool.started + 1;
  for (int i = 0; i < job.threads; i++) {
    job.shares[i].first = count * i / job.threads;
    atomic_store_explicit(&job.shares[i].next, job.shares[i].first, memory_order_relaxed);
    job.shares[i].end = count * (i + 1) / job.threads;
  }
  pool.ticket++;
  for (int i = 1; i < job.threads; i++) wake(&pool.seats[i]);
  take_tasks(0);
  pool.ticket++;
  for (int64_t spins = 0; pool.inside; spins++) {
    if (spins < SPINS_BEFORE_YIELDING) {
      relax();
    } else {
      sched_yield();
    }
  }
}

static void run(int threads, int64_t count, pool_task task, void *context, bool turns_round) {
  if (threads > count) threads = (int)count;
  if (threads > 1 && !atomic_exchange(&pool.busy, true)) {
    job.backwards = turns_round && !job.backwards;
    run_job(threads, count, task, context);
    pool.busy = false;
  } else {
    for (int64_t index = 0; index < count; index++) task(context, index, 0);
  }
}

void pool_run_on(int threads, int64_t count, pool_task task, void *context) {
  run(threads, count, task, context, false);
}

void pool_sweep(int threads, int64_t count, pool_task task, void *context) { run(threads, count, task, context, true); }

// A child has none of its parent's other threads: neither workers nor a caller that held the pool.
static void forget_threads(void) {
  pool.ticket += pool.ticket % 2;
  pool.inside = 0;
  pool.started = 0;
  pool.busy = false;
}

__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, forget_threads); }
