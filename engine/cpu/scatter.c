#include "cpu/scatter.h"

#include "cpu/combine.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define UPDATE_LOOP(name, type, COMBINE)                                                                               \
  static void name(void *target, const int64_t *addresses, const void *values, int count) {                            \
    for (int i = 0; i < count; i++) {                                                                                  \
      type *element = (type *)target + addresses[i], value = ((const type *)values)[i];                                \
      *element = (type)COMBINE(*element, value);                                                                       \
    }                                                                                                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

#define X(t, name, type, kind)                                                                                         \
  UPDATE_LOOP(sum_##name, type, COMBINE_SUM)                                                                           \
  UPDATE_LOOP(prod_##name, type, COMBINE_PROD)                                                                         \
  UPDATE_LOOP(max_##name, type, COMBINE_MAX)                                                                           \
  UPDATE_LOOP(min_##name, type, COMBINE_MIN)                                                                           \
  UPDATE_LOOP(last_##name, type, COMBINE_LAST)
DTYPES(X)
#undef X

static void (*const update_loops[DTYPE_COUNT][REDUCE_LAST + 1])(void *, const int64_t *, const void *, int) = {
#define X(t, name, type, kind) [t] = {sum_##name, prod_##name, max_##name, min_##name, [REDUCE_LAST] = last_##name},
    DTYPES(X)
#undef X
};

void scatter_elements(reducer how, dtype t, void *target, const int64_t *addresses, const void *values, int count) {
  update_loops[t][how](target, addresses, values, count);
}
