// The batching pass, and its rules for branches, loops and custom derivatives. See transform/lanes.h for the terms.
#include "transform/flow.h"
#include "transform/lanes.h"
#include "transform/passes.h"

static bundle batch_body(const program *p, bundle inputs, const lanes *l);

static bundle after(bundle all, int skipped) { return (bundle){all.values + skipped, all.batched + skipped}; }

// `b` may be NULL, for true.
static node *both(node *a, node *b) { return a && b ? ir_binary(OP_logical_and, a, ir_move(b, a->type.device)) : a; }

static int updated_argument(const node *n, int result);

// The input that an output is, but for updates that spare idle lanes; -1 if there is none.
static int updated_input(const program *body, int output) {
  const node *value = body->outputs.items[output];
  const shape *wanted = &value->type.shape;
  while (value->owner && value->prim != PRIM_INPUT) {
    int argument = value->prim == PRIM_RESULT ? updated_argument(value->args[0], value->position) : -1;
    if (argument < 0 && value->prim != PRIM_RESHAPE && !spares_idle_lanes(value)) return -1;
    value = argument < 0 ? value->args[0] : value->args[0]->args[argument];
  }
  for (int i = 0; i < body->inputs.count; i++) {
    if (body->inputs.items[i] == value && shape_equal(&value->type.shape, wanted)) return i;
  }
  return -1;
}

// The same for a result of a node with bodies, and its arguments.
static int updated_argument(const node *n, int result) {
  if (n->prim == PRIM_LOOP) return updated_input(n->control.bodies[0], result) == 1 + result ? 1 + result : -1;
  int input = n->prim == PRIM_COND ? updated_input(n->control.bodies[0], result) : -1;
  for (int b = 1; input >= 0 && b < n->control.count; b++) {
    if (updated_input(n->control.bodies[b], result) != input) return -1;
  }
  return input < 0 ? -1 : 1 + input;
}

// For each result of a COND, the argument that it alone is an update of, or 0. Those arguments become batched.
static int *find_handed_on(const node *n, bundle args, const lanes *l) {
  int *argument_of = scratch(int, control_results(n));
  bool *taken = scratch(bool, n->count);
  for (int i = 0; i < control_results(n) && !failed(); i++) {
    int argument = updated_argument(n, i);
    if (argument < 0 || taken[argument]) continue;
    argument_of[i] = argument;
    args.values[argument] = as_batched(args, argument, l);
    args.batched[argument] = taken[argument] = true;
  }
  return argument_of;
}

// Work on shared values alone is done even if no lane takes the branch, and must then add nothing to a derivative.
static bundle batch_branch(const program *body, bundle args, const lanes *l) {
  bundle guarded = {scratch(node *, body->inputs.count), args.batched};
  for (int i = 0; i < body->inputs.count && !failed(); i++) {
    guarded.values[i] = args.batched[i] ? args.values[i] : guard_derivative(args.values[i], false, l);
  }
  return batch_body(body, guarded, l);
}

// Every branch runs, with the lanes that do not take it idle. What they only update, each hands on to the next.
static node **batch_divergent_cond(const node *n, bundle args, const lanes *l) {
  node **results = scratch(node *, control_results(n));
  const int *handed_on = find_handed_on(n, args, l);
  for (int b = 0; b < n->control.count && !failed(); b++) {
    node *takes = ir_with_number(OP_equal, args.values[0], b);
    lanes inside = {l->size, l->numbered, both(takes, l->active)};
    bundle own = batch_branch(n->control.bodies[b], after(args, 1), &inside);
    for (int i = 0; i < control_results(n) && !failed(); i++) {
      if (handed_on[i]) {
        results[i] = args.values[handed_on[i]] = own.values[i];
        continue;
      }
      node *result = ir_move(as_batched(own, i, l), control_result_type(n, i).device);
      node *others = b ? results[i] : ir_number(control_result_type(n, i).dtype, 0);
      results[i] = b || n->control.count == 1 ? by_lane(takes, result, others) : result; // a lone one is still checked
    }
  }
  return results;
}

