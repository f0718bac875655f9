// What a GPU can run as one MAP that writes (ir/map.h).
#pragma once
#include "ir/op.h"

// The int32 offset at which a SET or an ADDUPDATE does nothing.
#define MAP_NOWHERE INT32_MIN

typedef struct {
  int operands; // reads, writes and single values
  int checks;
  int tables;          // more than these share one table's room, and may take half of it
  int64_t table_bytes; // that room
  bool float64, int64_division;
} map_limits;
