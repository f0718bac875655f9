// Computing small values without a plan.
#pragma once
#include "ir/node.h"

// Tries to turn a deferred node into a constant. False, with no error set, if it needs a plan after all.
bool evaluate_at_once(node *n);
