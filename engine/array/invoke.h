// Calling programs on users' values.
#pragma once
#include "ir/program.h"

// `args` has one value for each input. Each returns the outputs, in an array that lasts until the host's call returns.

// Inside a trace, records the program's work. Otherwise compiles it, if that has not been done, and runs it.
node **invoke(program *p, node **args);
// Outside a trace, runs it one node at a time, as it was recorded.
node **invoke_op_by_op(program *p, node **args);
// Like invoke, with a flag for each declared input. A flagged tensor that has one holder gives the run its buffer, and
// is left with none, even if the run fails: that holder must then let it go.
node **invoke_donating(program *p, node **args, const bool *donated);
// Whether a call that fails has changed nothing.
bool invoke_is_repeatable(const program *p);
