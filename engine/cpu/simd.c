#include "cpu/simd.h"

#include <stdlib.h>
#include <string.h>

static const instruction_set sets[] = {
    {"baseline", "", 0, &element_loops_baseline, &reduction_loops_baseline, narrow_positions_baseline,
     transpose_baseline},
#ifdef __x86_64__
    {"avx2", "-mavx2 -mfma -mprfchw", 1, &element_loops_avx2, &reduction_loops_avx2, narrow_positions_avx2,
     transpose_avx2},
    {"avx512", "-mavx2 -mfma -mprfchw -mavx512f -mavx512dq -mavx512vl -mavx512bw -mprefer-vector-width=512", 2,
     &element_loops_avx512, &reduction_loops_avx512, narrow_positions_avx512, transpose_avx512},
#endif
};

const instruction_set *simd = sets;

#ifdef __x86_64__
#include <cpuid.h>

// Some compilers' __builtin_cpu_supports does not know it.
static bool has_f16c(void) {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C;
}
#endif

static int best_level(void) {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c()) return 0;
  bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
              __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  return wide ? 2 : 1;
#else
  return 0;
#endif
}

// Early, so that other constructors may ask.
__attribute__((constructor(101))) static void choose_instruction_set(void) {
  const char *asked = getenv("VGPU_SIMD");
  const instruction_set *best = &sets[best_level()];
  while (simd != best && !(asked && strcmp(asked, simd->name) == 0)) simd++;
}
