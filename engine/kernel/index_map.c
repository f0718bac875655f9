#include "kernel/index_map.h"

#include <stdlib.h>
#include <string.h>

static index_map map_of_one_element(void) {
  index_map map = {0};
  memset(map.drives, NO_AXIS, sizeof map.drives);
  return map;
}

static void drive(index_map *map, int space_axis, int value_axis, int64_t step) {
  map->drives[space_axis] = (int16_t)value_axis;
  map->step[space_axis] = value_axis == NO_AXIS ? 0 : step;
}

index_map map_identity(const shape *space, uint32_t fixed_axes) {
  index_map map = map_of_one_element();
  for (int d = 0; d < space->ndim; d++) {
    if (space->dims[d] > 1 && !(fixed_axes >> d & 1)) drive(&map, d, d, 1);
  }
  return map;
}

// The least and greatest positions along an axis of the value. Returns how many axes of the space move along it.
static int reach(const index_map *map, const shape *space, int axis, int64_t *low, int64_t *high) {
  int drivers = 0;
  *low = *high = map->start[axis];
  for (int d = 0; d < space->ndim; d++) {
    if (map->drives[d] != axis || space->dims[d] == 1) continue;
    *(map->step[d] < 0 ? low : high) += map->step[d] * (space->dims[d] - 1);
    drivers++;
  }
  return drivers;
}

// `becomes` gives each of the old value's axes its new number.
static void renumber(index_map *map, int rank, int ndim, const int *becomes) {
  int64_t start[MAX_DIMS] = {0};
  for (int a = 0; a < ndim; a++) {
    if (becomes[a] != NO_AXIS) start[becomes[a]] = map->start[a];
  }
  memcpy(map->start, start, sizeof start);
  for (int d = 0; d < rank; d++) {
    if (map->drives[d] != NO_AXIS) drive(map, d, becomes[map->drives[d]], map->step[d]);
  }
}

bool map_reshape(index_map *map, const shape *space, const shape *from, const shape *to) {
  if (shape_equal_squeezed(from, to)) {
    int becomes[MAX_DIMS];
    for (int a = 0, next = 0; a < from->ndim; a++) {
      while (from->dims[a] != 1 && to->dims[next] == 1) next++;
      becomes[a] = from->dims[a] == 1 ? NO_AXIS : next++;
    }
    renumber(map, space->ndim, from->ndim, becomes);
    return true;
  }
  layout old_order = layout_row_major(from), new_order = layout_row_major(to);
  layout flat = map_layout(map, space, &old_order, from->ndim);
  *map = map_of_one_element();
  for (int a = 0; a < to->ndim; a++) map->start[a] = flat.offset / new_order.strides[a] % to->dims[a];
  for (int d = 0; d < space->ndim; d++) {
    if (!flat.strides[d] || space->dims[d] == 1) continue;
    int a = 0;
    while (to->dims[a] == 1 || new_order.strides[a] > llabs(flat.strides[d])) a++;
    if (flat.strides[d] % new_order.strides[a]) return false;
    drive(map, d, a, flat.strides[d] / new_order.strides[a]);
  }
  for (int a = 0; a < to->ndim; a++) {
    int64_t low, high;
    reach(map, space, a, &low, &high);
    if (low < 0 || high >= to->dims[a]) return false;
  }
  return flat.offset >= 0 && flat.offset < shape_size(to);
}

bool map_through_view(index_map *map, const shape *space, const node *view) {
  const shape *source = &view->args[0]->type.shape;
  if (view->prim == PRIM_RESHAPE) return map_reshape(map, space, &view->type.shape, source);
  if (view->prim == PRIM_PERMUTE) renumber(map, space->ndim, source->ndim, view->order);
  if (view->prim == PRIM_BROADCAST) {
    int becomes[MAX_DIMS];
    for (int a = 0; a < source->ndim; a++) becomes[a] = source->dims[a] == 1 ? NO_AXIS : a;
    renumber(map, space->ndim, source->ndim, becomes);
  }
  if (view->prim != PRIM_SLICE) return true;
  for (int a = 0; a < source->ndim; a++) map->start[a] = view->slice.start[a] + map->start[a] * view->slice.step[a];
  for (int d = 0; d < space->ndim; d++) {
    if (map->drives[d] != NO_AXIS) map->step[d] *= view->slice.step[map->drives[d]];
  }
  return true;
}

layout map_layout(const index_map *map, const shape *space, const layout *source, int source_ndim) {
  layout mapped = {.offset = source->offset};
  for (int a = 0; a < source_ndim; a++) mapped.offset += map->start[a] * source->strides[a];
  for (int d = 0; d < space->ndim; d++) {
    int axis = map->drives[d];
    if (axis != NO_AXIS && axis < source_ndim) mapped.strides[d] = map->step[d] * source->strides[axis];
  }
  return mapped;
}

bool window_as_box(value_box *box, const node *update) {
  const shape *whole = &update->type.shape;
  box->shape = update->args[1]->type.shape;
  if (node_offsets(update) || box->shape.ndim != whole->ndim) return false;
  layout in_order = layout_row_major(whole);
  for (int d = 0; d < whole->ndim; d++) {
    box->corner[d] = update->window.layout.offset / in_order.strides[d] % whole->dims[d];
    if (box->shape.dims[d] > 1 && update->window.layout.strides[d] != in_order.strides[d]) return false;
    if (box->corner[d] + box->shape.dims[d] > whole->dims[d]) return false;
  }
  return true;
}

void map_into_box(index_map *map, const value_box *box) {
  for (int a = 0; a < box->shape.ndim; a++) map->start[a] -= box->corner[a];
}

// The first point along the one axis that drives `axis` whose element is on the far side of `edge`.
static seam seam_at(const index_map *map, const shape *space, int axis, int64_t edge) {
  int d = 0;
  while (map->drives[d] != axis || space->dims[d] == 1) d++;
  int64_t step = map->step[d], start = map->start[axis];
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an axis that drives another has a step
  return (seam){d, step > 0 ? (edge - start + step - 1) / step : (start - edge) / -step + 1};
}

box_relation map_meets_box(const index_map *map, const shape *space, const value_box *box, seam *seams, int *count) {
  bool tangled = false;
  *count = 0;
  for (int a = 0; a < box->shape.ndim; a++) {
    int64_t low, high, edges[] = {box->corner[a], box->corner[a] + box->shape.dims[a]};
    int drivers = reach(map, space, a, &low, &high);
    if (high < edges[0] || low >= edges[1]) return BOX_OUTSIDE;
    for (int side = 0; side < 2; side++) {
      if (low >= edges[side] || high < edges[side]) continue;
      tangled |= drivers > 1;
      seams[(*count)++] = seam_at(map, space, a, edges[side]);
    }
  }
  return tangled ? BOX_TANGLED : *count ? BOX_STRADDLED : BOX_INSIDE;
}
