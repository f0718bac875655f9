// Shapes, and where their elements lie in a flat run of memory. Inside the engine axes and positions start at 0.
#pragma once
#include "vgpu.h"

enum { MAX_DIMS = VG_MAX_DIMS };
#define MAX_ELEMENTS ((int64_t)1 << 40)

typedef struct {
  int ndim;
  int64_t dims[MAX_DIMS];
} shape;

// Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ..., counted in elements.
// Strides may be zero or negative.
typedef struct {
  int64_t offset;
  int64_t strides[MAX_DIMS];
} layout;

// Validates a shape from outside: its rank, signs and total size.
bool shape_make(shape *s, int ndim, const int64_t *dims);
bool shape_valid(const shape *s);
// NumPy's broadcasting. Returns false, setting no error, when the shapes do not fit.
bool shape_broadcast(shape *result, const shape *a, const shape *b);
// Whether they differ only by axes of size 1.
bool shape_equal_squeezed(const shape *a, const shape *b);

static inline bool shape_equal(const shape *a, const shape *b) {
  if (a->ndim != b->ndim) return false;
  for (int d = 0; d < a->ndim; d++) {
    if (a->dims[d] != b->dims[d]) return false;
  }
  return true;
}

static inline int64_t shape_size(const shape *s) {
  int64_t size = 1;
  for (int d = 0; d < s->ndim; d++) size *= s->dims[d];
  return size;
}

// "{2, 3}", for messages: show_shape(&s).chars
typedef struct {
  char chars[MAX_DIMS * 22 + 3];
} shape_text;
shape_text show_shape(const shape *s);

static inline bool layout_is_row_major(const layout *l, const shape *s) {
  int64_t stride = 1;
  for (int d = s->ndim - 1; d >= 0; d--) {
    if (s->dims[d] != 1 && l->strides[d] != stride) return shape_size(s) == 0;
    stride *= s->dims[d];
  }
  return true;
}

layout layout_row_major(const shape *s);
// Strides that give the same elements, in row-major order, the shape `to`. False when none exist.
bool layout_reshape(layout *result, const shape *to, const layout *l, const shape *from);
