#include "transform/tape.h"

#include "transform/flow.h"

enum { UNWANTED, WANTED, REMADE, KEPT, CAPTURED, TURN };

void *refuse_nonlinear(void) {
  return refuse("a custom_jvp rule must be linear in its tangents, and its result must not depend on them");
}

bool transposing_needs(const tape *t, const node *n, int argument) {
  if (is_linear(t, n->args[argument])) return false;
  switch (n->prim) {
  case PRIM_APPLY: return n->op == OP_where ? argument == 0 : n->op == OP_multiply || n->op == OP_divide;
  case PRIM_GATHER:
  case PRIM_UPDATE: return n->args[argument] == node_offsets(n);
  case PRIM_PULLBACK: return argument < n->count - n->control.bodies[0]->outputs.count;
  default: return n->prim == PRIM_MATMUL;
  }
}

typedef void (*residual_visitor)(node **residual, void *context);

static void visit_episode(episode *e, int bodies, residual_visitor visit, void *context) {
  if (e->selector) visit(&e->selector, context);
  for (recording *r = e->bodies; r < e->bodies + bodies; r++) {
    for (int i = 0; i < r->count; i++) {
      if (r->outer[i]) visit(&r->outer[i], context);
    }
  }
}

// A residual may be visited more than once.
static void visit_residuals(tape *t, residual_visitor visit, void *context) {
  const node_list *nodes = &t->known.source->nodes;
  for (int i = 0; i < nodes->count && !failed(); i++) {
    const node *n = nodes->items[i];
    if (t->episodes[i]) visit_episode(t->episodes[i], n->control.count, visit, context);
    for (int k = 0; t->linear[i] && k < n->count; k++) {
      if (n->args[k]->owner && transposing_needs(t, n, k)) visit(&t->known.values[n->args[k]->index], context);
    }
  }
}

static void import_residual(node **residual, void *context) { *residual = program_import(context, *residual); }

static void want_residual(node **residual, void *context) {
  if ((*residual)->owner) ((recording *)context)->source[(*residual)->index] = WANTED;
}

// Keeping the argument of such a view takes no more room than keeping the view.
static bool is_free_view(const node *n) {
  return node_family(n) == FAMILY_VIEW && node_size(n) >= node_size(n->args[0]);
}

static bool *find_remakeable(const program *forward, const node *turn) {
  bool *remakeable = scratch(bool, forward->nodes.count);
  for (int i = forward->arity; remakeable && i < forward->inputs.count; i++)
    remakeable[forward->inputs.items[i]->index] = true;
  for (int i = 0; remakeable && i < forward->nodes.count; i++) {
    const node *n = forward->nodes.items[i];
    bool is_quick =
        n->prim == PRIM_APPLY || n->prim == PRIM_CAST || n->prim == PRIM_CHECK || (n->count == 1 && is_free_view(n));
    for (int k = 0; k < n->count; k++) is_quick &= !n->args[k]->owner || remakeable[n->args[k]->index];
    remakeable[i] |= is_quick || n == turn;
  }
  return remakeable;
}

// Decides, while the recording's trace is still open, which of its nodes must be KEPT.
static bool choose_kept(recording *r, const node *turn) {
  program *forward = trace_current();
  r->forward = forward;
  visit_residuals(&r->tape, import_residual, forward);
  int count = forward->nodes.count;
  r->source = scratch(uint8_t, count);
  r->outer = scratch(node *, count);
  const bool *remakeable = find_remakeable(forward, turn);
  if (failed()) return false;
  r->count = count;
  visit_residuals(&r->tape, want_residual, r);
  for (int i = count - 1; i >= 0; i--) {
    node *n = forward->nodes.items[i];
    if (r->source[i] == UNWANTED) continue;
    bool is_remade = n->prim != PRIM_INPUT && (remakeable[i] || (n->count == 1 && is_free_view(n)));
    r->source[i] = is_remade ? REMADE : n == turn ? TURN : remakeable[i] ? CAPTURED : KEPT;
    for (int k = 0; is_remade && k < n->count; k++) want_residual(&n->args[k], r);
  }
  for (int i = 0; i < forward->captures.count; i++) {
    int index = forward->inputs.items[forward->arity + i]->index;
    if (r->source[index] == CAPTURED) r->outer[index] = forward->captures.items[i];
  }
  return true;
}

static node *kept_node(const recording *r, int i) { return r->source[i] == KEPT ? r->forward->nodes.items[i] : NULL; }

static bool add_kept(node_list *list, const recording *r) {
  for (int i = 0; i < r->count; i++) {
    if (kept_node(r, i) && !node_list_add(list, kept_node(r, i))) return false;
  }
  return true;
}

