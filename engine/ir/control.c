#include "ir/control.h"

#include "base/memory.h"
#include "base/settings.h"

bool node_prints(const node *n) {
  bool prints = n->prim == PRIM_PRINT;
  for (int i = 0; node_has_bodies(n) && i < n->control.count; i++) prints |= n->control.bodies[i]->prints;
  return prints;
}

static node *attach(primitive prim, const node_list *args, int count, program **bodies) {
  node model = {.prim = prim, .count = args->count, .control = {bodies, count}};
  for (int i = 0; i < count; i++) node_list_free(&bodies[i]->captures);
  return node_like(&model, args->items);
}

// Gives a branch one input for each of `shared`, in that order, where it had one for each of its own captures.
static bool take_inputs(program *body, int count, node *const *shared) {
  for (int i = 0; i < count; i++) shared[i]->mark = -1;
  for (int i = 0; i < body->captures.count; i++) body->captures.items[i]->mark = i;
  node_list inputs = {0};
  bool ok = true;
  for (int i = 0; ok && i < count; i++) {
    int own = shared[i]->mark;
    node *input = own >= 0 ? body->inputs.items[own] : node_new(PRIM_INPUT, &shared[i]->type, 0, NULL);
    ok = input && (own >= 0 || program_adopt(body, input)) && node_list_add(&inputs, input);
  }
  node_list_free(&body->inputs);
  body->inputs = inputs;
  return ok;
}

static bool join_captures(node_list *args, int count, program *const *bodies) {
  for (int b = 0; b < count; b++) {
    if (!bodies[b]) return false;
    for (int i = 0; i < bodies[b]->captures.count; i++) {
      node *n = bodies[b]->captures.items[i];
      if (n->mark > 0 && n->mark < args->count && args->items[n->mark] == n) continue;
      n->mark = args->count;
      if (!node_list_add(args, n)) return false;
    }
  }
  return true;
}

node *ir_cond(node *branch, int count, program **bodies) {
  node_list args = {0};
  bool ok = node_list_add(&args, branch) && join_captures(&args, count, bodies);
  for (int b = 0; ok && b < count; b++) ok = take_inputs(bodies[b], args.count - 1, args.items + 1);
  node *n = ok ? attach(PRIM_COND, &args, count, bodies) : NULL;
  node_list_free(&args);
  for (int b = 0; b < count; b++) program_release(bodies[b]);
  return n;
}

node *ir_loop(node *count, node *const *carries, program *body) {
  node_list args = {0};
  bool ok = body && node_list_add(&args, count);
  for (int i = 0; ok && i < body->outputs.count; i++) ok = node_list_add(&args, carries[i]);
  for (int i = 0; ok && i < body->captures.count; i++) ok = node_list_add(&args, body->captures.items[i]);
  node *n = ok ? attach(PRIM_LOOP, &args, 1, &body) : NULL;
  node_list_free(&args);
  program_release(body);
  return n;
}

value_type control_result_type(const node *control, int position) {
  program *const *bodies = control->control.bodies;
  const node_list *typed = control->prim == PRIM_LOOP ? &bodies[0]->inputs : &bodies[0]->outputs;
  value_type type = typed->items[position + (control->prim == PRIM_LOOP)]->type;
  for (int b = 1; b < control->control.count; b++) {
    const value_type *other = &bodies[b]->outputs.items[position]->type;
    if (type.device == DEVICE_CPU) type.device = other->device;
    if (other->weak != type.weak) type.weak = other->weak && type.weak ? WEAK_REAL : STRONG;
  }
  return type;
}

node *ir_result(node *control, int position) {
  if (!control) return NULL;
  value_type type = control_result_type(control, position);
  node *n = node_new(PRIM_RESULT, &type, 1, &control);
  if (n) n->position = position;
  return n;
}

node *ir_print(int64_t tag, int count, node *const *values) {
  node model = {.prim = PRIM_PRINT, .count = count, .tag = tag};
  return node_like(&model, values);
}
