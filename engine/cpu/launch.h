// Runs a launch on the CPU, as generated code if it has any and otherwise in the interpreter.
#pragma once
#include "kernel/kernel.h"

#include "cpu/frame.h" // after the integer types

// Both are false with the error set.
bool cpu_launch(const launch *l);
// The same for operands that are already at hand. It only reads the launch, so several threads may share one.
bool cpu_launch_at(const launch *l, void *const *addresses, const int64_t *lengths);

// Work, in cheap operations, that is too little to share among threads.
enum { WORK_OF_A_THREAD = 64 << 10 };

// A frame with the engine's services filled in.
native_frame cpu_frame(void **memory, char *scratch);
