// When a plan is handed to the back ends to be compiled. A compiler run takes longer than a small program does, so a
// plan runs as it is until the work that it has done, or is about to do, passes a threshold.
#pragma once
#include "device/plan.h"

// Call before each run. `heat` starts at 0, and keeps the count.
void warm_plan(plan *p, double *heat);
// The same, before each turn of a loop, whose length may not be known beforehand.
void warm_loop(step *loop);
