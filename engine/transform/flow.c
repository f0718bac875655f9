#include "transform/flow.h"

#include "transform/replay.h"

static bool any_set(const bool *flags, int count) {
  bool any = false;
  for (int i = 0; i < count; i++) any |= flags[i];
  return any;
}

static bool passes_on(const node *n, flow kind) {
  if (kind != FLOW_TANGENT) return true;
  if (n->prim == PRIM_BITCAST) return bitcast_keeps_numbers(n);
  bool is_flat = n->prim == PRIM_APPLY && !*ops[n->op].derivative;
  return is_inexact(n->type.dtype) && n->prim != PRIM_STOP && !is_flat;
}

// Raises the flag of each output that the property reaches.
static bool flow_through(const program *p, flow kind, const bool *inputs, bool *outputs) {
  bool *flags = scratch(bool, p->nodes.count), *results = NULL;
  for (int i = 0; flags && i < p->inputs.count; i++) flags[p->inputs.items[i]->index] = inputs[i];
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    bool few[3] = {0}, *args = n->count > 3 ? scratch(bool, n->count) : few;
    if (!args) break;
    for (int k = 0; k < n->count; k++) args[k] = n->args[k]->owner && flags[n->args[k]->index];
    if (node_has_bodies(n)) {
      results = flow_through_bodies(n, kind, args);
    } else if (n->prim == PRIM_RESULT) {
      flags[i] = results && results[n->position];
    } else if (n->prim != PRIM_INPUT) {
      flags[i] = n->prim == PRIM_LANE ? kind == FLOW_BATCH : any_set(args, n->count) && passes_on(n, kind);
    }
  }
  for (int i = 0; i < p->outputs.count && !failed(); i++) {
    outputs[i] |= p->outputs.items[i]->owner && flags[p->outputs.items[i]->index];
  }
  return !failed();
}

// Lanes that stop at different times differ in every carry.
static void flow_through_loop(const node *n, flow kind, bool *args, bool *results) {
  int carries = control_results(n);
  bool count_flag = args[0], grew = true;
  args[0] = false; // the body's index never has the property
  while (grew && flow_through(n->control.bodies[0], kind, args, results)) {
    bool all = kind == FLOW_BATCH && (count_flag || args[1] || results[0]);
    grew = false;
    for (int i = 0; i < carries; i++) {
      results[i] |= args[1 + i] || all;
      grew |= results[i] && !args[1 + i] && !all;
      args[1 + i] = results[i];
    }
  }
  args[0] = count_flag;
}

bool *flow_through_bodies(const node *n, flow kind, bool *args) {
  int count = control_results(n);
  bool *results = scratch(bool, count);
  if (!results) return NULL;
  if (n->prim == PRIM_LOOP) {
    flow_through_loop(n, kind, args, results);
  } else if (n->prim == PRIM_COND && !args[0]) {
    for (int b = 0; b < n->control.count; b++) flow_through(n->control.bodies[b], kind, args + 1, results);
  } else if (n->prim == PRIM_CUSTOM && kind == FLOW_LINEAR) {
    flow_through(n->control.bodies[0], kind, args, results);
  } else {
    bool any = any_set(args, n->count);
    for (int i = 0; i < count; i++)
      results[i] = any && (kind != FLOW_TANGENT || is_inexact(control_result_type(n, i).dtype));
  }
  return failed() ? NULL : results;
}
