// Batching: a value that differs from lane to lane gains a first axis, and the rest stay as they are.
//
// Where lanes disagree about a branch or about when a loop ends, all of them do the work and each keeps what is its
// own. `active` then says which lanes are really there, so that the others fail no check and change no Ref.
#include "transform/flow.h"
#include "transform/passes.h"
#include "transform/replay.h"

// Values, and whether each has the lanes' axis.
typedef struct {
  node **values;
  bool *batched;
} bundle;

typedef struct {
  int64_t size;
  node *active; // a bool for each lane; NULL when all are
} lanes;

static bundle after(bundle all, int skipped) { return (bundle){all.values + skipped, all.batched + skipped}; }

static bool add_lanes(shape *s, int64_t size) {
  if (s->ndim == MAX_DIMS) return refuse("with the mapped axis a value would have more than %d dimensions", MAX_DIMS);
  for (int d = s->ndim++; d > 0; d--) s->dims[d] = s->dims[d - 1];
  s->dims[0] = size;
  return shape_valid(s);
}

static value_type batched_type(value_type type, const lanes *l) {
  type.weak = STRONG;
  add_lanes(&type.shape, l->size);
  return type;
}

static node *as_batched(bundle b, int i, const lanes *l) {
  node *value = failed() ? NULL : b.values[i];
  if (!value || b.batched[i]) return value;
  shape s = value->type.shape;
  return add_lanes(&s, l->size) ? ir_broadcast(value, &s) : NULL;
}

// One value for each lane, shaped to broadcast against a batched value of `ndim` dimensions.
static node *column(node *per_lane, int ndim) {
  shape s = {.ndim = ndim};
  for (int d = 0; per_lane && d < ndim; d++) s.dims[d] = d ? 1 : per_lane->type.shape.dims[0];
  return ir_reshape(per_lane, &s);
}

static node *by_lane(node *chosen, node *yes, node *no) {
  return yes ? ir_apply(OP_where, column(chosen, yes->type.shape.ndim), yes, no) : NULL;
}

static node *both(node *a, node *b) { return b ? ir_binary(OP_logical_and, a, b) : a; }

static node *over_lanes(node *x, reducer how) {
  if (!x) return NULL;
  shape rest = {.ndim = x->type.shape.ndim - 1};
  for (int d = 0; d < rest.ndim; d++) rest.dims[d] = x->type.shape.dims[d + 1];
  return ir_reshape(ir_reduce(x, 1, how), &rest);
}

// `lane_stride` is how far apart the lanes lie in the target.
static selection batch_window(const node *n, bundle args, int64_t lane_stride, const lanes *l) {
  selection part = selection_of(n);
  int last = n->count - 1;
  if (!add_lanes(&part.shape, l->size)) return part;
  for (int d = part.shape.ndim - 1; d > 0; d--) part.layout.strides[d] = part.layout.strides[d - 1];
  part.layout.strides[0] = lane_stride;
  part.repeats |= lane_stride == 0;
  if (!part.offsets) return part;
  bool is_single = part.offsets->type.shape.ndim == 0;
  part.offsets = is_single && args.batched[last] ? column(args.values[last], part.shape.ndim) : args.values[last];
  if (!is_single || args.batched[last]) part.offsets = ir_broadcast(part.offsets, &part.shape);
  return part;
}

// Against one shared matrix, the lanes are just more rows or columns of a single product.
static node *batch_matmul(const node *n, bundle args, const lanes *l) {
  const shape *a = &n->args[0]->type.shape, *b = &n->args[1]->type.shape;
  if (a->ndim > 2 || (args.batched[0] && args.batched[1]))
    return ir_matmul(as_batched(args, 0, l), as_batched(args, 1, l));
  int64_t m = a->dims[0], k = a->dims[1], columns = b->dims[1];
  if (args.batched[0]) {
    node *rows = ir_matmul(ir_reshape(args.values[0], &(shape){2, {l->size * m, k}}), args.values[1]);
    return ir_reshape(rows, &(shape){3, {l->size, m, columns}});
  }
  static const int swapped[] = {1, 0}, last_two_swapped[] = {0, 2, 1};
  node *rows = ir_reshape(ir_permute(args.values[1], last_two_swapped), &(shape){2, {l->size * columns, k}});
  rows = ir_matmul(rows, ir_permute(args.values[0], swapped));
  return ir_permute(ir_reshape(rows, &(shape){3, {l->size, columns, m}}), last_two_swapped);
}

