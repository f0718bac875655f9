// GL buffer objects, recycled through a pool. Every call here needs the GPU's lock.
#pragma once
#include "gl/gpu.h"

// A buffer object may be larger than a storage block: shaders see it through windows.
typedef struct storage {
  command deletion; // so that letting go never needs memory
  struct storage *next_idle;
  unsigned name;
  int generation;
  int64_t written_in; // a period of the queue, or 0
  int64_t capacity;   // a multiple of 256 bytes
} storage;

static inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t round_up(int64_t a, int64_t step) { return divide_up(a, step) * step; }
static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

// Its contents are undefined. NULL when the device is full, which sets no error, or when the host is, which does.
storage *storage_take(gpu *g, int64_t bytes);
// Commands already sent may still be using it.
void storage_give_back(gpu *g, storage *s);
void storage_trim(gpu *g);
// The most bytes that wait to be used again.
int64_t storage_pool_limit(const gpu *g);
static inline bool storage_is_lost(const gpu *g, const storage *s) {
  return g->queue.lost || s->generation != g->generation;
}
// Whether the command that last wrote it may have run out of memory.
bool storage_is_spoiled(const gpu *g, const storage *s);
static inline bool storage_holds_data(const gpu *g, const storage *s) {
  return !storage_is_lost(g, s) && !storage_is_spoiled(g, s);
}

// Both are ordered after the commands already sent. They fail, setting no error, if the data is lost or spoiled.
bool storage_write(gpu *g, storage *s, const void *host, int64_t bytes);
bool storage_read(gpu *g, const storage *s, int64_t start, int64_t bytes, void *host);
