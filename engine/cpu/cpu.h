// The CPU back end. It never declines.
#pragma once
#include "device/backend.h"

extern const backend cpu_backend;

// One op over `count` adjacent elements, on this thread: what a one-instruction kernel does, without the launch.
// Bit k of `scalars` says that inputs[k] is a single value. `t` is the dtype that the op computes in.
// `count` is at most CPU_APPLY_LIMIT, and `out` overlaps no input.
enum { CPU_APPLY_LIMIT = 4096 };
void cpu_apply(op_code op, dtype t, int count, void *out, const void *const inputs[3], unsigned scalars);
