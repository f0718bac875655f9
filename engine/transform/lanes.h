// The vocabulary of vmap. A value that differs from lane to lane is batched: it has gained a first axis.
//
// Where lanes disagree about a branch or about when a loop ends, all of them do the work and each keeps what is its
// own. The rest are idle: they must fail no check, change no Ref, print nothing and add nothing to a derivative.
// Updates leave them as they were, so that a large value can go through a branch or a loop without being copied.
// Every value stays on the device that it had before batching, and masks move to it.
#pragma once
#include "transform/replay.h"

typedef struct {
  int64_t size;
  bool numbered; // whether a LANE tells them apart
  node *active;  // a bool for each lane; NULL when none is idle
} lanes;

// Values, and whether each is batched.
typedef struct {
  node **values;
  bool *batched;
} bundle;

value_type batched_type(value_type type, const lanes *l);
// Value i, repeated for each lane if they share it.
node *as_batched(bundle b, int i, const lanes *l);
// The batched `yes` in the chosen lanes, and `no` in the rest.
node *by_lane(node *chosen, node *yes, node *no);
node *over_lanes(node *x, reducer how);
// x, through which idle lanes pass back no derivative, not even 0 times NaN. It costs nothing until one is taken.
node *guard_derivative(node *x, bool batched, const lanes *l);

// Whether it is an UPDATE that leaves the idle lanes of a batched value, and their derivatives, as they were.
static inline bool spares_idle_lanes(const node *n) {
  return n->prim == PRIM_UPDATE && (n->op == REDUCE_LAST || n->op == REDUCE_SUM);
}

// The batching rule of a primitive without bodies. Returns its value, if it has one, and says whether that is batched.
node *batch_primitive(const node *n, bundle args, const lanes *l, bool *batched);
