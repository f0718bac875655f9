#include "kernel/graph.h"

#include "base/memory.h"
#include "base/stack.h"
#include "ir/extent.h"

#include <stdlib.h>

typedef struct {
  node **items;
  int count, capacity;
} found_nodes;

// A mark left by an earlier walk is harmless: it counts only if it points back at the node.
static bool visit(found_nodes *found, node *n) {
  if (n->mark >= 0 && n->mark < found->count && found->items[n->mark] == n) return true;
  if (!list_reserve(found->items, found->capacity, found->count + 1)) return false;
  n->mark = found->count;
  found->items[found->count++] = n;
  return true;
}

static int by_serial(const void *a, const void *b) {
  uint64_t first = (*(node *const *)a)->serial, second = (*(node *const *)b)->serial;
  return (first > second) - (first < second);
}

static bool find_nodes(found_nodes *found, int count, node *const *roots) {
  for (int i = 0; i < count; i++) {
    if (!visit(found, roots[i])) return false;
  }
  for (int i = 0; i < found->count; i++) {
    for (int k = 0; k < found->items[i]->count; k++) {
      if (!visit(found, found->items[i]->args[k])) return false;
    }
  }
  if (found->count > 1) qsort(found->items, (size_t)found->count, sizeof(node *), by_serial);
  return true;
}

// Fresh memory, such as the zeros that a gradient starts from, belongs to no program, and so is older than all the
// nodes of one. It waits for its first user, or it would all be taken at the start.
static bool can_wait(const node *n) {
  return !n->owner && (n->prim == PRIM_EMPTY || (n->prim == PRIM_CAST && n->formula && n->args[0]->count == 0));
}

enum { WAITING = -1 };

static void delay_fresh_memory(found_nodes *found, int root_count, node *const *roots) {
  for (int i = 0; i < found->count; i++) found->items[i]->mark = can_wait(found->items[i]) ? WAITING : 0;
  for (int i = 0; i < root_count; i++) roots[i]->mark = 0;
  for (int i = 0, placed = 0; i < found->count; i++) {
    node *n = found->items[i];
    if (n->mark == WAITING) continue;
    for (int k = 0; k < n->count; k++) {
      if (n->args[k]->mark == WAITING) (found->items[placed++] = n->args[k])->mark = 0;
    }
    found->items[placed++] = n;
  }
}

static vertex **vertices_of(const graph *g, arena *memory, int count, node *const *nodes) {
  vertex **list = arena_new(memory, vertex *, count);
  for (int i = 0; list && i < count; i++) list[i] = &g->vertices[nodes[i]->mark];
  return list;
}

static bool find_lengths(const graph *g, arena *memory, vertex *v) {
  int ndim = v->node->type.shape.ndim;
  if (!v->node->extents) return true;
  v->lengths = arena_new(memory, vertex *, ndim);
  for (int d = 0; v->lengths && d < ndim; d++) {
    if (node_extent(v->node, d)) v->lengths[d] = &g->vertices[node_extent(v->node, d)->mark];
  }
  return v->lengths;
}

bool graph_collect(graph *g, arena *memory, int count, node *const *roots) {
  found_nodes found = {0};
  bool ok = stack_check() && find_nodes(&found, count, roots);
  if (ok && found.count > 0 && found.items[found.count - 1]->owner) delay_fresh_memory(&found, count, roots);
  ok = ok && (g->vertices = arena_new(memory, vertex, found.count));
  g->count = found.count;
  for (int i = 0; ok && i < found.count; i++) {
    vertex *v = &g->vertices[i];
    v->node = found.items[i];
    v->node->mark = i;
    ok = (v->args = vertices_of(g, memory, v->node->count, v->node->args)) && find_lengths(g, memory, v);
    v->base = ok && node_family(v->node) == FAMILY_VIEW ? v->args[0]->base : v;
  }
  mem_free(found.items);
  return ok;
}

vertex *graph_find(const graph *g, const node *n) {
  return n->mark >= 0 && n->mark < g->count && g->vertices[n->mark].node == n ? &g->vertices[n->mark] : NULL;
}
