// A thread that owns a GL context, and runs the commands sent to it in order. No other thread ever touches the
// context, so a host's own stays current.
#pragma once
#include "gl/context.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct queue queue;

// The first member of a command's own record. Once it has been run, that is freed with mem_free.
typedef struct command {
  struct command *next;
  void (*run)(queue *q, struct command *self);
} command;

struct queue {
  context context;
  atomic_bool lost; // everything on the device is gone, and commands are skipped

  pthread_mutex_t mutex;
  pthread_cond_t wake, progress;
  command *first, *last;
  int waiting;
  void (*call)(queue *q, void *argument); // runs once the commands before it have
  void *argument;
  bool busy, closed;
};

// Starts the thread, with no context yet.
bool queue_start(queue *q);
// Sends a list of commands without waiting for them, unless too many are already waiting.
void queue_send(queue *q, command *list);
// Runs `call` on the thread after everything sent so far, and waits. False if the queue is closed. One at a time.
bool queue_call(queue *q, void (*call)(queue *q, void *argument), void *argument);
// For the queue's own thread: asks the driver whether all is well, and sets `lost` if not.
bool queue_check(queue *q);
// Drops the waiting commands, lets the running one finish, and stops the thread.
void queue_close(queue *q);

// Starts a thread that takes no signals: they are the host's. The driver's own threads inherit that.
bool start_quiet_thread(pthread_t *thread, void *(*run)(void *), void *argument);
