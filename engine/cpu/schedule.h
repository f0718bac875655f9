// What one launch does at each tile: the order of its steps, and where each instruction's value lives.
// Everything here is fixed before the first tile, and only read after that.
#pragma once
#include "cpu/fused.h"
#include "cpu/simd.h"
#include "cpu/tiling.h"

typedef enum {
  HOME_REGISTER, // a part of the worker's scratch, shared with values whose lives do not overlap
  HOME_PINNED,   // a part of the scratch that is filled once, since it is the same for every tile
  HOME_OPERAND,  // an operand's own memory: it is loaded or stored without a copy
  HOME_NONE,     // a store, a value that never leaves a fused loop, or a load that its users do for themselves
} home_kind;

typedef struct {
  uint8_t home;
  bool uniform;     // the same all over a tile, and kept as one BLOCK
  bool by_runs;     // a gather whose offsets lie in an operand, with one for each run of adjacent elements
  uint16_t operand; // the load or store whose memory is the home
  int last_use;     // the last step that reads it
  size_t offset;    // in the scratch
} placement;

typedef struct {
  uint16_t index;  // of the instruction
  uint16_t span;   // this step does the work of so many, itself included: several if it is a fused loop
  uint16_t stage;  // of a fused loop
  uint8_t uniform; // a bit for each argument
  op_loop loop;
  maths_loop library;
} step;

typedef struct schedule {
  const launch *launch;
  // Besides the launch's kernel and strides, all that the schedule follows from.
  const void *native;
  bool in_stored_buffer[KERNEL_MAX_OPERANDS];
  tiling tiling;
  tile first;                       // a whole tile
  char *bases[KERNEL_MAX_OPERANDS]; // the host address of each operand's buffer
  placement places[KERNEL_MAX_LENGTH];
  signed char masks[KERNEL_MAX_LENGTH]; // for fused loops
  // In a fold, the steps before `row_steps` run for each tile, and the rest once a band is done.
  step steps[KERNEL_MAX_LENGTH];
  int step_count, row_steps;
  int summing;   // the fused stage that does the fold's K_REDUCE too, or 0
  int reduction; // a fold's K_REDUCE
  uint16_t in_operands[KERNEL_MAX_OPERANDS];
  int in_operand_count;
  int moving_axis;                         // the last that has several tiles
  int64_t moves[KERNEL_MAX_OPERANDS];      // of the values in operands, in bytes, from one tile to the next along it
  size_t spares[2], totals, scratch_bytes; // a spare holds a tile of int64
  int64_t cost;                            // of a point, in cheap operations
} schedule;

// Brings the operands to the host too, which is all that can fail.
bool schedule_make(schedule *s, const launch *l);
// The same for the launch's kept schedule, which starts zeroed up to `tiling` and is redone only if it no longer
// suits.
bool schedule_renew(const launch *l);
