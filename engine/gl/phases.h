// The passes that a shader makes over a row.
//
// A value's phase is how many reductions, one after another, it waits for, and each phase is one loop over the row.
// A loop may compute afresh the elements that it needs, so that a row's length is not bounded by registers. Or else it
// may hold elements for later loops, in slots of one word for each element, so that each is read and computed once.
#pragma once
#include "kernel/kernel.h"

typedef struct {
  int8_t made, last_used; // phases; it is held only if the second is the later
  int16_t slot;           // the first, if it takes two
} holding;

typedef struct {
  const kernel *kernel;
  uint8_t of[LOOPING_MAX_LENGTH];
  int last;
  bool holds;
  holding held[KERNEL_MAX_LENGTH];
  int slot_count;
} phases;

// Only a rows kernel can hold.
void phases_find(phases *p, const kernel *k, bool holds);
// Marks the per-element values that a phase's loop computes or recalls. False if it has nothing to do.
bool phases_mark_needed(const phases *p, int phase, bool *needed);

static inline bool reduces_in(const phases *p, int n, int phase) {
  return p->kernel->code[n].code == K_REDUCE && p->of[n] == phase + 1;
}
// Whether a phase that needs value `n` takes it from its slot, and whether it leaves it there.
static inline bool is_recalled(const phases *p, int n, int phase) { return p->holds && p->held[n].made < phase; }
static inline bool is_left_for_later(const phases *p, int n, int phase) {
  return p->holds && p->held[n].made == phase && p->held[n].last_used > phase;
}
