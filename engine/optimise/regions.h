// Finds the regions of a program that are worth computing a block at a time. See docs/internals/blocking.md.
#pragma once
#include "optimise/axes.h"

typedef enum {
  ROLE_OUTSIDE,
  ROLE_CUT,      // each block computes its own part, along `axis`
  ROLE_SUMMED,   // each block computes a term of it
  ROLE_SAME,     // an uncut result of a LOOP or COND: each block computes all of it
  ROLE_IN_PLACE, // the result of a LOOP's carry that the blocks share: each updates its own part
  ROLE_CONTROL,  // that LOOP or COND
} role;

typedef struct {
  node **members; // in the program's order. No other node uses one before the last of them
  int count;
  int64_t length, block; // in units: see axes.h
} region;

typedef struct block_plan block_plan;

// What becomes of one node.
typedef struct {
  role role;
  int axis;           // of the result; for ROLE_SUMMED, of the first argument
  bool exported;      // it is wanted outside, and the blocks put it together
  bool redone;        // it is wanted outside, and is cheaper to work out again there from what they do put together
  control_cut *cut;   // for ROLE_CONTROL
  region *ends;       // the region that it is the last member of
  block_plan *bodies; // for a LOOP or COND outside any region, if there are regions inside it
} node_plan;

struct block_plan {
  node_plan *nodes;
  bool has_regions;
};

// Loops with independent turns must be marked already. False with the error set.
bool plan_blocks(block_plan *plan, const program *p);
