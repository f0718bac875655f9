// Carries that are better kept in parts. Each becomes several carries. The whole is put together again at the top of
// the body and after the loop, and dies there unless something needs more than its parts.
//
// A complex carry that every turn makes from two parts is carried as those, and is never interleaved inside the loop.
// A small carry of counters, such as the random stream's state, is carried as single values, whose steps later passes
// can see. Only constants may be added to it: another value could hide a check, which an unread element would lose.
#include "optimise/rewrite.h"

#include "base/settings.h"

enum { MOST_PARTS = 8 };

static int count_parts(const value_type *type) { return is_complex(type->dtype) ? 2 : (int)shape_size(&type->shape); }
static selection one_element(int64_t position) { return (selection){.layout.offset = position}; }

// The notes are the parts of each node that has them.
static node **known_parts(const rewriter *r, const node *n) {
  return r->notes && n->owner ? ((node ***)r->notes)[n->index] : NULL;
}

static void note_parts(rewriter *r, const node *n, node **parts) {
  if (!r->notes) r->notes = scratch(node **, r->replay.source->nodes.count);
  if (r->notes) ((node ***)r->notes)[n->index] = parts;
}

static node **take_apart(const rewriter *r, node *n) {
  node **known = known_parts(r, n), **parts = scratch(node *, MOST_PARTS), *whole = replayed(&r->replay, n);
  for (int k = 0; parts && k < count_parts(&n->type); k++) {
    selection at = one_element(k);
    parts[k] = known ? known[k] : is_complex(n->type.dtype) ? ir_part(whole, k) : ir_gather(whole, &at);
  }
  return parts;
}

static void put_together(rewriter *r, const node *n, node **parts) {
  node *whole = is_complex(n->type.dtype) ? ir_complex(parts[0], parts[1]) : ir_empty(&n->type);
  for (int k = 0; !is_complex(n->type.dtype) && k < count_parts(&n->type); k++) {
    selection at = one_element(k);
    whole = ir_update(whole, &at, parts[k], REDUCE_LAST);
  }
  r->replay.values[n->index] = whole;
  note_parts(r, n, parts);
}

static bool is_at_fixed_position(const node *n) {
  const node *touched = n->prim == PRIM_UPDATE ? n->args[1] : n;
  return (n->prim == PRIM_GATHER || n->prim == PRIM_UPDATE) && !node_offsets(n) && node_size(touched) == 1;
}

static bool reads_element(const node *n) {
  return n->prim == PRIM_SLICE ? node_size(n) == 1 : n->prim == PRIM_GATHER && is_at_fixed_position(n);
}

static bool counts_element(const node *n) {
  return n->prim == PRIM_UPDATE && n->op == REDUCE_SUM && is_at_fixed_position(n) && n->args[1]->formula;
}

static bool stays_on_cpu(const node *loop, int carry) {
  const program *body = loop->control.bodies[0];
  return loop->args[1 + carry]->type.device == DEVICE_CPU && body->inputs.items[1 + carry]->type.device == DEVICE_CPU &&
         body->outputs.items[carry]->type.device == DEVICE_CPU;
}

// One that is updated in place is not, and taking it apart would touch all of it on every turn.
static bool is_made_of_parts(const node *z) {
  if (z->prim != PRIM_RESULT || z->args[0]->prim != PRIM_LOOP) return ir_shows_parts(z);
  return is_made_of_parts(z->args[0]->control.bodies[0]->outputs.items[z->position]);
}

static bool *choose_carries(const node *loop);

// Follows the chosen small carries through the body, and drops those that are used in any other way.
static void keep_counters(const program *body, bool *chosen) {
  int *carry_of = scratch(int, body->nodes.count); // from 1
  const bool *inner = NULL;
  if (!carry_of) return;
  for (int i = 1; i < body->arity; i++) {
    if (chosen[i - 1] && !is_complex(body->inputs.items[i]->type.dtype)) carry_of[body->inputs.items[i]->index] = i;
  }
  for (int i = 0; i < body->nodes.count && !failed(); i++) {
    const node *n = body->nodes.items[i];
    if (n->prim == PRIM_LOOP) inner = choose_carries(n);
    bool is_carried = n->prim == PRIM_RESULT && n->args[0]->prim == PRIM_LOOP;
    const node *before = is_carried ? n->args[0]->args[1 + n->position] : counts_element(n) ? n->args[0] : n;
    if (before->owner) carry_of[i] = carry_of[before->index];
    for (int k = 0; k < n->count; k++) {
      int carry = n->args[k]->owner ? carry_of[n->args[k]->index] : 0;
      bool goes_inside = n->prim == PRIM_LOOP && k >= 1 && k <= control_results(n) && inner && inner[k - 1];
      if (carry && !goes_inside && !reads_element(n) && !counts_element(n)) chosen[carry - 1] = false;
    }
  }
  for (int i = 0; i < body->outputs.count && !failed(); i++) {
    const node *next = body->outputs.items[i];
    int carry = next->owner ? carry_of[next->index] : 0;
    if (carry == 1 + i || is_complex(next->type.dtype)) continue;
    chosen[i] = false;
    if (carry) chosen[carry - 1] = false;
  }
}

