// The geometry of tiles.
#include "gl/tiling.h"

#include <stdlib.h>

// Multiples of 4 keep contiguous data aligned for vector loads.
static void halve(int64_t *size) {
  *size = divide_up(*size, 2);
  if (*size > 4) *size = round_up(*size, 4);
}

bool tiling_halve(tiling *t, int axes) {
  for (int d = 0; d < axes; d++) {
    if (t->size.dims[d] == 1) continue;
    halve(&t->size.dims[d]);
    return true;
  }
  return false;
}

bool tiling_limit_points(tiling *t, int axes, int64_t most) {
  while (shape_size(&t->size) > most) {
    if (!tiling_halve(t, axes)) return false;
  }
  return true;
}

bool tiling_limit_span(tiling *t, int axes, const layout *l, int64_t most) {
  for (;;) {
    int64_t span = 1, widest = 0;
    int culprit = -1;
    for (int d = 0; d < t->size.ndim; d++) {
      int64_t reach = (t->size.dims[d] - 1) * llabs(l->strides[d]);
      span += reach;
      if (d >= axes || reach <= widest) continue;
      widest = reach;
      culprit = d;
    }
    if (span <= most) return true;
    if (culprit < 0) return false;
    halve(&t->size.dims[culprit]);
  }
}

bool tile_next(tiling *t) {
  for (int d = t->space.ndim - 1; d >= 0; d--) {
    t->at[d] += t->size.dims[d];
    if (t->at[d] < t->space.dims[d]) return true;
    t->at[d] = 0;
  }
  return false;
}

shape tile_shape(const tiling *t) {
  shape s = t->size;
  for (int d = 0; d < s.ndim; d++) s.dims[d] = smaller(s.dims[d], t->space.dims[d] - t->at[d]);
  return s;
}

bool tile_is_first(const tiling *t, int axis) {
  while (axis < t->space.ndim && t->at[axis] == 0) axis++;
  return axis == t->space.ndim;
}

bool tile_is_last(const tiling *t, int axis) {
  while (axis < t->space.ndim && t->at[axis] + t->size.dims[axis] >= t->space.dims[axis]) axis++;
  return axis == t->space.ndim;
}

int64_t tile_offset(const tiling *t, const layout *l) {
  int64_t offset = l->offset;
  for (int d = 0; d < t->space.ndim; d++) offset += t->at[d] * l->strides[d];
  return offset;
}

window tile_window(const batch *b, const tiling *t, const buffer *data, int size, const layout *l, int32_t *offset) {
  shape s = tile_shape(t);
  int64_t start = tile_offset(t, l), first = start, last = start, origin;
  for (int d = 0; d < s.ndim; d++) *(l->strides[d] < 0 ? &first : &last) += (s.dims[d] - 1) * l->strides[d];
  window w = batch_window(b, data, size, first, last, &origin);
  *offset = (int32_t)(start - origin);
  return w;
}