// Most primitives are the same with one more axis in front.
static node *batch_plainly(const node *n, bundle args, const lanes *l) {
  node model = *n, *batched[3];
  model.type = batched_type(n->type, l);
  for (int i = 0; i < n->count; i++) batched[i] = as_batched(args, i, l);
  if (failed()) return NULL;
  if (n->prim == PRIM_REDUCE) model.axes <<= 1;
  if (n->prim == PRIM_CUMULATE) model.axis++;
  for (int d = 0; d < model.type.shape.ndim; d++) {
    if (n->prim == PRIM_PERMUTE) model.order[d] = d ? n->order[d - 1] + 1 : 0;
    if (n->prim == PRIM_SLICE) model.slice.start[d] = d ? n->slice.start[d - 1] : 0;
    if (n->prim == PRIM_SLICE) model.slice.step[d] = d ? n->slice.step[d - 1] : 1;
  }
  return node_like(&model, batched);
}

static node *batch_node(const node *n, bundle args, const lanes *l) {
  if (n->prim == PRIM_MATMUL) return batch_matmul(n, args, l);
  if (n->prim == PRIM_PRINT) return node_like(n, args.values);
  if (n->prim != PRIM_GATHER && n->prim != PRIM_GET && n->prim != PRIM_UPDATE) return batch_plainly(n, args, l);
  selection part = batch_window(n, args, n->prim == PRIM_UPDATE || args.batched[0] ? node_size(n->args[0]) : 0, l);
  if (failed()) return NULL;
  if (n->prim == PRIM_UPDATE) return ir_update(as_batched(args, 0, l), &part, args.values[1], n->op);
  value_type type = batched_type(n->type, l);
  return node_with_window(n->prim, &type, args.values[0], NULL, &part);
}

// Every lane adds to the one Ref.
static void batch_addupdate(const node *n, bundle args, const lanes *l) {
  dtype t = n->args[1]->type.dtype;
  node *values = as_batched(args, 1, l);
  if (l->active) values = by_lane(l->active, values, ir_number(t, -0.0));
  if (n->count > 2 && args.batched[2]) {
    selection part = batch_window(n, args, 0, l);
    if (!failed()) node_with_window(n->prim, &n->type, args.values[0], values, &part);
    return;
  }
  args.values[1] = over_lanes(values, t == VG_BOOL ? REDUCE_MAX : REDUCE_SUM);
  node_like(n, args.values);
}

static node *guard_check(const node *n, node *x, bool batched, node *active) {
  node *valid = ir_integer(x->type.dtype, n->check.low > 0 ? n->check.low : 0);
  return batched ? by_lane(active, x, valid) : ir_apply(OP_where, over_lanes(active, REDUCE_MAX), x, valid);
}

static bundle batch_body(const program *p, bundle inputs, const lanes *l);

// A lane that does not take a branch must get no derivative from it, not even 0 times NaN. Guarding a value means
// giving it the lanes' axis, which is not worth it for a large one that they share.
static bundle guard_derivatives(bundle args, int count, const lanes *l) {
  enum { LARGEST_WORTH_SPREADING = 64 };
  bundle guarded = {scratch(node *, count), scratch(bool, count)};
  for (int i = 0; i < count && !failed(); i++) {
    node *x = guarded.values[i] = args.values[i];
    guarded.batched[i] = args.batched[i];
    if (!x->owner || x->type.is_ref || !is_float(x->type.dtype)) continue;
    if (!args.batched[i] && (x->type.weak == WEAK_WHOLE || node_size(x) > LARGEST_WORTH_SPREADING)) continue;
    x = as_batched(args, i, l);
    guarded.values[i] = by_lane(l->active, x, ir_stop_gradient(x));
    guarded.batched[i] = true;
  }
  return guarded;
}

