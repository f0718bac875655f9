// Process-wide counters, safe to update from any thread.
#pragma once
#include "base/binding_types.h"
#include "base/thread.h"

// compiles:     kernels built from source (shaders and generated C)
// cache_hits:   kernels found already loaded; disk_hits: kernels loaded from the disk cache
// kernels:      how many are loaded now
// bytes_copied: bytes duplicated so that a write could go ahead, or a value be laid out in order
#define STATS(X)                                                                                                       \
  X(compiles)                                                                                                          \
  X(cache_hits)                                                                                                        \
  X(live_bytes)                                                                                                        \
  X(disk_hits) X(kernels) X(cpu_calls) X(gpu_calls) X(fallbacks) X(uploads) X(downloads) X(bytes_copied) X(peak_bytes)

typedef struct {
#define X(name) int64_t name;
  STATS(X)
#undef X
} counters;

// A counter is the sum of two parts. An atomic addition waits for every store before it, which in a small op costs as
// much as the work. So the first thread has a part to itself.
extern counters stats, first_thread_stats;
extern vg_gauges gauges;

static inline int64_t gauge_add(int64_t *gauge, int64_t n) { return __atomic_add_fetch(gauge, n, __ATOMIC_RELAXED); }
static inline int64_t gauge_read(const int64_t *gauge) { return __atomic_load_n(gauge, __ATOMIC_RELAXED); }

static inline void add_to_counter(int64_t *shared, int64_t *own, int64_t n) {
  if (on_first_thread()) {
    __atomic_store_n(own, gauge_read(own) + n, __ATOMIC_RELAXED);
  } else {
    gauge_add(shared, n);
  }
}
#define stat_add(name, n) add_to_counter(&stats.name, &first_thread_stats.name, n)

// Records tensor memory taken or, when negative, given back: in blocks, which count themselves as held; or elsewhere.
void stat_live_bytes(int64_t change);
void stat_foreign_bytes(int64_t change);
// Moves one of the gauges that call for housekeeping.
void gauge_move(int *gauge, int change);
// Moves the gauge `held_kib` by the whole KiB in `bytes`, and returns the bytes left over.
int64_t gauge_held(int64_t bytes);
bool stat_by_name(const char *name, int64_t *value);
