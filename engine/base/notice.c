#include "base/notice.h"

#include "base/lock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/stats.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A host that never collects its warnings must not grow without bound.
enum { MOST_WAITING = 1 << 16, LONGEST_LINE = 1024 };

typedef struct notice {
  struct notice *next;
  char line[];
} notice;

typedef struct {
  notice *first, *last;
} queue;

static queue diagnostics;
static _Thread_local queue output;
static _Thread_local notice *handed_out;

static bool push(queue *q, const char *line) {
  size_t size = strlen(line) + 1;
  notice *n = malloc(sizeof *n + size);
  if (!n) return false;
  n->next = NULL;
  memcpy(n->line, line, size);
  *(q->first ? &q->last->next : &q->first) = n;
  q->last = n;
  gauge_add(&gauges.notices, 1);
  return true;
}

static notice *pop(queue *q) {
  notice *n = q->first;
  if (!n) return NULL;
  q->first = n->next;
  gauge_add(&gauges.notices, -1);
  return n;
}

static void push_diagnostic(const char *prefix, const char *format, va_list args) {
  char line[LONGEST_LINE];
  size_t used = (size_t)snprintf(line, sizeof line, "%s", prefix);
  vsnprintf(line + used, sizeof line - used, format, args);
  lock(LOCK_NOTICES);
  if (gauge_read(&gauges.notices) < MOST_WAITING) push(&diagnostics, line);
  unlock(LOCK_NOTICES);
}

void warn_once(atomic_bool *given, const char *format, ...) {
  if (atomic_exchange(given, true)) return;
  va_list args;
  va_start(args, format);
  push_diagnostic("warning: ", format, args);
  va_end(args);
}

void log_event(const char *format, ...) {
  if (!settings.log) return;
  va_list args;
  va_start(args, format);
  push_diagnostic("", format, args);
  va_end(args);
}

bool notice_output(const char *line) { return push(&output, line) || out_of_memory(strlen(line)); }

const char *notice_next(vg_notice_kind *kind) {
  free(handed_out);
  lock(LOCK_NOTICES);
  handed_out = pop(&diagnostics);
  unlock(LOCK_NOTICES);
  *kind = handed_out ? VG_DIAGNOSTIC : VG_OUTPUT;
  if (!handed_out) handed_out = pop(&output);
  return handed_out ? handed_out->line : NULL;
}
