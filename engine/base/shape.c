#include "base/shape.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>

bool shape_valid(const shape *s) {
  int64_t size = 1; // empty axes count as 1, so that no stride can overflow either
  for (int d = 0; d < s->ndim; d++) {
    if (s->dims[d] < 0) return refuse("the shape %s has a negative size", show_shape(s).chars);
    if (__builtin_mul_overflow(size, s->dims[d] ? s->dims[d] : 1, &size) || size > MAX_ELEMENTS) {
      return refuse("the shape %s is too large: the limit is 2^40 elements", show_shape(s).chars);
    }
  }
  return true;
}

bool shape_make(shape *s, int ndim, const int64_t *dims) {
  if (ndim < 0 || ndim > MAX_DIMS) return refuse("%d dimensions were asked for; the limit is %d", ndim, MAX_DIMS);
  s->ndim = ndim;
  for (int d = 0; d < ndim; d++) s->dims[d] = dims[d];
  return shape_valid(s);
}

bool shape_equal_squeezed(const shape *a, const shape *b) {
  for (int i = 0, j = 0;; i++, j++) {
    while (i < a->ndim && a->dims[i] == 1) i++;
    while (j < b->ndim && b->dims[j] == 1) j++;
    if (i == a->ndim || j == b->ndim) return i == a->ndim && j == b->ndim;
    if (a->dims[i] != b->dims[j]) return false;
  }
}

bool shape_broadcast(shape *result, const shape *a, const shape *b) {
  if (a->ndim < b->ndim) return shape_broadcast(result, b, a);
  shape joint = *a;
  for (int d = 0; d < b->ndim; d++) {
    int64_t *size = &joint.dims[a->ndim - b->ndim + d];
    if (*size == 1) *size = b->dims[d];
    if (b->dims[d] != 1 && b->dims[d] != *size) return false;
  }
  *result = joint;
  return true;
}

shape_text show_shape(const shape *s) {
  shape_text shown = {"{"};
  size_t used = 1;
  for (int d = 0; d < s->ndim; d++) {
    used += (size_t)snprintf(shown.chars + used, sizeof shown.chars - used, "%s%" PRId64, d ? ", " : "", s->dims[d]);
  }
  shown.chars[used] = '}';
  return shown;
}

layout layout_row_major(const shape *s) {
  layout l;
  l.offset = 0;
  int64_t stride = 1;
  for (int d = s->ndim - 1; d >= 0; d--) {
    l.strides[d] = stride;
    stride *= s->dims[d];
  }
  return l;
}

// Walks both shapes from the last axis, dealing out each evenly spaced run of the source to the target's axes.
bool layout_reshape(layout *result, const shape *to, const layout *l, const shape *from) {
  layout dealt = {.offset = l->offset};
  int source = from->ndim - 1;
  int64_t run = 1, stride = 0; // what is left of the current run, and the distance between its elements
  for (int d = to->ndim - 1; d >= 0 && shape_size(to) > 0; d--) {
    for (; run % to->dims[d] != 0; source--) {
      if (from->dims[source] == 1) continue;
      if (run == 1) stride = l->strides[source];
      if (l->strides[source] != stride * run) return false;
      run *= from->dims[source];
    }
    dealt.strides[d] = stride;
    stride *= to->dims[d];
    run /= to->dims[d];
  }
  *result = dealt;
  return true;
}
