// For the Lua functions that give a number when they are given only numbers.
#pragma once
#include "vgpu.h"

// A real 0-d value as a weak one, which is whole if its dtype is an integer.
VG_API vg_status vg_weaken(vg_value *out, const vg_value *x);
