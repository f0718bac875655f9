// Refs. Outside a trace an access happens at once, on a CELL; inside one it is recorded.
// A handle is a root (a CELL, or a traced NEW or INPUT) or a REF_VIEW of one, and views of views collapse into one.
#pragma once
#include "array/index.h"

// A handle, opened: some part of a root, seen as some dtype.
typedef struct {
  node *root;
  dtype dtype;
  selection part;
} ref_access;

// Fails for anything but a Ref that is still usable.
bool ref_open(ref_access *access, node *ref);

node *ref_new(node *value, bool pin);
node *ref_freeze(node *ref);

node *ref_at(node *ref, const index_list *index);
node *ref_reshape(node *ref, const shape *to);
node *ref_permute(node *ref, const int *order);
node *ref_bitcast(node *ref, dtype t, const shape *to);

node *ref_get(node *ref, const index_list *index);
// `how` is REDUCE_LAST or REDUCE_SUM.
bool ref_write(node *ref, const index_list *index, node *values, reducer how);
// See vg_ref_store.
bool ref_store(node *ref, node *value, int effects);
node *ref_swap(node *ref, const index_list *index, node *values);

// The same, once the index is resolved. `values` has the access's dtype.
node *access_read(const ref_access *access);
bool access_write(const ref_access *access, node *values, reducer how);
