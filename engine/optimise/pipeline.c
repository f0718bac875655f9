// The passes between tracing and planning, in order. docs/internals/optimiser.md shows what each does.
#include "optimise/pipeline.h"

#include "base/settings.h"
#include "ir/product.h"
#include "optimise/rewrite.h"
#include "transform/passes.h"

static bool is_all_plain(const program *p) {
  bool plain = true;
  for (int i = 0; plain && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    bool reads_narrow = n->prim == PRIM_MATMUL ? product_widens(n) : n->prim == PRIM_GATHER && is_narrow(n->type.dtype);
    plain = is_plain(n->type.dtype) && n->prim != PRIM_MAP && !reads_narrow;
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) plain &= is_all_plain(n->control.bodies[b]);
  }
  return plain;
}

static bool is_all_on_cpu(const program *p) {
  bool on_cpu = true;
  for (int i = 0; on_cpu && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    on_cpu = n->type.device == DEVICE_CPU;
    for (int k = 0; k < n->count; k++) on_cpu &= n->args[k]->type.device == DEVICE_CPU;
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) on_cpu &= is_all_on_cpu(n->control.bodies[b]);
  }
  return on_cpu;
}

// The CPU's kernels stop at a run-time length by themselves.
static program *mask_ranges(const program *p) {
  bool keeps_limits = p->limited && !p->limits_complex && is_all_on_cpu(p);
  return keeps_limits ? program_retain((program *)p) : program_mask_ranges(p, true);
}

static program *simplify(const program *p) { return program_simplify(p, true); }

// Runs a pass, and lets go of its input. An error passes through as NULL.
static program *then(program *p, program *(*pass)(const program *)) {
  int scope = scope_begin();
  program *result = p ? pass(p) : NULL;
  scope_end(scope);
  program_release(p);
  return result;
}

// The same, and clears up after a pass that changed something.
static program *tidily(program *p, program *(*pass)(const program *)) {
  program *result = then(p ? program_retain(p) : NULL, pass);
  bool changed = result != p;
  program_release(p);
  return changed ? then(result, simplify) : result;
}

// One position along the outermost axis may still be too large a block, and is then cut along the next.
static program *block_twice(program *p) {
  p = then(p, mark_independent_loops);
  program *blocked = tidily(p ? program_retain(p) : NULL, block_for_cache);
  bool changed = blocked != p;
  program_release(p);
  return changed ? tidily(then(blocked, mark_independent_loops), block_for_cache) : blocked;
}

program *program_optimise(const program *traced) {
  program *p = program_discharge(traced, NULL);
  p = then(p, mask_ranges);
  p = then(p, simplify);
  if (p && !(is_all_plain(traced) && is_all_plain(p))) p = then(p, simplify); // expanding leaves dead and repeated work
  p = tidily(p, split_carries);
  p = tidily(p, accumulate_in_place);
  p = tidily(p, expand_products);
  p = tidily(p, compute_in_integers);
  p = tidily(p, hoist_invariants);
  if (p && traced->fastmath && !program_rounds_a_quotient(p)) p = tidily(p, loosen_arithmetic);
  p = tidily(p, store_by_columns);
  p = block_twice(p);
  p = tidily(p, check_before_loops);
  p = tidily(p, compute_turns_in_blocks);
  p = tidily(p, read_after_writes);
  p = tidily(p, skip_zeros_of_filled_carries);
  p = tidily(p, make_rows_in_place);
  return then(p, mark_independent_loops);
}
