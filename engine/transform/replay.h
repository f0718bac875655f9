// What every pass is made of. A pass walks a closed program, and makes a new node, or several, for each old one in
// the open trace. It gives a body's captures the outer nodes themselves, and tracing captures them afresh.
#pragma once
#include "base/error.h"
#include "ir/build.h"
#include "ir/control.h"
#include "ir/lines.h"

// Zeroed memory that lasts until the host's call returns; NULL, with the error set, if there is none.
void *scratch_alloc(int64_t count, size_t size);
#define scratch(type, count) ((type *)scratch_alloc(count, sizeof(type)))
void scratch_free(void);

typedef struct {
  const program *source;
  node **values;   // what each of its nodes has become, by index
  node ***results; // and the results of each that has bodies
} replay;

// `inputs` may be NULL, or have NULL entries, which are left unset.
bool replay_begin(replay *r, const program *source, node *const *inputs);
// Free-standing nodes stand for themselves.
static inline node *replayed(const replay *r, node *n) { return n->owner ? r->values[n->index] : n; }
node **replayed_all(const replay *r, int count, node *const *nodes);
static inline node **replayed_args(const replay *r, const node *n) { return replayed_all(r, n->count, n->args); }
static inline node **replayed_outputs(const replay *r) {
  return failed() ? NULL : replayed_all(r, r->source->outputs.count, r->source->outputs.items);
}
// A window with its offsets replayed.
selection replayed_selection(const replay *r, const node *n);
// The rule for a node that the pass leaves as it is.
void replay_unchanged(replay *r, const node *n);

// Replays a whole program as it is, and returns its outputs.
node **program_inline(const program *p, node *const *inputs);
// `declared`, followed by `captures`.
node **program_arguments(const program *p, node *const *declared, node *const *captures);
node **all_results(node *control);
// Opens a trace with an input like each of the program's, captures included. NULL if no trace was opened.
node **trace_like(const program *p, trace_kind kind);
// trace_end, for outputs that may be NULL.
program *trace_finish(int count, node *const *outputs);

// Builds a LOOP: begin, then carries and the body's work in any order, then each carry's next value, then end.
typedef struct {
  node *index;
  node_list initial, next;
} loop_builder;

bool loop_begin(loop_builder *loop);
// `initial` comes from outside the body. A NULL `type` means its own.
node *loop_carry(loop_builder *loop, node *initial, const value_type *type);
void loop_next(loop_builder *loop, node *value);
// Must follow every loop_begin that succeeded. Returns the final carries.
node **loop_end(loop_builder *loop, node *count);
