// Indexing. An index narrows a selection, which is all that reading and writing need, for tensors and Refs alike.
#pragma once
#include "ir/build.h"

// A mask can stand for every axis, and a new axis can come between any two.
enum { MAX_INDEX_ENTRIES = 2 * MAX_DIMS + 1 };

// A vg_index_entry whose value is a node.
typedef struct {
  vg_index_kind kind;
  double first, last, step;
  node *value;
  node *traced_first, *traced_last; // a range's ends, where they are not numbers
} index_entry;

typedef struct {
  index_entry entries[MAX_INDEX_ENTRIES];
  int count;
} index_list;

// `t` is the dtype of the selection's offsets.
bool select_index(selection *part, const index_list *index, dtype t);

// Narrows `part` for a write, and broadcasts the values to it. Where it pays, or a trace requires it, a mask is left
// in `*mask`, with its axes taken whole: the caller then writes blend_masked instead. `mask` may be NULL.
bool select_for_write(selection *part, node **values, node **mask, const index_list *index, dtype t);
// Values that leave `old` as it is wherever the mask is false. `old` is not needed for a SUM. May change `*how`.
node *blend_masked(node *mask, node *values, node *old, reducer *how);

node *array_index(node *x, const index_list *index);
node *array_update(node *x, const index_list *index, node *values, reducer how);
