// Takes a MAP apart for running. Every value of its program gets the shape of the arguments that it depends on, so
// work on a model's parameters alone is done once for each model. The loops of one shape stay in one kernel, along with
// the work before and after them that has their shape.
#include "transform/map.h"

#include "transform/passes.h"
#include "transform/replay.h"

// ---- Carving ----

static void reach(bool *reached, const node *n) {
  if (n && n->owner) reached[n->index] = true;
}

static node *replayed_value(const replay *r, const scalar_value *v) {
  node *value = replayed(r, v->value);
  if (!v->condition) return value;
  node *otherwise = v->otherwise ? replayed(r, v->otherwise) : ir_number(v->value->type.dtype, 0);
  return ir_apply(OP_where, replayed(r, v->condition), value, otherwise);
}

node **map_carved(const program *p, node *const *known, const node *active, int count, const scalar_value *values) {
  bool *reached = scratch(bool, p->nodes.count);
  node **args = scratch(node *, p->nodes.count), **outputs = scratch(node *, count);
  replay r;
  if (!replay_begin(&r, p, NULL) || !trace_begin(TRACE_FUNCTION)) return NULL;
  for (const scalar_value *v = values; v < values + count; v++) {
    reach(reached, v->value);
    reach(reached, v->condition);
    reach(reached, v->otherwise);
  }
  int taken = 0;
  if (active) args[taken++] = known[active->index], r.values[active->index] = trace_input(&active->type);
  for (int i = p->nodes.count - 1; i >= 0; i--) {
    const node *n = p->nodes.items[i];
    if (!reached[i] || n == active) continue;
    if (known[i]) args[taken++] = known[i], r.values[i] = trace_input(&n->type);
    for (int k = 0; !known[i] && k < n->count; k++) reach(reached, n->args[k]);
  }
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    if (reached[i] && !known[i]) replay_unchanged(&r, p->nodes.items[i]);
  }
  for (int k = 0; k < count && !failed(); k++) outputs[k] = replayed_value(&r, &values[k]);
  program *traced = trace_end(count, outputs), *lean = traced ? program_simplify(traced, false) : NULL;
  bool made = lean && ir_map_each(outputs, lean, args);
  program_release(traced);
  program_release(lean);
  return made ? outputs : NULL;
}

// ---- Expanding ----

typedef struct {
  shape shape;
  bool looped;   // it follows from a loop of its own shape
  bool wanted;   // it becomes a node
  bool absorbed; // it is computed inside a MAP
} verdict;

typedef struct {
  replay replay;
  verdict *of;
} expansion;

static bool is_as_large(const expansion *e, const node *arg, const node *user) {
  return arg->owner && arg->prim != PRIM_INPUT && shape_equal(&e->of[arg->index].shape, &e->of[user->index].shape);
}

static void find_shapes(const expansion *e, const node *map) {
  const program *body = e->replay.source;
  for (int i = 0; i < map->count; i++) e->of[body->inputs.items[i]->index].shape = map_argument_space(map, i);
  for (int i = 0; i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    verdict *v = &e->of[i];
    for (int k = 0; k < n->count; k++) {
      if (n->args[k]->owner) shape_broadcast(&v->shape, &v->shape, &e->of[n->args[k]->index].shape);
    }
    v->looped = node_has_bodies(n);
    for (int k = 0; k < n->count; k++) v->looped |= is_as_large(e, n->args[k], n) && e->of[n->args[k]->index].looped;
  }
}

static void find_wanted(const expansion *e) {
  const program *body = e->replay.source;
  for (int k = 0; k < body->outputs.count; k++) {
    if (body->outputs.items[k]->owner) e->of[body->outputs.items[k]->index].wanted = true;
  }
  for (int i = body->nodes.count - 1; i >= 0; i--) {
    const node *n = body->nodes.items[i];
    const verdict *v = &e->of[i];
    for (int k = 0; (v->wanted || v->absorbed) && k < n->count; k++) {
      if (!n->args[k]->owner) continue;
      verdict *arg = &e->of[n->args[k]->index];
      bool in_map = (v->looped || !v->wanted) && is_as_large(e, n->args[k], n);
      *(in_map ? &arg->absorbed : &arg->wanted) = true;
    }
  }
}

