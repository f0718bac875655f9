#include "run/evaluate.h"

#include "base/memory.h"
#include "base/settings.h"
#include "cpu/cpu.h"
#include "device/profile.h"
#include "ir/build.h"
#include "ir/lines.h"
#include "run/at_once.h"
#include "run/devices.h"
#include "run/plan.h"

// What a deferred expression may amount to. Its inputs cannot be freed while it waits.
enum { MOST_DEFERRED_NODES = 96, MOST_INPUTS_HELD = 6 };
static const size_t BYTES_ALWAYS_HELD = (size_t)64 << 20;

static bool is_pending(const node *n) { return !n->owner && !n->type.is_ref && n->prim != PRIM_CONST; }

// Besides what was asked for, keeps what is being computed for the second time: there may well be a third.
static int choose_outputs(const graph *g, vertex **outputs) {
  int count = 0;
  for (int i = g->count - 1; i >= 0; i--) {
    vertex *v = &g->vertices[i];
    node *n = v->node;
    if (n->prim == PRIM_CONST) continue;
    bool is_view = v != v->base, again = n->consumed && !is_view;
    if (v->needs_place && is_view) v->base->needs_place = true;
    if ((v->reached && again) || v->needs_place) outputs[count++] = v;
    for (int k = 0; k < n->count; k++) v->args[k]->reached |= (v->reached || v->needs_place) && !again;
    n->consumed = true;
  }
  return count;
}

static bool run_graph(arena *memory, graph *g) {
  vertex **outputs = arena_new(memory, vertex *, g->count);
  slot *values = arena_new(memory, slot, g->count);
  if (!outputs || !values) {
    arena_free(memory);
    return false;
  }
  int count = choose_outputs(g, outputs);
  plan *p = plan_graph(memory, g, count, outputs);
  bool ok = p && plan_run(p, NULL, values);
  for (int i = count - 1; ok && i >= 0; i--) { // arguments first: a node that becomes a constant frees its own
    array value = array_in_slot(p->outputs[i], values[i]);
    node_become_constant(outputs[i]->node, &value);
  }
  plan_free(p);
  return ok;
}

bool evaluate_all(int count, node *const *nodes) {
  if (count == 1 && !failed() && (!is_pending(nodes[0]) || evaluate_at_once(nodes[0]) || failed())) return !failed();
  arena memory = {0};
  node **pending = NULL;
  int waiting = 0;
  for (int i = 0; i < count; i++) {
    if (!is_pending(nodes[i])) continue;
    if (!pending && !(pending = arena_new(&memory, node *, count))) return false;
    pending[waiting++] = nodes[i];
  }
  if (!waiting) return true;
  graph g;
  if (!graph_collect(&g, &memory, waiting, pending)) {
    arena_free(&memory);
    return false;
  }
  for (int i = 0; i < waiting; i++) graph_find(&g, pending[i])->needs_place = true;
  return run_graph(&memory, &g);
}

node *evaluate(node *n) { return n && evaluate_all(1, &n) ? n : NULL; }

bool wait_for(const node *n) {
  const buffer *b = n->prim == PRIM_CONST || n->prim == PRIM_CELL ? n->data.buffer : NULL;
  return !b || b->host || !b->remote || b->remote->calls->wait(b->remote);
}

bool check_sources(node *n) {
  arena memory = {0};
  graph g;
  bool ok = graph_collect(&g, &memory, 1, &n);
  for (int i = 0; ok && i < g.count; i++) {
    const buffer *b = g.vertices[i].node->prim == PRIM_CONST ? g.vertices[i].node->data.buffer : NULL;
    ok = !b || b->host || !b->remote || b->remote->calls->check(b->remote);
  }
  arena_free(&memory);
  return ok;
}

node *evaluate_in_order(node *n) {
  if (!evaluate(n)) return NULL;
  if (layout_is_row_major(&n->data.layout, &n->type.shape)) return n;
  array strided = node_array(n), copy;
  if (!device_duplicate(n->type.device, &copy, &strided)) return NULL;
  node *ordered = ir_constant(&copy, n->type.device);
  array_release(&copy);
  return ordered;
}

static bool can_wait(const node *n) {
  family kind = node_family(n);
  return kind != FAMILY_ALONE && n->prim != PRIM_CHECK && n->prim != PRIM_GATHER;
}

typedef struct {
  node *nodes[MOST_DEFERRED_NODES];
  int count;
  size_t held, largest_input;
  int64_t largest_size;
} expression;

static void note_input(expression *e, const buffer *b) {
  for (int i = 0; i < e->count; i++) {
    if (e->nodes[i]->prim == PRIM_CONST && e->nodes[i]->data.buffer == b) return;
  }
  e->held += b->bytes;
  if (b->bytes > e->largest_input) e->largest_input = b->bytes;
}

static bool include(expression *e, node *n) {
  if (n->mark >= 0 && n->mark < e->count && e->nodes[n->mark] == n) return true;
  if (e->count == MOST_DEFERRED_NODES || !can_wait(n)) return false;
  if (n->prim == PRIM_CONST) note_input(e, n->data.buffer);
  if (node_size(n) > e->largest_size) e->largest_size = node_size(n);
  n->mark = e->count;
  e->nodes[e->count++] = n;
  return true;
}

static bool should_wait(node *root) {
  expression e;
  e.count = 0;
  e.held = e.largest_input = e.largest_size = 0;
  if (!include(&e, root)) return false;
  for (int i = 0; i < e.count; i++) {
    for (int k = 0; k < e.nodes[i]->count; k++) {
      if (!include(&e, e.nodes[i]->args[k])) return false;
    }
  }
  // On the CPU a small op costs less than planning it; on a GPU every launch is dear.
  if (root->type.device == DEVICE_CPU && e.largest_size <= CPU_APPLY_LIMIT) return false;
  return e.held <= BYTES_ALWAYS_HELD || e.held <= MOST_INPUTS_HELD * e.largest_input;
}

node *settle(node *n) {
  if (!n || !is_pending(n)) return n;
  if (!should_wait(n)) return evaluate(n);
  if (profile_is_open()) lines_await(n);
  return n;
}