static node **batch_cond(const node *n, bundle args, const bool *batched, const lanes *l) {
  if (args.batched[0]) return batch_divergent_cond(n, args, l);
  program **bodies = scratch(program *, n->control.count);
  if (!bodies) return NULL;
  for (int b = 0; b < n->control.count && !failed() && trace_begin(TRACE_BODY); b++) {
    bundle own = batch_body(n->control.bodies[b], after(args, 1), l);
    for (int i = 0; i < control_results(n) && !failed(); i++) {
      if (batched[i]) own.values[i] = as_batched(own, i, l);
    }
    bodies[b] = trace_finish(control_results(n), own.values);
  }
  return all_results(ir_cond(args.values[0], n->control.count, bodies));
}

static void batch_first_carries(const node *n, bundle args, const bool *batched, const lanes *l) {
  for (int i = 0; i < control_results(n); i++) {
    if (batched[i]) args.values[1 + i] = as_batched(args, 1 + i, l);
    args.batched[1 + i] = batched[i];
  }
}

// Turns the loop's arguments into its body's inputs.
static void enter_loop(loop_builder *loop, const node *n, bundle args, const lanes *l) {
  args.values[0] = loop->index;
  args.batched[0] = false;
  for (int i = 1; i <= control_results(n); i++) {
    value_type type = n->control.bodies[0]->inputs.items[i]->type;
    if (args.batched[i]) type = batched_type(type, l);
    args.values[i] = loop_carry(loop, args.values[i], &type);
  }
}

// The lanes take the same number of turns.
static node **batch_loop_in_step(const node *n, bundle args, const lanes *l) {
  node *turns = args.values[0];
  args.values[1] = both(args.values[1], over_lanes(l->active, REDUCE_MAX));
  loop_builder loop;
  if (!loop_begin(&loop)) return NULL;
  enter_loop(&loop, n, args, l);
  bundle next = batch_body(n->control.bodies[0], args, l);
  for (int i = 0; i < control_results(n) && !failed(); i++) {
    loop_next(&loop, args.batched[1 + i] ? as_batched(next, i, l) : next.values[i]);
  }
  return loop_end(&loop, turns);
}

// The old first carry says which lanes are still going, and a new one in front of it whether any is.
static node **batch_divergent_loop(const node *n, bundle args, const lanes *l) {
  int count = control_results(n);
  node *own_turns = args.batched[0] ? args.values[0] : NULL;
  node *turns = own_turns ? over_lanes(own_turns, REDUCE_MAX) : args.values[0];
  args.values[1] = both(both(args.values[1], ir_with_number(OP_greater, own_turns, 0)), l->active);
  node *any_going = over_lanes(args.values[1], REDUCE_MAX);
  loop_builder loop;
  if (!loop_begin(&loop)) return NULL;
  loop_carry(&loop, any_going, NULL);
  enter_loop(&loop, n, args, l);
  lanes inside = {l->size, l->numbered, args.values[1]};
  bundle next = batch_body(n->control.bodies[0], args, &inside);
  for (int i = 0; i < count && !failed(); i++) {
    if (updated_argument(n, i) >= 0) continue;
    next.values[i] = by_lane(inside.active, as_batched(next, i, l), args.values[1 + i]);
  }
  if (own_turns && !failed()) {
    next.values[0] = both(next.values[0], ir_binary(OP_less, ir_with_number(OP_add, loop.index, 1), own_turns));
  }
  if (!failed()) loop_next(&loop, over_lanes(next.values[0], REDUCE_MAX));
  for (int i = 0; i < count && !failed(); i++) loop_next(&loop, next.values[i]);
  node **results = loop_end(&loop, turns);
  return results ? results + 1 : NULL;
}

static node **batch_loop(const node *n, bundle args, const bool *batched, const lanes *l) {
  batch_first_carries(n, args, batched, l);
  return batched[0] ? batch_divergent_loop(n, args, l) : batch_loop_in_step(n, args, l);
}

static program *batch_custom_body(const node *n, int b, bundle args, bool batched, const lanes *l) {
  const program *body = n->control.bodies[b];
  bundle inputs = {scratch(node *, body->inputs.count), scratch(bool, body->inputs.count)};
  if (failed() || !trace_begin(TRACE_BODY)) return NULL;
  for (int i = 0; i < body->arity; i++) {
    value_type type = batched ? batched_type(body->inputs.items[i]->type, l) : body->inputs.items[i]->type;
    inputs.values[i] = trace_input(&type);
    inputs.batched[i] = batched;
  }
  for (int i = body->arity, source = custom_captures_start(n, b); i < body->inputs.count; i++, source++) {
    inputs.values[i] = args.values[source];
    inputs.batched[i] = args.batched[source];
  }
  bundle own = batch_body(body, inputs, l);
  for (int i = 0; batched && i < body->outputs.count && !failed(); i++) own.values[i] = as_batched(own, i, l);
  return trace_finish(body->outputs.count, own.values);
}

