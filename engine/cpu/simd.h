// The instruction set in use: the best that the CPU has, or a lower one named by VGPU_SIMD.
#pragma once
#include "cpu/loops.h"
#include "cpu/maths_vector.h"
#include "cpu/positions.h"
#include "cpu/transpose.h"

typedef struct {
  const char *name, *flags; // the flags are for the compiler of generated C
  int level;                // 0 baseline, 1 AVX2, FMA and F16C, 2 AVX-512
  const element_loops *elements;
  const reduction_loops *reductions;
  narrowing_loop *narrow_positions;
  transposing_loop *transpose;
} instruction_set;

// Chosen when the library loads.
extern const instruction_set *simd;

// The loop to call in place of the op's formula, or NULL.
static inline maths_loop library_loop(op_code op, dtype t) {
  return is_float(t) ? maths_vector_loop(op, t, simd->level) : NULL;
}
