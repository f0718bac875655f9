#include "device/profile.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/settings.h"
#include "device/plan.h"
#include "ir/routine.h"

#include <string.h>

enum { BUCKETS = 1024, MOST_OPS_NAMED = 6 };

typedef struct {
  profile_entry entry;
  int bucket, next; // a link is a position plus one
} chained_entry;

typedef struct {
  chained_entry *entries;
  int count, capacity, buckets[BUCKETS];
  double charged; // so far: to entries, and to the profile's own work
  timer outermost;
  text what;
} profile;

atomic_int open_profiles;
static _Thread_local profile *current;

bool thread_has_profile(void) { return current; }
timer timer_start(void) { return (timer){clock_seconds(), current->charged}; }
static double own_seconds(timer timed) {
  return clock_seconds() - timed.began - (current->charged - timed.charged_before);
}

bool profile_open(void) {
  if (current) return refuse("a profile is already open");
  if (!(current = mem_new(profile, 1))) return false;
  open_profiles++;
  profile_resume();
  return true;
}

void profile_close(void) {
  if (!current) return;
  profile_resume();
  text_free(&current->what);
  mem_free(current->entries);
  mem_free(current);
  current = NULL;
  open_profiles--;
}

double profile_pause(void) { return current ? own_seconds(current->outermost) : 0; }

const profile_entry *profile_entry_at(int position) {
  return current && position >= 0 && position < current->count ? &current->entries[position].entry : NULL;
}

void profile_resume(void) {
  if (!current) return;
  while (current->count > 0) {
    chained_entry *e = &current->entries[--current->count];
    current->buckets[e->bucket] = 0;
    text_free(&e->entry.what);
  }
  current->outermost = timer_start();
}

// NULL if there is no memory for a new one.
static profile_entry *entry_for(const char *kind, const char *what, int line, int device) {
  profile *p = current;
  int bucket = (int)(hash_bytes((uint64_t)line, what, strlen(what)) % BUCKETS);
  for (int link = p->buckets[bucket]; link; link = p->entries[link - 1].next) {
    profile_entry *e = &p->entries[link - 1].entry;
    if (e->line == line && e->device == device && !strcmp(e->kind, kind) && !strcmp(e->what.chars, what)) return e;
  }
  profile_entry added = {kind, .line = line, .device = device};
  text_add(&added.what, what);
  if (!text_string(&added.what) || !list_reserve(p->entries, p->capacity, p->count + 1)) {
    text_free(&added.what);
    return NULL;
  }
  p->entries[p->count] = (chained_entry){added, bucket, p->buckets[bucket]};
  p->buckets[bucket] = ++p->count;
  return &p->entries[p->count - 1].entry;
}

// The time taken since `seconds` was read is the profile's own, and is kept out of the timers around this one too.
static void charge(timer timed, profile_entry *e, double seconds) {
  if (e) e->calls++, e->seconds += seconds;
  error_clear();
  current->charged += own_seconds(timed);
}

void timer_end_compile(timer timed, int device, const char *what) {
  if (timed.began == 0 || failed()) return;
  double seconds = own_seconds(timed);
  charge(timed, entry_for("compile", what, 0, device), seconds);
}

// ---- What a step is called ----

static const char *name_of_work(const instruction *i) {
  switch (i->code) {
  case K_APPLY: return ops[i->op].name;
  case K_REDUCE: return reducer_names[i->op == REDUCE_QUICK_SUM ? REDUCE_SUM : i->op];
  case K_CAST: return "cast";
  case K_GATHER: return "gather";
  case K_SCATTER: return "scatter";
  case K_LOOP: return "loop";
  default: return NULL;
  }
}

static void name_kernel(text *out, const kernel *k) {
  const char *named[MOST_OPS_NAMED];
  int count = 0;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    const char *name = name_of_work(i);
    for (int n = 0; n < count && name; n++) name = strcmp(named[n], name) ? name : NULL;
    if (!name) continue;
    text_format(out, "%s%s", count ? ", " : "", count < MOST_OPS_NAMED ? name : "...");
    if (count == MOST_OPS_NAMED) return;
    named[count++] = name;
  }
  if (count == 0) text_add(out, "copy");
}

// Adds what the step does, and returns its kind. NULL for a step that has no work to speak of.
static const char *name_step(text *out, const step *s, bool is_compiled_loop) {
  switch (s->kind) {
  case STEP_KERNEL: name_kernel(out, &s->kernel.fused->kernel); return "kernel";
  case STEP_CLAIM:
  case STEP_ALIGN: text_add(out, "copy if shared or out of order"); return "copy";
  case STEP_SCATTER: text_add(out, "scatter"); return "kernel";
  case STEP_CUMULATE: text_format(out, "running %s", reducer_names[s->combine.how]); return "routine";
  case STEP_MATMUL: text_add(out, "matmul"); return "routine";
  case STEP_ROUTINE: text_add(out, s->call->routine->name); return "routine";
  case STEP_LOOP: text_add(out, is_compiled_loop ? "compiled loop" : "loop, between its steps"); return "loop";
  default: return NULL;
  }
}

// Waits for a GPU, and says where the work was really done. A failure there is reported when the result is read.
static int finish_step(const step *s, const plan *p) {
  if (s->device == DEVICE_CPU || !p || s->kind == STEP_LOOP || s->result_count == 0) return s->device;
  const buffer *b = p->slots[s->results[0]->slot].value.buffer;
  if (b->remote) b->remote->calls->wait(b->remote);
  error_clear();
  return b->remote ? s->device : DEVICE_CPU;
}

void timer_charge_step(timer timed, const step *s, const plan *p) {
  int device = finish_step(s, p);
  double seconds = own_seconds(timed);
  text *what = &current->what;
  what->length = 0;
  const char *kind = name_step(what, s, !p);
  if (!kind) return;
  for (int i = 0; s->kind != STEP_LOOP && i < s->result_count; i++) {
    const place *result = s->results[i];
    text_format(what, "%s%s%s", i ? ", " : " -> ", dtype_name(result->dtype),
                result->shape.ndim ? show_shape(&result->shape).chars : "");
  }
  charge(timed, text_string(what) ? entry_for(kind, what->chars, s->source->node->line, device) : NULL, seconds);
}
