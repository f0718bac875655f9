// The first half of reverse mode. A jvp program is in part linear in its tangents, and in part independent of them.
// Recording a tape replays the independent part, and keeps the values that the linear part needs: its residuals.
//
// Residuals made inside a body must get out of it. A branch returns them and a loop stacks them, one for each turn;
// those that are quick to make again from what is outside are not kept at all, and a formula on halves is kept as
// those halves. A loop of large turns stacks what the same work would keep outside a loop: an activation's argument,
// and not its slope. A gather's residual is its offsets and a product's is the other factor, so a loop over a Ref
// stacks what it read, never the Ref's whole value.
// A loop directly inside another has one stack for all the turns of both, so that no turn copies a stack.
// A loop whose count is REPLAYED keeps only its arguments: see checkpoints.h.
// So does a COND with one branch, which is what vg.checkpoint makes. Its backward half is such a COND too, which
// computes the residuals again. No pass merges or moves work across a branch's edge, so they live only while that runs.
#pragma once
#include "transform/replay.h"

typedef struct episode episode;
typedef struct stacker stacker;

typedef struct {
  replay known;       // has values for the nodes that are not linear
  bool *linear;       // by node
  episode **episodes; // by node, for each COND, LOOP and CUSTOM that is linear
  stacker *stacker;   // of a loop's body, while it is being recorded
  node *place;        // of a loop's body: where this turn's residuals are in the stacks
} tape;

// A tape recorded inside a trace of its own, and what it takes to have its residuals in another.
typedef struct {
  tape tape;
  const program *forward;
  int count;       // of its nodes, when the tape ended
  uint8_t *source; // by node: how it is to be had again
  node **outer;    // by node: the result, stack or capture that it is to be had from
} recording;

struct episode {
  recording *bodies;
  bool *args;     // which are linear
  node *selector; // the branch taken; or how many turns a loop ran, where that was not fixed
  int64_t turns;  // a loop's most
};

// Traces (inputs...) -> (the first `outputs` of p's outputs, residuals...), where the tangents follow p's `inputs`.
program *tape_record(recording *r, const program *p, int inputs, int outputs);
// Declares the residuals of such a recording as inputs of the open trace.
void tape_declare_residuals(recording *r);
// Makes the tape's residuals available in the open trace.
void tape_restore(recording *r);
// The same, for one turn of a loop on the tape `outer`.
void tape_restore_turn(const tape *outer, episode *loop, node *turn);
// Replays what is not linear in a checkpoint, or in one turn of a loop, in the open trace. Returns those outputs.
node **tape_record_body(tape *t, const node *control, node *const *inputs, const bool *linear);
// The row of a stack that holds a value of this shape.
selection stack_entry(const node *stack, const shape *s, node *place);
// The stack with `value` in that row.
node *stack_write(node *stack, node *place, node *value);
bool is_replayed(const node *n);
static inline bool is_checkpoint(const node *n) { return n->prim == PRIM_COND && n->control.count == 1; }

// A CUSTOM that a rule calls on tangents is transposed through its function, as a COND with that one branch.
static inline int episode_bodies(const node *n) { return n->prim == PRIM_COND ? n->control.count : 1; }

static inline bool is_linear(const tape *t, const node *n) { return n->owner && t->linear[n->index]; }
void *refuse_nonlinear(void);
