// Whether `auto` should send a piece of work to a GPU.
#pragma once
#include "device/backend.h"

// A unit of work takes about as long as one addition of a long vector does, or this many products of a matmul.
enum { PRODUCTS_PER_UNIT_OF_WORK = 8 };

typedef struct {
  dtype dtype;
  double work;
  double elements; // of its operands and its result together
} workload;

// Judges a back end's first device. `repeats` says that the work is being traced, and so may run many times. It sets an
// error only if it was interrupted.
bool gpu_outruns_cpu(const backend *gpu, const workload *load, bool repeats);
