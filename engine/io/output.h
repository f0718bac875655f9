// Replaces a file in one step: afterwards it holds all that was written or, on failure, what it held before.
// An existing file keeps its permissions, and a link is followed. Devices and pipes cannot be replaced, so they are
// written to. Once the thread has an error, from here or elsewhere, writes do nothing and the file is given up.
#pragma once
#include "base/file.h"

#include <limits.h>
#include <stdint.h>

typedef struct {
  const char *path;
  int file, folder;
  int64_t position;
  char *gathered; // small writes wait here
  size_t count;
  char target[PATH_MAX], partial[TEMPORARY_NAME_SIZE];
} output;

// Close it even if this fails.
bool output_open(output *o, const char *path);
bool output_write(output *o, const void *bytes, size_t count);
bool output_seek(output *o, int64_t position);
bool output_close(output *o);

bool replace_file(const char *path, const void *bytes, size_t count);