// Makes every wanted value that follows from a loop of the shape of `first`. False with no error set if the kernel
// would have too many arguments.
static bool carve_loops(const expansion *e, int first) {
  const program *body = e->replay.source;
  scalar_value *roots = scratch(scalar_value, body->nodes.count);
  int count = 0;
  for (int i = first; roots && i < body->nodes.count; i++) {
    const verdict *v = &e->of[i];
    if (v->wanted && v->looped && shape_equal(&v->shape, &e->of[first].shape))
      roots[count++].value = body->nodes.items[i];
  }
  node **made = roots ? map_carved(body, e->replay.values, NULL, count, roots) : NULL;
  for (int k = 0; made && k < count; k++) e->replay.values[roots[k].value->index] = made[k];
  return made && made[0]->count <= MAP_MOST_INPUTS;
}

static node *widen(const expansion *e, const node *n) {
  node *args[3] = {0};
  for (int k = 0; k < n->count; k++) args[k] = replayed(&e->replay, n->args[k]);
  switch (n->prim) {
  case PRIM_APPLY: return ir_apply(n->op, args[0], args[1], args[2]);
  case PRIM_CAST: return ir_cast(args[0], n->type.dtype);
  case PRIM_CHECK: return ir_check(args[0], n->type.dtype, &n->check);
  case PRIM_BITCAST: return args[0] ? ir_bitcast(args[0], n->type.dtype, &args[0]->type.shape) : NULL;
  case PRIM_GATHER: return ir_read_table(n, args[0], args[1], &e->of[n->index].shape);
  default: return args[0];
  }
}

// A value depends only on those that vary along its own axes or fewer. Constants have no axes at all, and come first.
static int stage_of(const verdict *v) {
  int axes = v->shape.ndim > 0;
  for (int d = 0; d < v->shape.ndim; d++) axes += v->shape.dims[d] > 1;
  return 2 * axes + v->looped;
}

static node **expand(const node *map, const program *body, node *const *args) {
  expansion e = {.of = scratch(verdict, body->nodes.count)};
  if (!replay_begin(&e.replay, body, args)) return NULL;
  find_shapes(&e, map);
  find_wanted(&e);
  for (int stage = 0; stage < 2 * (map->type.shape.ndim + 2); stage++) {
    for (int i = 0; i < body->nodes.count; i++) {
      if (!e.of[i].wanted || e.replay.values[i] || stage_of(&e.of[i]) != stage) continue;
      if (e.of[i].looped ? !carve_loops(&e, i) : !(e.replay.values[i] = widen(&e, body->nodes.items[i]))) return NULL;
    }
  }
  return replayed_outputs(&e.replay);
}

node **map_expanded(const node *map, node *const *args, const bool *wanted) {
  node **all = scratch(node *, map->mapped->outputs.count);
  program *lean = all ? program_keep_outputs(map->mapped, wanted, true) : NULL;
  node **kept = lean ? expand(map, lean, args) : NULL;
  if (!kept && !failed() && !ir_map_each(kept = scratch(node *, map->mapped->outputs.count), lean, args)) kept = NULL;
  for (int k = 0; kept && k < map->mapped->outputs.count; k++) all[k] = wanted[k] ? scope_hold(*kept++) : NULL;
  program_release(lean);
  return failed() ? NULL : all;
}

node *map_kept_whole(const node *map, node *const *args) {
  node lean = *map;
  node *value = (lean.mapped = program_simplify(map->mapped, true)) ? node_like(&lean, args) : NULL;
  program_release(lean.mapped);
  return value;
}