// A flag for each carry, or NULL if none is to be split.
static bool *choose_carries(const node *loop) {
  const program *body = loop->control.bodies[0];
  bool *chosen = scratch(bool, body->outputs.count), any_small = false, any = false;
  for (int i = 0; chosen && i < body->outputs.count; i++) {
    const node *next = body->outputs.items[i];
    bool is_small = !is_inexact(next->type.dtype) && node_size(next) > 1 && node_size(next) <= MOST_PARTS;
    chosen[i] = stays_on_cpu(loop, i) && (is_complex(next->type.dtype) ? is_made_of_parts(next) : is_small);
    any_small |= is_small;
  }
  if (chosen && any_small) keep_counters(body, chosen);
  for (int i = 0; chosen && i < body->outputs.count; i++) any |= chosen[i];
  return any && !failed() ? chosen : NULL;
}

static node **loop_in_parts(const rewriter *r, const node *n, const bool *chosen) {
  const program *body = n->control.bodies[0];
  node **args = replayed_args(&r->replay, n), ***parts = scratch(node **, body->arity);
  for (int i = 1; i < body->arity && !failed(); i++) parts[i] = chosen[i - 1] ? take_apart(r, n->args[i]) : NULL;
  rewriter inner;
  loop_builder loop;
  if (!rewrite_enter(&inner, r, n, 0, args) || !loop_begin(&loop)) return NULL;
  inner.replay.values[body->inputs.items[0]->index] = loop.index;
  for (int i = 1; i < body->arity; i++) {
    const node *input = body->inputs.items[i];
    if (!parts[i]) inner.replay.values[input->index] = loop_carry(&loop, args[i], &input->type);
    for (int k = 0; parts[i] && k < count_parts(&input->type); k++) parts[i][k] = loop_carry(&loop, parts[i][k], NULL);
    if (parts[i]) put_together(&inner, input, parts[i]);
  }
  node **outputs = rewrite_rest(&inner);
  for (int i = 0; outputs && i < body->outputs.count; i++) {
    node *old = body->outputs.items[i], **next = chosen[i] ? take_apart(&inner, old) : outputs + i;
    for (int k = 0; next && k < (chosen[i] ? count_parts(&old->type) : 1); k++) loop_next(&loop, next[k]);
  }
  return loop_end(&loop, args[0]);
}

static void split_loop(rewriter *r, const node *n, const bool *chosen) {
  node **after = loop_in_parts(r, n, chosen), ***starts = scratch(node **, control_results(n));
  for (int i = 0; i < control_results(n) && !failed(); i++) {
    starts[i] = after;
    after += chosen[i] ? count_parts(&n->args[1 + i]->type) : 1;
  }
  const node_list *nodes = &r->replay.source->nodes;
  for (int i = n->index + 1; i < nodes->count && nodes->items[i]->prim == PRIM_RESULT && !failed(); i++) {
    int position = nodes->items[i]->position;
    r->replay.values[i] = *starts[position];
    if (chosen[position]) put_together(r, nodes->items[i], starts[position]);
  }
}

static int64_t position_of(const node *n) {
  if (n->prim != PRIM_SLICE) return n->window.layout.offset;
  layout whole = layout_row_major(&n->args[0]->type.shape), read;
  view_layout(n, &whole, &read);
  return read.offset;
}

static bool rewrite_carry(rewriter *r, node *n) {
  const bool *chosen = n->prim == PRIM_LOOP ? choose_carries(n) : NULL;
  if (chosen) split_loop(r, n, chosen);
  if (chosen || is_complex(n->type.dtype) || !n->count || !known_parts(r, n->args[0])) return chosen;
  if (!reads_element(n) && !counts_element(n)) return false;
  node **parts = take_apart(r, n->args[0]);
  if (!parts) return true;
  node **element = &parts[position_of(n)];
  if (reads_element(n)) return (r->replay.values[n->index] = ir_reshape(*element, &n->type.shape));
  *element = ir_binary(OP_add, *element, ir_reshape(n->args[1], &(shape){0}));
  put_together(r, n, parts);
  return true;
}

static bool has_carry_to_split(const node *loop) { return choose_carries(loop); }

program *split_carries(const program *p) { return rewrite_if_any_loop(p, has_carry_to_split, rewrite_carry); }
