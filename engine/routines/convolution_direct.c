// Convolution with one filter, where a matrix product would gain nothing. This file is built once for each
// instruction set, and all give the same bits.
#include "base/pool.h"
#include "cpu/simd.h"
#include "routines/convolution.h"

#include <string.h>

enum {
  STRIP = 1024,     // outputs that are summed together
  FOLD_TERMS = 256, // terms that are summed before they join a wider total
  DOT_LANES = 32,
  TASK_WORK = 1 << 16,
};

typedef struct {
  convolution c;
  const void *x, *w;
  void *y;
  int64_t strip, strips_in_row, strips, strips_in_task;
} direct_job;

// One row of taps passing over one row of x, for `count` outputs of which the first starts at x[start].
typedef struct {
  convolution_axis axis;
  int64_t start, count;
} passage;

typedef struct {
  int64_t first, end;
} range;

// The i below `count` for which start + i * step is inside the axis.
static inline range inside(const convolution_axis *a, int64_t start, int64_t step, int64_t count) {
  int64_t first = clamped(step == 1 ? -start : ceiling_quotient(-start, step), 0, count);
  return (range){first,
                 clamped(step == 1 ? a->inputs - start : ceiling_quotient(a->inputs - start, step), first, count)};
}

// Whether vectors run along the taps. Otherwise they run along the outputs.
static inline bool sums_by_dots(const convolution_axis *a) {
  if (a->taps < DOT_LANES / 2) return false;
  return a->stride == 1 ? a->outputs < DOT_LANES && a->outputs < a->taps : a->dilation == 1 || a->outputs < a->taps;
}

// Integers wrap, so the unsigned loops serve the signed dtypes too.
// NOLINTBEGIN(readability-duplicate-include)
#define WIDE ELEMENT
#define ELEMENT uint32_t
#include "routines/convolution_loops.h"
#define ELEMENT uint64_t
#include "routines/convolution_loops.h"
#undef WIDE
#define WIDE double
#define ELEMENT float
#include "routines/convolution_loops.h"
#define ELEMENT double
#include "routines/convolution_loops.h"
// NOLINTEND(readability-duplicate-include)

pool_task convolution_task_baseline(dtype t), convolution_task_avx2(dtype t);

pool_task NAME_AT(convolution_task, LEVEL)(dtype t) {
  if (is_float(t)) return t == VG_FLOAT32 ? task_float : task_double;
  return dtype_size(t) == 4 ? task_uint32_t : task_uint64_t;
}

#ifndef EXTRA_LEVEL
static pool_task best_task(dtype t) {
#ifdef __x86_64__
  if (simd->level > 0) return convolution_task_avx2(t);
#endif
  return convolution_task_baseline(t);
}

bool convolve_directly(const convolution *c, const array *y, const array *x, const array *w) {
  direct_job j = {*c, array_host(x), array_host(w), .y = array_host_to_write(y)};
  if (!j.x || !j.w || !j.y) return false;
  const convolution_axis *across = &c->axes[1];
  int64_t terms = 1 + c->channels * c->axes[0].taps * across->taps;
  j.strip = sums_by_dots(across) ? clamped(TASK_WORK / terms, 1, STRIP) : STRIP;
  j.strips_in_row = ceiling_quotient(across->outputs, j.strip);
  j.strips = c->batch * c->images * c->axes[0].outputs * j.strips_in_row;
  j.strips_in_task = 1 + TASK_WORK / terms / clamped(across->outputs, 1, j.strip);
  pool_run(ceiling_quotient(j.strips, j.strips_in_task), best_task(y->dtype), &j);
  return true;
}
#endif
