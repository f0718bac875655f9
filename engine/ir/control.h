// Control flow. Every branch and loop that users can write comes down to these two primitives.
//
// COND (branch, captures...) runs one of its bodies, chosen by an int32 from 0 that is in range. They all take the
// captures and give outputs of the same types.
//
// LOOP (count, carries..., captures...) runs its body (index, carries..., captures...) -> carries, with the int64
// index counting from 0, until it has run `count` times or the first carry, a 0-d bool, is false.
#pragma once
#include "ir/program.h"

// These take over freshly traced bodies, even when they fail. The bodies' captures become arguments of the node.
node *ir_cond(node *branch, int count, program **bodies);
node *ir_loop(node *count, node *const *carries, program *body);

static inline int control_results(const node *control) { return control->control.bodies[0]->outputs.count; }
// The argument that feeds a body's input 0.
static inline int control_first_input(const node *control) { return control->prim == PRIM_COND; }
value_type control_result_type(const node *control, int position);
node *ir_result(node *control, int position);

node *ir_print(int64_t tag, int count, node *const *values);
// Whether it must run even if nothing uses it.
bool node_prints(const node *n);
