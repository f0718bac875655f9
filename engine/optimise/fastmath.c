// What `fastmath` allows and a C compiler would not find: it cannot see that a divisor is shared by many elements or
// turns, it does not order a sum by when its terms are ready, and it does not know what hypot is.
#include "optimise/rewrite.h"

#include "base/settings.h"
#include "optimise/pipeline.h"

enum { MOST_TERMS = 8, DELAY_OF_A_SLOW_OP = 4 };
enum { MOST_ELEMENTS = 16 }; // a larger value has other elements to work on while one waits

static bool is_float_op(const node *n, op_code op) {
  return n->prim == PRIM_APPLY && n->op == op && is_float(n->type.dtype) && n->type.device == DEVICE_CPU;
}

static bool is_sum(const node *n) { return is_float_op(n, OP_add) || is_float_op(n, OP_subtract); }

// The notes have one for each node.
typedef struct {
  int users;
  int delay; // how long after a turn's carries it is ready; 0 if it does not depend on them
} timing;

static timing *find_timings(const program *body, bool is_loop) {
  timing *all = scratch(timing, body->nodes.count);
  for (int k = 2; all && is_loop && k < body->arity; k++) all[body->inputs.items[k]->index].delay = 1;
  for (int i = 0; all && i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    for (int k = 0; k < n->count; k++) {
      if (!n->args[k]->owner) continue;
      timing *arg = &all[n->args[k]->index];
      arg->users++;
      int delay = !arg->delay ? 0 : arg->delay + (is_slow_op(n) ? DELAY_OF_A_SLOW_OP : n->prim == PRIM_APPLY);
      if (delay > all[i].delay) all[i].delay = delay;
    }
  }
  for (int i = 0; all && i < body->outputs.count; i++) {
    if (body->outputs.items[i]->owner) all[body->outputs.items[i]->index].users++;
  }
  return all;
}

typedef struct {
  struct term {
    node *value;
    int delay;
    bool is_subtracted;
  } terms[MOST_TERMS];
  int count, room;
} term_list;

// Keeps the terms in the order in which they are ready.
static void add_terms(term_list *list, const timing *all, node *n, bool is_subtracted, bool is_root) {
  if (n->owner && is_sum(n) && (is_root || all[n->index].users == 1) && list->room-- > 0) {
    add_terms(list, all, n->args[0], is_subtracted, false);
    add_terms(list, all, n->args[1], is_subtracted != (n->op == OP_subtract), false);
    return;
  }
  int delay = n->owner ? all[n->index].delay : 0, at = list->count++;
  for (; at > 0 && list->terms[at - 1].delay > delay; at--) list->terms[at] = list->terms[at - 1];
  list->terms[at] = (struct term){n, delay, is_subtracted};
}

static node *sum_when_ready(const rewriter *r, node *n) {
  term_list list = {.room = MOST_TERMS - 1};
  add_terms(&list, r->notes, n, false, true);
  node *sum = replayed(&r->replay, list.terms[0].value);
  if (list.terms[0].is_subtracted) sum = ir_unary(OP_negative, sum);
  for (const struct term *t = list.terms + 1; t < list.terms + list.count; t++)
    sum = ir_binary(t->is_subtracted ? OP_subtract : OP_add, sum, replayed(&r->replay, t->value));
  return sum;
}

static bool is_in_loop(const rewriter *r) { return r->nest.control && r->nest.control->prim == PRIM_LOOP; }

static bool is_same_each_turn(const rewriter *r, const node *n) {
  const program *body = r->replay.source;
  bool is_same = !n->owner;
  for (int k = body->arity; is_in_loop(r) && k < body->inputs.count; k++) is_same |= body->inputs.items[k] == n;
  return is_same;
}

static node *times_reciprocal(const rewriter *r, const node *n) {
  node *divisor = n->args[1];
  if (divisor->prim == PRIM_BROADCAST) divisor = divisor->args[0];
  if (node_size(divisor) == node_size(n) && (node_size(n) > 1 || !is_same_each_turn(r, divisor))) return NULL;
  node *reciprocal = ir_binary(OP_divide, ir_number(n->type.dtype, 1), replayed(&r->replay, divisor));
  return ir_binary(OP_multiply, replayed(&r->replay, n->args[0]), reciprocal);
}

// A distance is under a known radius if its square is under the radius's, which takes no root. A square that overflows
// or is NaN gives false, as the distance would.
static node *compare_squares(const rewriter *r, const node *n) {
  const node *distance = n->args[0];
  dtype t = distance->type.dtype;
  scalar known;
  if (!distance->owner || !is_float_op(distance, OP_hypot) || !node_is_uniform(n->args[1], &known)) return NULL;
  double radius = scalar_to_double(t, known);
  if (!(radius >= 0x1p-32 && radius <= 0x1p32)) return NULL;
  node *x = replayed(&r->replay, distance->args[0]), *y = replayed(&r->replay, distance->args[1]);
  return ir_with_number(n->op, ir_binary(OP_add, ir_unary(OP_square, x), ir_unary(OP_square, y)), radius * radius);
}

static bool rewrite_arithmetic(rewriter *r, node *n) {
  if (!r->notes && !(r->notes = find_timings(r->replay.source, is_in_loop(r)))) return true;
  bool waits = ((const timing *)r->notes)[n->index].delay && node_size(n) <= MOST_ELEMENTS;
  node *value = is_float_op(n, OP_divide) ? times_reciprocal(r, n) : is_sum(n) && waits ? sum_when_ready(r, n) : NULL;
  if (n->prim == PRIM_APPLY && (n->op == OP_less || n->op == OP_less_equal)) value = compare_squares(r, n);
  if (value) r->replay.values[n->index] = value;
  return value;
}

program *loosen_arithmetic(const program *p) { return rewrite_program(p, rewrite_arithmetic); }

bool loop_has_running_sum(const node *loop) {
  const program *body = loop->control.bodies[0];
  const timing *all = find_timings(body, true);
  for (int k = 2; all && k < body->arity; k++) {
    const node *carry = body->inputs.items[k];
    term_list list = {.room = MOST_TERMS - 1};
    add_terms(&list, all, body->outputs.items[k - 1], false, true);
    for (int t = 0; list.count > 1 && t < list.count; t++) {
      if (list.terms[t].value == carry && node_size(carry) == 1 && all[carry->index].users == 1) return true;
    }
  }
  return false;
}
