#include "ir/control.h"

#include "base/memory.h"
#include "base/settings.h"

bool node_must_run(const node *n) {
  int running = n->prim == PRIM_CUSTOM ? 1 : node_has_bodies(n) ? n->control.count : 0;
  bool is_assertion = n->prim == PRIM_CHECK && (n->check.purpose == CHECK_STEPS || n->check.purpose == CHECK_PARAMETER);
  bool must = n->prim == PRIM_PRINT || is_assertion;
  for (int i = 0; i < running; i++) must |= n->control.bodies[i]->must_run;
  return must;
}

int control_effects(const node *control, int argument) {
  int effects = 0, input = argument - control_first_input(control);
  for (int b = 0; b < control->control.count; b++) effects |= control->control.bodies[b]->inputs.items[input]->effects;
  return effects;
}

int custom_captures_start(const node *custom, int body) {
  program *const *bodies = custom->control.bodies;
  int start = bodies[0]->arity;
  for (int b = 0; b < body; b++) start += bodies[b]->inputs.count - bodies[b]->arity;
  return start;
}

static bool add_all(node_list *list, int count, node *const *nodes) {
  for (int i = 0; i < count; i++) {
    if (!node_list_add(list, nodes[i])) return false;
  }
  return true;
}

// A formula that was hoisted out of a body is hoisted out of the bodies around it too.
static bool hoist_from(node_list *args, int first) {
  for (int i = first; i < args->count; i++) {
    node *hoisted = trace_hoist(args->items[i]);
    if (!hoisted) return false;
    node_retain(hoisted);
    node_release(args->items[i]);
    args->items[i] = hoisted;
  }
  return true;
}

static node *attach(primitive prim, bool ok, node_list *args, int count, program **bodies) {
  node model = {.prim = prim, .count = args->count, .control = {bodies, count}};
  node *n = ok ? node_like(&model, args->items) : NULL;
  node_list_free(args);
  for (int b = 0; b < count; b++) {
    if (bodies[b]) node_list_free(&bodies[b]->captures);
    program_release(bodies[b]);
  }
  return n;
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
  bool ok = count > 0 && node_list_add(&args, branch) && join_captures(&args, count, bodies);
  for (int b = 0; ok && b < count; b++) ok = take_inputs(bodies[b], args.count - 1, args.items + 1);
  return attach(PRIM_COND, ok && hoist_from(&args, 1), &args, count, bodies);
}

node *ir_loop(node *count, node *const *carries, program *body) {
  node_list args = {0};
  bool ok = body && node_list_add(&args, count) && add_all(&args, body->outputs.count, carries) &&
            add_all(&args, body->captures.count, body->captures.items);
  return attach(PRIM_LOOP, ok && hoist_from(&args, 1 + body->outputs.count), &args, 1, &body);
}

node *ir_custom(node *const *args, int count, program **bodies) {
  node_list all = {0};
  bool ok = bodies[0] && add_all(&all, bodies[0]->arity, args);
  for (int b = 0; ok && b < count; b++)
    ok = bodies[b] && add_all(&all, bodies[b]->captures.count, bodies[b]->captures.items);
  return attach(PRIM_CUSTOM, ok, &all, count, bodies);
}

// A PULLBACK's results are the tangents that its body's last declared inputs are the cotangents of.
int control_results(const node *control) {
  const program *body = control->control.bodies[0];
  return control->prim == PRIM_PULLBACK ? control->control.results : body->outputs.count;
}

value_type control_result_type(const node *control, int position) {
  program *const *bodies = control->control.bodies;
  if (control->prim == PRIM_LOOP) return bodies[0]->inputs.items[1 + position]->type;
  if (control->prim == PRIM_PULLBACK) {
    return bodies[0]->inputs.items[bodies[0]->arity - control->control.results + position]->type;
  }
  value_type type = bodies[0]->outputs.items[position]->type;
  for (int b = 1; control->prim == PRIM_COND && b < control->control.count; b++) {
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
