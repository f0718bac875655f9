#include "run/native.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/settings.h"
#include "cpu/compiler.h"
#include "cpu/fused.h"
#include "run/scalar_loop.h"

// In units of one instruction on one element.
enum { WORTH_COMPILING = 1 << 18, COST_OF_A_LAUNCH = 500 };
enum { SETTLED = -1 }; // the heat of what has been compiled, or could not be

static double plan_work(const plan *p);

static double step_work(const step *s) {
  if (s->kind == STEP_KERNEL && s->device == DEVICE_CPU) {
    const fused *f = s->kernel.fused;
    return COST_OF_A_LAUNCH + (double)shape_size(&f->launch.space) * f->kernel.length;
  }
  double work = 0;
  for (int b = 0; step_has_bodies(s) && b < s->control.count; b++) work += plan_work(s->control.bodies[b]);
  return s->kind == STEP_LOOP ? work * s->control.sure_turns : work;
}

static double plan_work(const plan *p) {
  double work = 0;
  for (int i = 0; i < p->step_count; i++) work += step_work(&p->steps[i]);
  return work;
}

typedef struct {
  step *step;
  text source;
} job;

typedef struct {
  job *jobs;
  int count, capacity;
} batch;

static void collect(batch *b, step *s) {
  if (s->code || !list_reserve(b->jobs, b->capacity, b->count + 1)) return;
  job *j = &b->jobs[b->count];
  *j = (job){s, {0}};
  if (s->kind == STEP_LOOP) s->control.heat = SETTLED;
  bool is_kernel = s->kind == STEP_KERNEL && s->device == DEVICE_CPU;
  if (is_kernel ? fused_source(&j->source, &s->kernel.fused->kernel)
                : s->kind == STEP_LOOP && scalar_loop_write(&j->source, s)) {
    b->count++;
    return;
  }
  text_free(&j->source);
  for (int k = 0; step_has_bodies(s) && k < s->control.count; k++) {
    for (int i = 0; i < s->control.bodies[k]->step_count; i++) collect(b, &s->control.bodies[k]->steps[i]);
  }
}

static void compile_steps(step *steps, int count) {
  batch b = {0};
  for (int i = 0; i < count && compiler_usable(); i++) collect(&b, &steps[i]);
  const char **sources = mem_new(const char *, b.count);
  native_code **results = mem_new(native_code *, b.count);
  for (int i = 0; sources && i < b.count; i++) sources[i] = text_string(&b.jobs[i].source);
  if (!failed() && b.count > 0) native_build(b.count, sources, results);
  for (int i = 0; i < b.count; i++) {
    step *s = b.jobs[i].step;
    s->code = results ? results[i] : NULL;
    if (s->kind == STEP_KERNEL) s->kernel.fused->launch.native = native_entry(s->code);
    text_free(&b.jobs[i].source);
  }
  mem_free(sources);
  mem_free(results);
  mem_free(b.jobs);
  error_clear(); // running short of memory here only costs speed
}

static bool becomes_hot(double *heat, double work) {
  *heat += work;
  if (*heat < WORTH_COMPILING) return false;
  *heat = SETTLED;
  return true;
}

void native_warm(plan *p, double *heat) {
  if (*heat != SETTLED && becomes_hot(heat, plan_work(p))) compile_steps(p->steps, p->step_count);
}

void native_warm_loop(step *loop) {
  double *heat = &loop->control.heat;
  if (*heat != SETTLED && becomes_hot(heat, plan_work(loop->control.bodies[0]))) compile_steps(loop, 1);
}

void native_forget(step *s) {
  native_release(s->code);
  if (s->kind == STEP_LOOP) scalar_loop_free(s->control.scalar_loop);
}
