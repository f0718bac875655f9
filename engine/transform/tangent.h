// The derivative of each primitive that has no bodies. These are the only derivatives written anywhere: reverse mode
// comes from transposing them, so each must be linear in the tangents. A NULL tangent is zero.
#pragma once
#include "transform/replay.h"

typedef struct {
  node *value, *tangent;
} dual;

// Makes the old node `n` again on new `args`, of which at least one has a tangent.
dual dual_of(const node *n, node *const *args, node *const *tangents);

// The sum of two tangents.
node *tangent_sum(node *a, node *b);
node *tangent_or_zeros(node *tangent, const value_type *type);
