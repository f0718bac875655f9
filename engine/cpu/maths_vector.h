// Array loops for the float functions that cpu/maths.h does not inline. Every level gives the same bits.
#pragma once
#include "cpu/maths.h"
#include "ir/op.h"

// NULL when the op's formula is inline. The levels are 0 (baseline), 1 (AVX2 and FMA) and 2 (AVX-512); the CPU must
// have the one asked for.
maths_loop maths_vector_loop(op_code op, dtype t, int level);
