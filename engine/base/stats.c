#include "base/stats.h"

#include <string.h>

counters stats;
vg_gauges gauges;

void stat_live_bytes(int64_t change) {
  int64_t live = gauge_add(&gauges.live_bytes, change), peak = gauge_read(&stats.peak_bytes);
  while (live > peak) {
    if (__atomic_compare_exchange_n(&stats.peak_bytes, &peak, live, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) break;
  }
}

bool stat_by_name(const char *name, int64_t *value) {
  static const struct {
    const char *name;
    const int64_t *gauge;
  } known[] = {{"live_bytes", &gauges.live_bytes},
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
