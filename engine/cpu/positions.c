#include "cpu/positions.h"

#include "cpu/loops.h"

// Tests signs, since comparing 64-bit integers is slow or absent in the narrower instruction sets.
bool NAME_AT(narrow_positions, LEVEL)(int count, int32_t *restrict offsets, const int64_t *positions,
                                      const range_check *check) {
  int64_t low = check->low, high = check->high, origin = check->origin, signs = low | (high - low);
  for (int64_t i = 0; i < count; i++) {
    signs |= (positions[i] - low) | (high - positions[i]);
    offsets[i] = (int32_t)(positions[i] - origin);
  }
  return signs >= 0;
}
