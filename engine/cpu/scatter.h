// The precompiled loops of K_SCATTER.
#pragma once
#include "ir/op.h"

// Combines each value, in turn, into the element of `target` at its address.
void scatter_elements(reducer how, dtype t, void *target, const int64_t *addresses, const void *values, int count);
