// What the interpreter does at each tile of one launch: the order of its steps, and where each instruction's value
// lives. Everything here is fixed before the first tile, and only read after that.
#pragma once
#include "cpu/simd.h"
#include "cpu/tiling.h"

typedef enum {
  HOME_REGISTER, // a part of the worker's scratch, shared with values whose lives do not overlap
  HOME_PINNED,   // a part of the scratch that is filled once, since it is the same for every tile
  HOME_OPERAND,  // an operand's own memory: it is loaded or stored without a copy
  HOME_NONE,     // an instruction with no value, or a load that its users do for themselves
} home_kind;

typedef struct {
  uint8_t home;
  bool uniform;     // the same all over a tile, and kept as one BLOCK
  bool by_runs;     // a gather whose offsets lie in an operand, with one for each run of adjacent elements
  uint16_t operand; // the load or store whose memory is the home
  int last_use;     // the last step that reads it
  int next_free;    // for the list of registers that a step frees
  size_t offset;    // in the scratch
} placement;

typedef struct {
  uint16_t index;  // of the instruction
  uint16_t other;  // the step at the other end of a loop, or the number of a reduction
  uint8_t uniform; // a bit for each argument
  op_loop loop;
  maths_loop library;
} tile_step;

typedef struct {
  const launch *launch;
  void *const *addresses; // of each operand's element 0
  reduction_order order;
  bool rows_are_empty; // by a run-time length; the launch's space then has 1 there
  tiling tiling;
  tile first; // a whole tile
  placement *places;
  // In a fold, the steps before `row_steps` run for each tile, and the rest once a band is done.
  tile_step *steps;
  int step_count, row_steps;
  uint16_t in_operands[KERNEL_MAX_OPERANDS];
  int in_operand_count;
  int moving_axis;                         // the last that has several tiles
  int64_t moves[KERNEL_MAX_OPERANDS];      // of the values in operands, in bytes, from one tile to the next along it
  size_t spares[2], totals, scratch_bytes; // a spare holds a tile of int64
} schedule;

// The memory that `places` and `steps` need; a multiple of 64.
size_t schedule_bytes(const kernel *k);
// The members up to `rows_are_empty` must be set.
void schedule_make(schedule *s, void *memory);
