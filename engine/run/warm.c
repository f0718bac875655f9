#include "run/warm.h"

#include "ir/control.h"
#include "run/devices.h"

#include <math.h>

// The compiler's time grows with a program, so one of more than SHORT_PROGRAM instructions must do more work in
// proportion.
enum { WORTH_COMPILING = 1 << 18, SHORT_PROGRAM = 64, COST_OF_A_STEP = 2000 };
enum { SETTLED = -1 }; // the heat of what has been compiled, or could not be

// What compiled code would speed up, and how much of it there is.
typedef struct {
  double work, instructions;
} cost;

static cost steps_cost(const step *steps, int count, bool has_run);

static cost body_cost(const step *s, int body, bool has_run) {
  cost total = steps_cost(s->control.bodies[body]->steps, s->control.bodies[body]->step_count, has_run);
  total.work += COST_OF_A_STEP;
  return total;
}

static cost steps_cost(const step *steps, int count, bool has_run) {
  cost total = {0};
  for (const step *s = steps; s < steps + count; s++) {
    if (s->kind == STEP_KERNEL) { // on its first run, a kernel with loops judges for itself
      total.work += COST_OF_A_STEP + step_work(s, has_run ? LIKELY_TURNS : 0);
      total.instructions += s->kernel.fused->kernel.length;
    }
    for (int b = 0; step_has_bodies(s) && b < s->control.count; b++) {
      cost body = body_cost(s, b, has_run || s->kind == STEP_LOOP);
      total.work += body.work * s->control.sure_turns;
      total.instructions += body.instructions;
    }
  }
  return total;
}

static bool becomes_hot(double *heat, cost run) {
  *heat += run.work + 1;
  if (*heat < WORTH_COMPILING * fmax(1, run.instructions / SHORT_PROGRAM)) return false;
  *heat = SETTLED;
  return true;
}

static void settle_loops(step *steps, int count) {
  for (step *s = steps; s < steps + count; s++) {
    for (int b = 0; step_has_bodies(s) && b < s->control.count; b++) {
      s->control.heat = SETTLED;
      settle_loops(s->control.bodies[b]->steps, s->control.bodies[b]->step_count);
    }
  }
}

static void prepare_if_hot(step *steps, int count, double *heat, cost run) {
  if (!becomes_hot(heat, run)) return;
  settle_loops(steps, count);
  devices_prepare(steps, count, run.work / WORK_IN_A_SECOND);
}

void warm_plan(plan *p, double *heat) {
  if (*heat != SETTLED) prepare_if_hot(p->steps, p->step_count, heat, steps_cost(p->steps, p->step_count, *heat > 0));
}

void warm_loop(step *loop) {
  if (loop->control.heat != SETTLED) prepare_if_hot(loop, 1, &loop->control.heat, body_cost(loop, 0, true));
}
