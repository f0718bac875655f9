// Loop-invariant work is done once, before the loop.
//
// A node is invariant if it depends only on captures and on elements that no turn writes, and cannot fail, so that it
// is harmless even if the loop takes no turns. Of those that a turn uses, the ones worth keeping in memory are hoisted
// with all that they need. The rest, such as views and cheap formulas on large values, stay where they fuse for free.
// One round lifts work out of one loop, and rounds go on while there is any.
#include "optimise/rewrite.h"

#include "base/settings.h"
#include "ir/routine.h"

enum { SMALL = 16, MOST_WRITES = 8, FITS_CACHE = 1 << 14, MOST_BYTES_KEPT = 64 << 20 };

typedef struct {
  bool invariant;
  bool inside, outside; // where it is needed
  bool stored;          // a turn needs it in memory
  bool ordered;         // and in row-major order
  bool written;         // a turn may write to its buffer, which would then be a copy of the hoisted one
  bool kept;            // it is computed outside, and captured
  int64_t source_size;  // of the largest captured value that it is made from
} verdict;

static bool can_move(const node *n) {
  if (n->prim == PRIM_ROUTINE) return !n->call.routine->harmless; // only those that refuse some values have that
  return n->prim != PRIM_INPUT && n->prim != PRIM_CHECK && n->prim != PRIM_MAP && n->prim != PRIM_PRINT &&
         n->prim != PRIM_RESULT && !node_has_bodies(n);
}

static int64_t size_before_broadcast(const node *n) {
  while (n->prim == PRIM_BROADCAST) n = n->args[0];
  return node_size(n);
}

// Whether it is a small read of a carry, at addresses that no turn writes to.
static bool reads_unwritten(const nest *inside, const node *n) {
  const node *loop = inside->control;
  const program *body = loop->control.bodies[0];
  if (n->prim != PRIM_GATHER || n->args[0]->prim != PRIM_INPUT || node_size(n) > SMALL) return false;
  int input = 1;
  while (input < body->arity && body->inputs.items[input] != n->args[0]) input++;
  if (input == body->arity || loop->args[input]->type.device != n->args[0]->type.device) return false;
  const node *next = body->outputs.items[input - 1];
  for (int writes = 0; writes < MOST_WRITES && next->prim == PRIM_UPDATE; writes++, next = next->args[0]) {
    if (!windows_are_disjoint(inside, n, next)) return false;
  }
  return next == n->args[0];
}

static void find_invariants(const nest *inside, verdict *all) {
  const node *loop = inside->control;
  const program *body = loop->control.bodies[0];
  for (int i = body->arity; i < body->inputs.count; i++) {
    all[body->inputs.items[i]->index] = (verdict){true, .source_size = size_before_broadcast(loop->args[i])};
  }
  for (int i = 0; i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    if (!can_move(n)) continue;
    all[i].invariant = true;
    for (int k = n->count - 1; k >= 0 && all[i].invariant; k--) {
      if (!n->args[k]->owner) continue;
      const verdict *arg = &all[n->args[k]->index];
      all[i].invariant = arg->invariant || (k == 0 && reads_unwritten(inside, n));
      if (arg->source_size > all[i].source_size) all[i].source_size = arg->source_size;
    }
  }
}

static bool is_worth_keeping(const node *n, const verdict *v) {
  if (is_ragged(n) || n->prim == PRIM_INPUT) return false;
  family kind = node_family(n);
  if (kind == FAMILY_REDUCTION || (kind == FAMILY_ALONE && n->prim != PRIM_UPDATE)) return true;
  if (n->type.device != DEVICE_CPU) return false; // it would be one more dispatch
  if (n->type.shape.ndim == 0) return true;
  if (v->written) return false;
  if (kind == FAMILY_VIEW) return v->ordered;
  if (v->stored || n->prim == PRIM_UPDATE || node_size(n) <= SMALL) return true;
  bool is_lookup = n->prim == PRIM_GATHER && node_offsets(n) && node_offsets(n)->type.shape.ndim > 0;
  return (is_slow_op(n) || is_lookup) && (node_size(n) <= FITS_CACHE || node_size(n) <= v->source_size);
}

static void note_use(verdict *arg, const node *user, const verdict *v, int position) {
  arg->outside |= v->outside;
  if (!v->inside || v->kept) return;
  bool is_view = node_family(user) == FAMILY_VIEW, is_target = user->prim == PRIM_UPDATE && position == 0;
  bool is_carried = user->prim == PRIM_COND || (user->prim == PRIM_LOOP && position <= control_results(user));
  arg->inside = true;
  arg->ordered |= (user->prim == PRIM_GATHER && position == 0) || user->prim == PRIM_ROUTINE;
  arg->stored |= arg->ordered || (is_view ? v->stored : node_family(user) == FAMILY_ALONE && user->prim != PRIM_UPDATE);
  arg->written |= is_target || is_carried || (is_view && v->written);
}

// A verdict for each node of the body, or NULL if nothing is to be hoisted.
static const verdict *choose_hoisted(const nest *where, const node *loop) {
  const program *body = loop->control.bodies[0];
  verdict *all = scratch(verdict, body->nodes.count);
  if (!all) return NULL;
  find_invariants(&(nest){loop, where, NULL}, all);
  for (int i = 0; i < body->outputs.count; i++) {
    const node *next = body->outputs.items[i];
    if (next->owner) all[next->index].inside = all[next->index].written = true;
  }
  int64_t room = MOST_BYTES_KEPT;
  bool any = false;
  for (int i = body->nodes.count - 1; i >= 0; i--) {
    const node *n = body->nodes.items[i];
    verdict *v = &all[i];
    int64_t bytes = node_size(n) * dtype_size(n->type.dtype);
    v->inside |= !v->invariant;
    v->kept = v->invariant && v->inside && bytes <= room && is_worth_keeping(n, v);
    if (v->kept) room -= bytes;
    v->outside |= v->kept;
    any |= v->kept;
    for (int k = 0; k < n->count; k++) {
      if (n->args[k]->owner) note_use(&all[n->args[k]->index], n, v, k);
    }
  }
  return any ? all : NULL;
}

static bool rewrite_invariants(rewriter *r, node *n) {
  const verdict *all = n->prim == PRIM_LOOP ? choose_hoisted(&r->nest, n) : NULL;
  if (!all) return false;
  const program *body = n->control.bodies[0];
  node **args = replayed_args(&r->replay, n);
  replay before;
  rewriter inner;
  if (!replay_begin(&before, body, args) || !rewrite_enter(&inner, r, n, 0, NULL)) return true;
  for (int i = 0; i < body->nodes.count && !failed(); i++) {
    if (all[i].outside) replay_unchanged(&before, body->nodes.items[i]);
    if (all[i].kept) inner.replay.values[i] = before.values[i];
  }
  r->replay.results[n->index] = rewrite_loop(&inner, args);
  return true;
}

static bool has_invariants(const program *p, const nest *where) {
  bool any = false;
  for (int i = 0; !any && p->levels > 0 && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    any = n->prim == PRIM_LOOP && choose_hoisted(where, n);
    for (int b = 0; !any && node_has_bodies(n) && b < n->control.count; b++)
      any = has_invariants(n->control.bodies[b], &(nest){n, where, NULL});
  }
  return any;
}

program *hoist_invariants(const program *p) {
  program *latest = program_retain((program *)p);
  for (int round = 0; latest && round < p->levels && has_invariants(latest, &(nest){0}); round++) {
    program *next = rewrite_program(latest, rewrite_invariants);
    program_release(latest);
    latest = next;
  }
  if (!failed()) return latest;
  program_release(latest);
  return NULL;
}
