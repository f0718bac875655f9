// An index map says which element of a value each point of a space wants. Following a view changes the map and moves
// no data, which is how views vanish inside kernels.
//
// Each axis of the space drives at most one axis of the value. The position along the value's axis `a` is start[a],
// plus step[d] times the point's position along d for every d that drives `a`.
#pragma once
#include "ir/node.h"

enum { NO_AXIS = -1 };

// Unused entries are NO_AXIS and 0, so that equal maps have equal bytes.
typedef struct {
  int16_t drives[MAX_DIMS];
  int64_t step[MAX_DIMS], start[MAX_DIMS];
} index_map;

// For a value of the space's own shape, but for `fixed_axes`, along which it has size 1.
index_map map_identity(const shape *space, uint32_t fixed_axes);
// From a value of shape `from` to the same elements in the shape `to`. False if a step would carry from one axis of
// `to` into the next, which no map can say.
bool map_reshape(index_map *map, const shape *space, const shape *from, const shape *to);
// From a view to its argument. False as for map_reshape.
bool map_through_view(index_map *map, const shape *space, const node *view);
// The address of each point's element, given the value's layout. A 0-d value stands for one of any shape.
layout map_layout(const index_map *map, const shape *space, const layout *source, int source_ndim);

// A box of a value: `shape` elements from `corner` on.
typedef struct {
  int64_t corner[MAX_DIMS];
  shape shape;
} value_box;

// Whether the window of an UPDATE is a box of its target.
bool window_as_box(value_box *box, const node *update);
// From a value to a box of it.
void map_into_box(index_map *map, const value_box *box);

// Where a space must be cut: points before `position` along `axis` go on one side.
typedef struct {
  int axis;
  int64_t position;
} seam;

typedef enum { BOX_INSIDE, BOX_OUTSIDE, BOX_STRADDLED, BOX_TANGLED } box_relation;
enum { MOST_SEAMS_OF_A_BOX = 2 * MAX_DIMS };

// Whether the points' elements lie in the box. If only some do, lists the seams that part them from the rest; or gives
// BOX_TANGLED, if no cuts along the space's axes can.
box_relation map_meets_box(const index_map *map, const shape *space, const value_box *box, seam *seams, int *count);
