// Running totals on the CPU; see device/backend.h.
#pragma once
#include "device/backend.h"

outcome cpu_cumulate(int device, const array *out, const array *in, int axis, reducer how);
