// Lowering turns a group of stored values, with all that is computed inside them, into a kernel.
#pragma once
#include "kernel/builder.h"

// What a kernel stores: `value`, combined by `how` into `layout` of the target, moved along by `shift`. With `offsets`,
// each element is moved along by its own.
typedef struct {
  vertex *value, *offsets;
  const place *target, *shift;
  layout layout;
  reducer how;
} kernel_store;

// Whatever the values read from memory must have its place, and the source of a GATHER its `in_order` place. The
// group's own results must have none yet. Gives a list if the group has seams.
fused *lower_group(arena *memory, const group *g, int count, const kernel_store *stores, bool fastmath);
// Computes each output of a MAP's program into a row-major result, or a stacked one into the first.
// Its tables must be row-major too. One that writes has no results.
fused *lower_map(arena *memory, const node *map, const place *const *args, const place *const *results, bool fastmath);
