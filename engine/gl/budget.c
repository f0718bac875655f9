#include "gl/budget.h"

#include "gl/knobs.h"
#include "gl/probe.h"

#include <math.h>

enum {
  CAUTIOUS_BUDGET = 1 << 28, // a Raspberry Pi 4 does about 2^32 in a second
  FLOAT64_SLOWDOWN = 16,     // beside that: GPUs on which it is 32 or 64 are many times faster to begin with
  BUDGETS_BEFORE_MEASURING = 16,
  BUDGETS_IN_A_SECOND = 64, // at the GPU's best pace, of which a shader that waits for memory gets a tenth
  LEAST_BUDGET = 1 << 20,
  INVOCATION_BUDGET = 1 << 20, // a group of them takes a large GPU milliseconds, and the smallest a tenth of a second
};
static const int64_t SOFTWARE_BUDGET = INT64_C(1) << 40; // nothing watches a software renderer

static int64_t in_dtype(int64_t budget, dtype t) { return t == VG_FLOAT64 ? budget / FLOAT64_SLOWDOWN : budget; }
static bool follows_the_pace(const gpu *g) { return g->info.hardware && !knobs.budget; }
static int64_t fixed_budget(dtype t) { return in_dtype(knobs.budget ? knobs.budget : SOFTWARE_BUDGET, t); }

int64_t work_budget(gpu *g, dtype t) {
  if (!follows_the_pace(g)) return fixed_budget(t);
  double pace = probe_known_pace(g, t);
  return pace > 0 ? (int64_t)fmin(fmax(pace / BUDGETS_IN_A_SECOND, LEAST_BUDGET), 0x1p44)
                  : in_dtype(CAUTIOUS_BUDGET, t);
}

int64_t invocation_budget(gpu *g, dtype t) {
  enum { GROUPS_IN_A_BUDGET = 8 };
  if (follows_the_pace(g)) return in_dtype(INVOCATION_BUDGET, t);
  return fixed_budget(t) / GROUPS_IN_A_BUDGET / abilities_of(g)->group;
}

void budget_expect(gpu *g, dtype t, int64_t work) {
  if (!follows_the_pace(g) || probe_known_pace(g, t) > 0) return;
  double *spent = &g->probed.budgets_spent[t == VG_FLOAT64];
  *spent += (double)work / (double)work_budget(g, t);
  if (*spent > BUDGETS_BEFORE_MEASURING) probe_pace(g, t);
}

int64_t kernel_point_work(const kernel *k) {
  enum { INSTRUCTIONS_IN_A_COST = 4, LOOKUP_WORK = 4 * ACCESS_WORK };
  int64_t work = (int64_t)k->cost * INSTRUCTIONS_IN_A_COST;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (i->per_row) continue;
    if (i->code == K_LOAD || i->code == K_STORE) work += ACCESS_WORK;
    if (i->code == K_GATHER || i->code == K_SCATTER) work += instruction_owns_operand(i) ? LOOKUP_WORK : ACCESS_WORK;
  }
  return work;
}

dtype kernel_slowest_dtype(const kernel *k) {
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (i->dtype == VG_FLOAT64) return VG_FLOAT64;
  }
  return VG_FLOAT32;
}
