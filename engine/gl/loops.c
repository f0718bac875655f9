// Weighs a kernel's loops, and deals out fuel.
#include "gl/loops.h"

#include "gl/budget.h"
#include "gl/glsl.h"
#include "gl/storage.h"

#include <math.h>

enum {
  TURN_WORK = 64,          // each turn that the driver counts costs this, so that fuel bounds those as well
  LEAST_FUEL = 1 << 15,    // beside which pausing and resuming cost little
  MOST_SIMD_LANES = 16,    // of llvmpipe
  DIVERGENCE = 4,          // allowed for in a budget, whose own margin covers the rest of 64 lanes
  FEWEST_POINTS = 1 << 16, // worth a round of their own
};

// docs/internals/gl-maths.md lists these loops.
int instruction_turns(const instruction *i) {
  if (i->code != K_APPLY) return i->code == K_LOOP;
  if (!is_float(i->dtype)) return i->op == OP_power ? 66 : 0;
  if (i->op == OP_polygamma) return 80;
  return i->op == OP_fmod || i->op == OP_remainder || i->op == OP_floor_divide ? 86 : 0;
}

static int64_t turns_between(const kernel *k, int start, int end) {
  int64_t turns = 0;
  for (int n = start; n < end; n++) turns += instruction_turns(&k->code[n]);
  return turns;
}

// Inner loops count once, for the pass in which they find that they are over.
int64_t loop_turn_work(const kernel *k, int start, int end) {
  kernel body = kernel_describe(k->code + start, end - start);
  return kernel_point_work(&body) + TURN_WORK * turns_between(k, start, end);
}

static double most_turns(const launch *l, const instruction *loop) {
  if (loop->op == LOOP_BOUND_IS_SCALAR) return (double)larger(l->operands[loop->slot].value.int64, 0);
  return loop->op == LOOP_BOUND_IS_SLOT ? (double)loop->slot : INFINITY;
}

static void measure_between(loop_measure *m, const launch *l, int start, int end, double runs) {
  const kernel *k = l->kernel;
  if (runs > 0) m->most_work += runs * (double)loop_turn_work(k, start, end);
  m->turns_once += turns_between(k, start, end);
  for (int n = start + (k->code[start].code == K_LOOP); n < end; n++) {
    if (k->code[n].code == K_ASSIGN) m->record_words += dtype_words(k->code[n].dtype);
    if (k->code[n].code != K_LOOP) continue;
    int inner_end = kernel_matching_end(k, n);
    double turns = most_turns(l, &k->code[n]);
    measure_between(m, l, n, inner_end, runs > 0 && turns > 0 ? runs * turns : 0);
    m->count++;
    n = inner_end;
  }
}

loop_measure loops_measure(const launch *l) {
  loop_measure m = {.record_words = RECORD_HEAD_WORDS, .dtype = kernel_slowest_dtype(l->kernel)};
  measure_between(&m, l, 0, l->kernel->length, 1);
  return m;
}

// The host looks for a signal between rounds, so they stay short even where nothing watches the device.
static int64_t work_of_a_round(gpu *g, const loop_measure *m) {
  return smaller(work_budget(g, m->dtype), g->info.hardware ? INT64_MAX : INT64_C(1) << 33);
}

int64_t loops_most_points(gpu *g, const loop_measure *m) {
  return larger(work_of_a_round(g, m) / LEAST_FUEL, FEWEST_POINTS);
}

// Few points get more each, so that they need few rounds.
static int64_t work_allowed(gpu *g, const loop_measure *m, int64_t points, int64_t turns) {
  int64_t share = larger(work_of_a_round(g, m) / points, LEAST_FUEL);
  return smaller(smaller(share, invocation_budget(g, m->dtype)), turns * TURN_WORK);
}

// Groups are dispatched apart to keep to the budget, so a few rounds' worth of work needs no waiting either.
bool loops_end_at_once(gpu *g, const loop_measure *m, int64_t points) {
  enum { ROUNDS = 16 };
  return !m->count || m->most_work <= (double)work_allowed(g, m, divide_up(points, ROUNDS), abilities_of(g)->loops);
}

// Neighbouring invocations go round together. Given two loops, each may spend its fuel while all the others wait.
static bool may_diverge(const loop_measure *m) { return m->count > 1; }

int64_t loops_work(const loop_measure *m, int64_t fuel) { return fuel * (may_diverge(m) ? DIVERGENCE : 1); }

// A loop of the kernel's that llvmpipe cuts short just pauses, but one inside a remainder would give a wrong value.
int64_t loops_fuel(gpu *g, const loop_measure *m, int64_t points) {
  int64_t turns = abilities_of(g)->loops / (may_diverge(m) ? MOST_SIMD_LANES : 1) - m->turns_once;
  return larger(work_allowed(g, m, loops_work(m, points), turns), 1);
}
