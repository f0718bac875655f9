#include "base/stats.h"

#include <string.h>

counters stats;
vg_gauges gauges;

int64_t gauge_held(int64_t bytes) {
  __atomic_add_fetch(&gauges.held_kib, (int)(bytes / 1024), __ATOMIC_RELAXED);
  return bytes % 1024;
}

void stat_live_bytes(int64_t change) {
  int64_t live = gauge_add(&stats.live_bytes, change), peak = gauge_read(&stats.peak_bytes);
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
    const int64_t *gauge;
  } known[] = {
#define X(field) {#field, &stats.field},
      STATS(X)
#undef X
  };
  for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
    if (strcmp(known[i].name, name) != 0) continue;
    *value = gauge_read(known[i].gauge);
    return true;
  }
  return false;
}
