// Takes a MAP apart for running. Every value of its program gets the shape of the arguments that it depends on, so
// work on a model's parameters alone is done once for each model. A loop stays in a MAP, along with the work before
// and after it that has its shape.
#include "transform/map.h"

#include "transform/passes.h"
#include "transform/replay.h"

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
  const program *body = map->mapped;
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

static void find_wanted(const expansion *e, const node *output) {
  e->of[output->index].wanted = true;
  for (int i = output->index; i >= 0; i--) {
    const node *n = e->replay.source->nodes.items[i];
    const verdict *v = &e->of[i];
    for (int k = 0; (v->wanted || v->absorbed) && k < n->count; k++) {
      if (!n->args[k]->owner) continue;
      verdict *arg = &e->of[n->args[k]->index];
      bool in_map = (v->looped || !v->wanted) && is_as_large(e, n->args[k], n);
      *(in_map ? &arg->absorbed : &arg->wanted) = true;
    }
  }
}

// A MAP for `root`, whose arguments are the nodes that have been made already. NULL with no error if they are too many.
static node *carve(const expansion *e, const node *root) {
  const program *body = e->replay.source;
  bool *reached = scratch(bool, body->nodes.count);
  node **args = scratch(node *, root->index);
  replay r;
  if (!replay_begin(&r, body, NULL) || !trace_begin(TRACE_FUNCTION)) return NULL;
  reached[root->index] = true;
  int count = 0;
  for (int i = root->index; i >= 0; i--) {
    const node *n = body->nodes.items[i];
    if (reached[i] && n != root && e->of[i].wanted) {
      args[count++] = e->replay.values[i];
      r.values[i] = trace_input(&n->type);
    }
    for (int k = 0; reached[i] && !r.values[i] && k < n->count; k++) {
      if (n->args[k]->owner) reached[n->args[k]->index] = true;
    }
  }
  for (int i = 0; i <= root->index && !failed(); i++) {
    if (reached[i] && !r.values[i]) replay_unchanged(&r, body->nodes.items[i]);
  }
  program *traced = trace_end(1, &r.values[root->index]), *lean = traced ? program_simplify(traced, true) : NULL;
  node *carved = lean && count <= MAP_MOST_INPUTS ? ir_map(lean, args) : NULL;
  program_release(traced);
  program_release(lean);
  return carved;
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

static node *expand(const node *map, node *const *args) {
  const program *body = map->mapped;
  node *output = body->outputs.items[0];
  expansion e = {.of = scratch(verdict, body->nodes.count)};
  if (!output->owner || !replay_begin(&e.replay, body, args)) return output;
  find_shapes(&e, map);
  find_wanted(&e, output);
  for (int i = 0; i <= output->index; i++) {
    const node *n = body->nodes.items[i];
    if (!e.of[i].wanted || n->prim == PRIM_INPUT) continue;
    if (!(e.replay.values[i] = e.of[i].looped ? carve(&e, n) : widen(&e, n))) return NULL;
  }
  return e.replay.values[output->index];
}

node *map_expanded(const node *map, node *const *args) {
  node lean = *map;
  if (!(lean.mapped = program_simplify(map->mapped, true))) return NULL;
  bool can_expand = lean.mapped->outputs.count == 1 && node_size(map) > 0;
  node *value = can_expand ? expand(&lean, args) : NULL;
  if (!value && !failed()) value = node_like(&lean, args);
  program_release(lean.mapped);
  return ir_broadcast(ir_move(value, map->type.device), &map->type.shape);
}
