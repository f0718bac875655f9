// The product kernels for one instruction set. This file is built once for each, with FMA where there is one.
#include "cpu/loops.h"
#include "cpu/matmul_ahead.h"
#include "cpu/matmul_kernels.h"
#include "cpu/matmul_widen.h"
#include "cpu/transpose.h"

#include <stdlib.h>
#include <string.h>

// Tiles are as large as the registers allow. The blocked kernel's is two vectors wide; see matmul_stream.h for the
// rest.
#if defined(__AVX512F__)
enum { TILE_ROWS = 8, DOT_ROWS = 6, LINES_AT_ONCE = 8 };
#else
enum { TILE_ROWS = 6, DOT_ROWS = 3, LINES_AT_ONCE = 4 };
#endif

enum { LINES_AHEAD = 16 };     // as an operand is packed: the hardware does not foresee short runs that lie far apart
enum { NARROW_TILE_ROWS = 8 }; // for a tile of one vector
// With 32 registers, floats also have broad tiles, which load less for each multiplication.
enum { BROAD_TILE_ROWS = 6, BROAD_VECTORS = 4 };

// Unrolled, so that the tile lives in registers.
#define EACH_BELOW(i, count)                                                                                           \
  _Pragma("GCC unroll 8") for (int i = 0; i < (count); i++) // NOLINT(bugprone-macro-parentheses)

// Integers wrap, so the unsigned kernels serve the signed dtypes too. WIDE is what long sums are kept in.
// Only the floats, which have a FLOAT_DTYPE, take narrow operands.
// NOLINTBEGIN(readability-duplicate-include)
#define WIDE ELEMENT
#define ELEMENT uint8_t
#include "cpu/matmul_loops.h"
#define ELEMENT uint16_t
#include "cpu/matmul_loops.h"
#define ELEMENT uint32_t
#include "cpu/matmul_loops.h"
#define ELEMENT uint64_t
#include "cpu/matmul_loops.h"
#undef WIDE
#define WIDE double
#define ELEMENT float
#define FLOAT_DTYPE VG_FLOAT32
#include "cpu/matmul_loops.h"
#define ELEMENT double
#define FLOAT_DTYPE VG_FLOAT64
#include "cpu/matmul_loops.h"
// NOLINTEND(readability-duplicate-include)

const product_kernels *const NAME_AT(matmul, LEVEL)[DTYPE_COUNT] = {
    [VG_INT8] = &kernels_uint8_t,    [VG_UINT8] = &kernels_uint8_t,   [VG_INT16] = &kernels_uint16_t,
    [VG_UINT16] = &kernels_uint16_t, [VG_INT32] = &kernels_uint32_t,  [VG_UINT32] = &kernels_uint32_t,
    [VG_INT64] = &kernels_uint64_t,  [VG_UINT64] = &kernels_uint64_t, [VG_FLOAT32] = &kernels_float,
    [VG_FLOAT64] = &kernels_double,
};
