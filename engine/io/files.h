// What every format needs from the file system: errors that name the file, and replacing a file in one step.
#pragma once
#include "base/error.h"

// Fails with "PATH: ...". Both always return false.
bool bad_file(const char *path, const char *format, ...) PRINTF_LIKE(2);
// Fails with "cannot ACTION PATH: " and errno's meaning.
bool cannot(const char *action, const char *path);

// Says what a file that starts with these bytes is ("a zip archive ..."), or NULL if it is no format that we know.
const char *recognise_format(const char *start, size_t count);

typedef struct {
  const void *bytes;
  size_t count;
} piece;

// Afterwards the file holds all of the pieces or, on failure, what it held before. An existing file keeps its
// permissions, and a link is followed. Devices and pipes cannot be replaced, so they are written to.
bool replace_file(const char *path, const piece *pieces, int count);
