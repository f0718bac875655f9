// A LOOP step as one C function, with the loops and branches inside it.
//
// Small kernels are inline. Large ones, products, routines and independent loops that are worth sharing among threads
// are "outside steps", which the code asks the engine to run.
#pragma once
#include "base/text.h"
#include "cpu/compiler.h"
#include "device/backend.h"
#include "device/plan.h"

enum { WIDEST_ELEMENT = 8 };

// The code passes it the address of each operand and then each length, or of each input and then each result.
typedef struct {
  step *step;     // NULL for a copy that the loop needs
  launch *launch; // of a kernel, or of such a copy
  int length_count;
} outside_step;

// What the frame's `memory` has after the step's own inputs: a constant, or else a temporary of so many bytes.
typedef struct {
  slot constant;
  size_t bytes;
} loop_array;

typedef struct {
  native_code *code;
  arena memory;
  outside_step *outside;
  loop_array *arrays;
  range_check *checks;
  int outside_count, outside_capacity, array_count, array_capacity, check_count, check_capacity;
  size_t scratch_bytes;
  bool widens;      // it sees an array as a wider dtype, so its inputs must start at multiples of WIDEST_ELEMENT
  bool is_parallel; // any range of turns can run on any thread
  double turn_work;
} compiled_loop;

// Writes the source, and gives a record that lacks only its `code`. NULL, with or without an error, if the loop prints,
// uses a GPU or is too long. `inner` is called for each independent loop that might be an outside step; it prepares
// that loop, and says whether it is parallel.
typedef struct loop_preparer {
  bool (*inner)(struct loop_preparer *self, step *loop);
} loop_preparer;
compiled_loop *loop_write(text *source, step *loop, loop_preparer *preparer);
void loop_free(compiled_loop *c);

// Whether the body gives back this carry just as it came.
bool loop_keeps_carry(const step *loop, int carry);

// See run_loop in device/backend.h. It declines until all its code has been built.
outcome cpu_run_loop(const step *loop, slot *values, int64_t first, int64_t count);
