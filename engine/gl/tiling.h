// Cuts a space into equal boxes, each small enough for one dispatch. Most spaces are a single tile.
#pragma once
#include "gl/batch.h"

typedef struct {
  shape space, size;    // tiles at the far edges are smaller than `size`
  int64_t at[MAX_DIMS]; // the current tile's first point
} tiling;

static inline int64_t points_between(const shape *s, int first, int end) {
  int64_t points = 1;
  for (int d = first; d < end; d++) points *= s->dims[d];
  return points;
}

static inline tiling tiling_of(const shape *space) { return (tiling){.space = *space, .size = *space}; }

// These shrink the tiles along the first `axes` axes, and fail if that is not enough.
// Halves the first axis that can be.
bool tiling_halve(tiling *t, int axes);
bool tiling_limit_points(tiling *t, int axes, int64_t most);
// Until a tile's addresses under `l` span at most `most` elements.
bool tiling_limit_span(tiling *t, int axes, const layout *l, int64_t most);

// Moves on, in row-major order. False after the last tile.
bool tile_next(tiling *t);
shape tile_shape(const tiling *t);
// Whether no tile comes before, or after, this one along the axes from `axis` on.
bool tile_is_first(const tiling *t, int axis);
bool tile_is_last(const tiling *t, int axis);
// The address of the tile's first point.
int64_t tile_offset(const tiling *t, const layout *l);
// The window on what the tile touches of a buffer, and where in that its first point is.
window tile_window(const batch *b, const tiling *t, const buffer *data, int size, const layout *l, int32_t *offset);
// A stride as a shader takes it. One that a tile never steps along may not fit a word.
static inline int32_t tile_stride(const tiling *t, const layout *l, int axis) {
  return t->size.dims[axis] > 1 ? (int32_t)l->strides[axis] : 0;
}
