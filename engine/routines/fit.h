// The solver behind `fit`: it takes the steps of many least-squares fits, from the sums that a kernel makes.
#pragma once
#include "routines/fit_types.h"

size_t fit_state_bytes(int parameters);
// Judges the last trials and writes the next. `sums` has a row for each slot: the cost, then J'Wr, then the lower
// triangle of J'WJ by rows. The first call passes NULL.
void fit_advance(vg_fit *fit, const void *sums);
