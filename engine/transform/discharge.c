// Discharge: a Ref becomes the series of values that it holds. A read is a gather from the current one and a write
// makes the next; a branch returns the Refs that it writes, and a loop carries them.
#include "transform/passes.h"
#include "transform/replay.h"

#include "ir/extent.h"

// A Ref that stays a Ref is still one in `values`, which is how the rules tell the two apart.
static bool is_discharged(const replay *r, node *ref) { return ref->type.is_ref && !replayed(r, ref)->type.is_ref; }

node *ref_value_as(node *value, dtype t) {
  if (!value || value->type.dtype == t) return value;
  return ir_bitcast(value, t, &(shape){1, {node_size(value) * dtype_size(value->type.dtype) / dtype_size(t)}});
}

node *ref_value_from(node *row, const value_type *type) { return ir_bitcast(row, type->dtype, &type->shape); }

static void discharge_access(replay *r, const node *n) {
  node **state = &r->values[n->args[0]->index];
  dtype t = (node_writes(n) ? n->args[1] : n)->type.dtype;
  node *seen = ref_value_as(node_writes(n) && t != (*state)->type.dtype ? ir_round_trip(*state) : *state, t);
  selection part = replayed_selection(r, n);
  if (node_writes(n)) part.lengths = node_extents(replayed(r, n->args[1]));
  if (n->prim == PRIM_GET || n->prim == PRIM_SWAP)
    r->values[n->index] = ir_move(ir_gather(seen, &part), n->type.device);
  if (!node_writes(n)) return;
  seen = ir_update(seen, &part, replayed(r, n->args[1]), n->prim == PRIM_ADDUPDATE ? REDUCE_SUM : REDUCE_LAST);
  *state = ref_value_from(seen, &n->args[0]->type);
}

static node **discharge_body(const program *body, node **inputs);

// The positions, among a COND's or LOOP's arguments, of the discharged Refs that it changes.
static int *find_written(const replay *r, const node *n, int *count) {
  int *written = scratch(int, n->count);
  *count = 0;
  for (int i = 1; written && i < n->count; i++) {
    if (is_discharged(r, n->args[i]) && control_effects(n, i) & ~VG_READS) written[(*count)++] = i;
  }
  return written;
}

static node **discharge_cond(const replay *r, const node *n, const int *written, int count) {
  int results = control_results(n);
  program **bodies = scratch(program *, n->control.count);
  node **outputs = scratch(node *, results + count);
  if (failed()) return NULL;
  for (int b = 0; b < n->control.count && !failed() && trace_begin(TRACE_BODY); b++) {
    node **args = replayed_args(r, n), **own = args ? discharge_body(n->control.bodies[b], args + 1) : NULL;
    for (int i = 0; own && i < results + count; i++) outputs[i] = i < results ? own[i] : args[written[i - results]];
    bodies[b] = trace_end(results + count, outputs);
  }
  return all_results(ir_cond(replayed(r, n->args[0]), n->control.count, bodies));
}

static node **discharge_loop(const replay *r, const node *n, const int *written, int count) {
  const program *body = n->control.bodies[0];
  node **args = replayed_args(r, n);
  loop_builder loop;
  if (!loop_begin(&loop)) return NULL;
  args[0] = loop.index;
  for (int i = 1; i < body->arity; i++) args[i] = loop_carry(&loop, args[i], &body->inputs.items[i]->type);
  for (int i = 0; i < count; i++) args[written[i]] = loop_carry(&loop, args[written[i]], NULL);
  node **outputs = discharge_body(body, args);
  for (int i = 0; outputs && i < body->outputs.count; i++) loop_next(&loop, outputs[i]);
  for (int i = 0; outputs && i < count; i++) loop_next(&loop, args[written[i]]);
  return loop_end(&loop, replayed(r, n->args[0]));
}

static void discharge_control(replay *r, const node *n) {
  int count, *written = find_written(r, n, &count);
  node **results = written ? (n->prim == PRIM_COND ? discharge_cond : discharge_loop)(r, n, written, count) : NULL;
  r->results[n->index] = results;
  for (int i = 0; results && i < count; i++) r->values[n->args[written[i]]->index] = results[control_results(n) + i];
}

static bool touches_refs(const node *control) {
  bool touches = false;
  for (int i = 0; i < control->count; i++) touches |= control->args[i]->type.is_ref;
  for (int b = 0; b < control->control.count; b++) touches |= control->control.bodies[b]->stateful;
  return touches;
}

static void discharge_node(replay *r, const node *n) {
  lines_follow(n);
  if (n->prim == PRIM_NEW || n->prim == PRIM_FREEZE) {
    r->values[n->index] = ir_move(replayed(r, n->args[0]), n->type.device);
  } else if (node_family(n) == FAMILY_STATEFUL && is_discharged(r, n->args[0])) {
    discharge_access(r, n);
  } else if ((n->prim == PRIM_COND || n->prim == PRIM_LOOP) && touches_refs(n)) {
    discharge_control(r, n);
  } else {
    replay_unchanged(r, n);
  }
}

// Returns the outputs, and leaves the final values of the discharged Refs in `inputs`.
static node **discharge_body(const program *body, node **inputs) {
  replay r;
  if (!replay_begin(&r, body, inputs)) return NULL;
  for (int i = 0; i < body->nodes.count && !failed(); i++) discharge_node(&r, body->nodes.items[i]);
  for (int i = 0; i < body->inputs.count; i++) inputs[i] = replayed(&r, body->inputs.items[i]);
  return replayed_outputs(&r);
}

program *program_discharge(const program *p, const bool *chosen) {
  node **inputs = scratch(node *, p->inputs.count), **outputs = scratch(node *, p->outputs.count + p->inputs.count);
  if (failed() || !trace_begin(TRACE_FUNCTION)) return NULL;
  for (int i = 0; i < p->inputs.count; i++) {
    value_type type = p->inputs.items[i]->type;
    type.is_ref &= chosen && !chosen[i];
    inputs[i] = trace_input(&type);
  }
  node **own = discharge_body(p, inputs);
  int count = 0;
  for (; own && count < p->outputs.count; count++) outputs[count] = own[count];
  for (int i = 0; own && i < p->inputs.count; i++) {
    if (p->inputs.items[i]->type.is_ref && !inputs[i]->type.is_ref) outputs[count++] = inputs[i];
  }
  return program_verified(trace_end(count, outputs));
}
