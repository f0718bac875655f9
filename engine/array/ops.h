// Array operations as users mean them: these promote, broadcast and check, and then call the IR's builders.
// Axes count from 0 here. Operands may be Lua numbers unless noted.
#pragma once
#include "ir/node.h"

node *array_apply(op_code op, node *const operands[3]);
node *array_complex(node *real, node *imaginary);
node *array_cast(node *x, dtype t);

// Turns a user's axis, from 1 or from the end, into one from 0.
bool resolve_axis(int64_t axis, int ndim, int *resolved);
// Works out a size of -1, and checks that the elements add up.
bool resolve_reshape(shape *to, const shape *from, int ndim, const int64_t *dims);
// From a user's axes.
bool resolve_permutation(int order[MAX_DIMS], int ndim, int count, const int64_t *axes);
// As in NumPy, a change of element size changes the length of the last axis.
bool resolve_bitcast(shape *to, const value_type *from, dtype t);

node *array_broadcast(node *x, const shape *to);
node *array_bitcast(node *x, dtype t, const shape *to);
node *array_concatenate(int count, node **pieces, int axis);
node *array_move(node *x, int device);
// Sends a constant that was just filled on the host, and that nothing else refers to, to its device.
node *array_give_home(node *x, int device);
// Numbers from 0 along one axis, with `size` of them.
node *array_count_up(dtype t, int64_t size, int device);

// `t` is the dtype to work in, or VG_INFER.
// With `may_be_empty`, the max or min of a run-time length of 0 is no error.
node *array_reduce(node *x, vg_reduction how, uint32_t axes, bool keep_axes, bool may_be_empty, bool may_fuse, int t);
node *array_cumulate(node *x, vg_reduction how, int axis, int t);
node *array_matmul(node *a, node *b);
// The row-major positions, from 0, of the true elements of a mask that is not traced.
node *array_true_positions(node *mask, dtype t);
