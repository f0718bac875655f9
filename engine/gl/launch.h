// Records fused kernels, the caller's and the back end's own. Every buffer must already have a copy on the device.
#pragma once
#include "gl/batch.h"

// ANY_LAYOUT keeps to the one program that assumes nothing, for kernels whose layouts change with their sizes.
typedef enum { BEST_LAYOUT, ANY_LAYOUT } launch_style;

// Gives its range checks their slots, which must come before it is recorded.
bool launch_reserve_checks(batch *b, const launch *l);
bool launch_record(batch *b, const launch *l, launch_style style);

// Rewrites of a launch that does not fit the device as it is (oversize.c). Each calls launch_record on the pieces.
// Does the gather at code[n] apart, one window of its table at a time.
bool record_gathering_apart(batch *b, const launch *l, int n);
// Moves the operands that `staged` marks, by slot, through temporaries that lie in the order of the space.
bool record_staged(batch *b, const launch *l, const bool *staged);
