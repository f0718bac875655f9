// The command queue. `mutex` guards the list, the call and the flags, and is never held while a command runs.
#include "gl/queue.h"

#include "base/memory.h"
#include "base/thread.h"

#include <time.h>

enum { MOST_WAITING = 256, SECONDS_TO_CLOSE = 10 };

bool queue_check(queue *q) {
  if (!q->lost && !context_is_sound(&q->context)) q->lost = true;
  return !q->lost;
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
  gl.Flush(); // nothing more is coming, so the device should start on what it has
  pthread_mutex_lock(&q->mutex);
}

static void run_call(queue *q) {
  pthread_mutex_unlock(&q->mutex);
  q->call(q, q->argument);
  pthread_mutex_lock(&q->mutex);
  q->call = NULL;
}

static void *serve(void *argument) {
  queue *q = argument;
  pthread_mutex_lock(&q->mutex);
  // Once closed it sleeps for good. Were it to end, it would free its EGL state just as the exiting libEGL does.
  for (;;) {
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

bool start_quiet_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
  enum { STACK_BYTES = 16 << 20 }; // shader compilers recurse deeply
  return thread_start(thread, run, argument, STACK_BYTES);
}

bool queue_start(queue *q) {
  pthread_mutex_init(&q->mutex, NULL);
  pthread_cond_init(&q->wake, NULL);
  pthread_cond_init(&q->progress, NULL);
  pthread_t thread;
  if (!start_quiet_thread(&thread, serve, q)) return false;
  pthread_detach(thread);
  return true;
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

bool queue_call(queue *q, void (*call)(queue *q, void *argument), void *argument) {
  pthread_mutex_lock(&q->mutex);
  q->call = call;
  q->argument = argument;
  pthread_cond_signal(&q->wake);
  while (q->call && (q->busy || !q->closed)) pthread_cond_wait(&q->progress, &q->mutex);
  bool ran = !q->call;
  pthread_mutex_unlock(&q->mutex);
  return ran;
}

void queue_close(queue *q) {
  struct timespec deadline; // a hung device must not hang the exit too
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += SECONDS_TO_CLOSE;
  pthread_mutex_lock(&q->mutex);
  q->closed = true;
  q->lost = true;
  pthread_cond_broadcast(&q->progress);
  while (q->busy && !pthread_cond_timedwait(&q->progress, &q->mutex, &deadline)) continue;
  pthread_mutex_unlock(&q->mutex);
}
