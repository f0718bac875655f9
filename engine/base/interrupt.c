// The flag that a signal raises, and that loops look at between their turns.
#include "base/interrupt.h"

#include "base/error.h"

static bool requested;
static signal_handler following;
static _Thread_local bool is_shared;

static void note(int signal) {
  __atomic_store_n(&requested, true, __ATOMIC_RELAXED);
  signal_handler next = __atomic_load_n(&following, __ATOMIC_RELAXED);
  if (next) next(signal);
}

signal_handler interrupt_handler(signal_handler next) {
  __atomic_store_n(&requested, false, __ATOMIC_RELAXED);
  __atomic_store_n(&following, next, __ATOMIC_RELAXED);
  return note;
}

const bool *interrupt_flag(void) { return &requested; }

bool interrupt_check(void) { return !__atomic_load_n(&requested, __ATOMIC_RELAXED) || interrupt_report(); }

void interrupt_share(bool shared) { is_shared = shared; }

bool interrupt_report(void) {
  if (!is_shared) __atomic_store_n(&requested, false, __ATOMIC_RELAXED);
  return refuse("interrupted!");
}
