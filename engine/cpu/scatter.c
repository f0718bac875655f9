// One thread walks the points in order, since addresses may repeat. A run that has one offset is updated as a vector.
#include "cpu/scatter.h"

#include "cpu/combine.h"

enum { TARGET, OFFSETS, VALUES, SIDES };

// The points along the last axis.
typedef struct {
  char *starts[SIDES];
  int64_t strides[SIDES], count;
  bool wide_offsets;
} run;

static inline int64_t offset_at(const run *r, int64_t i) {
  i *= r->strides[OFFSETS];
  return r->wide_offsets ? ((const int64_t *)r->starts[OFFSETS])[i] : ((const int32_t *)r->starts[OFFSETS])[i];
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define UPDATE_LOOP(name, type, COMBINE)                                                                               \
  static void name(run r) {                                                                                            \
    type *target = (type *)r.starts[TARGET];                                                                           \
    const type *values = (const type *)r.starts[VALUES];                                                               \
    if (r.strides[OFFSETS] == 0 && r.strides[TARGET] == 1 && r.strides[VALUES] == 1) {                                 \
      target += offset_at(&r, 0);                                                                                      \
      for (int64_t i = 0; i < r.count; i++) target[i] = (type)COMBINE(target[i], values[i]);                           \
      return;                                                                                                          \
    }                                                                                                                  \
    if (r.strides[OFFSETS] == 1 && r.strides[TARGET] == 0 && !r.wide_offsets) {                                        \
      const int32_t *offset = (const int32_t *)r.starts[OFFSETS], *end = offset + r.count;                             \
      _Pragma("GCC unroll 4") for (; offset < end; offset++, values += r.strides[VALUES]) {                            \
        target[*offset] = (type)COMBINE(target[*offset], *values);                                                     \
      }                                                                                                                \
      return;                                                                                                          \
    }                                                                                                                  \
    for (int64_t i = 0; i < r.count; i++) {                                                                            \
      type *element = target + i * r.strides[TARGET] + offset_at(&r, i), value = values[i * r.strides[VALUES]];        \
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

static void (*const update_loops[DTYPE_COUNT][REDUCE_LAST + 1])(run) = {
#define X(t, name, type, kind) [t] = {sum_##name, prod_##name, max_##name, min_##name, [REDUCE_LAST] = last_##name},
    DTYPES(X)
#undef X
};

// Moves to the next run. The axes before `last` count like an odometer; false when they have all gone round.
static bool next_run(run *r, int64_t *point, int last, const array *const sides[SIDES]) {
  for (int d = last - 1; d >= 0; d--) {
    int64_t move = point[d] + 1 < sides[TARGET]->shape.dims[d] ? 1 : -point[d];
    point[d] += move;
    for (int k = 0; k < SIDES; k++) r->starts[k] += move * sides[k]->layout.strides[d] * dtype_size(sides[k]->dtype);
    if (move == 1) return true;
  }
  return false;
}

outcome cpu_scatter(int device, const array *target, const array *offsets, const array *values, reducer how) {
  (void)device;
  run r = {.count = 1, .wide_offsets = offsets->dtype == VG_INT64};
  r.starts[OFFSETS] = array_host(offsets);
  r.starts[VALUES] = array_host(values);
  r.starts[TARGET] = r.starts[OFFSETS] && r.starts[VALUES] ? array_host_to_write(target) : NULL;
  if (!r.starts[TARGET]) return FAILED;

  const array *const sides[SIDES] = {target, offsets, values};
  int last = target->shape.ndim - 1;
  while (last >= 0 && target->shape.dims[last] == 1) last--;
  if (last >= 0) r.count = target->shape.dims[last];
  for (int k = 0; last >= 0 && k < SIDES; k++) r.strides[k] = sides[k]->layout.strides[last];
  int64_t point[MAX_DIMS] = {0};
  do {
    update_loops[target->dtype][how](r);
  } while (next_run(&r, point, last, sides));
  return RAN;
}
