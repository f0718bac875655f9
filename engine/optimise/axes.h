// Which axes can be cut into blocks that are computed apart from one another.
//
// A cut has a length: it divides an axis of each value into that many equal units, and a block is a run of units.
// An axis is usually as long as the cut, but may be a multiple of it, as when a reshape has merged it with the next.
#pragma once
#include "optimise/affine.h"

enum { UNCUT = -1 };

// The axis of each argument that a block of `n` along `axis` needs the same block of, or UNCUT where it needs all.
// False if the node mixes that axis. A GATHER whose source is UNCUT can read it anywhere. `n` has no bodies.
bool axis_passes(const nest *where, const node *n, int axis, int from[3]);
// The same, for an axis that is known to pass.
void axis_sources(const node *n, int axis, int from[3]);
// The axis of a window that runs from one end of this axis of its array to the other, or UNCUT.
int window_axis_along(const node *n, int array_axis);
// How many elements lie in one run of an axis and of all those after it.
int64_t axis_span(const shape *s, int axis);
// Whether it is on the CPU, and has elements that all exist.
bool value_is_ordinary(const node *n);
// The value that `n` is a view of.
const node *view_base(const node *n);

// What blocks would have to do. Work is counted in elementwise operations.
typedef struct {
  double work, steps; // shared among the blocks; and how many times it runs a node to do so
  double repeated;    // done again by every block
  double copied;      // elements of carries that blocks must copy in or out
  double bytes;       // of the cut values that must be kept in memory
  double lines;       // of the cache, that a turn's walks down the columns of carries touch
  double rows;        // the fewest rows that any cut product has, or 0 if there is no product of matrices
  int64_t run;        // the length of the rows that the largest cut value is cut across, or 0 if it is cut between them
  int64_t largest;    // the size of that value
  bool may_fail;
} block_cost;

// Adds `turns` runs of a cut node with no bodies. False for a product whose other operand would not stay in the cache.
bool cost_add(block_cost *cost, const node *n, const int *from, double turns);
// Adds a cut value that is kept in memory.
void cost_keep(block_cost *cost, const node *n, int axis);
void cost_merge(block_cost *cost, const block_cost *more);
// Whether computing it, or its bodies, can raise an error.
bool node_may_fail(const node *n);

// A cut through one body of a LOOP or COND.
typedef struct body_cut {
  int *slots;               // by node: see axes.c
  int *axis;                // by node
  struct body_cut **bodies; // by node, for each body of an inner LOOP or COND
  int *result_slots, *result_axis;
  int *versions;  // by node: which carry it is a version of, if any may stay in place. An UPDATE's axis is then its
                  // window's
  bool *in_place; // by result
} body_cut;

typedef struct {
  body_cut *bodies;
  int64_t length; // every cut axis is a multiple of it
  block_cost cost;
} control_cut;

// The cut through a LOOP or COND that runs along the given axes of its arguments and results, where UNCUT leaves the
// choice open. A capture that is given as UNCUT is there whole, and may be read anywhere. NULL if some turn mixes that
// axis, or blocks could raise different errors; the error is set only if memory ran out. `in_place` leaves a LOOP's
// carries whole where it can.
control_cut *cut_control(const nest *where, const node *n, const int *arguments, const int *results, bool in_place);
// Whether it is a version of a carry that stays in place, and so is whole.
static inline bool stays_in_place(const body_cut *body, const node *n) {
  return body->versions && n->owner && body->in_place[body->versions[n->index]];
}