// Returns the rest of `sources`.
static node **take_kept(recording *r, node **sources) {
  for (int i = 0; i < r->count; i++) {
    if (kept_node(r, i)) r->outer[i] = *sources++;
  }
  return sources;
}

static selection stack_entry(const node *stack, const shape *s, node *turn) {
  selection entry = selection_whole(s);
  entry.offsets = ir_with_number(OP_multiply, ir_cast(turn, offset_dtype(node_size(stack))), (double)shape_size(s));
  return entry;
}

static void replace_residual(node **residual, void *context) {
  const replay *again = context;
  if ((*residual)->owner == again->source) *residual = replayed(again, *residual);
}

void tape_restore(recording *r, node *turn) {
  replay again;
  if (!replay_begin(&again, r->forward, NULL)) return;
  for (int i = 0; i < r->count && !failed(); i++) {
    const node *n = r->forward->nodes.items[i];
    again.values[i] = r->source[i] == TURN ? turn : r->outer[i];
    if (r->source[i] == REMADE) replay_unchanged(&again, n);
    if (r->source[i] != KEPT || !turn) continue;
    selection entry = stack_entry(r->outer[i], &n->type.shape, turn);
    again.values[i] = ir_gather(r->outer[i], &entry);
  }
  visit_residuals(&r->tape, replace_residual, &again);
}

static node **record(tape *t, const program *p, node *const *inputs, const bool *linear);

// Puts the values that are not linear in `known`, in order.
static void add_known(node_list *known, node *const *values, const bool *linear, int count) {
  for (int i = 0; i < count && !failed(); i++) {
    if (!linear[i]) node_list_add(known, values[i]);
  }
}

// Spreads a new node's first results back over the positions that are not linear, and returns the rest.
static node **spread_known(node **results, node **from, const bool *linear, int count) {
  for (int i = 0; i < count; i++) results[i] = linear[i] ? NULL : *from++;
  return from;
}

// Every branch returns the residuals of all, with zeros for the others'.
static void return_residuals(program *body, const episode *e, int branch, int branches) {
  for (int b = 0; b < branches; b++) {
    const recording *r = &e->bodies[b];
    for (int i = 0; i < r->count && !failed(); i++) {
      if (kept_node(r, i))
        node_list_add(&body->outputs, b == branch ? kept_node(r, i) : ir_zeros(&kept_node(r, i)->type));
    }
  }
}

static void record_cond(episode *e, const node *n, node **args, const bool *linear, node **results) {
  int branches = n->control.count;
  program **bodies = scratch(program *, branches);
  if (!bodies) return;
  for (int b = 0; b < branches && !failed() && trace_begin(TRACE_BODY); b++) {
    node_list known = {0};
    add_known(&known, record(&e->bodies[b].tape, n->control.bodies[b], args + 1, e->args + 1), linear,
              control_results(n));
    choose_kept(&e->bodies[b], NULL);
    bodies[b] = trace_end(known.count, known.items);
    node_list_free(&known);
  }
  for (int b = 0; b < branches && !failed(); b++) return_residuals(bodies[b], e, b, branches);
  node **all = all_results(ir_cond(e->selector = args[0], branches, bodies));
  if (!all) return;
  all = spread_known(results, all, linear, control_results(n));
  for (int b = 0; b < branches; b++) all = take_kept(&e->bodies[b], all);
}

// A loop that may stop early leaves the rest of a stack unwritten, and under vmap other lanes then read it.
static void stack_residuals(loop_builder *loop, const recording *r, int64_t turns, bool may_stop_early) {
  for (int i = 0; i < r->count && !failed(); i++) {
    node *value = kept_node(r, i);
    if (!value) continue;
    value_type type = {value->type.dtype, .device = value->type.device,
                       .shape = {2, {turns ? turns : 1, node_size(value)}}};
    node *stack =
        shape_valid(&type.shape) ? loop_carry(loop, may_stop_early ? ir_zeros(&type) : ir_empty(&type), NULL) : NULL;
    if (!stack) return;
    selection entry = stack_entry(stack, &value->type.shape, loop->index);
    loop_next(loop, ir_update(stack, &entry, value, REDUCE_LAST));
  }
}

