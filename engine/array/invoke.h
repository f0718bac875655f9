// Calling programs on users' values.
#pragma once
#include "ir/program.h"

// `args` has one value for each input. Each returns the outputs, in an array that lasts until the host's call returns.

// Inside a trace, records the program's work. Otherwise compiles it, if that has not been done, and runs it.
node **invoke(program *p, node **args);
// Outside a trace, runs it one node at a time, as it was recorded.
node **invoke_op_by_op(program *p, node **args);
