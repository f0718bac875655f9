// Single elements, reached with no node made: that would cost several times what the access does.
#pragma once
#include "ir/node.h"

// The element at these plain positions, of a computed tensor or a whole Ref on the CPU, outside any trace. NULL in
// every other case, mistakes included, and with no error set: the general way then has its say.
const void *element_at_hand(const node *x, int count, const double *index);
// Stores a number in such an element of a Ref, if that needs no check and no copy. Returns whether it did.
bool element_store(node *ref, int count, const double *index, double number);
