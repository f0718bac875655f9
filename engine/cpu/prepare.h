// The CPU's `prepare` and `release`: see device/backend.h.
#pragma once
#include "device/plan.h"

void cpu_prepare(step *steps, int count, double seconds);
void cpu_release(step *s);
