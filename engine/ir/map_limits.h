// What a GPU can run as one MAP that writes (ir/map.h).
#pragma once
#include "ir/op.h"

// The int32 offset at which a SET or an ADDUPDATE does nothing.
#define MAP_NOWHERE INT32_MIN

typedef struct {
  int turns;    // of all the loops of a point together
  int operands; // reads, writes and single values
  int checks;
  int tables;          // more than these share one table's room, and may take half of it
  int64_t table_bytes; // that room
  bool float64, int64_division;
} map_limits;

// The turns that a GPU's own code for an op may take: one for up to 25 bits of a quotient, or each bit of an exponent.
static inline int op_loop_turns(op_code op, dtype t) {
  if (!is_float(t)) return op == OP_power ? 66 : 0;
  return op == OP_fmod || op == OP_remainder || op == OP_floor_divide ? 86 : 0;
}
