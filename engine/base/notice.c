#include "base/notice.h"

#include "base/lock.h"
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
  char line[LONGEST_LINE];
} notice;

static notice *oldest, *newest;

static void push(const char *prefix, const char *format, va_list args) {
  notice *n = __atomic_load_n(&gauges.notices, __ATOMIC_RELAXED) < MOST_WAITING ? malloc(sizeof *n) : NULL;
  if (!n) return;
  n->next = NULL;
  size_t used = (size_t)snprintf(n->line, sizeof n->line, "%s", prefix);
  vsnprintf(n->line + used, sizeof n->line - used, format, args);
  lock(LOCK_NOTICES);
  *(oldest ? &newest->next : &oldest) = n;
  newest = n;
  gauge_move(&gauges.notices, 1);
  unlock(LOCK_NOTICES);
}

void warn_once(atomic_bool *given, const char *format, ...) {
  if (atomic_exchange(given, true)) return;
  va_list args;
  va_start(args, format);
  push("warning: ", format, args);
  va_end(args);
}

void log_event(const char *format, ...) {
  if (!settings.log) return;
  va_list args;
  va_start(args, format);
  push("", format, args);
  va_end(args);
}

void log_if(bool wanted, const char *format, ...) {
  if (!wanted) return;
  va_list args;
  va_start(args, format);
  push("", format, args);
  va_end(args);
}

const char *notice_next(void) {
  static _Thread_local char line[LONGEST_LINE];
  lock(LOCK_NOTICES);
  notice *n = oldest;
  if (n) {
    oldest = n->next;
    __atomic_sub_fetch(&gauges.notices, 1, __ATOMIC_RELAXED);
  }
  unlock(LOCK_NOTICES);
  if (!n) return NULL;
  memcpy(line, n->line, strlen(n->line) + 1);
  free(n);
  return line;
}