// If one argument is batched, all are, so that the rules' cotangents can differ from lane to lane.
static node **batch_custom(const node *n, bundle args, const lanes *l) {
  bool batched = false;
  for (int i = 0; i < n->count; i++) batched |= args.batched[i];
  program *bodies[3] = {0};
  for (int b = 0; b < n->control.count; b++) bodies[b] = batch_custom_body(n, b, args, batched, l);
  for (int i = 0; batched && i < n->control.bodies[0]->arity; i++) {
    args.values[i] = args.batched[i] ? guard_derivative(args.values[i], true, l) : as_batched(args, i, l);
  }
  return all_results(ir_custom(args.values, n->control.count, bodies));
}

static bundle batch_control(const node *n, bundle args, const lanes *l) {
  bool *flags = scratch(bool, n->count);
  for (int i = 0; flags && i < n->count; i++) flags[i] = args.batched[i];
  bool *batched = flags ? flow_through_bodies(n, FLOW_BATCH, flags) : NULL;
  if (!batched) return (bundle){0};
  if (n->prim == PRIM_COND) return (bundle){batch_cond(n, args, batched, l), batched};
  if (n->prim == PRIM_LOOP) return (bundle){batch_loop(n, args, batched, l), batched};
  return (bundle){batch_custom(n, args, l), batched};
}

static bundle bundle_of(const replay *r, const bool *batched, int count, node *const *nodes) {
  bundle all = {replayed_all(r, count, nodes), scratch(bool, count)};
  for (int i = 0; all.batched && i < count; i++) all.batched[i] = nodes[i]->owner && batched[nodes[i]->index];
  return all;
}

static bundle batch_body(const program *p, bundle inputs, const lanes *l) {
  bool *batched = scratch(bool, p->nodes.count);
  bundle results = {0}; // of the latest node with bodies, which its RESULTs follow
  replay r;
  if (failed() || !replay_begin(&r, p, inputs.values)) return results;
  for (int i = 0; i < p->inputs.count; i++) batched[p->inputs.items[i]->index] = inputs.batched[i];
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    lines_follow(n);
    bundle args = bundle_of(&r, batched, n->count, n->args);
    if (n->prim == PRIM_INPUT || failed()) continue;
    if (node_has_bodies(n)) {
      results = batch_control(n, args, l);
    } else if (n->prim == PRIM_RESULT && results.values) {
      r.values[i] = results.values[n->position];
      batched[i] = results.batched[n->position];
    } else {
      r.values[i] = batch_primitive(n, args, l, &batched[i]);
    }
  }
  return failed() ? (bundle){0} : bundle_of(&r, batched, p->outputs.count, p->outputs.items);
}

static program *trace_batched(const program *p, const bool *mapped, const lanes *l) {
  int count = p->inputs.count;
  bundle inputs = {scratch(node *, count), scratch(bool, count)};
  if (failed() || !trace_begin(TRACE_FUNCTION)) return NULL;
  for (int i = 0; i < count; i++) {
    value_type type = mapped[i] ? batched_type(p->inputs.items[i]->type, l) : p->inputs.items[i]->type;
    inputs.values[i] = trace_input(&type);
    inputs.batched[i] = mapped[i];
  }
  bundle outputs = batch_body(p, inputs, l);
  for (int i = 0; outputs.values && i < p->outputs.count && !failed(); i++) {
    if (mapped[count + i]) {
      outputs.values[i] = as_batched(outputs, i, l);
    } else if (outputs.batched[i]) {
      refuse("result %d differs from lane to lane, so it needs an axis in out_axes, not false", i + 1);
    }
  }
  return trace_finish(p->outputs.count, outputs.values);
}

program *program_vmap(const program *p, const bool *mapped, int64_t size) {
  bool *none = scratch(bool, p->inputs.count);
  program *pure = none ? program_discharge(p, none) : NULL; // Refs made inside become values, and batch as those do
  program *source = pure ? program_mask_ranges(pure, false) : NULL;
  lanes all = {.size = size, .numbered = mapped[p->inputs.count + p->outputs.count]};
  program *result = source ? trace_batched(source, mapped, &all) : NULL;
  program_release(pure);
  program_release(source);
  return program_verified(result);
}
