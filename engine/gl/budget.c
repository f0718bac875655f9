#include "gl/budget.h"

#include "gl/knobs.h"

enum {
  CAUTIOUS_BUDGET = 1 << 30, // a Raspberry Pi 4 does about 2^32 in a second
  FLOAT64_SLOWDOWN = 16,     // beside that: GPUs on which it is 32 or 64 are many times faster to begin with
  GROUPS_IN_A_BUDGET = 8,
};
static const int64_t SOFTWARE_BUDGET = INT64_C(1) << 40; // nothing watches a software renderer

int64_t work_budget(gpu *g, dtype t) {
  int64_t budget = knobs.budget ? knobs.budget : g->info.hardware ? CAUTIOUS_BUDGET : SOFTWARE_BUDGET;
  return t == VG_FLOAT64 ? budget / FLOAT64_SLOWDOWN : budget;
}

int64_t invocation_budget(gpu *g, dtype t) { return work_budget(g, t) / GROUPS_IN_A_BUDGET / abilities_of(g)->group; }

int64_t kernel_point_work(const kernel *k) {
  enum { INSTRUCTIONS_IN_A_COST = 4 };
  int64_t work = (int64_t)k->cost * INSTRUCTIONS_IN_A_COST;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (!i->per_row && (i->code == K_LOAD || i->code == K_GATHER || instruction_writes(i))) work += ACCESS_WORK;
  }
  return work;
}

dtype kernel_slowest_dtype(const kernel *k) {
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (i->dtype == VG_FLOAT64) return VG_FLOAT64;
  }
  return VG_FLOAT32;
}
