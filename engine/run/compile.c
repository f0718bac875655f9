#include "run/compile.h"

#include "base/memory.h"
#include "base/settings.h"
#include "device/profile.h"
#include "ir/product.h"
#include "optimise/pipeline.h"
#include "run/devices.h"
#include "run/evaluate.h"
#include "run/plan.h"
#include "run/warm.h"
#include "transform/replay.h"

// A caller that alternates between a few layouts should not pay for planning each time.
enum { LAYOUTS_KEPT = 4 };

struct executable {
  plan *plan;
  double heat; // see run/warm.h
};

typedef struct {
  program *pure;
  executable kept[LAYOUTS_KEPT];
  int oldest;
} compiled;

static void free_compiled(void *memory) {
  compiled *c = memory;
  for (int i = 0; i < LAYOUTS_KEPT; i++) plan_free(c->kept[i].plan);
  program_release(c->pure);
  mem_free(c);
}

static int64_t distinct_elements(const node *n) {
  if (n->prim == PRIM_BROADCAST) return distinct_elements(n->args[0]);
  int64_t count = 1;
  for (int d = 0; d < n->type.shape.ndim; d++)
    count *= n->prim != PRIM_CONST || n->data.layout.strides[d] ? n->type.shape.dims[d] : 1;
  return count;
}

// What each element is cheaply made from, in bytes of narrow weights, or DEAR. A scale for each row counts as nothing.
static int narrow_bytes_behind(const node *n, int links) {
  enum { DEAR = 16, MUCH_SMALLER = 8 };
  if (distinct_elements(n) <= node_size(n) / MUCH_SMALLER) return 0;
  bool is_cheap = n->prim == PRIM_CAST || n->prim == PRIM_RESHAPE || n->prim == PRIM_PERMUTE ||
                  (n->prim == PRIM_APPLY && op_cost(n->op) < COST_OF_A_FUNCTION);
  int bytes = is_cheap && links > 0 ? 0 : DEAR, most = is_narrow(n->type.dtype) ? (int)dtype_size(n->type.dtype) : DEAR;
  for (int k = 0; k < n->count && bytes < most; k++) bytes += narrow_bytes_behind(n->args[k], links - 1);
  return bytes < most ? bytes : most;
}

// Whether it is a large model's weights, cast or scaled, which would take more room than they do as they are stored.
static bool is_widened_weights(const node *n) {
  enum { FEWEST_ELEMENTS = 1 << 16, MOST_LINKS = 12 };
  while (n->prim == PRIM_BROADCAST) n = n->args[0];
  int bytes = node_size(n) < FEWEST_ELEMENTS ? 0 : narrow_bytes_behind(n, MOST_LINKS);
  return bytes > 0 && bytes < (int)dtype_size(n->type.dtype);
}

// Large formulas, such as zeros, are cheaper to fuse into their users than to keep. Widened weights are not kept
// either, unless they are a table, of which a run may read very little.
static bool note_foldable(node_list *found, node *n, bool is_table) {
  if (n->owner || n->prim == PRIM_CONST || n->prim == PRIM_EMPTY || (n->formula && node_size(n) != 1)) return true;
  if (is_table || !is_widened_weights(n)) return node_list_add(found, n);
  bool ok = true;
  for (int k = 0; ok && k < n->count; k++) ok = note_foldable(found, n->args[k], false);
  return ok;
}

static bool looks_up_in(const node *n, int argument) {
  if (!node_has_bodies(n)) return n->prim == PRIM_GATHER || n->prim == PRIM_MAP;
  return argument > 0 && n->args[argument]->prim != PRIM_CONST && !n->args[argument]->owner &&
         control_gathers_from(n, argument);
}

static bool find_foldable(node_list *found, const program *p) {
  bool ok = true;
  for (int i = 0; ok && i < p->outputs.count; i++) ok = note_foldable(found, p->outputs.items[i], false);
  for (int i = 0; ok && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    for (int k = 0; ok && k < n->count; k++) ok = note_foldable(found, n->args[k], looks_up_in(n, k));
    for (int b = 0; ok && node_has_bodies(n) && b < n->control.count; b++)
      ok = find_foldable(found, n->control.bodies[b]);
  }
  return ok;
}

static bool fold_constants(const program *p) {
  node_list found = {0};
  bool ok = find_foldable(&found, p) && evaluate_all(found.count, found.items);
  node_list_free(&found);
  return ok;
}

static bool suits(const plan *p, const array *inputs) {
  for (int i = 0; i < p->input_count; i++) {
    const place *planned = p->inputs[i];
    for (int d = 0; d < planned->shape.ndim; d++) {
      if (planned->shape.dims[d] > 1 && planned->layout.strides[d] != inputs[i].layout.strides[d]) return false;
    }
  }
  return true;
}

static executable *add_plan(compiled *c, const program *traced, const array *inputs) {
  place *places = scratch(place, c->pure->inputs.count);
  for (int i = 0; places && i < c->pure->inputs.count; i++) places[i].layout = inputs[i].layout;
  bool fastmath = traced->fastmath && !program_rounds_a_quotient(c->pure);
  plan *p = places ? plan_program(c->pure, places, traced->outputs.count, fastmath) : NULL;
  if (!p) return NULL;
  executable *code = &c->kept[c->oldest];
  c->oldest = (c->oldest + 1) % LAYOUTS_KEPT;
  plan_free(code->plan);
  *code = (executable){p, 0};
  return code;
}

static bool prepare(program *p) {
  int scope = scope_begin(); // constants that the passes held would count as sharing their buffers
  program *pure = program_fuse_loops(program_optimise(p), device_map_limits);
  bool folded = pure && fold_constants(pure);
  scope_end(scope);
  compiled *c = folded ? mem_new(compiled, 1) : NULL;
  if (!c) {
    program_release(pure);
    return false;
  }
  c->pure = pure;
  p->compiled = c;
  p->free_compiled = free_compiled;
  return true;
}

executable *compile(program *p, const array *inputs) {
  compiled *c = p->compiled;
  for (int i = 0; c && i < LAYOUTS_KEPT; i++) {
    if (c->kept[i].plan && suits(c->kept[i].plan, inputs)) return &c->kept[i];
  }
  timer timed = timer_begin();
  executable *code = c || prepare(p) ? add_plan(p->compiled, p, inputs) : NULL;
  timer_end_compile(timed, DEVICE_CPU, "optimising and planning");
  return code;
}

struct plan *executable_plan(const executable *code) {
  return code->plan;
}
const program *compiled_program(const program *p) { return ((const compiled *)p->compiled)->pure; }

bool executable_reads(const executable *code, int input) { return code->plan->slots[input].last_use >= 0; }

bool executable_run(executable *code, array *values) {
  plan *p = code->plan;
  slot *slots = p->exchange;
  warm_plan(p, &code->heat);
  for (int i = 0; i < p->input_count; i++) slots[i] = slot_of(&values[i]);
  if (!plan_run(p, slots, slots)) return false;
  for (int i = 0; i < p->output_count; i++) values[i] = array_in_slot(p->outputs[i], slots[i]);
  return true;
}
