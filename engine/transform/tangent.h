// The derivative of each primitive that has no bodies. These are the only derivatives written anywhere: reverse mode
// comes from transposing them, so each must be linear in the tangents. A NULL tangent is zero.
#pragma once
#include "transform/replay.h"

// `n` is the old node and `y` its new value; `args` are new, and at least one has a tangent.
node *tangent_of(const node *n, node *y, node *const *args, node *const *tangents);

// The sum of two tangents.
node *tangent_sum(node *a, node *b);
node *tangent_or_zeros(node *tangent, const value_type *type);
