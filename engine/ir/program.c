#include "ir/program.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/stack.h"
#include "base/thread.h"
#include "ir/control.h"
#include "ir/extent.h"

#include <string.h>

PER_THREAD(program *, innermost)

// The owner of traced values that outlive their program.
static program finished;

program *trace_current(void) { return *innermost(); }

static void *refuse_nesting(void) {
  return refuse("traced functions are nested too deeply: the limit is %d", MAX_TRACE_DEPTH);
}

program *trace_begin(trace_kind kind) {
  program *current = trace_current();
  if (current && current->depth == MAX_TRACE_DEPTH) return refuse_nesting();
  program *p = stack_check() ? mem_new(program, 1) : NULL;
  if (!p) return NULL;
  p->references = 1;
  p->kind = kind;
  p->open = true;
  p->conditional = kind == TRACE_BODY || (current && current->conditional);
  p->strong_zeros = current && current->strong_zeros;
  p->for_transposing = kind == TRACE_BODY && current && current->for_transposing;
  p->depth = current ? current->depth + 1 : 1;
  p->line = current ? current->line : 0;
  p->parent = current;
  return *innermost() = p;
}

bool program_adopt(program *p, node *n) {
  if (!node_list_add(&p->nodes, n)) return false;
  n->owner = p;
  n->line = p->line;
  n->index = p->nodes.count - 1;
  n->formula = false;
  return true;
}

static node *add_input(program *p, const value_type *type) {
  node *input = node_new(PRIM_INPUT, type, 0, NULL);
  return input && program_adopt(p, input) && node_list_add(&p->inputs, input) ? input : NULL;
}

node *program_declare_input(program *open, const value_type *type) {
  node *input = add_input(open, type);
  if (!input) return NULL;
  node **place = open->inputs.items + open->arity++;
  memmove(place + 1, place, (size_t)open->captures.count * sizeof(node *));
  return *place = input;
}

// Slots hold a position in `captures` plus one, and the table is never more than half full.
static int *capture_slot(const program *p, const node *n) {
  size_t mask = (size_t)p->capture_table.size - 1;
  for (size_t i = hash_word(0, (uintptr_t)n) & mask;; i = (i + 1) & mask) {
    int *slot = &p->capture_table.slots[i];
    if (!*slot || p->captures.items[*slot - 1] == n) return slot;
  }
}

static bool grow_capture_table(program *p) {
  int size = p->capture_table.size ? 2 * p->capture_table.size : 16;
  int *slots = mem_new(int, size);
  if (!slots) return false;
  mem_free(p->capture_table.slots);
  p->capture_table.slots = slots;
  p->capture_table.size = size;
  for (int i = 0; i < p->captures.count; i++) *capture_slot(p, p->captures.items[i]) = i + 1;
  return true;
}

static node *capture(program *p, node *n) {
  if (2 * p->captures.count >= p->capture_table.size && !grow_capture_table(p)) return NULL;
  int *slot = capture_slot(p, n);
  if (!*slot) {
    // The two lists must stay in step, so the second gets its room before the first grows.
    if (!list_reserve(p->captures.items, p->captures.capacity, p->captures.count + 1)) return NULL;
    if (!add_input(p, &n->type) || !node_list_add(&p->captures, n)) return NULL;
    *slot = p->captures.count;
  }
  return p->inputs.items[p->arity + *slot - 1];
}

node *program_import(program *p, node *n) {
  if (!n || n->owner == p) return n;
  if (n->extents) return ir_limit_all(ir_padded(n), node_extents(n));
  if (!n->owner && !n->type.is_ref && (n->formula || p->kind == TRACE_FUNCTION)) return n;
  return capture(p, n);
}

node *trace_hoist(node *n) {
  return n && n->formula && trace_current()->kind == TRACE_BODY ? capture(trace_current(), n) : n;
}

node *trace_keep(node *n) { return n && (n->owner || program_adopt(trace_current(), n)) ? n : NULL; }

