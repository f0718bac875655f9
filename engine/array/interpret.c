#include "array/interpret.h"

#include "array/promote.h"
#include "array/ref.h"
#include "base/memory.h"
#include "run/evaluate.h"
#include "run/printouts.h"
#include "transform/passes.h"
#include "transform/replay.h"

// Loops may run for a long time, so each turn has a scope and memory of its own, and values leave it in a list.
static bool run_program(const program *p, node *const *inputs, node_list *outputs);

static bool read_integer(node *n, int64_t *number) {
  scalar value;
  if (!evaluate(n)) return false;
  array only = node_array(n);
  if (!array_first(&only, &value)) return false;
  *number = scalar_to_int(only.dtype, value);
  return true;
}

static bool run_loop(const node *n, node **args, node_list *carries) {
  int64_t count, going = 1;
  bool ok = read_integer(args[0], &count);
  for (int i = 0; ok && i < control_results(n); i++) ok = node_list_add(carries, args[1 + i]);
  for (int64_t index = 0; ok && index < count && (ok = read_integer(carries->items[0], &going)) && going; index++) {
    int scope = scope_begin();
    node_list next = {0};
    for (int i = 0; i < carries->count; i++) args[1 + i] = carries->items[i];
    ok = (args[0] = ir_integer(VG_INT64, index)) && run_program(n->control.bodies[0], args, &next);
    node_list_free(carries);
    *carries = next;
    scope_end(scope);
  }
  return ok;
}

static bool run_bodies(const node *n, node **args, node_list *results) {
  int64_t branch;
  if (n->prim == PRIM_LOOP) return run_loop(n, args, results);
  if (n->prim != PRIM_COND) return run_program(n->control.bodies[0], args, results);
  return read_integer(args[0], &branch) && run_program(n->control.bodies[branch], args + 1, results);
}

static node *run_access(const node *n, node **args) {
  ref_access access = {args[0], (node_writes(n) ? n->args[1] : n)->type.dtype, selection_of(n)};
  if (access.part.offsets) access.part.offsets = args[n->count - 1];
  node *old = n->prim == PRIM_GET || n->prim == PRIM_SWAP ? access_read(&access) : NULL;
  if (node_writes(n)) access_write(&access, args[1], n->prim == PRIM_ADDUPDATE ? REDUCE_SUM : REDUCE_LAST);
  return old;
}

static void run_print(const node *n, node **args) {
  bool ok = evaluate_all(n->count, args) && printout_begin(n->tag, n->count);
  for (int i = 0; ok && i < n->count; i++) {
    array value = node_array(args[i]);
    ok = printout_add(&value, args[i]->type.device);
  }
}

// `latest` holds the results of the last node with bodies, which its RESULT nodes directly follow.
static node *run_node(const node *n, node **args, node_list *latest) {
  if (node_has_bodies(n)) {
    node_list_free(latest);
    run_bodies(n, args, latest);
    return NULL;
  }
  switch (n->prim) {
  case PRIM_RESULT: return latest->items ? scope_hold(latest->items[n->position]) : NULL;
  case PRIM_LANE: return ir_integer(VG_INT32, 0);
  case PRIM_STOP: return args[0];
  case PRIM_NEW: return ref_new(ir_cast(args[0], n->type.dtype), false);
  case PRIM_FREEZE: return ref_freeze(args[0]);
  case PRIM_PRINT: run_print(n, args); return NULL;
  default: return node_family(n) == FAMILY_STATEFUL ? run_access(n, args) : evaluate(node_like(n, args));
  }
}

static bool run_program(const program *p, node *const *inputs, node_list *outputs) {
  int widest = 0;
  for (int i = 0; i < p->nodes.count; i++) {
    if (p->nodes.items[i]->count > widest) widest = p->nodes.items[i]->count;
  }
  replay r = {p, mem_new(node *, (size_t)p->nodes.count + widest), NULL};
  if (!r.values) return false;
  node **args = r.values + p->nodes.count;
  node_list latest = {0};
  for (int i = 0; i < p->inputs.count; i++) r.values[p->inputs.items[i]->index] = inputs[i];
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    for (int k = 0; k < n->count; k++) args[k] = replayed(&r, n->args[k]);
    if (n->prim != PRIM_INPUT) r.values[i] = run_node(n, args, &latest);
  }
  for (int i = 0; i < p->outputs.count && !failed(); i++) node_list_add(outputs, replayed(&r, p->outputs.items[i]));
  node_list_free(&latest);
  mem_free(r.values);
  return !failed();
}

node **interpret(program *p, node **args) {
  node_list results = {0};
  program *masked = program_mask_ranges(p, true);
  node **outputs = masked && run_program(masked, args, &results) ? scratch(node *, results.count) : NULL;
  for (int i = 0; outputs && i < results.count; i++) outputs[i] = evaluate(as_tensor(scope_hold(results.items[i])));
  node_list_free(&results);
  program_release(masked);
  return failed() ? NULL : outputs;
}
