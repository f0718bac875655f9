// Forward mode: replays a pure program with a tangent beside each value. Tangents known to be zero stay NULL.
#include "transform/flow.h"
#include "transform/passes.h"
#include "transform/tangent.h"

// Values and their tangents.
typedef struct {
  node **values, **tangents;
} duals;

static duals after(duals all, int skipped) { return (duals){all.values + skipped, all.tangents + skipped}; }

static duals jvp_body(const program *p, duals inputs);

static bool *active_results(const node *n, duals args) {
  bool *active = scratch(bool, n->count);
  for (int i = 0; active && i < n->count; i++) active[i] = args.tangents[i];
  return active ? flow_through_bodies(n, FLOW_TANGENT, active) : NULL;
}

// A new node's results are the old ones, and then the tangents of those that are active.
static duals unpack_results(node **results, const bool *active, int count) {
  duals all = {results, results ? scratch(node *, count) : NULL};
  for (int i = 0, next = count; all.tangents && i < count; i++) all.tangents[i] = active[i] ? results[next++] : NULL;
  return all;
}

// Returns how many there are.
static int pack_outputs(node **packed, duals outputs, const bool *active, int count) {
  int total = count;
  for (int i = 0; outputs.tangents && i < count && !failed(); i++) {
    packed[i] = outputs.values[i];
    if (active[i]) packed[total++] = tangent_or_zeros(outputs.tangents[i], &packed[i]->type);
  }
  return total;
}

static duals jvp_cond(const node *n, duals args) {
  int count = control_results(n);
  const bool *active = active_results(n, args);
  program **bodies = scratch(program *, n->control.count);
  node **packed = scratch(node *, 2 * (int64_t)count);
  if (failed()) return (duals){0};
  for (int b = 0; b < n->control.count && !failed() && trace_begin(TRACE_BODY); b++) {
    bodies[b] = trace_end(pack_outputs(packed, jvp_body(n->control.bodies[b], after(args, 1)), active, count), packed);
  }
  return unpack_results(all_results(ir_cond(args.values[0], n->control.count, bodies)), active, count);
}

static duals jvp_loop(const node *n, duals args) {
  const program *body = n->control.bodies[0];
  int count = control_results(n);
  const bool *active = active_results(n, args);
  node *turns = args.values[0], **packed = scratch(node *, 2 * (int64_t)count);
  loop_builder loop;
  if (!loop_begin(&loop)) return (duals){0};
  args.values[0] = loop.index;
  for (int i = 1; i <= count; i++) args.values[i] = loop_carry(&loop, args.values[i], &body->inputs.items[i]->type);
  for (int i = 1; i <= count; i++) {
    const value_type *type = &body->inputs.items[i]->type;
    if (active[i - 1]) args.tangents[i] = loop_carry(&loop, tangent_or_zeros(args.tangents[i], type), type);
  }
  int total = pack_outputs(packed, jvp_body(body, args), active, count);
  for (int i = 0; i < total; i++) loop_next(&loop, packed[i]);
  return unpack_results(loop_end(&loop, turns), active, count);
}

// The tangents of a custom_vjp's results, as a map that can only be transposed.
static node **pullback_results(const node *n, duals args, node *const *residuals) {
  program *backward = n->control.bodies[2];
  int arity = n->control.bodies[0]->arity, results = control_results(n), count = 0;
  node **all = scratch(node *, backward->inputs.count - results + arity);
  if (!all) return NULL;
  for (int i = 0; i < backward->arity - results; i++) all[count++] = residuals[i];
  for (int i = custom_captures_start(n, 2); i < n->count; i++) all[count++] = args.values[i];
  for (int i = 0; i < arity; i++) all[count++] = args.tangents[i];
  node model = {.prim = PRIM_PULLBACK, .count = count, .control = {&backward, 1, results}};
  return all_results(node_like(&model, all));
}

