// The range check of the usual index, int64 positions from the start of an axis, built for each instruction set.
#pragma once
#include "ir/op.h"

// Writes int32 offsets. Returns false, with those spoilt, if any position needs the general check.
typedef bool narrowing_loop(int count, int32_t *offsets, const int64_t *positions, const range_check *check);

narrowing_loop narrow_positions_baseline, narrow_positions_avx2, narrow_positions_avx512;
