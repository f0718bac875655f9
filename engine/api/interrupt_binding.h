// For the prompt alone, where Ctrl-C must stop a compiled loop.
#pragma once
#include "vgpu.h"

typedef void (*vg_signal_handler)(int);

// A handler that makes the running loop fail at its next turn, and then calls `next`.
VG_API vg_signal_handler vg_interrupt_handler(vg_signal_handler next);
