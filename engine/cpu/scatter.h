// Updates at computed positions on the CPU; see device/backend.h.
#pragma once
#include "device/backend.h"

outcome cpu_scatter(int device, const array *target, const array *offsets, const array *values, reducer how);
