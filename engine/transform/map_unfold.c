// Turns a scalar program inside out: see map_unfolded. The loops that go outside cut a program into pieces, and each
// piece is computed from the program's inputs and those loops' results alone. That repeats a little work, but no
// derivative is then split at a value that a later branch throws away.
#include "transform/map.h"

#include "transform/replay.h"

// By node: the flagged tables, what becomes of them, and the loops that use any of these.
static bool *find_outside(const program *p, const bool *flagged) {
  bool *outside = scratch(bool, p->nodes.count);
  for (int i = 0; outside && i < p->inputs.count; i++) outside[p->inputs.items[i]->index] = flagged[i];
  for (int i = 0; outside && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    for (int k = 0; (n->prim == PRIM_LOOP || is_table(n)) && k < n->count; k++) {
      outside[i] |= n->args[k]->owner && outside[n->args[k]->index];
    }
  }
  return outside;
}

static bool *flags_inside(const node *loop, const bool *outside) {
  bool *flagged = scratch(bool, loop->count);
  for (int k = 0; flagged && k < loop->count; k++) flagged[k] = loop->args[k]->owner && outside[loop->args[k]->index];
  return flagged;
}

int64_t map_turns_outside(const program *p, const bool *flagged) {
  const bool *outside = flagged ? find_outside(p, flagged) : NULL;
  int64_t total = 0, turns;
  for (int i = 0; outside && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    scalar count;
    if (n->prim != PRIM_LOOP || !outside[i]) continue;
    int64_t inner = map_turns_outside(n->control.bodies[0], flags_inside(n, outside));
    if (!node_is_uniform(n->args[0], &count) || __builtin_mul_overflow(count.int64, inner ? inner : 1, &turns) ||
        __builtin_add_overflow(total, turns, &total)) {
      return ENDLESS;
    }
  }
  return total;
}

typedef struct {
  replay known;
  const node *active;
  const value_type *space;
  bool recorded;
} unfolding;

// Tables stay as they are, and single values become tensors that broadcast over the space.
static node **evaluate(const unfolding *u, int count, const scalar_value *values) {
  node **results = scratch(node *, count);
  scalar_value *missing = scratch(scalar_value, count);
  if (failed()) return NULL;
  int missed = 0;
  for (int k = 0; k < count; k++) {
    results[k] = values[k].condition ? NULL : replayed(&u->known, values[k].value);
    if (!results[k]) missing[missed++] = values[k];
  }
  node **made = missed ? map_carved(u->known.source, u->known.values, u->active, missed, missing) : results;
  for (int k = 0; made && k < count; k++) results[k] = results[k] ? results[k] : *made++;
  return made ? results : NULL;
}

static scalar_value *plain_values(int count, node *const *nodes) {
  scalar_value *values = scratch(scalar_value, count);
  for (int k = 0; values && k < count; k++) values[k].value = nodes[k];
  return values;
}

static node *spread(const unfolding *u, node *x) {
  return ir_broadcast(ir_move(x, u->space->device), &u->space->shape);
}

static node *any_of(node *x) { return x ? ir_reshape(ir_reduce(x, ~0U, REDUCE_MAX), &(shape){0}) : NULL; }

static bool is_read_afterwards(const program *p, const node *loop, int position) {
  for (int i = loop->index + 1; i <= p->nodes.count; i++) {
    bool is_end = i == p->nodes.count;
    node *const *read = is_end ? p->outputs.items : p->nodes.items[i]->args;
    for (int k = 0; k < (is_end ? p->outputs.count : p->nodes.items[i]->count); k++) {
      if (read[k]->prim == PRIM_RESULT && read[k]->args[0] == loop && read[k]->position == position) return true;
    }
  }
  return false;
}

static bool is_single_float(const node *n) { return is_float(n->type.dtype) && !is_table(n); }
static node **unfold(const program *p, node *const *args, const bool *flagged, const unfolding *outer, int active,
                     const scalar_value *outputs);

// What a point computes after it has left is rubbish, whose slopes may be NaN. So a float changes only where it
// matters.
static node **unfold_loop(const unfolding *u, const node *n, const bool *outside) {
  const program *body = n->control.bodies[0];
  int carries = body->outputs.count;
  scalar_value *first = plain_values(n->count, n->args), *next = plain_values(carries, body->outputs.items);
  for (int k = 1; k < carries && !failed(); k++) {
    if (!is_single_float(next[k].value)) continue;
    first[1 + k].condition = n->args[1];
    next[k].condition = is_read_afterwards(u->known.source, n, k) ? body->inputs.items[1] : body->outputs.items[0];
    next[k].otherwise = body->inputs.items[1 + k];
  }
  node **args = failed() ? NULL : evaluate(u, n->count, first);
  for (int k = 1; args && k <= carries; k++) args[k] = is_table(n->args[k]) ? args[k] : spread(u, args[k]);
  node *count = args && u->recorded ? args[0] : ir_integer(VG_INT64, REPLAYED), *any = args ? any_of(args[1]) : NULL;
  loop_builder loop;
  if (!args || !loop_begin(&loop)) return NULL;
  args[0] = loop.index;
  loop_carry(&loop, any, NULL);
  for (int k = 1; k <= carries; k++) args[k] = loop_carry(&loop, args[k], NULL);
  node **following = unfold(body, args, flags_inside(n, outside), u, 1, next);
  loop_next(&loop, following ? any_of(spread(u, following[0])) : NULL);
  for (int k = 0; following && k < carries; k++)
    loop_next(&loop, is_table(next[k].value) ? following[k] : spread(u, following[k]));
  node **results = loop_end(&loop, count);
  return results ? results + 1 : NULL;
}

static node *unfold_update(const unfolding *u, const node *n) {
  const scalar_value *values = plain_values(n->count, n->args);
  node **args = values ? evaluate(u, n->count, values) : NULL;
  if (!args) return NULL;
  selection part = {u->space->shape, .offsets = spread(u, args[2]), .repeats = true};
  return part.offsets ? ir_update(args[0], &part, args[1], n->op) : NULL;
}

static node **unfold(const program *p, node *const *args, const bool *flagged, const unfolding *outer, int active,
                     const scalar_value *outputs) {
  unfolding u = {.active = p->inputs.items[active], .space = outer->space, .recorded = outer->recorded};
  const bool *outside = failed() ? NULL : find_outside(p, flagged);
  if (!outside || !replay_begin(&u.known, p, args)) return NULL;
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    if (n->prim == PRIM_LOOP && outside[i]) u.known.results[i] = unfold_loop(&u, n, outside);
    if (n->prim == PRIM_RESULT && outside[n->args[0]->index]) replay_unchanged(&u.known, n);
    if (n->prim == PRIM_UPDATE) u.known.values[i] = unfold_update(&u, n);
  }
  return failed() ? NULL : evaluate(&u, p->outputs.count, outputs);
}

node **map_unfolded(const program *p, node *const *args, const bool *flagged, const value_type *space, bool recorded) {
  unfolding whole = {.space = space, .recorded = recorded};
  node **outputs = unfold(p, args, flagged, &whole, 0, plain_values(p->outputs.count, p->outputs.items));
  for (int k = 0; outputs && k < p->outputs.count; k++) {
    if (!is_table(p->outputs.items[k])) outputs[k] = spread(&whole, outputs[k]);
  }
  return failed() ? NULL : outputs;
}
