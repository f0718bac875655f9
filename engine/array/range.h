// A range of an axis, with its ends resolved: counted from the back where negative, and clamped.
#pragma once
#include "ir/node.h"

// With traced ends, `start`, `count` and `step` are those of the largest window.
typedef struct {
  int64_t start, count, step;
  node *shift;  // an int64 that adds to the start, if that is traced
  node *length; // how many elements exist, if an end is traced
} axis_range;

// A traced end is a node, and any other a number.
typedef struct {
  double number;
  node *traced;
} range_end;

bool resolve_range(axis_range *range, int64_t size, range_end first, range_end last, double step);
// Sizes beyond any tensor's are clamped. `what` names the number in a message.
bool read_whole_number(double number, const char *what, int64_t *result);
bool read_step(double number, int64_t *step);
