// The back ends do no arithmetic in the half and complex dtypes. They move halves as bits and cast them to and from
// float32, and they see a complex tensor only through its PARTs, and store one only from a COMPLEX node.
//
// Any other node of these dtypes is expanded into such work: at once if it stands free, and otherwise when its program
// is about to run, so that derivatives and batching see the op itself. So is a power that has a formula
// (ir/power.h), and a matrix product or a look-up that can read the narrow value behind a cast (ir/product.h).
#pragma once
#include "ir/build.h"

static inline bool node_is_power(const node *n) { return n->prim == PRIM_APPLY && n->op == OP_power; }
// Whether a node like `n` needs it on these arguments.
bool node_needs_expanding(const node *n, node *const *args);
// What computes a node like `model` on these arguments.
node *ir_expand(const node *model, node *const *args);

// Builders pass each finished node through this.
static inline node *expand_if_free(node *n) {
  if (!n || n->owner || n->count == 0) return n;
  bool is_all_plain = is_plain(n->type.dtype) && is_plain(n->args[0]->type.dtype);
  if (is_all_plain && !node_is_power(n) && n->prim != PRIM_MATMUL && n->prim != PRIM_GATHER) return n;
  return node_needs_expanding(n, n->args) ? ir_expand(n, n->args) : n;
}

// ir_cast to a float of any width, done on the spot for a single known number, however far it is broadcast.
node *cast_to_float(node *x, dtype t);
// The window of a GATHER or UPDATE like `model`, with the offsets that are among `args`.
selection selection_with(const node *model, node *const *args);
