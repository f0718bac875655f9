#include "base/text.h"

#include "base/memory.h"

#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(text *t, size_t count) {
  if (!t->broken) t->broken = !list_reserve(t->chars, t->capacity, t->length + (int64_t)count + 1);
  return !t->broken;
}

void text_add_bytes(text *t, const char *bytes, size_t count) {
  if (!make_room(t, count)) return;
  memcpy(t->chars + t->length, bytes, count);
  t->length += (int)count;
  t->chars[t->length] = 0;
}

void text_add(text *t, const char *string) { text_add_bytes(t, string, strlen(string)); }

void text_format(text *t, const char *format, ...) {
  enum { USUAL = 128 };
  for (size_t room = USUAL; make_room(t, room);) {
    va_list args;
    va_start(args, format);
    int count = vsnprintf(t->chars + t->length, room + 1, format, args);
    va_end(args);
    if ((size_t)count <= room) {
      t->length += count;
      return;
    }
    room = (size_t)count;
  }
}

const char *text_string(const text *t) { return t->broken ? NULL : t->chars ? t->chars : ""; }

void text_free(text *t) {
  mem_free(t->chars);
  *t = (text){0};
}

number_text show_number(double value) {
  number_text shown = {"nan"};
  if (isnan(value)) return shown;
  for (int digits = 15; digits <= 17; digits++) {
    snprintf(shown.chars, sizeof shown.chars, "%.*g", digits, value);
    if (strtod(shown.chars, NULL) == value) break;
  }
  char *point = strchr(shown.chars, *localeconv()->decimal_point);
  if (point) *point = '.';
  return shown;
}
