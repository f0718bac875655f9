// What a back end does. Each call fetches its own inputs and gives storage to its own outputs (see base/buffer.h),
// so work that one back end declines can go to another as it stands. No array here is empty.
#pragma once
#include "kernel/kernel.h"

typedef enum {
  RAN,
  DECLINED, // nothing was written and no error is set: the CPU does the work instead
  FAILED,   // the error is set
} outcome;

// `device` is 0 for the CPU, and counts GPUs from 1.
typedef struct {
  outcome (*run_kernel)(int device, const launch *l);
  // out[..., m, n] = a[..., m, k] times b[..., k, n]. One dtype (never bool) and equal leading axes; `out` is
  // row-major.
  outcome (*matmul)(int device, const array *out, const array *a, const array *b);
  // Running totals along one axis. Both have one shape and dtype, and are row-major.
  outcome (*cumulate)(int device, const array *out, const array *in, int axis, reducer how);
  // At each point, in row-major order, combines `values` into the element of target's buffer at target's address plus
  // `offsets` (int32 or int64, in bounds). All three have one shape and any strides. Addresses may repeat.
  outcome (*scatter)(int device, const array *target, const array *offsets, const array *values, reducer how);
  // Gives the buffer a copy on the device.
  outcome (*upload)(int device, buffer *b);
  // Forgets the loaded kernels, and gives back pooled memory.
  void (*clear)(void);
} backend;
