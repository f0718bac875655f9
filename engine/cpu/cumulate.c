// Each line is walked in order by one thread. Lines that lie side by side advance together, as vectors.
#include "cpu/cumulate.h"

#include "base/pool.h"
#include "cpu/combine.h"

enum { STRIP = 256, POINTS_OF_A_TASK = 32 << 10 };

// Totals `width` adjacent lines, at most STRIP, whose elements are `stride` apart.
typedef void (*strip_loop)(void *out, const void *in, int width, int64_t length, int64_t stride);

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
// TAKE(total, error, x) updates a line's state, and VALUE(total, error) reads it.
#define STRIP_LOOP(name, type, wide, TAKE, VALUE)                                                                      \
  static void name(void *out, const void *in, int width, int64_t length, int64_t stride) {                             \
    type *restrict y = out;                                                                                            \
    const type *restrict x = in;                                                                                       \
    for (int i = 0; i < width; i++) y[i] = x[i];                                                                       \
    if (width == 1) {                                                                                                  \
      __attribute__((unused)) wide total = *x, error = 0;                                                              \
      for (int64_t at = stride; at < length * stride; at += stride) {                                                  \
        TAKE(total, error, x[at]);                                                                                     \
        y[at] = (type)VALUE(total, error);                                                                             \
      }                                                                                                                \
      return;                                                                                                          \
    }                                                                                                                  \
    __attribute__((unused)) wide totals[STRIP], errors[STRIP];                                                         \
    for (int i = 0; i < width; i++) totals[i] = x[i], errors[i] = 0;                                                   \
    for (int64_t at = stride; at < length * stride; at += stride) {                                                    \
      for (int i = 0; i < width; i++) {                                                                                \
        TAKE(totals[i], errors[i], x[at + i]);                                                                         \
        y[at + i] = (type)VALUE(totals[i], errors[i]);                                                                 \
      }                                                                                                                \
    }                                                                                                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

#define TAKE_SUM(total, error, x) (total) = COMBINE_SUM(total, x)
#define TAKE_PROD(total, error, x) (total) = COMBINE_PROD(total, x)
#define TAKE_MAX(total, error, x) (total) = COMBINE_MAX(total, x)
#define TAKE_MIN(total, error, x) (total) = COMBINE_MIN(total, x)
#define TAKE_COMPENSATED(total, error, x) add_compensated(&(total), &(error), x)
#define PLAIN(total, error) (total)

#define X(t, name, type, kind)                                                                                         \
  STRIP_LOOP(sum_##name, type, WIDE(type), TAKE_SUM, PLAIN)                                                            \
  STRIP_LOOP(prod_##name, type, WIDE(type), TAKE_PROD, PLAIN)                                                          \
  STRIP_LOOP(max_##name, type, type, TAKE_MAX, PLAIN)                                                                  \
  STRIP_LOOP(min_##name, type, type, TAKE_MIN, PLAIN)
DTYPES(X)
#undef X
STRIP_LOOP(compensated_sum, double, double, TAKE_COMPENSATED, compensated_value)

static const strip_loop strip_loops[DTYPE_COUNT][REDUCE_MIN + 1] = {
#define X(t, name, type, kind) [t] = {sum_##name, prod_##name, max_##name, min_##name},
    DTYPES(X)
#undef X
};

// The array is planes of `length` by `stride` elements, and each plane is cut into `strips`.
typedef struct {
  strip_loop loop;
  char *out;
  const char *in;
  int size;
  int64_t length, stride, strips, all_strips, strips_per_task;
} job;

static void run_strips(void *context, int64_t task, int worker) {
  (void)worker;
  const job *j = context;
  int64_t first = task * j->strips_per_task, plane = first / j->strips, line = first % j->strips * STRIP;
  for (int64_t done = 0; done < j->strips_per_task && first + done < j->all_strips; done++) {
    int64_t start = (plane * j->length * j->stride + line) * j->size, left = j->stride - line;
    j->loop(j->out + start, j->in + start, left < STRIP ? (int)left : STRIP, j->length, j->stride);
    line = left > STRIP ? line + STRIP : 0;
    plane += line == 0;
  }
}

outcome cpu_cumulate(int device, const array *out, const array *in, int axis, reducer how) {
  (void)device;
  job j = {.size = dtype_size(in->dtype), .length = in->shape.dims[axis], .stride = 1};
  j.loop = in->dtype == VG_FLOAT64 && how == REDUCE_SUM ? compensated_sum : strip_loops[in->dtype][how];
  j.in = array_host(in);
  j.out = j.in ? array_host_to_write(out) : NULL;
  if (!j.out) return FAILED;
  for (int d = axis + 1; d < in->shape.ndim; d++) j.stride *= in->shape.dims[d];
  j.strips = (j.stride - 1) / STRIP + 1;
  j.all_strips = shape_size(&in->shape) / (j.length * j.stride) * j.strips;
  j.strips_per_task = POINTS_OF_A_TASK / (j.length * (j.stride < STRIP ? j.stride : STRIP)) + 1;
  pool_run((j.all_strips - 1) / j.strips_per_task + 1, run_strips, &j);
  return RAN;
}
