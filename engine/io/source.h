// A text file's contents as UTF-8, however it was compressed and encoded.
#pragma once
#include "base/buffer.h"

// Bytes in a block that grows. Start from {0}.
typedef struct {
  char *start;
  size_t count, capacity;
} byte_list;

// Makes room for `extra` more bytes.
bool bytes_reserve(byte_list *list, size_t extra);
bool bytes_add(byte_list *list, const void *bytes, size_t count);
void bytes_free(byte_list *list);
// A copy of the bytes, which must fill the shape.
bool bytes_to_array(array *out, const byte_list *list, dtype t, int ndim, const int64_t *dims);

// The text has no byte order mark, and a zero byte follows it. Only if it `may_be_padded` can it hold others.
// Free `out` even on failure.
bool source_read(byte_list *out, const char *path, bool may_be_padded);
