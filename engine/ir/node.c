#include "ir/node.h"

#include "base/memory.h"
#include "base/thread.h"
#include "ir/expand.h"
#include "ir/extent.h"
#include "ir/program.h"

#include <string.h>

const primitive_info primitives[PRIM_COUNT] = {
#define X(id, name, family) {#name, FAMILY_##family},
    PRIMITIVES(X)
#undef X
};

// Most calls make a few nodes; only the overflow is on the heap, and only while it is in use.
enum { USUAL_SCOPE = 64 };
typedef struct {
  node *first[USUAL_SCOPE];
  node_list rest;
  int count;
  uint64_t serial; // of the latest node
} held_nodes;
PER_THREAD(held_nodes, own_nodes)

// Threads take serial numbers in batches. A node that came from another thread may be of a later batch.
static uint64_t next_serial(uint64_t *latest, uint64_t above) {
  enum { BATCH = 1 << 16 };
  static _Atomic uint64_t taken;
  if (*latest % BATCH == 0 || *latest < above) *latest = atomic_fetch_add_explicit(&taken, BATCH, memory_order_relaxed);
  return ++*latest;
}

int scope_begin(void) { return own_nodes()->count; }

void scope_end(int scope) {
  held_nodes *held = own_nodes();
  while (held->count > scope) {
    held->count--;
    node_release(held->count < USUAL_SCOPE ? held->first[held->count] : held->rest.items[--held->rest.count]);
  }
  if (held->rest.items && !held->rest.count) node_list_free(&held->rest);
}

node *scope_hold(node *n) {
  held_nodes *held = own_nodes();
  if (!n) return NULL;
  if (held->count < USUAL_SCOPE) {
    held->first[held->count] = node_retain(n);
  } else if (!node_list_add(&held->rest, n)) {
    return NULL;
  }
  held->count++;
  return n;
}

bool node_list_add(node_list *list, node *n) {
  if (!n || !list_reserve(list->items, list->capacity, list->count + 1)) return false;
  list->items[list->count++] = node_retain(n);
  return true;
}

void node_list_free(node_list *list) {
  for (int i = 0; i < list->count; i++) node_release(list->items[i]);
  mem_free(list->items);
  *list = (node_list){0};
}

static bool is_formula(primitive prim, const value_type *type, int count, node *const *args) {
  if (prim == PRIM_CONST) return shape_size(&type->shape) == 1;
  if (prim == PRIM_EMPTY) return true;
  if (prim == PRIM_LIMIT) return false;
  family kind = primitives[prim].family;
  if ((kind != FAMILY_POINTWISE && kind != FAMILY_VIEW) || prim == PRIM_CHECK || prim == PRIM_GATHER) return false;
  for (int i = 0; i < count; i++) {
    if (!args[i]->formula) return false;
  }
  return true;
}

static node *allocate(primitive prim, const value_type *type, int count) {
  node *n = block_alloc(sizeof *n);
  node **args = !n ? NULL : count > 3 ? mem_new(node *, count) : n->few_args;
  if (!args) {
    block_free(n, sizeof *n);
    return NULL;
  }
  memset(n, 0, offsetof(node, type));
  n->references = 1;
  n->prim = prim;
  n->args = args;
  n->type = *type;
  n->data.buffer = NULL; // and with it control.bodies and mapped: these are looked at when the node is freed
  held_nodes *held = own_nodes();
  if (held->count < USUAL_SCOPE) return held->first[held->count++] = n;
  node *kept = scope_hold(n);
  node_release(n);
  return kept;
}

