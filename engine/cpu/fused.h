// A kernel's compiled form: loops that each do the work of several elementwise instructions, in the CPU's registers.
// The tile interpreter does all the rest as usual, so the code holds no shape, and results keep their bits.
#pragma once
#include "base/text.h"
#include "kernel/kernel.h"

// Writes a source for cpu/compiler.h, whose entry goes in launch.native. False, with nothing written, for a kernel
// that would gain nothing.
bool fused_source(text *out, const kernel *k);

// The dtype that an instruction with arguments computes in.
static inline dtype operand_dtype(const kernel *k, const instruction *i) {
  return k->code[i->args[i->code == K_APPLY && ops[i->op].rule == RULE_SELECT]].dtype;
}

static inline bool is_long_formula(const instruction *i) {
  return i->code == K_APPLY && ops[i->op].rule == RULE_FLOAT && ops[i->op].arity == 1;
}

// The entry. `values` and `masks` (see cpu/element.h) are indexed by instruction. Given a `total`, the summing stage
// adds its result to that, as the reducer would for one row, and writes nothing else.
typedef void (*fused_loops)(int stage, int count, void *const *values, const signed char *masks, double *total);

// The instructions in an order that puts those of one loop together.
typedef struct {
  uint16_t order[KERNEL_MAX_LENGTH];
  uint16_t stage[KERNEL_MAX_LENGTH]; // of each instruction; it never falls along `order`
  bool fused[KERNEL_MAX_LENGTH];     // whether its stage is a loop
  bool escapes[KERNEL_MAX_LENGTH];   // whether another stage reads it
  bool constant[KERNEL_MAX_LENGTH];  // whether it follows from scalars alone
  int summing;                       // the stage whose only result a fold sums as float32, or 0
} staging;

void staging_make(staging *s, const kernel *k);
