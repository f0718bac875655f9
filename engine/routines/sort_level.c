// The loops over keys for one instruction set. This file is built once for each.
#include "cpu/loops.h"
#include "routines/sort_keys.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

#ifdef __AVX2__
#include "routines/sort_avx2.h"
#endif

// NOLINTBEGIN(readability-duplicate-include)
#define KEY int32_t
#define KEY_MAX INT32_MAX
#define INFINITE_BITS 0x7f800000
#include "routines/sort_loops.h"
#define KEY int64_t
#define KEY_MAX INT64_MAX
#define INFINITE_BITS 0x7ff0000000000000
#include "routines/sort_loops.h"
// NOLINTEND(readability-duplicate-include)

const key_loops *const NAME_AT(key_loops, LEVEL)[2] = {&loops_int32_t, &loops_int64_t};
