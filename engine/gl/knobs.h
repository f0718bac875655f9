// The settings of VGPU_GL, which lower the driver's limits and inject faults. docs/internals/gl.md describes them.
#pragma once
#include "base/notice.h"

// 0 leaves a setting alone.
typedef struct {
  int64_t es, twins, as_hardware, trace;
  int64_t groups, invocations, block, bindings, loops, memory, budget;
  int64_t fail_compile, lose_context, late_memory, fail_staging, skip_dispatch, hang, soft_float64;
  int64_t speed;
} gl_knobs;

extern gl_knobs knobs;

// Under `trace`, logs a line about a call to the driver.
#define trace_driver(...) log_if(knobs.trace, "gl: " __VA_ARGS__)

// Returns NULL, or what is wrong with the variable.
const char *knobs_read(void);
