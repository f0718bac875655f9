// What a kernel under construction can take on: another reduction, a real reshape, a concatenation, or all the work of
// another kernel. Each function that returns a bool changes the group only if it returns true.
#pragma once
#include "kernel/graph.h"
#include "kernel/index_map.h"

// These keep a kernel within kernel.h's limits: a leaf takes at most three instructions, and a result two stores.
enum { MOST_OPS = 288, MOST_LEAVES = 64, MOST_RESULTS = 8 };
enum { MOST_SEAMS = 12, MOST_BOXES = 27 };

// Axes are counted among the space's that are longer than 1.
typedef struct seams {
  seam list[MOST_SEAMS];
  int count;
} seams;

// The step that computes `root`. If it is a kernel, `model` has the shape of its points.
group *group_new(arena *memory, vertex *root, const vertex *model);
void group_add_result(group *g, vertex *v);
static inline void group_run_before(group *g, const vertex *v) {
  if (!g->deadline || v < g->deadline) g->deadline = v;
}

// Whether a value that lines up with the group's points, or with its rows, exists at just the same ones.
bool group_has_extents_of(const group *g, const node *n);
// For a REDUCE that lines up with the group's results. `spread` says that it will be broadcast along the rows again.
bool group_take_reduction(group *g, const vertex *v, bool spread);
// Splits axes so that a value of this shape, which lines up with the points or the rows, has an index map.
bool group_take_shape(group *g, const shape *s);
// For a box of a value that is read under `map`, from points of the shape `anchor`, which has no axes of size 1.
bool group_take_box(group *g, arena *memory, const shape *anchor, const index_map *map, const value_box *box);
// Makes the two one kernel, given that they read some value in the same way.
bool group_merge(group *a, group *b);
