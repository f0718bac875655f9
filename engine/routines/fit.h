// The solver behind `fit`: it takes the steps of many fits, from what a kernel says of each trial.
//
// At a point, the kernel has the slope by each parameter, the residual and the model's value, all times the root of
// the point's weight, and the point's cost. A position out of range makes that cost -inf.
//   The first pass gets a row of sums for each lane: the products of the slopes and the residual, as a lower triangle
//   by rows; then the squared values, and the costs. It is quick, but squares the range and the condition number, and
//   leaves in doubt each model whose result could have suffered from that.
//   The second pass takes those models up again, and gets the numbers of each point as they are.
//
// On a GPU each pass is the routine "fit" (fit_routine.c), which lua/vgpu/kernel/fit/records.lua drives.
#pragma once
#include "routines/fit_types.h"

// Makes room for the slots and lanes, and writes the first trials. False with the error set.
bool fit_begin_pass(vg_fit *fit);
// Judges the last trials and writes the next.
void fit_advance(vg_fit *fit, const void *evaluated);
// It may be called again, or with no pass begun.
void fit_end_pass(vg_fit *fit);