static void record_loop(episode *e, const node *n, node **args, const bool *linear, node **results) {
  const program *body = n->control.bodies[0];
  int count = control_results(n);
  scalar turns, going;
  if (!node_is_uniform(args[0], &turns) || turns.int64 == ENDLESS) {
    refuse(
        "reverse mode needs to know the most turns that a loop can take: give while_loop a max_steps, or fori_loop plain bounds");
  }
  bool may_stop_early =
      body->outputs.items[0] != body->inputs.items[1] || !node_is_uniform(args[1], &going) || !going.bits;
  node *limit = args[0];
  loop_builder loop;
  if (!loop_begin(&loop)) return;
  e->turns = turns.int64 > 0 ? turns.int64 : 0;
  args[0] = loop.index;
  for (int i = 1; i <= count; i++) {
    if (!linear[i - 1]) args[i] = loop_carry(&loop, args[i], &body->inputs.items[i]->type);
  }
  add_known(&loop.next, record(&e->bodies->tape, body, args, e->args), linear, count);
  if (choose_kept(e->bodies, loop.index)) stack_residuals(&loop, e->bodies, e->turns, may_stop_early);
  if (may_stop_early && loop_carry(&loop, ir_integer(VG_INT64, 0), NULL))
    loop_next(&loop, ir_with_number(OP_add, loop.index, 1));
  node **all = loop_end(&loop, limit);
  if (all) all = take_kept(e->bodies, spread_known(results, all, linear, count));
  if (all && may_stop_early) e->selector = *all;
}

// Returns which results are linear.
static const bool *record_bodies(tape *t, const node *n, bool *linear_args) {
  const bool *linear = flow_through_bodies(n, FLOW_LINEAR, linear_args);
  node **args = replayed_args(&t->known, n),
       **results = t->known.results[n->index] = scratch(node *, control_results(n));
  if (failed() || n->prim == PRIM_PULLBACK || n->prim == PRIM_CUSTOM) return linear;
  if (linear_args[0] || (n->prim == PRIM_LOOP && linear[0])) return refuse_nonlinear();
  episode *e = scratch(episode, 1);
  if (e) *e = (episode){scratch(recording, n->control.count), linear_args, NULL, 0};
  if (!failed()) (n->prim == PRIM_COND ? record_cond : record_loop)(e, n, args, linear, results);
  t->episodes[n->index] = e;
  return linear;
}

// A PULLBACK whose tangents all turned out to be zero.
static node **zero_results(const node *n) {
  node **zeros = scratch(node *, control_results(n));
  for (int i = 0; zeros && i < control_results(n); i++) {
    value_type type = control_result_type(n, i);
    zeros[i] = ir_zeros(&type);
  }
  return zeros;
}

// Returns the outputs, with NULL for those that are linear.
static node **record(tape *t, const program *p, node *const *inputs, const bool *linear) {
  t->linear = scratch(bool, p->nodes.count);
  t->episodes = scratch(episode *, p->nodes.count);
  if (!replay_begin(&t->known, p, inputs)) return NULL;
  for (int i = 0; i < p->inputs.count; i++) t->linear[p->inputs.items[i]->index] = linear[i];
  const bool *linear_results = NULL;
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    bool *args = scratch(bool, n->count);
    for (int k = 0; args && k < n->count; k++) t->linear[i] |= args[k] = is_linear(t, n->args[k]);
    if (n->prim == PRIM_RESULT) t->linear[i] &= linear_results && linear_results[n->position];
    if (t->linear[i] && node_has_bodies(n)) linear_results = record_bodies(t, n, args);
    if (!t->linear[i] && n->prim == PRIM_PULLBACK) t->known.results[i] = zero_results(n);
    if (!t->linear[i] && n->prim != PRIM_PULLBACK) replay_unchanged(&t->known, n);
  }
  return replayed_outputs(&t->known);
}

program *tape_record(recording *r, const program *p, int inputs, int outputs) {
  node **args = scratch(node *, p->inputs.count);
  bool *linear = scratch(bool, p->inputs.count);
  if (failed() || !trace_begin(TRACE_FUNCTION)) return NULL;
  for (int i = 0; i < p->inputs.count; i++) {
    linear[i] = i >= inputs;
    if (!linear[i]) args[i] = trace_input(&p->inputs.items[i]->type);
  }
  node **values = record(&r->tape, p, args, linear);
  node_list results = {0};
  for (int i = 0; values && i < outputs; i++) node_list_add(&results, values[i] ? values[i] : refuse_nonlinear());
  if (choose_kept(r, NULL)) add_kept(&results, r);
  program *forward = trace_end(results.count, results.items);
  node_list_free(&results);
  return forward;
}

void tape_declare_residuals(recording *r) {
  for (int i = 0; i < r->count; i++) {
    if (kept_node(r, i)) r->outer[i] = trace_input(&kept_node(r, i)->type);
  }
}
