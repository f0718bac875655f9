#include "transform/tape.h"

#include "transform/flow.h"

// How the backward half comes by a node's value. An INNER_STACK is an inner loop's, and is carried as it is.
// A carry's next value is HANDED_ON where the carry is kept too: it is the next row of that stack.
enum { UNWANTED, WANTED, REMADE, KEPT, CAPTURED, TURN, INNER_STACK, HANDED_ON };

// In elements. Fewer than the first are as quick to keep. From the second, each pass over memory counts.
enum { FEWEST_REMADE = 16, LARGE = 1 << 14 };

// A loop that is being recorded.
struct stacker {
  loop_builder loop;
  stacker *outer;         // the loop whose body it is in, if there is no branch in between
  int64_t places;         // in each stack
  bool leaves_gaps;       // it or an outer loop may stop early
  node_list inner_stacks; // as the loops in its body left them
  const node **handed_on; // by the node of a carry: its next value, if that is HANDED_ON
};

void *refuse_nonlinear(void) {
  return refuse("a custom_jvp rule must be linear in its tangents, and its result must not depend on them");
}

bool is_replayed(const node *n) {
  scalar turns;
  return n->prim == PRIM_LOOP && node_is_uniform(n->args[0], &turns) && turns.int64 == REPLAYED;
}

