// Under fastmath a division may become a product with a reciprocal, and 49 times the reciprocal of 49 is just under 1.
// That last bit becomes a whole unit if the quotient is rounded down, and an error if it is a position. The compiler's
// options hold for a whole function, so a program that does either is compiled exactly.
#include "optimise/pipeline.h"

#include "transform/replay.h"

static bool makes_whole(const node *n) {
  if (n->prim == PRIM_APPLY) return n->op == OP_floor || n->op == OP_ceil || n->op == OP_trunc;
  return n->prim == PRIM_CHECK || (n->prim == PRIM_CAST && is_integer(n->type.dtype));
}

// Whether an exact argument may well give an exact result, as it does in (i - 1) / width + 1.
static bool passes_quotient_on(const node *n) {
  if (n->prim == PRIM_APPLY) return is_float(n->type.dtype) && ops[n->op].rule != RULE_FLOAT;
  return node_family(n) == FAMILY_VIEW || node_family(n) == FAMILY_POINTWISE;
}

// `is_quotient` has a flag for each node, and those of the inputs are set.
static bool rounds_one(const program *p, bool *is_quotient) {
  for (int i = 0; i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    bool takes_one = false;
    for (int k = 0; k < n->count; k++) takes_one |= n->args[k]->owner && is_quotient[n->args[k]->index];
    if (takes_one && makes_whole(n)) return true;
    bool divides = n->prim == PRIM_APPLY && (n->op == OP_divide || n->op == OP_rsqrt);
    is_quotient[i] |= divides || (takes_one && passes_quotient_on(n));
    if (n->prim == PRIM_MAP && program_rounds_a_quotient(n->mapped)) return true;
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
      const program *body = n->control.bodies[b];
      bool *inner = scratch(bool, body->nodes.count);
      for (int k = 0; inner && k < body->inputs.count; k++) {
        const node *given = n->args[k + control_first_input(n)];
        inner[body->inputs.items[k]->index] = given->owner && is_quotient[given->index];
      }
      if (!inner || rounds_one(body, inner)) return true;
    }
  }
  return false;
}

bool program_rounds_a_quotient(const program *p) {
  bool *is_quotient = scratch(bool, p->nodes.count);
  return !is_quotient || rounds_one(p, is_quotient);
}
