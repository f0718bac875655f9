// Simplification: finds what is live, then replays only that, making each distinct node once. Work on constants alone
// falls out of the program by itself as it is replayed (see ir/program.h), which is all that folding takes.
#include "transform/map.h"
#include "transform/passes.h"
#include "transform/replay.h"

#include "base/hash.h"
#include "ir/expand.h"
#include "ir/extent.h"

#include <string.h>

// Liveness spreads by a work list across all the bodies at once, so each node is visited once, however a loop's carries
// call for one another.
typedef struct liveness {
  bool *live;                // by node
  bool **wanted;             // for a node with bodies, by result
  struct liveness ***bodies; // for a COND or LOOP, by body
  struct liveness *outer;    // of a body: that of the program around it,
  const node *control;       // the node there that runs it,
  int *arguments;            // and, by node, which argument of that feeds each input
} liveness;

typedef struct visit {
  liveness *within;
  const node *node;
  struct visit *next;
} visit;

static void mark_live(visit **pending, liveness *l, const node *n) {
  visit *v = n->owner && !l->live[n->index] ? scratch(visit, 1) : NULL;
  if (!v) return;
  l->live[n->index] = true;
  *v = (visit){l, n, *pending};
  *pending = v;
}

static liveness *begin_liveness(visit **pending, const program *p) {
  int count = p->nodes.count;
  liveness *l = scratch(liveness, 1);
  if (l) *l = (liveness){.live = scratch(bool, count), scratch(bool *, count), scratch(liveness **, count)};
  for (int i = 0; l && i < count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    if (node_has_bodies(n)) l->wanted[i] = scratch(bool, control_results(n));
    if (node_must_run(n)) mark_live(pending, l, n);
  }
  return failed() ? NULL : l;
}

static bool is_branch_or_loop(const node *n) { return n->prim == PRIM_COND || n->prim == PRIM_LOOP; }

static bool enter_bodies(visit **pending, liveness *l, const node *n) {
  if (l->bodies[n->index]) return true;
  liveness **inner = l->bodies[n->index] = scratch(liveness *, n->control.count);
  for (int b = 0; inner && b < n->control.count; b++) {
    const program *body = n->control.bodies[b];
    if (!(inner[b] = begin_liveness(pending, body))) return false;
    inner[b]->outer = l;
    inner[b]->control = n;
    int *arguments = inner[b]->arguments = scratch(int, body->nodes.count);
    for (int i = 0; arguments && i < body->inputs.count; i++)
      arguments[body->inputs.items[i]->index] = control_first_input(n) + i;
  }
  return !failed();
}

static void want_result(visit **pending, liveness *l, const node *n, int position) {
  l->wanted[n->index][position] = true;
  if (!is_branch_or_loop(n) || !enter_bodies(pending, l, n)) return;
  for (int b = 0; b < n->control.count; b++)
    mark_live(pending, l->bodies[n->index][b], n->control.bodies[b]->outputs.items[position]);
  if (n->prim == PRIM_LOOP) mark_live(pending, l, n->args[1 + position]);
}

static void mark_sources(visit **pending, liveness *l, const node *n) {
  if (n->prim == PRIM_INPUT && l->outer) {
    int argument = l->arguments[n->index];
    bool is_carry = l->control->prim == PRIM_LOOP && argument > 0 && argument <= control_results(l->control);
    if (is_carry) want_result(pending, l->outer, l->control, argument - 1);
    mark_live(pending, l->outer, l->control->args[argument]);
  }
  if (n->prim == PRIM_RESULT) want_result(pending, l, n->args[0], n->position);
  if (n->prim == PRIM_LOOP) want_result(pending, l, n, 0);
  if (n->prim == PRIM_COND) enter_bodies(pending, l, n);
  for (int k = 0; k < (is_branch_or_loop(n) ? 1 : n->count); k++) mark_live(pending, l, n->args[k]);
}

static liveness *find_live(const program *p, const bool *outputs) {
  visit *pending = NULL;
  liveness *l = begin_liveness(&pending, p);
  for (int i = 0; l && i < p->outputs.count; i++) {
    if (!outputs || outputs[i]) mark_live(&pending, l, p->outputs.items[i]);
  }
  while (pending && !failed()) {
    const visit *v = pending;
    pending = v->next;
    mark_sources(&pending, v->within, v->node);
  }
  return failed() ? NULL : l;
}

// Everything that decides a node's value, as words.
typedef struct {
  int64_t words[8 + 3 * MAX_DIMS];
  int count;
} identity;

static void add_words(identity *id, const int64_t *words, int count) {
  for (int i = 0; i < count; i++) id->words[id->count++] = words[i];
}

static void add_word(identity *id, int64_t word) { add_words(id, &word, 1); }

static void add_layout(identity *id, const layout *l, int ndim) {
  add_word(id, l->offset);
  add_words(id, l->strides, ndim);
}

