// What arithmetic costs on a GPU, found with tiny shaders and kept in the disk cache. Every call here needs the GPU's
// lock, and takes any dtype but float64 to cost what float32 does.
#pragma once
#include "gl/gpu.h"

// Multiply-adds in a second, at best. 0 if the GPU has never been measured.
double probe_known_pace(gpu *g, dtype t);
// The same, but it measures if need be, which takes some tens of milliseconds. 0 if that cannot be done.
double probe_pace(gpu *g, dtype t);
// False if the GPU has no float64, or if its driver only emulates it, which gives one warning.
bool probe_runs_float64(gpu *g);
