#include "transform/replay.h"

#include "base/arena.h"
#include "base/thread.h"

#include <stdalign.h>
#include <string.h>

// Most calls need only a few pointers, and should not pay for a heap allocation.
typedef struct {
  alignas(max_align_t) char first[4096];
  size_t used;
  arena rest;
} scratch_memory;
PER_THREAD(scratch_memory, own_scratch)

void *scratch_alloc(int64_t count, size_t size) {
  scratch_memory *memory = own_scratch();
  size_t bytes = ((size_t)count * size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  if (bytes > sizeof memory->first - memory->used) return arena_alloc(&memory->rest, bytes, 1);
  memory->used += bytes;
  return memset(memory->first + memory->used - bytes, 0, bytes);
}

void scratch_free(void) {
  scratch_memory *memory = own_scratch();
  memory->used = 0;
  if (memory->rest.last) arena_free(&memory->rest);
}

bool replay_begin(replay *r, const program *source, node *const *inputs) {
  *r = (replay){source, scratch(node *, source->nodes.count), scratch(node **, source->nodes.count)};
  if (failed()) return false;
  for (int i = 0; inputs && i < source->inputs.count; i++) r->values[source->inputs.items[i]->index] = inputs[i];
  return true;
}

node **replayed_all(const replay *r, int count, node *const *nodes) {
  node **values = scratch(node *, count);
  for (int i = 0; values && i < count; i++) values[i] = replayed(r, nodes[i]);
  return values;
}

selection replayed_selection(const replay *r, const node *n) {
  selection part = selection_of(n);
  if (part.offsets) part.offsets = replayed(r, part.offsets);
  return part;
}

node **all_results(node *control) {
  node **results = control ? scratch(node *, control_results(control)) : NULL;
  for (int i = 0; results && i < control_results(control); i++) results[i] = ir_result(control, i);
  return failed() ? NULL : results;
}

void replay_unchanged(replay *r, const node *n) {
  if (n->prim == PRIM_INPUT) return;
  if (n->prim == PRIM_RESULT) {
    r->values[n->index] = r->results[n->args[0]->index][n->position];
    return;
  }
  lines_follow(n);
  node **args = replayed_args(r, n);
  r->values[n->index] = args ? node_like(n, args) : NULL;
  if (node_has_bodies(n)) r->results[n->index] = all_results(r->values[n->index]);
}

node **program_inline(const program *p, node *const *inputs) {
  replay r;
  if (!inputs || !replay_begin(&r, p, inputs)) return NULL;
  int line = lines_current();
  for (int i = 0; i < p->nodes.count && !failed(); i++) replay_unchanged(&r, p->nodes.items[i]);
  lines_set_current(line);
  return replayed_outputs(&r);
}

node **program_arguments(const program *p, node *const *declared, node *const *captures) {
  node **all = failed() ? NULL : scratch(node *, p->inputs.count);
  for (int i = 0; all && i < p->inputs.count; i++) all[i] = i < p->arity ? declared[i] : captures[i - p->arity];
  return all;
}

node **trace_like(const program *p, trace_kind kind) {
  node **inputs = scratch(node *, p->inputs.count);
  if (!inputs || !trace_begin(kind)) return NULL;
  for (int i = 0; i < p->inputs.count; i++) inputs[i] = trace_input(&p->inputs.items[i]->type);
  return inputs;
}

program *trace_finish(int count, node *const *outputs) { return trace_end(outputs ? count : 0, outputs); }

bool loop_begin(loop_builder *loop) {
  *loop = (loop_builder){0};
  if (failed() || !trace_begin(TRACE_BODY)) return false;
  loop->index = trace_input(&(value_type){.dtype = VG_INT64});
  return true;
}

node *loop_carry(loop_builder *loop, node *initial, const value_type *type) {
  if (!loop->index || !node_list_add(&loop->initial, initial)) return NULL;
  return program_declare_input(loop->index->owner, type ? type : &initial->type);
}

void loop_next(loop_builder *loop, node *value) { node_list_add(&loop->next, value); }

node **loop_end(loop_builder *loop, node *count) {
  node *control = ir_loop(count, loop->initial.items, trace_end(loop->next.count, loop->next.items));
  node_list_free(&loop->initial);
  node_list_free(&loop->next);
  return all_results(control);
}