static void identify(identity *id, const node *n, node *const *args) {
  const value_type *type = &n->type;
  int ndim = type->shape.ndim;
  scalar value;
  id->count = 0;
  add_word(id, n->prim | n->op << 8 | type->dtype << 16 | type->weak << 24 | (int64_t)type->device << 32);
  add_word(id, ndim);
  add_words(id, type->shape.dims, ndim);
  for (int i = 0; i < n->count; i++) add_word(id, (intptr_t)args[i]);
  switch (n->prim) {
  case PRIM_CONST:
    add_word(id, node_is_uniform(n, &value) ? 0 : (intptr_t)n);
    if (node_is_uniform(n, &value)) add_word(id, value.int64);
    break;
  case PRIM_IOTA:
  case PRIM_GATHER: add_layout(id, &n->window.layout, ndim); break;
  case PRIM_SLICE:
    add_words(id, n->slice.start, ndim);
    add_words(id, n->slice.step, ndim);
    break;
  case PRIM_PERMUTE:
    for (int d = 0; d < ndim; d++) add_word(id, n->order[d]);
    break;
  case PRIM_CHECK: add_words(id, (int64_t[]){n->check.wrap, n->check.low, n->check.high, n->check.origin}, 4); break;
  case PRIM_REDUCE: add_word(id, n->axes); break;
  case PRIM_LIMIT:
  case PRIM_CUMULATE: add_word(id, n->axis); break;
  case PRIM_ROUTINE:
    add_word(id, (intptr_t)n->call.routine);
    add_words(id, n->call.settings, ROUTINE_SETTINGS);
    break;
  case PRIM_STOP: add_word(id, n->round_trip); break;
  default: break;
  }
}

// Two equal updates stay two, so that each can be done in place. A window that overhangs keeps its own LIMITs.
static bool can_merge(const node *n) {
  family kind = node_family(n);
  if (node_must_run(n) || node_overhangs(n)) return false;
  return kind == FAMILY_POINTWISE || kind == FAMILY_REDUCTION || kind == FAMILY_VIEW || n->prim == PRIM_MATMUL ||
         n->prim == PRIM_CUMULATE || n->prim == PRIM_ROUTINE;
}

typedef struct {
  const int64_t *words;
  int count;
  node *made;
} known_node;

typedef struct expanded_map {
  const node *first; // of the siblings
  node **args, **outputs;
  struct expanded_map *next;
} expanded_map;

typedef struct {
  replay replay;
  const liveness *liveness;
  bool for_running;
  known_node *table;
  size_t size; // a power of two, with room for every node and three constants for each
  expanded_map *maps;
} simplifier;

// Where the node with this identity is kept; NULL if there is no memory for a new entry.
static node **find_known(const simplifier *s, const node *n, node *const *args) {
  identity id;
  identify(&id, n, args);
  size_t bytes = (size_t)id.count * sizeof(int64_t);
  for (size_t i = hash_bytes(0, id.words, bytes);; i++) {
    known_node *entry = &s->table[i & (s->size - 1)];
    if (entry->count == id.count && memcmp(entry->words, id.words, bytes) == 0) return &entry->made;
    if (entry->count) continue;
    int64_t *words = scratch(int64_t, id.count);
    if (!words) return NULL;
    *entry = (known_node){memcpy(words, id.words, bytes), id.count, NULL};
    return &entry->made;
  }
}

// The first constant that was seen with this value.
static node *first_equal(const simplifier *s, node *constant) {
  node **known = find_known(s, constant, constant->args);
  if (known && !*known) *known = constant;
  return known ? *known : NULL;
}

static node *make_once(const simplifier *s, const node *n, node **args) {
  for (int i = 0; i < n->count; i++) {
    if (args[i]->prim == PRIM_CONST && !(args[i] = first_equal(s, args[i]))) return NULL;
  }
  node **known = find_known(s, n, args);
  if (known && !*known) *known = node_like(n, args);
  return known ? *known : NULL;
}

static node **simplify_body(const program *p, const liveness *l, node *const *inputs, bool for_running);

// Spreads the results of a node that kept only the wanted ones back over the old positions.
static node **in_old_positions(node **kept, const bool *wanted, int count) {
  node **all = kept ? scratch(node *, count) : NULL;
  for (int i = 0; all && i < count; i++) all[i] = wanted[i] ? *kept++ : NULL;
  return all;
}

static node **simplify_cond(const simplifier *s, const node *n, node **args) {
  const bool *wanted = s->liveness->wanted[n->index];
  program **bodies = scratch(program *, n->control.count);
  for (int b = 0; b < n->control.count && !failed() && trace_begin(TRACE_BODY); b++) {
    node **outputs = simplify_body(n->control.bodies[b], s->liveness->bodies[n->index][b], args + 1, s->for_running);
    int kept = 0;
    for (int i = 0; outputs && i < control_results(n); i++) {
      if (wanted[i]) outputs[kept++] = outputs[i];
    }
    bodies[b] = trace_end(kept, outputs);
  }
  return bodies ? in_old_positions(all_results(ir_cond(args[0], n->control.count, bodies)), wanted, control_results(n))
                : NULL;
}

