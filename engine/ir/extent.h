// Axes of a run-time length, which ranges with traced ends make.
//
// Such a range is a window of the largest size that it can have, under a LIMIT: only the first `length` elements along
// the axis exist. The length is a 0-d int64 from 0 to the size, on the device that computed it. Nothing may depend on
// the other elements, which need not even be in memory: a window that `overhangs` is read by its LIMITs alone.
//
// Lengths flow forward through views, pointwise nodes, a window's offsets, the kept axes of a REDUCE, and MATMUL.
// Arguments that are limited along the same axis have the very same length node, and one that is not limited there has
// all the elements. A RESHAPE leaves a limited axis whole, and a SLICE only cuts off elements that do not exist.
//
// A REDUCE or a MATMUL combines only the elements that exist. Of none, a MAX is the dtype's lowest value and a MIN its
// highest; an ARG reducer has one axis, and a CHECK has failed. A write of limited values writes only those.
// No other argument is ever limited, and no input, output or result: a body captures a padded copy, and limits it
// again.
#pragma once
#include "ir/node.h"

struct extents {
  node *lengths[MAX_DIMS]; // NULL for a fixed axis; reachable through the node's arguments, or held by a REF_VIEW
  node *padded;            // see ir_padded
};

// The length of an axis, or NULL if that is its size.
static inline node *node_extent(const node *n, int axis) { return n->extents ? n->extents->lengths[axis] : NULL; }
// The lengths of all the axes, or NULL if none has one.
static inline node *const *node_extents(const node *n) { return n->extents ? n->extents->lengths : NULL; }

// Gives a new node the lengths that flow to it, or refuses it. `model` has its attributes.
bool extents_flow(node *n, const node *model);
// Gives a REF_VIEW its lengths.
bool extents_hold(node *view, node *const *lengths);
void extents_free(node *n);
// Sets the error for a use that such an axis does not allow, which `what` names, and returns NULL.
void *refuse_limited(const char *what);
// x, unless it is limited.
static inline node *need_fixed(node *x, const char *what) { return x && x->extents ? refuse_limited(what) : x; }

// `length` is no more than the one that x may already have there.
node *ir_limit(node *x, int axis, node *length);
// The same for each axis that has a length. `lengths` may be NULL.
node *ir_limit_all(node *x, node *const *lengths);
// x with a size of 2 for each limited axis of size 1, which would be taken for one that broadcasts or can be dropped.
// Every limited value that users get has been through this.
node *ir_widened(node *x);
// x with no limits, and anything at all in the elements that did not exist. It is made once, in x's own trace.
node *ir_padded(node *x);

// The length of an axis, whether it is limited or not.
node *ir_length(const node *x, int axis);
// The 0-d integer x, which cannot be had without a check that `fault` is 0 or false.
node *ir_guarded(node *x, node *fault, check_purpose purpose, int detail);
// The smaller of two lengths, with a check that they are equal unless they plainly are.
node *ir_common_length(node *a, node *b);
// x with an axis limited, and then cut to a size that is at least the length.
node *ir_shorten(node *x, int axis, int64_t size, node *length);
// Gives an axis of `*a` and one of `*b` the same size and length, if either is limited.
bool ir_match_axes(node **a, int a_axis, node **b, int b_axis);
// The same for all the axes that meet when values are broadcast together, but for their last `spared`.
bool ir_match_lengths(int count, node **values, int spared);
