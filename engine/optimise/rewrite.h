// The optimiser's passes, and the walk that they share: a replay (transform/replay.h) that enters every branch and
// loop, and offers each node to the pass's rule.
//
// A pass takes a pure program that was simplified for running. It returns one with the same results and errors, which
// may hold dead and repeated work; or the same program, retained, if it found nothing to do; or NULL after an error.
#pragma once
#include "optimise/affine.h"
#include "transform/replay.h"

program *split_carries(const program *p);
program *compute_in_integers(const program *p);
program *hoist_invariants(const program *p);
program *store_by_columns(const program *p);
// For `fastmath` alone: it changes how sums and quotients round.
program *loosen_arithmetic(const program *p);
program *check_before_loops(const program *p);
program *compute_turns_in_blocks(const program *p);
program *accumulate_in_place(const program *p);
program *expand_products(const program *p);
program *read_after_writes(const program *p);
program *skip_zeros_of_filled_carries(const program *p);
program *make_rows_in_place(const program *p);
// Leaves marked loops alone. It may change how a matmul or a sum rounds.
program *block_for_cache(const program *p);
// Sets `control.independent` in `p` itself, which was just simplified and so shares no body with another program.
program *mark_independent_loops(const program *p);

typedef struct rewriter rewriter;
// Sets what `n` becomes, or returns false to have it kept. Inputs are offered too.
typedef bool rewrite_rule(rewriter *r, node *n);

// One program's part in the walk.
struct rewriter {
  nest nest; // first, so that a nest leads back to its rewriter
  replay replay;
  rewrite_rule *rule;
  void *notes; // the rule's own, for this program; NULL at first
};

static inline const rewriter *rewriter_at(const nest *where) { return (const rewriter *)where; }

program *rewrite_program(const program *p, rewrite_rule *rule);
// The same, if `applies` holds for some loop at any depth.
program *rewrite_if_any_loop(const program *p, bool (*applies)(const node *loop), rewrite_rule *rule);

// For a rule that rebuilds a branch or a loop: `inner` is set up for one of its bodies, in whichever trace is open.
// `inputs` may be NULL. Nodes that are given a value before rewrite_rest are left alone; it returns the outputs.
bool rewrite_enter(rewriter *inner, const rewriter *outer, const node *control, int body, node *const *inputs);
node **rewrite_rest(rewriter *r);
// Makes the loop that `inner` has entered, from `args`, whose count and carries it overwrites. Returns the results.
// A carry takes the shape of its argument.
node **rewrite_loop(rewriter *inner, node **args);

// Computes a form, as an int64, in the open trace.
node *affine_value(const affine *form, node *(*atom_value)(const affine_term *term));

// Whether it is known to be all +0.
bool is_positive_zeros(const node *n);

// Whether a pass may put one more branch or loop around each loop.
static inline bool has_room_to_nest(const program *p) { return 2 * p->levels + 4 < MAX_TRACE_DEPTH; }
// Whether only its count can end it.
static inline bool loop_is_counted(const node *loop) {
  const program *body = loop->control.bodies[0];
  return body->outputs.items[0] == body->inputs.items[1];
}
// Whether it is a float function that takes many times as long as an addition.
static inline bool is_slow_op(const node *n) {
  return n->prim == PRIM_APPLY && op_cost(n->op) > 1 && (ops[n->op].rule == RULE_FLOAT || n->op == OP_power);
}
// Whether it has an axis of a run-time length, or a window that only such a length keeps in bounds. It cannot be
// captured or carried.
static inline bool is_ragged(const node *n) { return n->extents || node_overhangs(n); }
