// The table of array loops for one instruction set. This file is built once for each.
//
// Most call SLEEF, in the family that gives the same bits at every width. Up to its version 3 that is "cinz", which
// uses no FMA. Later versions have only the plain names, which all use FMA, and emulate it for CPUs that lack it.
#include "cpu/loops.h"
#include "cpu/maths_gamma.h"
#include "cpu/maths_single.h"
#include "cpu/maths_vector.h"

#include <math.h>

#ifdef SLEEF_IS_ALL_FMA
#define SLEEF_NAME(name, lanes, accuracy, with_fma, without) Sleef_##name##lanes##accuracy##with_fma
#else
#define SLEEF_NAME(name, lanes, accuracy, with_fma, without) Sleef_cinz_##name##lanes##accuracy##without
#endif
#define SLEEF_FOR(name, accuracy, floats, doubles, ...)                                                                \
  M_PICK(SLEEF_NAME(name, floats, accuracy, __VA_ARGS__), SLEEF_NAME(name, doubles, accuracy, __VA_ARGS__))

// SLEEF's name for a function of the given accuracy (such as _u10, for 1.0 ULP), on this level's vectors.
#if defined(__AVX512F__)
#define SLEEF(name, accuracy) SLEEF_FOR(name, accuracy, f16, d8, avx512f, avx512fnofma)
#define LANES M_PICK(16, 8)
#elif defined(__AVX2__)
#define SLEEF(name, accuracy) SLEEF_FOR(name, accuracy, f8, d4, avx2, avx)
#define LANES M_PICK(8, 4)
#elif defined(__SSE2__)
#define SLEEF(name, accuracy) SLEEF_FOR(name, accuracy, f4, d2, sse2, sse2)
#define LANES M_PICK(4, 2)
#elif defined(__aarch64__)
#define SLEEF(name, accuracy) SLEEF_FOR(name, accuracy, f4, d2, advsimd, advsimdnofma)
#define LANES M_PICK(4, 2)
#else
#define SLEEF(name, accuracy) SLEEF_FOR(name, accuracy, f1, d1, purecfma, purec)
#define LANES 1
#endif

#define M_PICK(for_float, for_double) for_float
#include "cpu/maths_loops.h"
#undef M_PICK
#define M_PICK(for_float, for_double) for_double
#include "cpu/maths_loops.h" // NOLINT(readability-duplicate-include)

#define ENTRIES(name) m_##name##_loop_float, m_##name##_loop_double,
#ifdef __AVX512F__
#define FOR_ONE_VALUE maths_avx2
#else
#define FOR_ONE_VALUE NAME_AT(maths, LEVEL)
#endif
const maths_table NAME_AT(maths, LEVEL) = {M_LOOPS(ENTRIES) & FOR_ONE_VALUE};
