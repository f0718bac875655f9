// When a plan's CPU kernels and scalar loops become compiled C. A compiler run takes longer than a small program
// does, so a plan runs on the precompiled loops until the work it has done, or is about to do, passes a threshold.
#pragma once
#include "run/plan.h"

// Call before each run. `heat` starts at 0, and keeps the count.
void native_warm(plan *p, double *heat);
// The same, before each turn of a loop, whose length may not be known beforehand.
void native_warm_loop(step *loop);
// Lets go of a step's compiled code.
void native_forget(step *s);
