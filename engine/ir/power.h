// Powers with a small, known exponent, as the products, quotients and roots of ir/powers.def: see ir/expand.h.
#pragma once
#include "ir/build.h"

// Whether every element of a real float `exponent` is one number that the host has at hand.
bool exponent_is_known(const node *exponent, double *value);
bool power_has_formula(const node *exponent);
node *power_by_formula(node *base, const node *exponent);
