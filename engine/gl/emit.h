// Fused kernels as GLSL.
#pragma once
#include "gl/program.h"

// The recipe for a kernel's shader. It borrows the kernel's code.
recipe kernel_recipe(const kernel *k, const variant *v);
// The most quads that one invocation can take before its loops would be cut short; 0 if not even one.
int64_t kernel_quads_allowed(const kernel *k, const abilities *can);
// The most quads of a row whose values one invocation can hold from phase to phase; 0 if it should hold none.
int kernel_quads_held(const kernel *k, const abilities *can);
// The kernel as a typical desktop driver would get it. It needs no driver.
void gl_kernel_source(text *out, const launch *l);
