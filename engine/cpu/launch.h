// Runs a kernel on the CPU.
#pragma once
#include "kernel/kernel.h"

// All memory is found before the first write, so only a failed range check can leave an output half written.
bool cpu_launch(const launch *l);
// For a launch that will run often with the same strides. Gives it a `kept_schedule`, for the caller to mem_free, and
// returns true, if it is small enough to gain by that. Running out of memory leaves an error.
bool cpu_keep_schedule(launch *l);
