// For the Lua binding alone: the names and settings of routines are not a stable interface.
#pragma once
#include "vgpu.h"

VG_API vg_status vg_routine(vg_value *out, const char *name, const vg_value *const *args, int count,
                            const int64_t *settings, int setting_count);
