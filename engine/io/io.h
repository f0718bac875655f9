// Reading and writing files. Arrays given are row-major; arrays returned are on the host, and owned by the caller.
#pragma once
#include "base/buffer.h"
#include "base/text.h"

bool npy_load(array *out, const char *path);
bool npy_save(const char *path, const array *x);

// The public options cannot grow, since programs are compiled with their size.
typedef struct {
  vg_text_options basic;
  const char *const *missing; // more spellings of a missing value
  const int64_t *skipped;     // lines to pass over, counted from 1
  int missing_count, skipped_count;
  int64_t footer_lines;
} table_options;
// Appends the header's names to `names`, each followed by a zero byte; nothing if there is no header.
bool table_load(array *out, text *names, const char *path, const table_options *options);

typedef struct {
  const char *format, *delimiter, *newline, *header, *footer;
  bool gzip;
} print_options;
bool table_save(const char *path, const array *x, const print_options *options);

// A negative `count` is all that there are.
bool raw_load(array *out, const char *path, dtype t, int64_t count, int64_t offset);
bool raw_load_text(array *out, const char *path, dtype t, int64_t count, const char *separator);
