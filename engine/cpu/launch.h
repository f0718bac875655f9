// Runs a kernel on the CPU.
#pragma once
#include "kernel/kernel.h"

// All memory is found before the first write, so only a failed range check can leave an output half written.
bool cpu_launch(const launch *l);
