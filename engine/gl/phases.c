// Finds what each loop over a row needs, and deals out the slots for what it holds.
#include "gl/phases.h"

#include "gl/glsl.h"

enum { NEVER = INT8_MAX };

static bool is_element(const instruction *i) { return !i->per_row && i->code != K_SCALAR; }

bool phases_mark_needed(const phases *p, int phase, bool *needed) {
  const kernel *k = p->kernel;
  int storing_phase = k->form == FORM_FOLD ? 0 : p->last;
  bool any = false;
  for (int n = k->length - 1; n >= 0; n--) {
    const instruction *i = &k->code[n];
    bool effect = (i->code == K_CHECK && p->of[n] == phase) || (i->code == K_STORE && phase == storing_phase);
    needed[n] = is_element(i) && (needed[n] || effect || k->looping);
    if ((!needed[n] && !reduces_in(p, n, phase)) || is_recalled(p, n, phase)) continue;
    for (int a = 0; a < instruction_arity(i); a++) needed[i->args[a]] = true;
    any = true;
  }
  return any;
}

static void find_lifetimes(phases *p) {
  const kernel *k = p->kernel;
  for (int n = 0; n < k->length; n++) p->held[n] = (holding){.made = NEVER};
  for (int phase = 0; phase <= p->last; phase++) {
    bool needed[KERNEL_MAX_LENGTH] = {0};
    phases_mark_needed(p, phase, needed);
    for (int n = 0; n < k->length; n++) {
      if (!needed[n] || k->code[n].code == K_SPREAD || k->code[n].code == K_INDEX) continue; // those cost nothing
      if (p->held[n].made == NEVER) p->held[n].made = (int8_t)phase;
      p->held[n].last_used = (int8_t)phase;
    }
  }
}

// A point recalls before it holds, so a slot is free in the phase of its last use.
static void deal_slots(phases *p) {
  int8_t free_from[2 * KERNEL_MAX_LENGTH + 1] = {0};
  for (int phase = 0; phase < p->last; phase++) {
    for (int n = 0; n < p->kernel->length; n++) {
      if (!is_left_for_later(p, n, phase)) continue;
      int slot = 0, words = dtype_words(p->kernel->code[n].dtype);
      while (free_from[slot] > phase || free_from[slot + words - 1] > phase) slot++;
      free_from[slot] = free_from[slot + words - 1] = p->held[n].last_used;
      p->held[n].slot = (int16_t)slot;
      if (slot + words > p->slot_count) p->slot_count = slot + words;
    }
  }
}

void phases_find(phases *p, const kernel *k, bool holds) {
  p->kernel = k;
  p->holds = holds;
  p->last = p->slot_count = 0;
  for (int n = 0; n < k->length; n++) {
    const instruction *i = &k->code[n];
    p->of[n] = 0;
    for (int a = 0; a < instruction_arity(i); a++) {
      if (p->of[i->args[a]] > p->of[n]) p->of[n] = p->of[i->args[a]];
    }
    p->of[n] += i->code == K_REDUCE;
    if (p->of[n] > p->last) p->last = p->of[n];
  }
  if (!holds) return;
  find_lifetimes(p);
  deal_slots(p);
}
