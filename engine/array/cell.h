// The contents of a Ref outside any trace: a row-major buffer, shared with snapshots until someone writes.
// A pinned buffer is never shared or replaced.
#pragma once
#include "ir/build.h"

node *cell_new(node *value, bool pin);
bool cell_check_intact(const node *cell);
// Borrowed. A spoiled cell's may have no buffer.
array cell_contents(const node *cell);
node *cell_freeze(node *cell);
// The offsets of `part` are computed, and known to be in range.
node *cell_read(const node *cell, dtype t, const selection *part);
bool cell_write(node *cell, const selection *part, node *values, reducer how);

// For a compiled call that writes the cell: lending takes its reference, and leaves it spoiled until the next value,
// which is row-major, is put in its place.
void cell_lend(node *cell);
void cell_end_loan(node *cell);
bool cell_replace(node *cell, const array *value);
// Whether cell_write needs no check of the offsets beforehand. With far more of them than the cell has elements, it is
// quicker to write to a copy and check on the way, which also leaves the cell as it was after a failure.
bool cell_scatters_to_a_copy(const node *cell, const selection *part);