static duals jvp_custom(const node *n, duals args) {
  int arity = n->control.bodies[0]->arity, count = control_results(n);
  if (n->control.count == 1)
    refuse("a function with a custom derivative was traced before it was known to need this one");
  for (int i = arity; i < custom_captures_start(n, 1); i++) {
    if (args.tangents[i])
      refuse("a function with a custom derivative captures a value being differentiated: pass it as an argument");
  }
  node **declared = scratch(node *, 2 * (int64_t)arity);
  for (int i = 0; i < arity && !failed(); i++) {
    declared[i] = args.values[i];
    declared[arity + i] = args.tangents[i] = tangent_or_zeros(args.tangents[i], &declared[i]->type);
  }
  if (failed()) return (duals){0};
  const program *rule = n->control.bodies[1];
  node **outputs = program_inline(rule, program_arguments(rule, declared, args.values + custom_captures_start(n, 1)));
  if (!outputs) return (duals){0};
  duals results = {outputs, n->control.count == 2 ? outputs + count : pullback_results(n, args, outputs + count)};
  for (int i = 0; results.tangents && i < count; i++) {
    if (!is_inexact(outputs[i]->type.dtype)) results.tangents[i] = NULL;
  }
  return results;
}

static duals duals_of(const replay *r, node *const *tangents, int count, node *const *nodes) {
  duals all = {replayed_all(r, count, nodes), scratch(node *, count)};
  for (int i = 0; all.tangents && i < count; i++) all.tangents[i] = nodes[i]->owner ? tangents[nodes[i]->index] : NULL;
  return all;
}

static duals jvp_body(const program *p, duals inputs) {
  node **tangents = scratch(node *, p->nodes.count), **result_tangents = NULL;
  replay r;
  if (!replay_begin(&r, p, inputs.values)) return (duals){0};
  for (int i = 0; i < p->inputs.count; i++) tangents[p->inputs.items[i]->index] = inputs.tangents[i];
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    lines_follow(n);
    duals args = duals_of(&r, tangents, n->count, n->args);
    bool is_active = false;
    for (int k = 0; k < n->count && !failed(); k++) is_active |= args.tangents[k] != NULL;
    if (is_active && node_has_bodies(n)) {
      duals results = (n->prim == PRIM_COND ? jvp_cond : n->prim == PRIM_LOOP ? jvp_loop : jvp_custom)(n, args);
      r.results[i] = results.values;
      result_tangents = results.tangents;
    } else if (is_active) {
      dual made = dual_of(n, args.values, args.tangents);
      r.values[i] = made.value;
      tangents[i] = made.tangent;
    } else {
      replay_unchanged(&r, n);
      if (node_has_bodies(n)) result_tangents = NULL;
      if (n->prim == PRIM_RESULT && result_tangents) tangents[i] = result_tangents[n->position];
    }
  }
  return failed() ? (duals){0} : duals_of(&r, tangents, p->outputs.count, p->outputs.items);
}

static bool has_pullback(const program *p) {
  for (int i = 0; i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    if (n->prim == PRIM_PULLBACK) return true;
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
      if (has_pullback(n->control.bodies[b])) return true;
    }
  }
  return false;
}

static program *trace_jvp(const program *p, const bool *chosen, int count, bool for_transposing) {
  int outputs = p->outputs.count;
  duals inputs = {NULL, scratch(node *, p->inputs.count)};
  node **packed = scratch(node *, outputs + count);
  bool *wanted = scratch(bool, outputs);
  if (failed() || !(inputs.values = trace_like(p, TRACE_FUNCTION))) return NULL;
  trace_current()->for_transposing = for_transposing;
  for (int i = 0; i < p->inputs.count; i++) {
    value_type type = p->inputs.items[i]->type;
    if (type.weak) type.weak = WEAK_REAL;
    if (chosen[i]) inputs.tangents[i] = trace_input(&type);
  }
  for (int i = 0; i < count; i++) wanted[i] = true;
  return trace_end(pack_outputs(packed, jvp_body(p, inputs), wanted, outputs), packed);
}

// Dead code goes before and after: what has no derivative, or no forward one, is an error only if it matters.
program *program_jvp(const program *p, const bool *chosen, int count, bool for_transposing) {
  program *masked = program_mask_ranges(p, false), *live = masked ? program_simplify(masked, false) : NULL;
  program *traced = live ? trace_jvp(live, chosen, count, for_transposing) : NULL;
  program *result = traced ? program_simplify(traced, false) : NULL;
  program_release(masked);
  program_release(live);
  program_release(traced);
  if (!result || for_transposing || !has_pullback(result)) return result;
  program_release(result);
  return refuse("forward mode (jvp, jacfwd) cannot go through a custom_vjp function: use reverse mode, or custom_jvp");
}
