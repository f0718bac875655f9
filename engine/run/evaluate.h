// When free-standing nodes get computed.
#pragma once
#include "ir/node.h"

// Turns each into a constant. On a GPU the work may still be under way. Traced nodes and Refs are left alone.
bool evaluate_all(int count, node *const *nodes);
node *evaluate(node *n);

// Waits for the device to finish a constant or a cell, and reports a failure in the work that made it.
bool wait_for(const node *n);

// Reports such a failure in any constant that a free-standing node is made from, without computing it.
bool check_sources(node *n);

// The policy for a result on its way to the user: a short elementwise expression over large tensors waits for
// whatever uses it, and anything else is computed now.
node *settle(node *n);

// A constant with the same value whose elements lie in row-major order.
node *evaluate_in_order(node *n);
