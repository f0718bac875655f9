#include "run/border.h"

#include "base/stats.h"

#include <string.h>

enum { SHORTEST_RUN = 64, LEAST_SHARE_OF_A_COPY = 16 }; // one thread copies the border
enum { RUNS_AHEAD = 8 };

bool leaves_only_border(const place *window, int64_t size) {
  int last = window->shape.ndim - 1;
  if (last < 0 || window->layout.strides[last] != 1 || window->shape.dims[last] < SHORTEST_RUN) return false;
  int64_t span = window->shape.dims[last];
  for (int d = last - 1; d >= 0; d--) {
    if (window->shape.dims[d] > 1 && window->layout.strides[d] < span) return false;
    span += (window->shape.dims[d] - 1) * window->layout.strides[d];
  }
  return size - shape_size(&window->shape) <= size / LEAST_SHARE_OF_A_COPY;
}

typedef struct {
  char *to;
  const char *from;
  int64_t size, done; // of an element, and the position of the first that has been neither copied nor passed over
} border_copy;

static void copy_up_to(const border_copy *c, int64_t end) {
  memcpy(c->to + c->done * c->size, c->from + c->done * c->size, (size_t)((end - c->done) * c->size));
}

static void copy_before_runs(border_copy *c, const place *window, int axis, int64_t start) {
  if (axis == window->shape.ndim - 1) {
    copy_up_to(c, start);
    c->done = start + window->shape.dims[axis];
    return;
  }
  int64_t count = window->shape.dims[axis], stride = window->layout.strides[axis];
  for (int64_t i = 0; i < count; i++) {
    if (i + RUNS_AHEAD < count) { // the gaps lie too far apart for the CPU to foresee them
      int64_t later = (start + (i + RUNS_AHEAD) * stride - 1) * c->size;
      for (int64_t at = later; at >= later - c->size; at -= c->size) {
        __builtin_prefetch(c->from + at);
        __builtin_prefetch(c->to + at, 1);
      }
    }
    copy_before_runs(c, window, axis + 1, start + i * stride);
  }
}

bool duplicate_border(array *copy, const array *from, const place *window) {
  border_copy c = {.size = dtype_size(from->dtype)};
  bool ok = array_new(copy, from->dtype, &from->shape);
  if (!ok || !(c.from = buffer_host(from->buffer)) || !(c.to = buffer_host_to_write(copy->buffer))) {
    array_release(copy);
    return false;
  }
  c.from += from->layout.offset * c.size;
  copy_before_runs(&c, window, 0, window->layout.offset);
  copy_up_to(&c, shape_size(&from->shape));
  stat_add(bytes_copied, (shape_size(&from->shape) - shape_size(&window->shape)) * c.size);
  return true;
}
