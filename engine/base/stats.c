#include "base/stats.h"

#include <stdlib.h>
#include <string.h>

counters stats, first_thread_stats;
vg_gauges gauges;

void gauge_move(int *gauge, int change) {
  __atomic_add_fetch(gauge, change, __ATOMIC_RELAXED);
  __atomic_add_fetch(&gauges.changes, 1, __ATOMIC_RELEASE);
}

int64_t gauge_held(int64_t bytes) {
  enum { WORTH_A_LOOK = 768 };
  static int announced;
  int held = __atomic_add_fetch(&gauges.held_kib, (int)(bytes / 1024), __ATOMIC_RELAXED);
  if (abs(held - __atomic_load_n(&announced, __ATOMIC_RELAXED)) >= WORTH_A_LOOK) {
    __atomic_store_n(&announced, held, __ATOMIC_RELAXED);
    __atomic_add_fetch(&gauges.changes, 1, __ATOMIC_RELEASE);
  }
  return bytes % 1024;
}

void stat_live_bytes(int64_t change) {
  stat_add(live_bytes, change);
  int64_t live = gauge_read(&stats.live_bytes) + gauge_read(&first_thread_stats.live_bytes);
  int64_t peak = gauge_read(&stats.peak_bytes);
  while (live > peak) {
    if (__atomic_compare_exchange_n(&stats.peak_bytes, &peak, live, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) break;
  }
}

void stat_foreign_bytes(int64_t change) {
  stat_live_bytes(change);
  gauge_held(change);
}

bool stat_by_name(const char *name, int64_t *value) {
  static const struct {
    const char *name;
    const int64_t *shared, *own;
  } known[] = {
#define X(field) {#field, &stats.field, &first_thread_stats.field},
      STATS(X)
#undef X
  };
  for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
    if (strcmp(known[i].name, name) != 0) continue;
    *value = gauge_read(known[i].shared) + gauge_read(known[i].own);
    return true;
  }
  return false;
}
