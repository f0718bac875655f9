// Times the work of a thread that has a profile open. With none open anywhere, a timer costs one load and two tests.
//
// Timers nest, and each is charged only for the time that no timer inside it took. A timer that is never ended leaves
// its time to the one around it. Equal timers add up in one entry, until the host takes the entries.
#pragma once
#include "base/text.h"

#include <stdatomic.h>

struct plan; // these are in device/plan.h
struct step;

typedef struct {
  double began; // 0 if it is not being timed
  double charged_before;
} timer;

typedef struct {
  const char *kind;
  text what;
  int line, device;
  int64_t calls;
  double seconds;
} profile_entry;

#define COMPILING_C "generating and building C"

extern atomic_int open_profiles;
bool thread_has_profile(void);
static inline bool profile_is_open(void) {
  return __builtin_expect(atomic_load_explicit(&open_profiles, memory_order_relaxed), 0) && thread_has_profile();
}

bool profile_open(void);
void profile_close(void);
// Stops the clock, and gives the time since it started that went to no entry. The entries last until it starts again.
double profile_pause(void);
// NULL past the last.
const profile_entry *profile_entry_at(int position);
void profile_resume(void);

timer timer_start(void);
static inline timer timer_begin(void) { return profile_is_open() ? timer_start() : (timer){0}; }

// These set no error.
void timer_end_compile(timer timed, int device, const char *what);
void timer_charge_step(timer timed, const struct step *s, const struct plan *p);
// `p` is the plan that the executor is running, and this then waits for a GPU to finish the step. It is NULL for a
// compiled loop, and for the steps that one leaves to the engine.
static inline void timer_end_step(timer timed, const struct step *s, const struct plan *p) {
  if (timed.began != 0) timer_charge_step(timed, s, p);
}
