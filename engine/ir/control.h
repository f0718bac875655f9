// The primitives that have programs inside them. Every branch and loop that users can write is a COND or a LOOP.
//
// COND (branch, captures...) runs one of its bodies, chosen by an int32 from 0 that is in range. They all take the
// captures, and give outputs of the same types.
//
// LOOP (count, carries..., captures...) runs its body (index, carries..., captures...) -> carries, with the int64
// index counting from 0, until it has run `count` times or the first carry, a 0-d bool, is false.
//
// CUSTOM (arguments..., the captures of each body in turn) is a call of its first body. The others are the user's
// derivative, as vg_custom describes them. PULLBACK is the linear map whose transpose is such a backward body; it
// exists only between the two halves of reverse mode.
#pragma once
#include "ir/program.h"

// The count of a loop that only its first carry can end.
#define ENDLESS INT64_MAX
// As endless, for a kernel's own loop. Reverse mode replays it (see transform/checkpoints.h) where it would refuse.
#define REPLAYED (ENDLESS - 1)
// A guess at how often a loop goes round, where that is not known.
enum { LIKELY_TURNS = 32 };

// These take over freshly traced bodies, even when they fail. The bodies' captures become arguments of the node.
node *ir_cond(node *branch, int count, program **bodies);
node *ir_loop(node *count, node *const *carries, program *body);
node *ir_custom(node *const *args, int count, program **bodies);

int control_results(const node *control);
value_type control_result_type(const node *control, int position);
node *ir_result(node *control, int position);
// The argument of a COND or LOOP that feeds a body's input 0.
static inline int control_first_input(const node *control) { return control->prim == PRIM_COND; }
// What its bodies do to a Ref argument.
int control_effects(const node *control, int argument);
// The argument of a CUSTOM at which a body's captures start.
int custom_captures_start(const node *custom, int body);

node *ir_print(int64_t tag, int count, node *const *values);
// Whether it has to run even if nothing uses it: it prints, or checks that a loop finished.
bool node_must_run(const node *n);
