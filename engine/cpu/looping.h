// Looping kernels (see kernel/kernel.h) on the CPU. Neighbouring points are lanes, which go round each loop together.
#pragma once
#include "base/text.h"
#include "kernel/kernel.h"

bool looping_launch(const launch *l);

// Writes a source for cpu/compiler.h, whose entry goes in launch.native.
void looping_source(text *out, const kernel *k);
// The entry. `values` has, for each instruction with an operand, its lanes or, for a K_GATHER, its table. Loads are
// padded to a multiple of BLOCK lanes. It returns 1 as soon as a check fails, or `*stop` is true.
typedef int (*looping_entry)(int count, void *const *values, const range_check *checks, const bool *stop);
