// Chooses among the builds of maths_level.c.
#include "cpu/maths_vector.h"

#include "cpu/simd.h"

const maths_table *maths_library = &maths_baseline;

static const maths_table *const tables[] = {
    &maths_baseline,
#ifdef __x86_64__
    &maths_avx2,
    &maths_avx512,
#endif
};

__attribute__((constructor)) static void choose_maths_library(void) { maths_library = tables[simd->level]; }

maths_loop maths_vector_loop(op_code op, dtype t, int level) {
  if (!is_float(t)) return NULL;
  const maths_table *table = tables[level];
  switch (op) {
#define CASE(name)                                                                                                     \
  case OP_##name: return t == VG_FLOAT32 ? table->name##_float : table->name##_double;
    M_LOOPS(CASE)
  default: return NULL;
  }
}
