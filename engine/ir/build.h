// Builders for the pure primitives. They trust their arguments: promotion and users' mistakes are the array layer's
// business. Views of constants are made on the spot, and a call that would change nothing returns its argument.
#pragma once
#include "ir/node.h"

// A part of a row-major value (see `window` in node.h).
typedef struct {
  shape shape;
  layout layout;
  node *offsets; // may be NULL
  bool repeats, overhangs;
  node *const
      *lengths; // NULL, or the run-time length, if any, of each axis: what is read or written is limited to them
} selection;

selection selection_whole(const shape *s);
// What a node that has a window touches. It has no lengths: those are in the LIMITs around the node.
selection selection_of(const node *n);
// Whether it is all of a value of `size` elements, in order.
bool selection_is_whole(const selection *part, int64_t size);
// Makes a node whose arguments are `target`, then `values` and the offsets where there are any.
node *node_with_window(primitive prim, const value_type *type, node *target, node *values, const selection *part);
// The narrowest dtype that can address `size` elements. Every GPU has int32.
dtype offset_dtype(int64_t size);

// Shares the array's buffer.
node *ir_constant(const array *value, int device);
// A new row-major constant on the CPU, whose elements the caller is to write at `*data`.
node *ir_host_constant(dtype t, const shape *s, void **data);
node *ir_scalar(dtype t, scalar value);
node *ir_number(dtype t, double value);
node *ir_complex_number(dtype t, double real, double imaginary);
node *ir_integer(dtype t, int64_t value);
node *ir_weak(double value);
node *ir_empty(const value_type *type);
// The 0-d `value`, at every element of a tensor with memory of its own.
node *ir_full(node *value, const shape *s, int device);
node *ir_zeros(const value_type *type);
node *ir_iota(dtype t, const shape *s, const layout *addresses, int device);

// Operands share a dtype, and are broadcast. Unused ones are ignored.
node *ir_apply(op_code op, node *a, node *b, node *c);
static inline node *ir_unary(op_code op, node *a) { return ir_apply(op, a, NULL, NULL); }
static inline node *ir_binary(op_code op, node *a, node *b) { return ir_apply(op, a, b, NULL); }
// `op` of x and a number in x's dtype.
node *ir_with_number(op_code op, node *x, double number);
// The parts share a plain float dtype, and are broadcast.
node *ir_complex(node *real, node *imaginary);
typedef enum { PART_REAL, PART_IMAGINARY } complex_part;
// Whether z is a COMPLEX node under a few views. Its parts are then the same views of what it was made from.
bool ir_shows_parts(const node *z);
node *ir_part(node *z, complex_part which);
node *ir_conjugate(node *z);
// The result is strong. A complex value that becomes real loses its imaginary part.
node *ir_cast(node *x, dtype t);
// A 0-d x as a Lua number.
node *ir_weaken(node *x, weakness weak);
node *ir_copy(node *x);
// A copy that belongs to the open trace, even if x is a constant.
node *ir_traced_copy(node *x);
node *ir_check(node *x, dtype t, const range_check *check);
// A value that a CHECK would pass.
node *ir_passing_value(const node *check);
node *ir_move(node *x, int device);
node *ir_stop_gradient(node *x);
// Marks a value whose derivative is about to be lost by accident, so that differentiating it is an error.
node *ir_round_trip(node *x);

node *ir_reshape(node *x, const shape *to);
node *ir_permute(node *x, const int *order);
node *ir_broadcast(node *x, const shape *to);
node *ir_slice(node *x, const shape *to, const int64_t *start, const int64_t *step);
node *ir_bitcast(node *x, dtype t, const shape *to);
// The layout of a view, given that of its argument. False when the argument must first be laid out in order.
bool view_layout(const node *view, const layout *source, layout *result);
// Whether it is a RESHAPE of a PERMUTE that no strides can express, so that its elements must be put in order.
bool reshape_reorders(const node *n);
// Whether it is `source`, under any number of views.
bool node_is_view_of(const node *n, const node *source);

node *ir_gather(node *x, const selection *part);
// `values` has x's dtype and is broadcast. The result is on x's device.
node *ir_update(node *x, const selection *part, node *values, reducer how);
// Computing it writes to the buffer of the constant x, which `values` must not read.
node *ir_update_in_place(node *x, const selection *part, node *values, reducer how);
// Keeps the reduced axes at size 1. Over no elements, only SUM and PROD have a value.
node *ir_reduce(node *x, uint32_t axes, reducer how);
node *ir_cumulate(node *x, int axis, reducer how);
node *ir_matmul(node *a, node *b);
