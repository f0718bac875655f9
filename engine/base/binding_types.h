// Private types that both the engine's inner folders and the Lua binding use.
#pragma once
#include "vgpu.h"

// Figures that a host with a garbage collector can poll without a call.
typedef struct {
  int64_t live_bytes; // tensor memory in use, on every device
  int64_t notices;    // lines waiting for vg_next_notice
  int64_t defaults;   // stands for the default dtype and device, on which what is traced depends
} vg_gauges;

typedef struct vg_program vg_program;
typedef enum { VG_READS = 1, VG_WRITES = 2, VG_ACCUMULATES = 4 } vg_effect;