static node **simplify_loop(const simplifier *s, const node *n, node **args) {
  const program *body = n->control.bodies[0];
  const bool *wanted = s->liveness->wanted[n->index];
  node *count = args[0];
  loop_builder loop;
  if (!loop_begin(&loop)) return NULL;
  args[0] = loop.index;
  for (int i = 1; i < body->arity; i++) {
    if (wanted[i - 1]) args[i] = loop_carry(&loop, args[i], &body->inputs.items[i]->type);
  }
  node **outputs = simplify_body(body, s->liveness->bodies[n->index][0], args, s->for_running);
  for (int i = 0; outputs && i < body->outputs.count; i++) {
    if (wanted[i]) loop_next(&loop, outputs[i]);
  }
  return in_old_positions(loop_end(&loop, count), wanted, body->outputs.count);
}

// Siblings are taken apart together, when the first of them is met.
static node *simplify_map(simplifier *s, const node *n, node **args) {
  if (!n->output || node_size(n) == 0) return map_kept_whole(n, args);
  expanded_map *m = s->maps;
  while (m && (m->first->mapped != n->mapped || !same_arguments(n->count, m->args, args))) m = m->next;
  if (!m) {
    const node_list *nodes = &s->replay.source->nodes;
    bool *wanted = scratch(bool, n->mapped->outputs.count);
    if (!wanted || !(m = scratch(expanded_map, 1))) return NULL;
    for (int i = n->index; i < nodes->count; i++) {
      const node *other = nodes->items[i];
      if (other->prim != PRIM_MAP || other->mapped != n->mapped || !other->output) continue;
      wanted[other->output - 1] |= s->liveness->live[i];
    }
    *m = (expanded_map){n, args, map_expanded(n, args, wanted), s->maps};
    s->maps = m;
  }
  return m->outputs ? ir_broadcast(ir_move(m->outputs[n->output - 1], n->type.device), &n->type.shape) : NULL;
}

static void simplify_node(simplifier *s, node *n) {
  replay *r = &s->replay;
  lines_follow(n);
  node **args = replayed_args(r, n);
  if (!args) return;
  // A gather needs the whole of its source in memory, which a loop should not fill on every turn.
  if (n->prim == PRIM_GATHER && s->for_running && !(args[0] = trace_hoist(args[0]))) return;
  if (is_branch_or_loop(n)) {
    r->results[n->index] = (n->prim == PRIM_COND ? simplify_cond : simplify_loop)(s, n, args);
  } else if (n->prim == PRIM_CUSTOM && s->for_running) {
    const program *call = n->control.bodies[0];
    r->results[n->index] = simplify_body(call, find_live(call, s->liveness->wanted[n->index]), args, true);
  } else if ((n->prim == PRIM_STOP || n->prim == PRIM_LANE) && s->for_running) {
    r->values[n->index] = n->prim == PRIM_STOP ? args[0] : ir_integer(VG_INT32, 0);
  } else if (n->prim == PRIM_APPLY && n->op == OP_where && args[1] == args[2] && !n->extents) {
    r->values[n->index] = ir_move(args[1], n->type.device); // what is left of vmap's guards, without stop_gradient
  } else if (n->prim == PRIM_LIMIT && node_extent(args[0], n->axis) == args[1]) {
    r->values[n->index] = args[0];
  } else if (s->for_running && node_needs_expanding(n, args)) {
    r->values[n->index] = ir_expand(n, args);
  } else if (s->for_running && n->prim == PRIM_PART && ir_shows_parts(args[0])) {
    r->values[n->index] = ir_part(args[0], n->op);
  } else if (n->prim == PRIM_MAP && s->for_running) {
    r->values[n->index] = simplify_map(s, n, args);
  } else if (can_merge(n)) {
    r->values[n->index] = make_once(s, n, args);
  } else if (n->prim == PRIM_GATHER) {
    r->values[n->index] = node_like(n, args);
  } else {
    replay_unchanged(r, n);
  }
}

static node **simplify_body(const program *p, const liveness *l, node *const *inputs, bool for_running) {
  simplifier s = {.liveness = l, .for_running = for_running, .size = 8};
  while (s.size <= 4 * (size_t)p->nodes.count) s.size *= 2;
  s.table = scratch(known_node, (int64_t)s.size);
  if (!replay_begin(&s.replay, p, inputs)) return NULL;
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    if (l->live[i]) simplify_node(&s, p->nodes.items[i]);
  }
  return replayed_outputs(&s.replay);
}

program *program_keep_outputs(const program *p, const bool *wanted, bool for_running) {
  const liveness *l = find_live(p, wanted);
  node **inputs = l ? trace_like(p, TRACE_FUNCTION) : NULL;
  if (!inputs) return NULL;
  node **outputs = simplify_body(p, l, inputs, for_running);
  int count = 0;
  for (int i = 0; outputs && i < p->outputs.count; i++) {
    if (!wanted || wanted[i]) outputs[count++] = outputs[i];
  }
  return program_verified(trace_finish(count, outputs));
}

program *program_simplify(const program *p, bool for_running) { return program_keep_outputs(p, NULL, for_running); }
