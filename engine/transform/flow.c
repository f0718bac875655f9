// The property spreads along implications: "if this value has it, so does that". Each node of the bodies states its own
// once, and a fact that comes to hold raises those that it implies, so the work is linear however the carries feed one
// another.
#include "transform/flow.h"

#include "transform/replay.h"

typedef struct fact {
  bool holds;
  struct implication *implied;
  struct fact *next_raised;
} fact;

typedef struct implication {
  fact *conclusion;
  struct implication *next;
} implication;

static void establish(fact *f) {
  if (f->holds) return;
  f->holds = true;
  for (fact *raised = f; raised;) {
    const implication *i = raised->implied;
    for (raised = raised->next_raised; i; i = i->next) {
      if (i->conclusion->holds) continue;
      i->conclusion->holds = true;
      i->conclusion->next_raised = raised;
      raised = i->conclusion;
    }
  }
}

// A NULL premise never holds.
static void implies(fact *premise, fact *conclusion) {
  if (premise && premise->holds) establish(conclusion);
  implication *i = premise && !conclusion->holds ? scratch(implication, 1) : NULL;
  if (!i) return;
  *i = (implication){conclusion, premise->implied};
  premise->implied = i;
}

static fact *fact_of(fact *facts, const node *n) { return n->owner ? &facts[n->index] : NULL; }

static bool passes_on(const node *n, flow kind) {
  if (kind != FLOW_TANGENT) return true;
  if (n->prim == PRIM_BITCAST) return bitcast_keeps_numbers(n);
  bool is_flat = n->prim == PRIM_APPLY && !*ops[n->op].derivative;
  return is_inexact(n->type.dtype) && n->prim != PRIM_STOP && !is_flat;
}

static fact *link_bodies(const node *n, flow kind, fact *const *args);

static void link_body(const program *p, flow kind, fact *const *inputs, fact *outputs) {
  fact *facts = scratch(fact, p->nodes.count), *results = NULL;
  for (int i = 0; facts && i < p->inputs.count; i++) implies(inputs[i], fact_of(facts, p->inputs.items[i]));
  for (int i = 0; facts && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    if (node_has_bodies(n)) {
      fact **args = scratch(fact *, n->count);
      for (int k = 0; args && k < n->count; k++) args[k] = fact_of(facts, n->args[k]);
      if (!args || !(results = link_bodies(n, kind, args))) return;
    } else if (n->prim == PRIM_RESULT) {
      if (results) implies(&results[n->position], &facts[i]);
    } else if (n->prim == PRIM_LANE) {
      if (kind == FLOW_BATCH) establish(&facts[i]);
    } else {
      for (int k = 0; k < n->count && passes_on(n, kind); k++) implies(fact_of(facts, n->args[k]), &facts[i]);
    }
  }
  for (int i = 0; facts && i < p->outputs.count; i++) implies(fact_of(facts, p->outputs.items[i]), &outputs[i]);
}

// A carry and its result are one fact. Lanes that stop at different times differ in every carry.
static void link_loop(const node *n, flow kind, fact *const *args, fact *results, fact *every) {
  fact **inputs = scratch(fact *, n->count); // the first, the body's index, never has the property
  if (!inputs) return;
  for (int i = 1; i < n->count; i++) {
    inputs[i] = i <= control_results(n) ? &results[i - 1] : args[i];
    if (inputs[i] != args[i]) implies(args[i], inputs[i]);
  }
  link_body(n->control.bodies[0], kind, inputs, results);
  if (kind != FLOW_BATCH) return;
  implies(args[0], every);
  implies(&results[0], every);
}

static fact *link_bodies(const node *n, flow kind, fact *const *args) {
  int count = control_results(n);
  fact *results = scratch(fact, count + 1);
  if (!results) return NULL;
  fact *every = &results[count];
  for (int i = 0; i < count; i++) {
    if (kind != FLOW_TANGENT || is_inexact(control_result_type(n, i).dtype)) implies(every, &results[i]);
  }
  if (n->prim == PRIM_LOOP) {
    link_loop(n, kind, args, results, every);
  } else if (n->prim == PRIM_COND) {
    implies(args[0], every);
    for (int b = 0; b < n->control.count; b++) link_body(n->control.bodies[b], kind, args + 1, results);
  } else if (n->prim == PRIM_CUSTOM && kind == FLOW_LINEAR) {
    link_body(n->control.bodies[0], kind, args, results);
  } else {
    for (int i = 0; i < n->count; i++) implies(args[i], every);
  }
  return failed() ? NULL : results;
}

bool *flow_through_bodies(const node *n, flow kind, bool *args) {
  fact given = {.holds = true}, **facts = scratch(fact *, n->count);
  for (int i = 0; facts && i < n->count; i++) facts[i] = args[i] ? &given : NULL;
  const fact *reached = facts ? link_bodies(n, kind, facts) : NULL;
  bool *results = reached ? scratch(bool, control_results(n)) : NULL;
  for (int i = 0; results && i < control_results(n); i++) {
    results[i] = reached[i].holds;
    if (n->prim == PRIM_LOOP) args[1 + i] = results[i];
  }
  return results;
}