// Whether transposing a linear node needs the value of that argument.
static bool transposing_needs(const tape *t, const node *n, int argument) {
  if (is_linear(t, n->args[argument])) return false;
  switch (n->prim) {
  case PRIM_APPLY: return n->op == OP_where ? argument == 0 : n->op == OP_multiply || n->op == OP_divide;
  case PRIM_GATHER:
  case PRIM_UPDATE: return n->args[argument] == node_offsets(n);
  case PRIM_COND: return is_checkpoint(n) && argument > 0;
  case PRIM_LOOP: return is_replayed(n) && !t->episodes[n->index]->args[argument];
  case PRIM_PULLBACK: return argument < n->count - n->control.bodies[0]->outputs.count;
  default: return n->prim == PRIM_MATMUL || n->prim == PRIM_ROUTINE;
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
    if (t->episodes[i]) visit_episode(t->episodes[i], episode_bodies(n), visit, context);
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

// A part of an array that lasts anyway, such as one layer of a scan's weights. An array that some body made would
// have to be kept whole for each of that body's runs.
static bool is_lasting_part(const node *n) {
  if (n->prim != PRIM_GATHER || node_size(n) < FEWEST_REMADE || !node_offsets(n)) return false;
  const node *source = node_captured_from(n->args[0]);
  while (source->owner && node_family(source) == FAMILY_VIEW) source = node_captured_from(source->args[0]);
  return node_offsets(n)->type.shape.ndim == 0 && (!source->owner || source->owner->kind != TRACE_BODY);
}

static bool *find_remakeable(const program *forward, const node *turn) {
  bool *remakeable = scratch(bool, forward->nodes.count);
  for (int i = forward->arity; remakeable && i < forward->inputs.count; i++)
    remakeable[forward->inputs.items[i]->index] = true;
  for (int i = 0; remakeable && i < forward->nodes.count; i++) {
    const node *n = forward->nodes.items[i];
    bool is_quick =
        n->prim == PRIM_APPLY || n->prim == PRIM_CAST || n->prim == PRIM_CHECK || (n->count == 1 && is_free_view(n));
    is_quick |= is_lasting_part(n);
    for (int k = 0; k < n->count; k++) is_quick &= !n->args[k]->owner || remakeable[n->args[k]->index];
    remakeable[i] |= is_quick || n == turn;
  }
  return remakeable;
}

// The one or two values that another is a formula of.
typedef struct {
  const node *sources[2];
  bool is_formula;
} origin;

static bool add_source(origin *o, const node *source) {
  int slot = o->sources[0] && o->sources[0] != source;
  if (!source || (o->sources[slot] && o->sources[slot] != source)) return !source;
  o->sources[slot] = source;
  return true;
}

// A half's derivative is a formula in float32 (see tangent.c). It is made again, from the one or two halves or masks
// that it widens, which take no more room than it does.
static const origin *find_origins(const program *forward) {
  origin *origins = scratch(origin, forward->nodes.count);
  for (int i = 0; origins && i < forward->nodes.count; i++) {
    const node *n = forward->nodes.items[i];
    origin *o = &origins[i];
    const node *x = n->prim == PRIM_CAST && n->type.dtype == VG_FLOAT32 ? n->args[0] : NULL;
    if (x && x->owner && dtype_size(x->type.dtype) <= 2 && !origins[x->index].is_formula) {
      *o = (origin){{x}, true};
      continue;
    }
    bool can_be = n->prim == PRIM_APPLY || n->prim == PRIM_CAST || (n->count == 1 && is_free_view(n));
    can_be &= n->type.dtype == VG_FLOAT32 || n->type.dtype == VG_BOOL;
    for (int k = 0; can_be && k < n->count; k++) {
      const origin *from = n->args[k]->owner ? &origins[n->args[k]->index] : NULL;
      can_be = !from || (from->is_formula && add_source(o, from->sources[0]) && add_source(o, from->sources[1]));
    }
    o->is_formula = can_be && o->sources[0];
  }
  return origins;
}

static bool takes_no_room(const bool *remakeable, const node *n) {
  enum { MUCH_SMALLER = 8 };
  bool is_small = n->prim == PRIM_BROADCAST && node_size(n->args[0]) <= node_size(n) / MUCH_SMALLER;
  return !n->owner || is_small || remakeable[n->index];
}

// One cheap op on values that are wanted anyway, or that are broadcast from much smaller ones.
static bool is_a_step_away(const recording *r, const bool *remakeable, const node *n) {
  bool is_near = n->prim == PRIM_APPLY && op_cost(n->op) <= 1 && node_size(n) >= FEWEST_REMADE;
  for (int k = 0; is_near && k < n->count; k++)
    is_near = takes_no_room(remakeable, n->args[k]) || r->source[n->args[k]->index] == WANTED;
  return is_near;
}

// A product can be computed straight into a stack, where its sum with a bias would take another pass to get there.
static bool is_biased_product(const bool *remakeable, const node *n) {
  if (n->prim != PRIM_APPLY || n->op != OP_add || node_size(n) < LARGE) return false;
  const node *product = n->args[0];
  while (product->prim == PRIM_RESHAPE) product = product->args[0];
  return product->prim == PRIM_MATMUL && takes_no_room(remakeable, n->args[1]);
}

// A view that took a copy to make, such as attention's heads side by side, would take another.
static bool would_copy_again(const recording *r, const node *n) {
  const node *source = node_size(n) >= LARGE && reshape_reorders(n) ? n->args[0]->args[0] : NULL;
  return source && source->owner && r->source[source->index] == UNWANTED;
}

// The large formulas that a loop's turn has no use for itself, such as an activation's slope.
static const origin *find_slopes(const program *forward, const bool *remakeable, const node_list *results) {
  int count = forward->nodes.count;
  origin *slopes = scratch(origin, count);
  bool *is_used = scratch(bool, count);
  if (failed() || !results) return slopes;
  for (int i = 0; i < results->count; i++) {
    if (results->items[i]->owner == forward) is_used[results->items[i]->index] = true;
  }
  for (int i = count - 1; i >= 0; i--) {
    const node *n = forward->nodes.items[i];
    for (int k = 0; is_used[i] && k < n->count; k++) {
      if (n->args[k]->owner) is_used[n->args[k]->index] = true;
    }
  }
  for (int i = 0; i < count; i++) {
    const node *n = forward->nodes.items[i];
    origin *o = &slopes[i];
    o->is_formula = !is_used[i] && (n->prim == PRIM_APPLY || n->prim == PRIM_CAST) && node_size(n) >= LARGE;
    for (int k = 0; o->is_formula && k < n->count; k++) {
      if (takes_no_room(remakeable, n->args[k])) continue;
      origin from = slopes[n->args[k]->index].is_formula ? slopes[n->args[k]->index] : (origin){{n->args[k]}, false};
      o->is_formula = add_source(o, from.sources[0]) && add_source(o, from.sources[1]);
    }
  }
  return slopes;
}

// A slope is left to the backward half, as it is outside a loop, if its sources take no more room than it does.
static bool defer_slope(recording *r, const origin *slope, const node *n) {
  int64_t room = node_size(n) * dtype_size(n->type.dtype);
  for (int k = 0; slope->is_formula && k < 2; k++) {
    const node *x = slope->sources[k];
    if (x && r->source[x->index] != WANTED) room -= node_size(x) * dtype_size(x->type.dtype);
  }
  if (!slope->is_formula || room < 0) return false;
  for (int k = 0; k < 2; k++) {
    if (slope->sources[k]) r->source[slope->sources[k]->index] = WANTED;
  }
  return true;
}

static bool is_fixed_part(const node *n) {
  return (n->prim == PRIM_SLICE || (n->prim == PRIM_GATHER && !node_offsets(n))) && n->args[0]->owner;
}

// Where a value's kept parts are as large as it is, as queries, keys and values are, one stack takes the place of
// theirs.
static void keep_whole(recording *r, const node *whole) {
  r->source[whole->index] = WANTED;
  for (int i = whole->index + 1; i < r->count; i++) {
    const node *n = r->forward->nodes.items[i];
    if (r->source[i] == KEPT && is_fixed_part(n) && n->args[0] == whole) r->source[i] = REMADE;
  }
}

// Decides, while the recording's trace is still open, which of its nodes must be KEPT. `loop` is NULL outside one.
static bool choose_kept(recording *r, const loop_builder *loop) {
  const node *turn = loop ? loop->index : NULL;
  if (failed()) return false;
  program *forward = trace_current();
  r->forward = forward;
  visit_residuals(&r->tape, import_residual, forward);
  int count = forward->nodes.count;
  r->source = scratch(uint8_t, count);
  r->outer = scratch(node *, count);
  const bool *remakeable = find_remakeable(forward, turn);
  const origin *origins = find_origins(forward);
  const origin *slopes = find_slopes(forward, remakeable, loop ? &loop->next : NULL);
  double *in_parts = scratch(double, count); // how many of its elements are kept
  if (failed()) return false;
  r->count = count;
  visit_residuals(&r->tape, want_residual, r);
  for (int i = count - 1; i >= 0; i--) {
    node *n = forward->nodes.items[i];
    if (loop && node_size(n) >= LARGE && in_parts[i] >= (double)node_size(n)) keep_whole(r, n);
    if (r->source[i] == UNWANTED) continue;
    bool is_remade = n->prim != PRIM_INPUT && (remakeable[i] || origins[i].is_formula ||
                                               (n->count == 1 && is_free_view(n) && !(loop && would_copy_again(r, n))));
    is_remade = is_remade || is_a_step_away(r, remakeable, n) || (loop && is_biased_product(remakeable, n)) ||
                defer_slope(r, &slopes[i], n);
    r->source[i] = is_remade ? REMADE : n == turn ? TURN : remakeable[i] ? CAPTURED : KEPT;
    for (int k = 0; is_remade && k < n->count; k++) want_residual(&n->args[k], r);
    if (r->source[i] == KEPT && is_fixed_part(n)) in_parts[n->args[0]->index] += (double)node_size(n);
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

selection stack_entry(const node *stack, const shape *s, node *place) {
  selection entry = selection_whole(s);
  entry.offsets = ir_with_number(OP_multiply, ir_cast(place, offset_dtype(node_size(stack))), (double)shape_size(s));
  return entry;
}

node *stack_write(node *stack, node *place, node *value) {
  if (failed()) return NULL;
  selection entry = stack_entry(stack, &value->type.shape, place);
  return ir_update(stack, &entry, value, REDUCE_LAST);
}

static void replace_residual(node **residual, void *context) {
  const replay *again = context;
  if ((*residual)->owner == again->source) *residual = replayed(again, *residual);
}

static void restore(recording *r, node *turn) {
  replay again;
  if (!replay_begin(&again, r->forward, NULL)) return;
  for (int i = 0; i < r->count && !failed(); i++) {
    const node *n = r->forward->nodes.items[i];
    again.values[i] = r->source[i] == TURN ? turn : r->outer[i];
    if (r->source[i] == REMADE) replay_unchanged(&again, n);
    if ((r->source[i] != KEPT && r->source[i] != HANDED_ON) || !turn) continue;
    node *place = r->source[i] == KEPT ? r->tape.place : ir_with_number(OP_add, r->tape.place, 1);
    selection entry = stack_entry(r->outer[i], &n->type.shape, place);
    again.values[i] = ir_gather(r->outer[i], &entry);
  }
  visit_residuals(&r->tape, replace_residual, &again);
}

static node *place_of_turn(const tape *outer, const episode *loop, node *turn) {
  if (!outer->place) return turn;
  return ir_binary(OP_add, ir_binary(OP_multiply, outer->place, ir_integer(VG_INT64, loop->turns)), turn);
}

void tape_restore(recording *r) { restore(r, NULL); }

void tape_restore_turn(const tape *outer, episode *loop, node *turn) {
  loop->bodies->tape.place = place_of_turn(outer, loop, turn);
  restore(loop->bodies, turn);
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
  int branches = episode_bodies(n), first = control_first_input(n);
  program **bodies = scratch(program *, branches);
  if (!bodies) return;
  for (int b = 0; b < branches && !failed() && trace_begin(TRACE_BODY); b++) {
    node_list known = {0};
    add_known(&known, record(&e->bodies[b].tape, n->control.bodies[b], args + first, e->args + first), linear,
              control_results(n));
    if (!is_checkpoint(n)) choose_kept(&e->bodies[b], NULL);
    bodies[b] = trace_end(known.count, known.items);
    node_list_free(&known);
  }
  for (int b = 0; b < branches && !failed(); b++) return_residuals(bodies[b], e, b, branches);
  e->selector = n->prim == PRIM_COND ? args[0] : ir_integer(VG_INT32, 0);
  node **all = all_results(ir_cond(e->selector, branches, bodies));
  if (!all) return;
  all = spread_known(results, all, linear, control_results(n));
  for (int b = 0; b < branches; b++) all = take_kept(&e->bodies[b], all);
}

static node *carry_stack(stacker *s, node *blank) {
  return loop_carry(&s->loop, s->outer ? carry_stack(s->outer, blank) : blank, NULL);
}

// A layer's result is the next one's input, and the gradient may want both.
static void hand_on(stacker *s, const recording *r) {
  for (int i = 0; !s->outer && !s->leaves_gaps && i < s->loop.next.count; i++) {
    const node *carry = r->forward->inputs.items[1 + i], *next = s->loop.next.items[i];
    if (node_size(carry) < LARGE || next->owner != r->forward || next->prim == PRIM_INPUT) continue;
    if (!kept_node(r, carry->index) || !kept_node(r, next->index) || next->type.device != carry->type.device) continue;
    s->handed_on[carry->index] = next;
    r->source[next->index] = HANDED_ON;
  }
}

// The last turn's value goes into one more row of the stack.
static void finish_handing_on(const stacker *s, recording *r, node *const *finals, int carries) {
  for (int i = 0; i < carries && !failed(); i++) {
    int carry = r->forward->inputs.items[1 + i]->index;
    if (!s->handed_on[carry]) continue;
    r->outer[carry] = stack_write(r->outer[carry], ir_integer(VG_INT64, s->places), finals[i]);
    r->outer[s->handed_on[carry]->index] = r->outer[carry];
  }
}

// Under vmap, a lane that has stopped reads the gaps in its stacks, which must then hold offsets that are in bounds.
static void stack_residuals(stacker *s, const recording *r) {
  if (!(s->handed_on = scratch(const node *, r->count))) return;
  hand_on(s, r);
  for (int i = 0; i < s->inner_stacks.count; i++) {
    r->source[s->inner_stacks.items[i]->index] = INNER_STACK;
    loop_next(&s->loop, s->inner_stacks.items[i]);
  }
  for (int i = 0; i < r->count && !failed(); i++) {
    node *value = kept_node(r, i);
    if (!value) continue;
    shape rows = {2, {s->places + (s->handed_on[i] != NULL), node_size(value)}};
    value_type type = {value->type.dtype, .device = value->type.device, .shape = rows};
    node *stack = shape_valid(&type.shape) ? carry_stack(s, s->leaves_gaps ? ir_zeros(&type) : ir_empty(&type)) : NULL;
    if (stack) loop_next(&s->loop, stack_write(stack, r->tape.place, value));
  }
}

// Returns the rest of `results`.
static node **take_stacks(const stacker *s, recording *r, node **results) {
  node **rest = results;
  for (int i = 0; i < s->inner_stacks.count; i++) r->outer[s->inner_stacks.items[i]->index] = *rest++;
  rest = take_kept(r, rest);
  for (; s->outer && results < rest; results++) node_list_add(&s->outer->inner_stacks, *results);
  return rest;
}

static bool count_turns(episode *e, const node *limit) {
  scalar turns;
  if (!node_is_uniform(limit, &turns) || turns.int64 == ENDLESS) {
    return refuse("reverse mode needs to know the most turns that a loop can take: give while_loop a max_steps, or "
                  "fori_loop bounds that are not traced");
  }
  e->turns = turns.int64 > 0 ? turns.int64 : 0;
  return true;
}

static bool may_stop_early(const program *body, const node *first_test) {
  scalar going;
  return body->outputs.items[0] != body->inputs.items[1] || !node_is_uniform(first_test, &going) || !going.bits;
}

static bool stacker_begin(stacker *s, stacker *outer, int64_t turns, bool stops_early) {
  *s = (stacker){.outer = outer, .leaves_gaps = stops_early || (outer && outer->leaves_gaps)};
  if (__builtin_mul_overflow(turns ? turns : 1, outer ? outer->places : 1, &s->places)) {
    return refuse("nested loops may take too many turns for reverse mode to record");
  }
  return loop_begin(&s->loop);
}

static void record_loop(const tape *outer, episode *e, const node *n, node **args, const bool *linear, node **results) {
  const program *body = n->control.bodies[0];
  int count = control_results(n);
  node *limit = args[0];
  bool stops_early = may_stop_early(body, args[1]);
  stacker s;
  if (!count_turns(e, limit) || !stacker_begin(&s, outer->stacker, e->turns, stops_early)) return;
  args[0] = s.loop.index;
  for (int i = 1; i <= count; i++) {
    if (!linear[i - 1]) args[i] = loop_carry(&s.loop, args[i], &body->inputs.items[i]->type);
  }
  tape *inner = &e->bodies->tape;
  *inner = (tape){.stacker = &s, .place = place_of_turn(outer, e, s.loop.index)};
  add_known(&s.loop.next, record(inner, body, args, e->args), linear, count);
  inner->stacker = NULL;
  int carries = s.loop.next.count;
  if (choose_kept(e->bodies, &s.loop)) stack_residuals(&s, e->bodies);
  if (stops_early && loop_carry(&s.loop, ir_integer(VG_INT64, 0), NULL)) {
    loop_next(&s.loop, ir_with_number(OP_add, s.loop.index, 1));
  }
  node **all = loop_end(&s.loop, limit);
  node **rest = all ? take_stacks(&s, e->bodies, spread_known(results, all, linear, count)) : NULL;
  if (rest) finish_handing_on(&s, e->bodies, all, carries);
  if (rest && stops_early) e->selector = *rest;
  node_list_free(&s.inner_stacks);
}

node **tape_record_body(tape *t, const node *control, node *const *inputs, const bool *linear) {
  return failed() ? NULL : record(t, control->control.bodies[0], inputs, linear);
}

static void record_only_turns(episode *e, const node *n, node **args, const bool *linear, node **results) {
  int count = control_results(n);
  node *limit = args[0];
  loop_builder loop;
  if (!loop_begin(&loop)) return;
  args[0] = loop.index;
  for (int i = 1; i <= count; i++) {
    if (!linear[i - 1]) args[i] = loop_carry(&loop, args[i], &n->control.bodies[0]->inputs.items[i]->type);
  }
  add_known(&loop.next, tape_record_body(&(tape){0}, n, args, e->args), linear, count);
  loop_carry(&loop, ir_integer(VG_INT64, 0), NULL);
  loop_next(&loop, ir_with_number(OP_add, loop.index, 1));
  node **all = loop_end(&loop, limit);
  e->turns = REPLAYED;
  e->selector = all ? *spread_known(results, all, linear, count) : NULL;
}

// Returns which results are linear.
static const bool *record_bodies(tape *t, const node *n, bool *linear_args) {
  const bool *linear = flow_through_bodies(n, FLOW_LINEAR, linear_args);
  node **args = replayed_args(&t->known, n), **results = scratch(node *, control_results(n));
  t->known.results[n->index] = results;
  if (!linear || failed() || n->prim == PRIM_PULLBACK) return linear;
  if ((n->prim != PRIM_CUSTOM && linear_args[0]) || (n->prim == PRIM_LOOP && linear[0])) return refuse_nonlinear();
  episode *e = t->episodes[n->index] = scratch(episode, 1);
  recording *bodies = scratch(recording, episode_bodies(n));
  if (!e || !bodies) return NULL;
  *e = (episode){.bodies = bodies, .args = linear_args};
  if (is_replayed(n)) {
    record_only_turns(e, n, args, linear, results);
  } else if (n->prim == PRIM_LOOP) {
    record_loop(t, e, n, args, linear, results);
  } else {
    record_cond(e, n, args, linear, results);
  }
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
    lines_follow(n);
    bool *args = scratch(bool, n->count);
    if (!args) break;
    for (int k = 0; k < n->count; k++) t->linear[i] |= args[k] = is_linear(t, n->args[k]);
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
  if (!args || !linear || !trace_begin(TRACE_FUNCTION)) return NULL;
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
