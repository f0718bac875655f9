// Chooses which of a hot program's loops and kernels become C, and has them all built at once.
// A loop is compiled whole if it can be. A kernel is left to the interpreter if code could save next to none of the
// program's time, which is what keeps a large program quick to compile.
#include "cpu/prepare.h"

#include "base/memory.h"
#include "base/settings.h"
#include "cpu/kernel_code.h"
#include "cpu/loop.h"
#include "ir/control.h"

enum {
  MOST_SOURCE = 1 << 20,
  COST_OF_INTERPRETING = 4000, // setting up a launch, in cheap operations
  LEAST_SHARE = 500,           // one part in this many of the program's work
  MOST_EFFORT = 25,            // in plain kernels: a twentieth of the work is always worth compiling
};

typedef struct {
  loop_preparer preparer;
  struct wanted_code {
    text source;
    kernel_code *kernel;
    compiled_loop *loop;
  } * list;
  int count, capacity;
  size_t source_bytes;
  double least_work;
} batch;

static struct wanted_code *next_entry(batch *b) {
  if (b->source_bytes > MOST_SOURCE || !list_reserve(b->list, b->capacity, b->count + 1)) return NULL;
  b->list[b->count] = (struct wanted_code){0};
  return &b->list[b->count++];
}

// Each gather is a loop of its own, and takes the compiler as long as a plain kernel does.
static double compiling_effort(const kernel *k) {
  int gathers = 0;
  for (const instruction *i = k->code; i < k->code + k->length; i++) gathers += i->code == K_GATHER;
  return gathers < 1 ? 1 : gathers < MOST_EFFORT ? gathers : MOST_EFFORT;
}

static void add_kernel(batch *b, step *s, double runs) {
  launch *l = &s->kernel.fused->launch;
  double saving = COST_OF_INTERPRETING + (kernel_is_one_pass(l) ? 0 : step_work(s, LIKELY_TURNS));
  bool is_worth_it = l->kernel->loops || saving * runs >= b->least_work * compiling_effort(l->kernel);
  if (l->prepared || s->device != DEVICE_CPU || !is_worth_it) return;
  struct wanted_code *entry = kernel_sums_columns(l) ? NULL : next_entry(b);
  if (!entry) return;
  l->prepared = entry->kernel = kernel_code_new(l, &entry->source);
  b->source_bytes += (size_t)entry->source.length;
}

static double turns_of(const step *s) {
  return s->kind != STEP_LOOP ? 1 : s->control.sure_turns > 1 ? s->control.sure_turns : LIKELY_TURNS;
}

// Inner loops may add entries of their own while this one is being written.
static bool add_loop(batch *b, step *s, double runs) {
  text source = {0};
  compiled_loop *c = s->control.prepared ? NULL : loop_write(&source, s, &b->preparer);
  struct wanted_code *entry = c ? next_entry(b) : NULL;
  if (!entry) {
    loop_free(c);
    text_free(&source);
    return s->control.prepared;
  }
  *entry = (struct wanted_code){source, .loop = c};
  s->control.prepared = c;
  b->source_bytes += (size_t)source.length;
  for (const outside_step *o = c->outside; o < c->outside + c->outside_count; o++) {
    if (o->step && o->step->kind == STEP_KERNEL) add_kernel(b, o->step, runs * turns_of(s) * LIKELY_TURNS);
  }
  return true;
}

static bool add_inner_loop(loop_preparer *preparer, step *s) {
  return add_loop((batch *)preparer, s, LIKELY_TURNS) && ((const compiled_loop *)s->control.prepared)->is_parallel;
}

static void add_steps(batch *b, step *steps, int count, double runs) {
  for (step *s = steps; s < steps + count && !failed(); s++) {
    if (s->kind == STEP_KERNEL) add_kernel(b, s, runs);
    if (!step_has_bodies(s) || (s->kind == STEP_LOOP && s->device == DEVICE_CPU && add_loop(b, s, runs))) continue;
    for (int k = 0; k < s->control.count; k++) {
      add_steps(b, s->control.bodies[k]->steps, s->control.bodies[k]->step_count, runs * turns_of(s));
    }
  }
}

void cpu_prepare(step *steps, int count, double seconds) {
  if (!compiler_usable()) return;
  batch b = {.preparer.inner = add_inner_loop};
  for (int i = 0; i < count; i++) b.least_work += step_work(&steps[i], LIKELY_TURNS) / LEAST_SHARE;
  add_steps(&b, steps, count, 1);
  const char **sources = mem_new(const char *, b.count + 1);
  native_code **results = mem_new(native_code *, b.count + 1);
  for (int i = 0; sources && i < b.count; i++)
    sources[i] = b.list[i].kernel || b.list[i].loop ? b.list[i].source.chars : NULL;
  if (!failed() && b.count > 0) native_build(b.count, sources, results, seconds);
  for (int i = 0; i < b.count; i++) {
    if (results && b.list[i].kernel) b.list[i].kernel->code = results[i];
    if (results && b.list[i].loop) b.list[i].loop->code = results[i];
    text_free(&b.list[i].source);
  }
  mem_free(sources);
  mem_free(results);
  mem_free(b.list);
  error_clear(); // running short of memory here only costs speed
}

void cpu_release(step *s) {
  if (s->kind == STEP_KERNEL) kernel_code_release(s->kernel.fused->launch.prepared);
  if (s->kind == STEP_LOOP) loop_free(s->control.prepared);
}
