// A growing string. Start from {0}. Once an append runs out of memory the rest do nothing, and text_string says so.
#pragma once
#include "base/error.h"

typedef struct {
  char *chars;
  int length, capacity;
  bool broken;
} text;

void text_add(text *t, const char *string);
void text_add_bytes(text *t, const char *bytes, size_t count);
void text_format(text *t, const char *format, ...) PRINTF_LIKE(2);
// The contents, owned by `t`; NULL if an append failed.
const char *text_string(const text *t);
void text_free(text *t);

// The shortest digits that read back as `value`, with a point whatever the locale.
typedef struct {
  char chars[32];
} number_text;
number_text show_number(double value);
