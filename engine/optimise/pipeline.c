// The passes between tracing and planning, in order. docs/internals/optimiser.md shows what each does.
#include "optimise/pipeline.h"

#include "transform/passes.h"

static bool is_all_plain(const program *p) {
  bool plain = true;
  for (int i = 0; plain && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    plain = is_plain(n->type.dtype);
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) plain &= is_all_plain(n->control.bodies[b]);
  }
  return plain;
}

static program *simplify(const program *p) { return program_simplify(p, true); }

// Runs a pass, and lets go of its input. An error passes through as NULL.
static program *then(program *p, program *(*pass)(const program *)) {
  program *result = p ? pass(p) : NULL;
  program_release(p);
  return result;
}

program *program_optimise(const program *traced) {
  program *p = program_discharge(traced, NULL);
  p = then(p, simplify);
  if (!is_all_plain(traced)) p = then(p, simplify); // expanding leaves dead and repeated work
  return p;
}