program *trace_switch(program *open) {
  program *before = trace_current();
  *innermost() = open;
  return before;
}

node *node_captured_from(const node *n) {
  const program *p = n->owner;
  for (int i = 0; n->prim == PRIM_INPUT && p && p->open && i < p->captures.count; i++) {
    if (p->inputs.items[p->arity + i] == n) return node_captured_from(p->captures.items[i]);
  }
  return (node *)n;
}

program *trace_home(primitive prim, bool formula, int count, node *const *args) {
  program *current = trace_current();
  if (!current || formula || primitives[prim].family == FAMILY_LEAF) return NULL;
  if (prim == PRIM_CELL || prim == PRIM_REF_VIEW) return NULL;
  bool stays_here = primitives[prim].family == FAMILY_STATEFUL || (prim >= PRIM_COND && prim <= PRIM_LANE);
  if (stays_here || prim == PRIM_LIMIT || current->conditional) return current;
  for (int i = 0; i < count; i++) {
    if (args[i]->owner) return current;
  }
  return NULL;
}

static program *close_trace(void) {
  program *p = trace_current();
  *innermost() = p->parent;
  p->parent = NULL;
  p->open = false;
  mem_free(p->capture_table.slots);
  p->capture_table.slots = NULL;
  return p;
}

void trace_abandon(void) { program_release(close_trace()); }

static void note_effects(program *p, const node *n) {
  p->must_run |= node_must_run(n);
  p->stateful |= node_family(n) == FAMILY_STATEFUL;
  p->limited |= n->extents != NULL;
  p->limits_complex |= n->extents && is_complex(n->type.dtype);
  for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
    p->limited |= n->control.bodies[b]->limited;
    p->limits_complex |= n->control.bodies[b]->limits_complex;
  }
  if (n->prim == PRIM_GET) n->args[0]->effects |= VG_READS;
  if (n->prim == PRIM_SET || n->prim == PRIM_SWAP) {
    n->args[0]->effects |= n->window.accumulated ? VG_ACCUMULATES : VG_WRITES;
  }
  if (n->prim == PRIM_ADDUPDATE) n->args[0]->effects |= VG_ACCUMULATES;
  if (n->prim != PRIM_COND && n->prim != PRIM_LOOP) return;
  for (int b = 0; b < n->control.count; b++) p->stateful |= n->control.bodies[b]->stateful;
  for (int i = 1; i < n->count; i++) {
    if (n->args[i]->type.is_ref) n->args[i]->effects |= control_effects(n, i);
  }
}

// Finished programs can be put inside one another with few traces open, and much that walks them recurses.
static bool note_levels(program *p, const node *n) {
  for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
    if (n->control.bodies[b]->levels >= p->levels) p->levels = n->control.bodies[b]->levels + 1;
  }
  return p->levels < MAX_TRACE_DEPTH || refuse_nesting();
}

program *trace_end(int count, node *const *outputs) {
  program *current = trace_current();
  bool ok = !failed();
  for (int i = 0; ok && i < count; i++) {
    ok = node_list_add(&current->outputs, program_import(current, need_fixed(outputs[i], "returned or carried")));
  }
  for (int i = 0; ok && i < current->nodes.count; i++) note_effects(current, current->nodes.items[i]);
  for (int i = 0; ok && i < current->nodes.count; i++) ok = note_levels(current, current->nodes.items[i]);
  if (ok) return close_trace();
  trace_abandon();
  return NULL;
}

program *program_retain(program *p) {
  p->references++;
  return p;
}

void program_release(program *p) {
  if (!p || --p->references > 0) return;
  if (p->compiled) p->free_compiled(p->compiled);
  program_release(p->partials.program);
  mem_free(p->partials.by);
  for (int i = 0; i < p->nodes.count; i++) p->nodes.items[i]->owner = &finished;
  node_list_free(&p->outputs);
  node_list_free(&p->inputs);
  node_list_free(&p->captures);
  node_list_free(&p->nodes);
  mem_free(p);
}
