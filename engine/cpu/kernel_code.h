// A kernel's generated code. A jitted program has its kernels built together when it becomes hot (cpu/prepare.h).
// Any other launch is counted in a table by its nest, and is built once the interpreter has spent long enough on it.
#pragma once
#include "base/text.h"
#include "cpu/compiler.h"
#include "cpu/nest.h"

typedef struct {
  _Atomic int references;
  native_code *_Atomic code; // NULL until it has been asked for
  size_t scratch_bytes;
  reduction_order order;
  loop_nest *nest;
} kernel_code;

// Writes the source, and gives a record that lacks only its `code`. NULL with the error set.
kernel_code *kernel_code_new(const launch *l, text *source);
void kernel_code_release(kernel_code *c);
// Whether code would do no better than the precompiled loops, beyond saving their set-up.
bool kernel_is_one_pass(const launch *l);
// Whether it only sums a large matrix's columns. The precompiled loop for that takes four rows at a step, and is a
// third faster than generated code.
bool kernel_sums_columns(const launch *l);

// Counts `seconds` of work against the launch's nest, and gives a reference to its code if it has earned any.
// It sets no error.
kernel_code *kernel_code_if_hot(const launch *l, const reduction_order *order, double seconds);
void kernel_code_forget_all(void);

// The least and the most heat that the table acts on: it then looks in the disk cache, and runs the compiler.
static const double WORTH_LOOKING_UP = 2e-4, WORTH_BUILDING = 0.01;
