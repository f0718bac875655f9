#include "kernel/group.h"

#include "ir/extent.h"
#include "kernel/kernel.h"

#include <string.h>

group *group_new(arena *memory, vertex *root, const vertex *model) {
  group *g = arena_new(memory, group, 1);
  if (!g) return NULL;
  g->last = root;
  g->device = root->node->type.device;
  g->is_closed = model != root || root != root->base;
  g->model = model;
  if (model) g->space = model->node->type.shape;
  group_add_result(g, root);
  return g;
}

// The fuser meets results last first, so the list is in the graph's order.
void group_add_result(group *g, vertex *v) {
  v->group = g;
  v->next_result = g->results;
  g->results = v;
  g->result_count++;
}

// The axes of the space along which a value of `size` elements does not move: none, or those of the rows.
static uint32_t fixed_axes(const group *g, int64_t size) { return size == shape_size(&g->space) ? 0 : g->row_axes; }

static shape without_axes(shape s, uint32_t axes) {
  for (int d = 0; d < s.ndim; d++) {
    if (axes >> d & 1) s.dims[d] = 1;
  }
  return s;
}

// Compares the axes that are longer than 1 in turn, leaving out `a_skips` and `b_skips`.
static bool same_extents(const node *a, uint32_t a_skips, const node *b, uint32_t b_skips) {
  if (!a->extents && !b->extents) return true;
  const shape first = without_axes(a->type.shape, a_skips), second = without_axes(b->type.shape, b_skips);
  if (!shape_equal_squeezed(&first, &second)) return false;
  for (int d = 0, e = 0; d < first.ndim; d++) {
    if (first.dims[d] == 1) continue;
    while (second.dims[e] == 1) e++;
    if (node_extent(a, d) != node_extent(b, e++)) return false;
  }
  return true;
}

bool group_has_extents_of(const group *g, const node *n) {
  return same_extents(g->model->node, fixed_axes(g, node_size(n)), n, 0);
}

// Splits the axes that are not `fixed` until each lies within one axis of `s`, which has as many elements as they do.
// `marks` is a set of axes, and follows the splits.
static bool split_axes(shape *space, uint32_t *marks, uint32_t fixed, const shape *s) {
  shape split = {0};
  uint32_t split_marks = 0;
  int64_t wanted = 1;
  for (int d = 0, next = 0; d < space->ndim; d++) {
    int64_t left = space->dims[d];
    do {
      int64_t part = left;
      if (left > 1 && !(fixed >> d & 1)) {
        while (wanted == 1) wanted = s->dims[next++];
        part = left < wanted ? left : wanted;
        if (left % part || wanted % part) return false;
        wanted /= part;
      }
      if (split.ndim == MAX_DIMS) return false;
      split_marks |= (*marks >> d & 1) << split.ndim;
      split.dims[split.ndim++] = part;
      left /= part;
    } while (left > 1);
  }
  *space = split;
  *marks = split_marks;
  return true;
}

bool group_take_shape(group *g, const shape *s) {
  if (g->seams || g->model->lengths) return false;
  if (!split_axes(&g->space, &g->row_axes, fixed_axes(g, shape_size(s)), s)) return false;
  return g->is_reshaped = true;
}

static bool has_short_trailing_rows(const node *reduce) {
  const shape *space = &reduce->args[0]->type.shape;
  int64_t length = 1;
  for (int d = 0; d < space->ndim; d++) {
    if (reduce->axes >> d & 1) {
      length *= space->dims[d];
    } else if (length > 1 && space->dims[d] > 1) {
      return false;
    }
  }
  return length <= KERNEL_LONGEST_ROW;
}

// A float product goes in order on one thread, and float64 has fewer lanes than the other dtypes: see cpu/nest.h.
static bool is_solitary(const node *reduce) { return reduce->op == REDUCE_PROD && is_float(reduce->type.dtype); }

static bool can_share_rows(const node *a, const node *b) {
  const node *first = a->args[0], *second = b->args[0];
  if (a == b) return true;
  return a->axes == b->axes && shape_equal(&first->type.shape, &second->type.shape) && !is_solitary(a) &&
         !is_solitary(b) && (first->type.dtype == VG_FLOAT64) == (second->type.dtype == VG_FLOAT64) &&
         same_extents(first, 0, second, 0);
}

