// The BLAS and LAPACK libraries, loaded on first use and kept to one thread: the engine spreads work over its own pool.
// VGPU_BLAS names a library with 32-bit integers to take in place of OpenBLAS, or is "none".
#pragma once
#include "base/library.h"
#include "cpu/matmul_kernels.h"

// OpenBLAS has a fixed number of buffers for its callers.
enum { BLAS_MAX_THREADS = 32 };

typedef struct {
  optional_library file;
  bool takes_turns; // only one thread may be inside it
  int (*team_size)(void);
  void (*set_team_size)(int); // OpenMP's, which each thread has to set for itself
} blas_library;

// The library that has LAPACK. NULL, with the reason in `*problem`, if there is none.
const blas_library *blas_with_lapack(const char **problem);

// Every call of a library lies between these. The second takes what the first gave.
int blas_enter(const blas_library *library);
void blas_leave(const blas_library *library, int team_size);

// The library's kernel for this product, which has no narrow operand, and any part of it. NULL when there is no
// library, when it cannot take the dtype, sizes or strides, or when it does not know this CPU and would be slower than
// the engine's own.
product_kernel blas_kernel(const product *p);
