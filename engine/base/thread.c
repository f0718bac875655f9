#include "base/thread.h"

#include <signal.h>

void *first_thread;

// A child's new thread could take the place of one that the fork cut off in the middle of a call.
static void after_fork(void) {
  if (!on_first_thread()) first_thread = NULL;
}

__attribute__((constructor(101))) static void note_first_thread(void) {
  first_thread = this_thread();
  pthread_atfork(NULL, NULL, after_fork);
}

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, size_t stack_bytes) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return false;
  if (!thread) pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  if (stack_bytes) pthread_attr_setstacksize(&attributes, stack_bytes);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t detached;
  bool started = pthread_create(thread ? thread : &detached, &attributes, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return started;
}
