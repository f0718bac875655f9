// Reverse mode for a loop whose count is REPLAYED. No record could be given a size, so the backward half works each
// turn's carries out again, from the nearest of a fixed number of checkpoints.
//
// Write a turn's number in some base. The carries before that turn go to the slot that belongs to the place and value
// of its last digit that is not 0. Going backwards, each turn is then run again once at most for each digit.
#pragma once
#include "transform/tape.h"

typedef struct {
  const node *loop;
  const bool *linear; // by argument; a linear carry has no checkpoints
  node **args;        // the loop's other arguments
  node **stacks;      // by argument: a row for each slot
  int bits;           // of a digit
} checkpoints;

// Before the backward loop. Returns `turns`, checked against the most that the digits can count.
node *checkpoints_begin(checkpoints *c, const tape *t, const node *loop, node *turns);
// In the body of the backward loop, which gains the stacks as its next carries: the inputs of the loop's body at
// `turn`.
node **checkpoints_recall(const checkpoints *c, loop_builder *backward, node *turn);
