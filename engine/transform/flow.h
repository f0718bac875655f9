// Which values of a program a property reaches, given the inputs that have it. A pass needs to know this before it
// can trace a loop's body, where a carry may only come by the property on a later turn.
#pragma once
#include "ir/node.h"

typedef enum {
  FLOW_TANGENT, // has a derivative that is not known to be zero
  FLOW_LINEAR,  // depends on a tangent
  FLOW_BATCH,   // differs from lane to lane
} flow;

// For a node with bodies, given a flag for each argument. Raises those of the carries that come to have the property,
// and returns a flag for each result; or NULL on failure.
bool *flow_through_bodies(const node *n, flow kind, bool *args);