// Only the lengths that flow through a PERMUTE, a REDUCE or a LIMIT need the attributes of a model.
static node *make(primitive prim, const value_type *type, int count, node *const *args, const node *model) {
  for (int i = 0; i < count; i++) {
    if (!args[i]) return NULL;
  }
  bool formula = is_formula(prim, type, count, args);
  program *home = prim == PRIM_CONST ? NULL : trace_home(prim, formula, count, args);
  node *n = allocate(prim, type, count);
  if (!n) return NULL;
  n->formula = formula;
  bool limited = prim == PRIM_LIMIT;
  uint64_t newest = 0;
  for (; n->count < count; n->count++) {
    node *arg = home ? program_import(home, args[n->count]) : args[n->count];
    if (!arg) return NULL;
    n->args[n->count] = node_retain(arg);
    limited |= arg->extents != NULL;
    if (arg->serial > newest) newest = arg->serial;
  }
  if (limited && !extents_flow(n, model)) return NULL;
  n->serial = next_serial(&own_nodes()->serial, newest);
  return !home || program_adopt(home, n) ? n : NULL;
}

node *node_new(primitive prim, const value_type *type, int count, node *const *args) {
  return make(prim, type, count, args, NULL);
}

node *node_like(const node *model, node *const *args) {
  node *n = make(model->prim, &model->type, model->count, args, model);
  if (!n) return NULL;
  n->op = model->op;
  if (!node_has_bodies(model)) {
    n->slice = model->slice; // the largest attribute, which covers them all
    if (n->prim == PRIM_MAP) program_retain(n->mapped);
    return expand_if_free(node_overhangs(n) ? trace_keep(n) : n);
  }
  n->control.bodies = mem_new(program *, model->control.count);
  if (!n->control.bodies) return NULL;
  n->control.count = model->control.count;
  n->control.results = model->control.results;
  n->control.independent = false;
  for (int i = 0; i < n->control.count; i++) n->control.bodies[i] = program_retain(model->control.bodies[i]);
  return n;
}

node *node_retain(node *n) {
  n->references++;
  return n;
}

static inline void release_attributes(node *n) {
  if (n->extents) extents_free(n);
  if (n->prim == PRIM_CELL && n->data.buffer) buffer_unpin(n->data.buffer);
  if (n->prim == PRIM_CONST || n->prim == PRIM_CELL) buffer_release(n->data.buffer);
  if (n->prim == PRIM_MAP) program_release(n->mapped);
  if (!node_has_bodies(n) || !n->control.bodies) return;
  for (int i = 0; i < n->control.count; i++) program_release(n->control.bodies[i]);
  mem_free(n->control.bodies);
}

// Chains can be far longer than the C stack is deep, so the dead wait in a list.
void node_release(node *n) {
  if (!n || --n->references > 0) return;
  for (n->next_dead = NULL; n;) {
    node *next = n->next_dead;
    for (int i = 0; i < n->count; i++) {
      node *arg = n->args[i];
      if (--arg->references > 0) continue;
      arg->next_dead = next;
      next = arg;
    }
    release_attributes(n);
    if (n->args != n->few_args) mem_free(n->args);
    block_free(n, sizeof *n);
    n = next;
  }
}

void node_become_constant(node *n, const array *value) {
  release_attributes(n);
  while (n->count > 0) node_release(n->args[--n->count]);
  n->prim = PRIM_CONST;
  n->formula = node_size(n) == 1;
  n->data.buffer = value->buffer;
  n->data.layout = value->layout;
}

node *node_offsets(const node *n) {
  int position = node_writes(n) ? 2 : 1;
  return n->count > position ? n->args[position] : NULL;
}

bool node_is_uniform(const node *n, scalar *value) {
  if (n->prim != PRIM_CONST || !n->data.buffer->host || is_complex(n->type.dtype)) return false;
  for (int d = 0; d < n->type.shape.ndim; d++) {
    if (n->type.shape.dims[d] == 0 || (n->type.shape.dims[d] > 1 && n->data.layout.strides[d])) return false;
  }
  const char *host = n->data.buffer->host;
  *value = scalar_load(n->type.dtype, host + n->data.layout.offset * dtype_size(n->type.dtype));
  return true;
}
