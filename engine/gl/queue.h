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

enum { MOST_SHORTAGES = 64 };

struct queue {
  context context;
  atomic_bool lost; // everything on the device is gone, and commands are skipped
  // A driver may find that it is out of memory only when it runs a command, and does not say which. So time is cut into
  // periods, each ended by a queue_check, and all that was written in one with a shortage is spoiled. These change only
  // during a call.
  int64_t period, short_periods[MOST_SHORTAGES];
  int shortages;
  double unflushed; // the share of a budget that the driver has been given since it was last flushed

  pthread_mutex_t mutex;
  pthread_cond_t wake, progress;
  command *first, *last;
  int waiting;
  void (*call)(queue *q, void *argument); // runs once the commands before it have
  void *argument;
  bool busy, closed;
  bool stopping; // the context has still to be destroyed
};

// Starts the thread, with no context yet. It takes no signals, and the driver's own threads inherit that.
bool queue_start(queue *q);
// Sends a list of commands without waiting for them, unless too many are already waiting.
void queue_send(queue *q, command *list);
// Runs `call` on the thread after everything sent so far, and waits. False if the queue is closed. One at a time.
bool queue_call(queue *q, void (*call)(queue *q, void *argument), void *argument);
// The same, but if the call has not returned in time, the queue is closed and its thread is left to it.
bool queue_call_within(queue *q, int64_t milliseconds, void (*call)(queue *q, void *argument), void *argument);
// For the queue's own thread, in a call: asks the driver whether all is well, and sets `lost` if not.
bool queue_check(queue *q);
// For the queue's own thread: has the device start on what it has been given, as one job.
void queue_flush(queue *q);
// For the queue's own thread, before it gives the driver work that is `share` of a budget (gl/budget.h). Flushes first,
// if that would otherwise make one job of more than a budget.
void queue_spend(queue *q, double share);
// Drops the waiting commands, lets the device finish those that it has, destroys the context and stops the thread.
void queue_close(queue *q);
