// OpenBLAS, loaded on first use and set to one thread: the engine spreads work over its own pool.
// VGPU_BLAS names another library with the CBLAS interface and 32-bit integers, or is "none".
#pragma once
#include "base/library.h"
#include "cpu/matmul_kernels.h"

// OpenBLAS has a fixed number of buffers for its callers.
enum { BLAS_MAX_THREADS = 32 };

// The library, in which linear algebra also finds LAPACK. NULL, with the reason in `*problem`, if there is none.
const optional_library *blas_library(const char **problem);

// The library's kernel for this product and any part of it. NULL when there is no library, when it cannot take the
// dtype, sizes or strides, or when it does not know this CPU and would be slower than the engine's own.
product_kernel blas_kernel(dtype t, const product *p);
