// Under fastmath, a quotient by sqrt(x) or by x * sqrt(x) becomes a product with rsqrt(x). Generated C can work that
// out without the CPU's divider, which is what an inverse-square law would otherwise wait for.
#pragma once
#include "base/arena.h"
#include "kernel/kernel.h"

// Gives the code so rewritten, and sets its length. A long kernel has enough to do meanwhile, and is left as it is.
// NULL with the error set.
const instruction *with_inverse_roots(arena *memory, const instruction *code, int *length);
