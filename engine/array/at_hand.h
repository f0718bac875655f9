// Building a graph and computing it costs several times what an op on a small tensor does. So where the operands are
// at hand (computed, plain, and in the CPU's memory) and the work is small, each kind of work is done there and then:
// a map, a fold, a product or a copy. The loops are those that kernels use, and so are the bits.
//
// Those that return a node return NULL, with no error set, when the work is not of that sort.
#pragma once
#include "ir/build.h"

// The operands have the dtype that the op computes in.
node *at_hand_apply(op_code op, int arity, node *const *args);
// Positions count from 1.
node *at_hand_reduce(const node *x, uint32_t axes, reducer how, const shape *result);
// Of vectors and matrices that have one dtype.
node *at_hand_matmul(const node *a, const node *b, const shape *result);
node *at_hand_concatenate(const value_type *type, int count, node *const *pieces, int axis);
// One value, everywhere.
node *at_hand_full(dtype t, scalar value, const shape *s);
// A copy of a part of a cell, which is intact and on the CPU, in its own dtype.
node *at_hand_read(const node *cell, const selection *part);
// Such a cell must also be the only holder of its buffer. False if the work is not of that sort.
bool at_hand_write(node *cell, const selection *part, const node *values, reducer how);
