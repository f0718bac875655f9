// Turns a stored vertex, with all that is computed inside it, into a kernel and a launch that lacks only its buffers.
#pragma once
#include "kernel/graph.h"
#include "kernel/kernel.h"

// How one of a launch's operands is completed at run time.
typedef struct {
  const place *source; // gives the buffer, or a scalar's value; NULL for K_INDEX
  const place *shift;  // if not NULL, a number to add to the offset
  int64_t offset;
  bool is_scalar, is_gather;
} binding;

typedef struct {
  kernel kernel;
  launch launch;
  binding *bindings; // the last is the store's
} fused;

// Where a kernel's values go: combined by `how` into `layout` of the target, moved along by `shift`.
typedef struct {
  const place *target, *shift;
  layout layout;
  reducer how;
} destination;

// Computes `value`. `root` is the vertex that the fuser stored: the value itself, or an UPDATE that takes it.
// Every vertex that it reads must have its place, and the source of a GATHER its `in_order` place.
fused *lower_kernel(arena *memory, const vertex *root, vertex *value, const destination *to);
// Computes a MAP into the row-major `result`. Its tables must be row-major too.
fused *lower_map(arena *memory, const node *map, const place *const *args, const place *result);
