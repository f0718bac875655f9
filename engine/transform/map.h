// What the passes do with a MAP (see ir/map.h).
#pragma once
#include "ir/map.h"

// Without dead or repeated work, and with neighbouring reads at known shifts from one offset.
program *scalar_tidied(const program *traced);

// The derivatives of a scalar program's outputs by one input, with the same inputs. For a table it takes a last input
// as well: the table's tangent.
program *scalar_partial(const program *body, int input);
// The same inputs, and two outputs: the value, and whether a position was out of range. That is then no error, and the
// first position is read instead.
program *scalar_lenient(const program *body);
// Partials come from forward mode, so that reverse mode only multiplies by them, and keeps no tape.
node *map_tangent(const node *map, node *const *args, node *const *tangents);

// The wanted outputs of a MAP's program, from ordinary nodes, which fuse, and from MAPs for its loops. Each piece of
// work is done over only the axes that it varies along, so a result may have yet to be broadcast.
node **map_expanded(const node *map, node *const *args, const bool *wanted);
// For a MAP that cannot be taken apart: the same one, with its program made ready for running.
node *map_kept_whole(const node *map, node *const *args);

// A value of a scalar program. With a `condition`, it is `otherwise` where that is false, or 0 if that is NULL.
typedef struct {
  node *value, *condition, *otherwise;
} scalar_value;

// Siblings that compute some values of a scalar program. `known` has, by node, the tensor that holds it, or NULL; every
// input that matters must be known. `active`, unless it is NULL, is the known node that becomes their first argument.
node **map_carved(const program *p, node *const *known, const node *active, int count, const scalar_value *values);

// The outputs of a scalar program at every point of a space. The loops that use the flagged tables go outside: each
// becomes a LOOP over whole tensors, with MAPs in its body. Ordinary reverse mode can then follow reads of those
// tables. Such a program may also UPDATE a flagged table and carry it round its loops. All points share that table,
// which takes their writes turn by turn, and it is an output as a whole. Unless the loops are to be `recorded`, their
// count is REPLAYED.
node **map_unfolded(const program *p, node *const *args, const bool *flagged, const value_type *space, bool recorded);
// The most turns that a point can take in such loops, or ENDLESS. It is 0 if there are none.
int64_t map_turns_outside(const program *p, const bool *flagged);
