// What the passes do with a MAP (see ir/map.h).
#pragma once
#include "ir/map.h"

// The derivative of a scalar program's only output by one input, with the same inputs. For a table it takes a last
// input as well: the table's tangent.
program *scalar_partial(const program *body, int input);
// The same inputs, and two outputs: the value, and whether a position was out of range. That is then no error, and the
// first position is read instead.
program *scalar_lenient(const program *body);
// Partials come from forward mode, so that reverse mode only multiplies by them, and keeps no tape.
node *map_tangent(const node *map, node *const *args, node *const *tangents);
// The same value from ordinary nodes, which fuse, and from a MAP for each loop. Each piece of work is done over only
// the axes that it varies along.
node *map_expanded(const node *map, node *const *args);
