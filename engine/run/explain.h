// Plans and kernels as text, for people. docs/guide/speed.md says how to read it.
#pragma once
#include "base/text.h"
#include "device/plan.h"

// What a kernel's text calls one of its operands' slots.
typedef struct {
  char chars[32];
  bool is_single; // the name stands for one number, and needs no position
} label;
typedef label labeller(const void *context, const place *where);

// Adds lines that say which points the kernel has, and what it computes at each.
void explain_kernel(text *out, int indent, const fused *f, labeller *label_of, const void *context);
label label_of_number(dtype t, scalar value);

// Compiles a program for arguments like these, one for each input, and adds its plan and then its optimised program.
// `donated` has a flag for each declared input. `lines` names the lines of ir/lines.h, from 1.
bool explain_program(text *out, program *p, node *const *args, const bool *donated, const char *const *lines,
                     int line_count);
