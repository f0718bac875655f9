// Array loops for float functions. Every level gives the same bits, which are also those of cpu/maths.h.
#pragma once
#include "cpu/maths.h"
#include "ir/op.h"

// NULL when the op's formula is inline and a plain loop over it is as fast. The levels are 0 (baseline), 1 (AVX2 and
// FMA) and 2 (AVX-512); the CPU must have the one asked for.
maths_loop maths_vector_loop(op_code op, dtype t, int level);

// One for each build of maths_level.c.
extern const maths_table maths_baseline, maths_avx2, maths_avx512;
