// From a traced program to the one that is planned and run.
#pragma once

#include "ir/map_limits.h"
#include "ir/program.h"

// Finds what a GPU can run as one kernel. False, with no error set, if it cannot be used.
typedef bool map_limits_of(int device, map_limits *limits);

// A pure program with the same results, bit for bit, and the same errors. NULL after an error.
program *program_optimise(const program *traced);
// Whether fastmath could change a position or a whole number that this optimised program gets by dividing.
bool program_rounds_a_quotient(const program *p);
// Turns the loops on a GPU that suit it into kernels. Only planning may follow. It lets go of `p`, which may be NULL.
program *program_fuse_loops(program *p, map_limits_of *limits_of);
// Whether some single float carry is used only to add terms to.
bool loop_has_running_sum(const node *loop);
