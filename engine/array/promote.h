// Dtype promotion: NumPy 2's, with the default float wherever NumPy would bring in a float64 of its own.
#pragma once
#include "ir/node.h"

dtype promote_dtypes(dtype a, dtype b);
// The dtype that operands meet in. Lua numbers give way to tensors, and alone make the default float.
dtype common_dtype(int count, node *const *operands);
// Casts an operand. A Lua number that an integer dtype cannot hold is an error.
node *convert_operand(node *x, dtype t);
// A Lua number as a 0-d tensor of the default float; anything else as it is.
node *as_tensor(node *x);
// A value to be stored in a tensor or Ref of dtype `t`, by NumPy's same_kind rule.
node *convert_for_storing(node *value, dtype t);
