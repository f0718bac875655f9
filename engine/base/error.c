#include "base/error.h"

#include "base/thread.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PER_THREAD(vg_status, current)
static _Thread_local char message[768];

int error_set(vg_status status, const char *format, ...) {
  if (*current() != VG_OK) return 0;
  *current() = status;
  va_list args;
  va_start(args, format);
  vsnprintf(message, sizeof message, format, args);
  va_end(args);
  return 0;
}

void error_prefix(const char *context) {
  char cause[sizeof message];
  memcpy(cause, message, sizeof message);
  vg_status status = *current();
  *current() = VG_OK;
  fail(status, "%s: %s", context, cause);
}

void error_append(const char *format, ...) {
  size_t length = strlen(message);
  va_list args;
  va_start(args, format);
  vsnprintf(message + length, sizeof message - length, format, args);
  va_end(args);
}

vg_status error_status(void) { return *current(); }
const char *error_message(void) { return message; }
void error_clear(void) { *current() = VG_OK; }
