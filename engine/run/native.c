#include "run/native.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/settings.h"
#include "cpu/compiler.h"
#include "cpu/fused.h"
#include "cpu/launch.h"
#include "run/scalar_loop.h"

#include <math.h>

// Work is in units of one instruction on one element. The compiler's time grows with a program, so one of more than
// SHORT_PROGRAM instructions must do more work in proportion, and what does not fit in MOST_SOURCE is left as it is.
enum { WORTH_COMPILING = 1 << 18, COST_OF_A_LAUNCH = 500, COST_OF_A_TURN = 100, LIKELY_TURNS = 100 };
enum { SHORT_PROGRAM = 64, MOST_SOURCE = 1 << 19 };
enum { MOST_KEPT_SCHEDULES = 32 };
enum { SETTLED = -1 }; // the heat of what has been compiled, or could not be
static const double SECONDS_A_UNIT = 3e-10;

typedef struct {
  double work, instructions;
} cost;

static cost plan_cost(const plan *p, bool has_run);

static cost turn_cost(const step *loop) {
  cost turn = plan_cost(loop->control.bodies[0], true);
  turn.work += COST_OF_A_TURN;
  return turn;
}

static void add_cost(cost *total, cost part, double runs) {
  total->work += part.work * runs;
  total->instructions += part.instructions;
}

static cost plan_cost(const plan *p, bool has_run) {
  cost total = {0};
  for (const step *s = p->steps; s < p->steps + p->step_count; s++) {
    if (s->kind == STEP_KERNEL && s->device == DEVICE_CPU) {
      double length = s->kernel.fused->kernel.length, elements = (double)shape_size(&s->kernel.fused->launch.space);
      if (s->kernel.fused->kernel.looping) elements *= has_run ? LIKELY_TURNS : 0; // at first, it judges for itself
      add_cost(&total, (cost){COST_OF_A_LAUNCH + elements * length, length}, 1);
    }
    if (s->kind == STEP_LOOP) add_cost(&total, turn_cost(s), s->control.sure_turns);
    for (int b = 0; s->kind == STEP_COND && b < s->control.count; b++) {
      add_cost(&total, plan_cost(s->control.bodies[b], has_run), 1);
    }
  }
  return total;
}

typedef struct {
  step *step;
  text source;
} job;

typedef struct {
  job *jobs;
  int count, capacity;
  size_t source_bytes;
} batch;

static void collect(batch *b, step *s) {
  if (s->code || !list_reserve(b->jobs, b->capacity, b->count + 1)) return;
  job *j = &b->jobs[b->count];
  *j = (job){s, {0}};
  if (s->kind == STEP_LOOP) s->control.heat = SETTLED;
  bool is_kernel = s->kind == STEP_KERNEL && s->device == DEVICE_CPU;
  bool written = is_kernel ? fused_source(&j->source, &s->kernel.fused->kernel)
                           : s->kind == STEP_LOOP && scalar_loop_write(&j->source, s);
  if (written && b->source_bytes + j->source.length <= MOST_SOURCE) {
    b->source_bytes += j->source.length;
    b->count++;
    return;
  }
  text_free(&j->source);
  for (int k = 0; step_has_bodies(s) && k < s->control.count; k++) {
    for (int i = 0; i < s->control.bodies[k]->step_count; i++) collect(b, &s->control.bodies[k]->steps[i]);
  }
}

// A schedule takes tens of kilobytes, so only `*left` more are kept.
static void keep_schedules(step *steps, int count, int *left) {
  for (step *s = steps; s<steps + count && * left> 0; s++) {
    for (int k = 0; step_has_bodies(s) && !native_entry(s->code) && k < s->control.count; k++) {
      keep_schedules(s->control.bodies[k]->steps, s->control.bodies[k]->step_count, left);
    }
    launch *l = s->kind == STEP_KERNEL && s->device == DEVICE_CPU ? &s->kernel.fused->launch : NULL;
    if (l && *left > 0 && cpu_keep_schedule(l)) --*left;
  }
}

static void compile_steps(step *steps, int count, cost at_hand) {
  batch b = {0};
  for (int i = 0; i < count && compiler_usable(); i++) collect(&b, &steps[i]);
  const char **sources = mem_new(const char *, b.count);
  native_code **results = mem_new(native_code *, b.count);
  for (int i = 0; sources && i < b.count; i++) sources[i] = text_string(&b.jobs[i].source);
  if (!failed() && b.count > 0) native_build(b.count, sources, results, at_hand.work * SECONDS_A_UNIT);
  for (int i = 0; i < b.count; i++) {
    step *s = b.jobs[i].step;
    s->code = results ? results[i] : NULL;
    text_free(&b.jobs[i].source);
  }
  mem_free(sources);
  mem_free(results);
  mem_free(b.jobs);
  keep_schedules(steps, count, &(int){MOST_KEPT_SCHEDULES});
  error_clear(); // running short of memory here only costs speed
}

static bool becomes_hot(double *heat, cost run) {
  *heat += run.work;
  if (*heat < WORTH_COMPILING * fmax(1, run.instructions / SHORT_PROGRAM)) return false;
  *heat = SETTLED;
  return true;
}

void native_warm(plan *p, double *heat) {
  if (*heat == SETTLED) return;
  cost run = plan_cost(p, *heat > 0);
  if (becomes_hot(heat, run)) compile_steps(p->steps, p->step_count, run);
}

void native_warm_loop(step *loop) {
  double *heat = &loop->control.heat;
  if (*heat == SETTLED) return;
  cost turn = turn_cost(loop);
  if (becomes_hot(heat, turn)) compile_steps(loop, 1, turn);
}

void native_forget(step *s) {
  native_release(s->code);
  if (s->kind == STEP_KERNEL) mem_free(s->kernel.fused->launch.kept_schedule);
  if (s->kind == STEP_LOOP) scalar_loop_free(s->control.scalar_loop);
}
