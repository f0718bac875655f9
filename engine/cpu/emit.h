// Writes a kernel as C that does its own loads, reductions and stores.
#pragma once
#include "cpu/nest.h"
#include "cpu/spell.h"

// Where a kernel stands inside a compiled loop, which knows the rest of its launch.
typedef struct {
  const launch *launch;
  const phrase *addresses;    // of each operand's element 0
  const scalar *const *known; // the value of a K_SCALAR, or NULL
  const phrase *lengths;      // what the launch's `limits` count
  int first_check;            // the number, among all the loop's, of the kernel's check 0
} kernel_site;

// Both return how many bytes of the frame's scratch the code uses. Want of memory leaves `out` broken.
// The first writes a whole source for cpu/compiler.h, whose entry is a native_function.
size_t emit_kernel(text *out, const kernel *k, const loop_nest *n);
// The second writes one statement. Its arrays take no more of the stack than `*stack_left`, which it lowers.
size_t emit_kernel_inline(text *out, const loop_nest *n, const kernel_site *site, int64_t *stack_left);
// The opening of an entry, up to its brace. `options` are more of GCC's, between commas, or NULL.
void emit_heading(text *out, bool fastmath, const char *options);
