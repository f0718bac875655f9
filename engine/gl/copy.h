// A buffer's copy on a GPU. It can be read, waited for and released from any thread, with no lock held.
#pragma once
#include "gl/checks.h"

typedef struct {
  remote remote;
  gpu *gpu;
  storage *storage;
  int64_t start; // where the buffer begins in the storage: 0 except in a view
  int64_t bytes;
  verdict verdict;
} copy;

static inline copy *copy_of(const buffer *b) { return (copy *)b->remote; }

// These need the GPU's lock and a buffer without a copy, and fail as storage_take does.
bool copy_create(gpu *g, buffer *b);
bool copy_upload(gpu *g, buffer *b);