static node **batch_divergent_cond(const node *n, bundle args, const lanes *l) {
  node **results = scratch(node *, control_results(n));
  for (int b = 0; b < n->control.count && !failed(); b++) {
    node *takes = ir_with_number(OP_equal, args.values[0], b);
    lanes inside = {l->size, both(takes, l->active)};
    bundle own = batch_body(n->control.bodies[b], guard_derivatives(after(args, 1), n->count - 1, &inside), &inside);
    for (int i = 0; i < control_results(n) && !failed(); i++) {
      results[i] = b ? by_lane(takes, as_batched(own, i, l), results[i]) : as_batched(own, i, l);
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

// When the lanes diverge, the new loop has one more carry in front: whether any of them is still going.
static node **batch_loop(const node *n, bundle args, const bool *batched, const lanes *l) {
  const program *body = n->control.bodies[0];
  int count = control_results(n);
  bool diverges = batched[0];
  node *own_turns = args.batched[0] ? args.values[0] : NULL;
  node *turns = own_turns ? over_lanes(own_turns, REDUCE_MAX) : args.values[0];
  for (int i = 1; i <= count; i++) args.values[i] = batched[i - 1] ? as_batched(args, i, l) : args.values[i];
  if (own_turns) args.values[1] = both(args.values[1], ir_with_number(OP_greater, own_turns, 0));
  if (l->active) args.values[1] = both(args.values[1], diverges ? l->active : over_lanes(l->active, REDUCE_MAX));
  node *any_going = diverges ? over_lanes(args.values[1], REDUCE_MAX) : NULL;
  loop_builder loop;
  if (!loop_begin(&loop)) return NULL;
  if (diverges) loop_carry(&loop, any_going, NULL);
  args.values[0] = loop.index;
  args.batched[0] = false;
  for (int i = 1; i <= count; i++) {
    value_type type = body->inputs.items[i]->type;
    if ((args.batched[i] = batched[i - 1])) type = batched_type(type, l);
    args.values[i] = loop_carry(&loop, args.values[i], &type);
  }
  lanes inside = {l->size, diverges ? args.values[1] : l->active};
  bundle next = batch_body(body, diverges ? guard_derivatives(args, n->count, &inside) : args, &inside);
  for (int i = 0; i < count && !failed(); i++) {
    if (batched[i]) next.values[i] = as_batched(next, i, l);
    if (diverges) next.values[i] = by_lane(inside.active, next.values[i], args.values[1 + i]);
  }
  if (own_turns && !failed()) {
    next.values[0] = both(next.values[0], ir_binary(OP_less, ir_with_number(OP_add, loop.index, 1), own_turns));
  }
  if (diverges && !failed()) loop_next(&loop, over_lanes(next.values[0], REDUCE_MAX));
  for (int i = 0; i < count && !failed(); i++) loop_next(&loop, next.values[i]);
  node **results = loop_end(&loop, turns);
  return results ? results + diverges : NULL;
}

// Every argument gets the lanes' axis, so that the rules' cotangents have one too.
static node **batch_custom(const node *n, bundle args, const lanes *l) {
  program *bodies[3] = {0};
  for (int b = 0; b < n->control.count && !failed() && trace_begin(TRACE_BODY); b++) {
    const program *body = n->control.bodies[b];
    bundle inputs = {scratch(node *, body->inputs.count), scratch(bool, body->inputs.count)};
    for (int i = 0; i < body->inputs.count && !failed(); i++) {
      int source = custom_captures_start(n, b) + i - body->arity;
      value_type type = i < body->arity ? batched_type(body->inputs.items[i]->type, l) : (value_type){0};
      inputs.values[i] = i < body->arity ? trace_input(&type) : args.values[source];
      inputs.batched[i] = i < body->arity || args.batched[source];
    }
    bundle own = batch_body(body, inputs, l);
    for (int i = 0; i < body->outputs.count && !failed(); i++) own.values[i] = as_batched(own, i, l);
    bodies[b] = trace_finish(body->outputs.count, own.values);
  }
  for (int i = 0; i < n->control.bodies[0]->arity; i++) args.values[i] = as_batched(args, i, l);
  return all_results(ir_custom(args.values, n->control.count, bodies));
}

static bundle batch_bodies(const node *n, bundle args, const lanes *l) {
  bool *flags = scratch(bool, n->count);
  for (int i = 0; flags && i < n->count; i++) flags[i] = args.batched[i];
  bool *batched = flags ? flow_through_bodies(n, FLOW_BATCH, flags) : NULL;
  if (!batched) return (bundle){0};
  if (n->prim == PRIM_COND) return (bundle){batch_cond(n, args, batched, l), batched};
  if (n->prim == PRIM_LOOP) return (bundle){batch_loop(n, args, batched, l), batched};
  bool is_batched = control_results(n) > 0 && batched[0];
  return (bundle){is_batched ? batch_custom(n, args, l) : all_results(node_like(n, args.values)), batched};
}

static node *lane_numbers(const node *n, const lanes *l) {
  node *own = ir_iota(VG_INT32, &(shape){1, {l->size}}, &(layout){.strides = {1}}, n->type.device);
  return ir_binary(OP_add, ir_with_number(OP_multiply, node_like(n, NULL), (double)l->size), own);
}

static bundle bundle_of(const replay *r, const bool *batched, int count, node *const *nodes) {
  bundle all = {replayed_all(r, count, nodes), scratch(bool, count)};
  for (int i = 0; all.batched && i < count; i++) all.batched[i] = nodes[i]->owner && batched[nodes[i]->index];
  return all;
}

static bundle batch_body(const program *p, bundle inputs, const lanes *l) {
  bool *batched = scratch(bool, p->nodes.count);
  bundle results = {0};
  replay r;
  if (failed() || !replay_begin(&r, p, inputs.values)) return results;
  for (int i = 0; i < p->inputs.count; i++) batched[p->inputs.items[i]->index] = inputs.batched[i];
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    bundle args = bundle_of(&r, batched, n->count, n->args);
    if (n->prim == PRIM_INPUT || failed()) continue;
    for (int k = 0; k < n->count; k++) batched[i] |= args.batched[k];
    if (n->prim == PRIM_CHECK && l->active) args.values[0] = guard_check(n, args.values[0], batched[i], l->active);
    if (node_has_bodies(n)) {
      results = batch_bodies(n, args, l);
    } else if (n->prim == PRIM_RESULT && results.values) {
      r.values[i] = results.values[n->position];
      batched[i] = results.batched[n->position];
    } else if (n->prim == PRIM_SET || n->prim == PRIM_SWAP) {
      refuse("cannot set a Ref that is not batched, since every lane would write the same place: pass it to the "
             "mapped function with an axis, or use addupdate");
    } else if (n->prim == PRIM_ADDUPDATE) {
      batch_addupdate(n, args, l);
    } else {
      r.values[i] = n->prim == PRIM_LANE ? lane_numbers(n, l)
                    : batched[i]         ? batch_node(n, args, l)
                                         : node_like(n, args.values);
      batched[i] |= n->prim == PRIM_LANE;
    }
  }
  return failed() ? (bundle){0} : bundle_of(&r, batched, p->outputs.count, p->outputs.items);
}

program *program_vmap(const program *p, const bool *chosen, int64_t size) {
  lanes l = {size, NULL};
  int count = p->inputs.count;
  bundle inputs = {scratch(node *, count), scratch(bool, count)};
  bool *none = scratch(bool, count);
  program *source = none ? program_discharge(p, none) : NULL; // Refs made inside become values, and batch as those do
  program *result = NULL;
  if (source && trace_begin(TRACE_FUNCTION)) {
    for (int i = 0; i < count; i++) {
      value_type type = p->inputs.items[i]->type;
      if ((inputs.batched[i] = chosen[i])) type = batched_type(type, &l);
      inputs.values[i] = trace_input(&type);
    }
    bundle outputs = batch_body(source, inputs, &l);
    for (int i = 0; i < p->outputs.count && !failed(); i++) outputs.values[i] = as_batched(outputs, i, &l);
    result = trace_finish(p->outputs.count, outputs.values);
  }
  program_release(source);
  return program_verified(result);
}
