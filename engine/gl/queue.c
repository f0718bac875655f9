// The command queue. `mutex` guards the list, the call and the flags, and is never held while a command runs.
#include "gl/queue.h"

#include "base/memory.h"
#include "base/thread.h"
#include "gl/knobs.h"

#include <time.h>

enum { MOST_WAITING = 256, MILLISECONDS_TO_CLOSE = 10000 };

bool queue_check(queue *q) {
  health found = q->lost ? CONTEXT_LOST : context_health(&q->context);
  if (found == CONTEXT_SHORT_OF_MEMORY && q->shortages < MOST_SHORTAGES) {
    q->short_periods[q->shortages++] = q->period;
  } else if (found != CONTEXT_SOUND) {
    q->lost = true;
  }
  q->period++;
  return !q->lost;
}

void queue_flush(queue *q) {
  trace_driver("flush");
  gl.Flush();
  q->unflushed = 0;
}

void queue_spend(queue *q, double share) {
  const double least = 1.0 / 1024; // the smallest command takes some microseconds
  if (share < least) share = least;
  if (q->unflushed > 0 && q->unflushed + share > 1) queue_flush(q);
  q->unflushed += share;
}

static void run_command(queue *q) {
  command *c = q->first;
  q->first = c->next;
  q->waiting--;
  pthread_mutex_unlock(&q->mutex);
  if (!q->lost) c->run(q, c);
  mem_free(c);
  pthread_mutex_lock(&q->mutex);
  if (q->first || q->call || q->lost) return;
  pthread_mutex_unlock(&q->mutex);
  queue_flush(q); // nothing more is coming, so the device should start on what it has
  pthread_mutex_lock(&q->mutex);
}

static void run_call(queue *q) {
  pthread_mutex_unlock(&q->mutex);
  trace_driver("wait");
  q->call(q, q->argument);
  pthread_mutex_lock(&q->mutex);
  q->call = NULL;
}

static void stop_context(queue *q) {
  pthread_mutex_unlock(&q->mutex);
  if (q->context.handle) gl.Finish();
  context_stop(&q->context);
  pthread_mutex_lock(&q->mutex);
  q->stopping = false;
  pthread_cond_broadcast(&q->progress);
}

static void *serve(void *argument) {
  queue *q = argument;
  pthread_mutex_lock(&q->mutex);
  // Once closed it sleeps for good. Were it to end, it would free its EGL state just as the exiting libEGL does.
  for (;;) {
    if (q->stopping) stop_context(q);
    if (q->closed || (!q->first && !q->call)) {
      pthread_cond_wait(&q->wake, &q->mutex);
      continue;
    }
    bool is_call = !q->first;
    q->busy = true;
    (is_call ? run_call : run_command)(q);
    q->busy = false;
    if (is_call || q->closed || q->waiting == MOST_WAITING / 2) pthread_cond_broadcast(&q->progress);
  }
  return NULL;
}

bool queue_start(queue *q) {
  enum { STACK_BYTES = 16 << 20 }; // shader compilers recurse deeply
  pthread_condattr_t steady;
  pthread_condattr_init(&steady);
  pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
  pthread_mutex_init(&q->mutex, NULL);
  pthread_cond_init(&q->wake, NULL);
  pthread_cond_init(&q->progress, &steady);
  pthread_condattr_destroy(&steady);
  q->period = 1;
  return thread_start(NULL, serve, q, STACK_BYTES);
}

void queue_send(queue *q, command *list) {
  pthread_mutex_lock(&q->mutex);
  while (q->waiting >= MOST_WAITING && !q->closed) pthread_cond_wait(&q->progress, &q->mutex);
  for (*(q->first ? &q->last->next : &q->first) = list; list; list = list->next) {
    q->last = list;
    q->waiting++;
  }
  pthread_mutex_unlock(&q->mutex);
  pthread_cond_signal(&q->wake);
}

static struct timespec after(int64_t milliseconds) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  int64_t nanoseconds = t.tv_nsec + milliseconds % 1000 * 1000000;
  return (struct timespec){t.tv_sec + (time_t)(milliseconds / 1000 + nanoseconds / 1000000000),
                           (long)(nanoseconds % 1000000000)};
}

// `deadline` may be NULL.
static bool call_until(queue *q, const struct timespec *deadline, void (*call)(queue *q, void *argument),
                       void *argument) {
  pthread_mutex_lock(&q->mutex);
  bool is_open = !q->closed, is_late = false;
  if (is_open) {
    q->call = call;
    q->argument = argument;
    pthread_cond_signal(&q->wake);
  }
  while (is_open && q->call && (q->busy || !q->closed) && !is_late) {
    is_late = deadline ? pthread_cond_timedwait(&q->progress, &q->mutex, deadline)
                       : pthread_cond_wait(&q->progress, &q->mutex);
  }
  bool ran = is_open && !q->call;
  if (!ran) q->lost = q->closed = true;
  pthread_mutex_unlock(&q->mutex);
  return ran;
}

bool queue_call(queue *q, void (*call)(queue *q, void *argument), void *argument) {
  return call_until(q, NULL, call, argument);
}

bool queue_call_within(queue *q, int64_t milliseconds, void (*call)(queue *q, void *argument), void *argument) {
  struct timespec deadline = after(milliseconds);
  return call_until(q, &deadline, call, argument);
}

void queue_close(queue *q) {
  struct timespec deadline = after(MILLISECONDS_TO_CLOSE); // a hung device must not hang the exit too
  pthread_mutex_lock(&q->mutex);
  if (!q->closed) {
    q->lost = q->closed = q->stopping = true;
    pthread_cond_signal(&q->wake);
    pthread_cond_broadcast(&q->progress);
    while (q->stopping && !pthread_cond_timedwait(&q->progress, &q->mutex, &deadline)) continue;
  }
  pthread_mutex_unlock(&q->mutex);
}
