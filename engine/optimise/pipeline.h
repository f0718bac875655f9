// From a traced program to the one that is planned and run.
#pragma once

#include "ir/program.h"

// A pure program with the same results, bit for bit, and the same errors. NULL after an error.
program *program_optimise(const program *traced);
// Whether fastmath could change a position or a whole number that this optimised program gets by dividing.
bool program_rounds_a_quotient(const program *p);
