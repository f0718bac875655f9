// The table of array loops for one instruction set. This file is built once for each.
//
// Most call SLEEF's "cinz" functions, which use no FMA and give the same bits at every width. Those with FMA take about
// a third less time, but have no counterpart for older CPUs.
#include "cpu/loops.h"
#include "cpu/maths_gamma.h"
#include "cpu/maths_single.h"
#include "cpu/maths_vector.h"

#include <math.h>

// SLEEF's name for a function of the given accuracy (such as _u10, for 1.0 ULP), on this level's vectors.
#if defined(__AVX512F__)
#define SLEEF(name, accuracy)                                                                                          \
  M_PICK(Sleef_cinz_##name##f16##accuracy##avx512fnofma, Sleef_cinz_##name##d8##accuracy##avx512fnofma)
#define LANES M_PICK(16, 8)
#elif defined(__AVX__)
#define SLEEF(name, accuracy) M_PICK(Sleef_cinz_##name##f8##accuracy##avx, Sleef_cinz_##name##d4##accuracy##avx)
#define LANES M_PICK(8, 4)
#elif defined(__SSE2__)
#define SLEEF(name, accuracy) M_PICK(Sleef_cinz_##name##f4##accuracy##sse2, Sleef_cinz_##name##d2##accuracy##sse2)
#define LANES M_PICK(4, 2)
#elif defined(__aarch64__)
#define SLEEF(name, accuracy)                                                                                          \
  M_PICK(Sleef_cinz_##name##f4##accuracy##advsimdnofma, Sleef_cinz_##name##d2##accuracy##advsimdnofma)
#define LANES M_PICK(4, 2)
#else
#define SLEEF(name, accuracy) M_PICK(Sleef_cinz_##name##f1##accuracy##purec, Sleef_cinz_##name##d1##accuracy##purec)
#define LANES 1
#endif

#define M_PICK(for_float, for_double) for_float
#include "cpu/maths_loops.h"
#undef M_PICK
#define M_PICK(for_float, for_double) for_double
#include "cpu/maths_loops.h" // NOLINT(readability-duplicate-include)

#define ENTRIES(name) m_##name##_loop_float, m_##name##_loop_double,
const maths_table NAME_AT(maths, LEVEL) = {M_LOOPS(ENTRIES)};