bool group_take_reduction(group *g, const vertex *v, bool spread) {
  const node *reduce = v->node;
  if (g->is_closed || (spread && !has_short_trailing_rows(reduce))) return false;
  if (g->reduction) return can_share_rows(g->reduction, reduce);
  const node *model = reduce->args[0];
  shape space = model->type.shape;
  uint32_t row_axes = reduce->axes, fixed = spread ? 0 : row_axes;
  if (g->seams || !same_extents(model, fixed, g->model->node, 0)) return false;
  if (g->is_reshaped && !split_axes(&space, &row_axes, fixed, &g->space)) return false;
  g->model = v->args[0];
  g->reduction = reduce;
  g->space = space;
  g->row_axes = row_axes;
  return true;
}

static bool add_seam(seams *all, seam added) {
  for (int i = 0; i < all->count; i++) {
    if (all->list[i].axis == added.axis && all->list[i].position == added.position) return true;
  }
  if (all->count == MOST_SEAMS) return false;
  all->list[all->count++] = added;
  return true;
}

static bool can_cut(const group *g, const seams *all) {
  int boxes = 1;
  for (int d = 0, axis = 0; d < g->space.ndim; d++) {
    if (g->space.dims[d] == 1) continue;
    int parts = 1;
    for (int i = 0; i < all->count; i++) parts += all->list[i].axis == axis;
    if (parts > 1 && g->row_axes >> d & 1) return false;
    boxes *= parts;
    axis++;
  }
  return boxes <= MOST_BOXES;
}

bool group_take_box(group *g, arena *memory, const shape *anchor, const index_map *map, const value_box *box) {
  if (g->is_reshaped || g->is_serial || g->model->lengths || !shape_equal_squeezed(anchor, &g->space)) return false;
  seam found[MOST_SEAMS_OF_A_BOX];
  seams all = g->seams ? *g->seams : (seams){0};
  int count;
  box_relation relation = map_meets_box(map, anchor, box, found, &count);
  for (int i = 0; relation == BOX_STRADDLED && i < count; i++) {
    if (!add_seam(&all, found[i])) return false;
  }
  if (relation == BOX_TANGLED || !can_cut(g, &all)) return false;
  if (!g->seams && !(g->seams = arena_new(memory, seams, 1))) return false;
  *g->seams = all;
  return true;
}

// `b` has a reduction only if `a` has.
static bool have_same_points(const group *a, const group *b) {
  if (b->reduction) {
    return can_share_rows(a->reduction, b->reduction) && a->row_axes == b->row_axes &&
           shape_equal(&a->space, &b->space);
  }
  shape level = without_axes(a->space, fixed_axes(a, shape_size(&b->space)));
  return !(a->reduction && is_solitary(a->reduction)) && shape_equal_squeezed(&level, &b->space) &&
         group_has_extents_of(a, b->model->node);
}

static vertex *merge_results(vertex *a, vertex *b) {
  vertex *merged = NULL, **end = &merged;
  while (a && b) {
    vertex **earlier = a < b ? &a : &b;
    *end = *earlier;
    end = &(*earlier)->next_result;
    *earlier = *end;
  }
  *end = a ? a : b;
  return merged;
}

bool group_merge(group *a, group *b) {
  if (b->reduction && !a->reduction) return group_merge(b, a);
  if (a->is_closed || b->is_closed || a->device != b->device || a->seams || b->seams) return false;
  if (a->ops + b->ops > MOST_OPS || a->leaves + b->leaves > MOST_LEAVES) return false;
  if (a->result_count + b->result_count > MOST_RESULTS) return false;
  if (a->reductions + b->reductions > KERNEL_MOST_REDUCTIONS) return false;
  vertex *last = a->last > b->last ? a->last : b->last;
  if ((a->deadline && a->deadline <= last) || (b->deadline && b->deadline <= last)) return false;
  if (!have_same_points(a, b)) return false;
  b->merged_into = a;
  a->last = last;
  if (b->deadline) group_run_before(a, b->deadline);
  a->results = merge_results(a->results, b->results);
  a->result_count += b->result_count;
  a->ops += b->ops;
  a->reductions += b->reductions;
  a->leaves += b->leaves;
  a->is_reshaped |= b->is_reshaped;
  return true;
}
