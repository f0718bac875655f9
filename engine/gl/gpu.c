// Finds and starts GPUs, each only when it is first needed, and keeps them safe across fork and exit.
#include "gl/gpu.h"

#include "gl/knobs.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_GPUS = 2 * MOST_ADAPTERS, MILLISECONDS_TO_START = 30000 };

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static adapter adapters[MOST_ADAPTERS];
static int adapter_count, attempts;
static const char *load_failure, *no_driver;
static gpu *spare; // with its thread, it tries adapter after adapter until one of them works
static gpu *gpus[MOST_GPUS];
static atomic_int gpu_count;
static atomic_bool driver_touched, forked;

// The driver's threads do not exist in a child, and any of its locks may be held for ever.
static void note_fork(void) { forked = driver_touched; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

// Drivers tear themselves down at exit, and would crash under a running command.
static void close_all(void) {
  for (int i = 0; i < gpu_count && !forked; i++) queue_close(&gpus[i]->queue);
}

void gpu_close_at_exit(void) { atexit(close_all); }

static int64_t patience(void) { return knobs.hang ? knobs.hang : MILLISECONDS_TO_START; }

static void load_driver(queue *q, void *unused) {
  (void)q, (void)unused;
  load_failure = driver_load(adapters, &adapter_count);
}

static void start_context(queue *q, void *unused) {
  (void)unused;
  q->shortages = 0;
  q->lost = !context_start(&q->context);
}

bool gpu_restart(gpu *g) {
  g->generation++;
  g->shortages_seen = 0;
  g->dead = !queue_call_within(&g->queue, patience(), start_context, NULL) || g->queue.lost;
  return !g->dead;
}

static void init_lock(pthread_mutex_t *lock) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(lock, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

static bool make_spare(void) {
  if (spare) return true;
  spare = calloc(1, sizeof *spare);
  if (spare && queue_start(&spare->queue)) return true;
  free(spare);
  spare = NULL;
  return false;
}

// A driver that hangs may hold locks that every other adapter would need.
static void give_up(void) { no_driver = "the driver hung while it was starting"; }

static void find_adapters(void) {
  static bool done;
  if (done) return;
  done = true;
  if ((no_driver = knobs_read())) return;
  if (!make_spare()) {
    no_driver = "a thread could not be started";
  } else if (queue_call_within(&spare->queue, MILLISECONDS_TO_START, load_driver, NULL)) {
    no_driver = load_failure;
  } else {
    give_up();
  }
}

static void try_adapter(adapter a) {
  if (!make_spare()) return;
  context *c = &spare->queue.context;
  c->adapter = a;
  if (!gpu_restart(spare)) {
    if (spare->queue.closed) give_up();
    return;
  }
  spare->info = (device_info){.hardware = c->hardware, .has_64_bits = c->can.int64, .speed_percent = knobs.speed};
  snprintf(spare->info.description, sizeof spare->info.description, "%s", c->description);
  spare->number = gpu_count + 1;
  init_lock(&spare->lock);
  gpus[gpu_count] = spare;
  gpu_count++;
  spare = NULL;
  gpu_close_at_exit();
}

static void start_up_to(int number) {
  driver_touched = true;
  pthread_mutex_lock(&start_lock);
  find_adapters();
  int contexts_each = knobs.twins ? 2 : 1;
  while (!no_driver && gpu_count < number && attempts < adapter_count * contexts_each) {
    adapter next = adapters[attempts++ / contexts_each];
    bool duplicate = next.platform == EGL_PLATFORM_SURFACELESS && gpu_count >= contexts_each;
    if (!duplicate) try_adapter(next);
  }
  pthread_mutex_unlock(&start_lock);
}

gpu *gpu_if_started(int number) { return number >= 1 && number <= gpu_count && !forked ? gpus[number - 1] : NULL; }

gpu *gpu_get(int number, const char **why) {
  if (forked) {
    *why = "OpenGL cannot be used in a process that was forked after using it";
    return NULL;
  }
  if (number > gpu_count) start_up_to(number);
  gpu *g = gpu_if_started(number);
  if (g) return g;
  *why = no_driver;
  if (!*why) *why = gpu_count ? "there is no GPU of that number" : "no driver offers OpenGL 4.3 or OpenGL ES 3.1";
  return NULL;
}

bool gpu_lock(gpu *g) { return !forked && !pthread_mutex_lock(&g->lock); }
void gpu_unlock(gpu *g) { pthread_mutex_unlock(&g->lock); }
