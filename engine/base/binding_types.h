// Private types that both the engine's inner folders and the Lua binding use.
#pragma once
#include "vgpu.h"

// Figures that a host with a garbage collector can poll without a call. They are ints, which LuaJIT need not box.
typedef struct {
  int held_kib; // roughly, the memory behind all handles: tensors on every device, and nodes, programs and plans
  int notices;  // lines waiting for vg_next_notice
  int defaults; // the default float, plus the number of dtypes times one more than the default device
  int changes;  // changes with notices, and when held_kib has moved far: most calls need look at nothing else
} vg_gauges;

typedef struct vg_program vg_program;
typedef enum { VG_READS = 1, VG_WRITES = 2, VG_ACCUMULATES = 4 } vg_effect;
