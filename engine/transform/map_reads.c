// Tidies the reads of a scalar program whose loops were unrolled. A spline reads c[a + i][b + j] for all i and j from 0
// to 3: sixteen checks of each position, and sixteen offsets. Two things make that one offset and sixteen known shifts.
//
// Positions that are a whole number apart, on one path, are in range if the lowest and the highest are. And known
// numbers are moved out of sums and products of ints, to be added last.
#include "transform/map.h"

#include "transform/passes.h"
#include "transform/replay.h"

#include <math.h>

// A value that is `base`, or 0 if that is NULL, plus a known number.
typedef struct {
  node *base;
  int64_t shift;
} shifted;

static bool is_small_whole(const node *n, int64_t *number) {
  enum { LARGEST = 1 << 22 };
  scalar value;
  double x = node_is_uniform(n, &value) ? scalar_to_double(n->type.dtype, value) : NAN;
  *number = fabs(x) <= LARGEST && x == floor(x) ? (int64_t)x : 0;
  return (double)*number == x;
}

static bool is_op(const node *n, op_code op) { return n->owner && n->prim == PRIM_APPLY && n->op == op; }

// ---- Checks ----

// The position that a check takes where its path is active, in the old program. The base is NULL for any other node.
static shifted position_of(const node *n) {
  bool is_position = n->prim == PRIM_CHECK && n->check.purpose == CHECK_CLASS && n->check.origin == 1;
  shifted x = {is_position && is_op(n->args[0], OP_where) ? n->args[0]->args[1] : NULL, 0};
  int64_t more;
  while (x.base && (is_op(x.base, OP_add) || is_op(x.base, OP_subtract)) && is_small_whole(x.base->args[1], &more))
    x = (shifted){x.base->args[0], x.shift + (x.base->op == OP_add ? more : -more)};
  return x;
}

static bool are_neighbours(const node *first, const node *n) {
  return position_of(n).base == position_of(first).base && n->check.high == first->check.high &&
         n->args[0]->args[0] == first->args[0]->args[0];
}

static node *check_at(const replay *r, const node *model, node *base, int64_t shift) {
  const node *chosen = model->args[0];
  node *position = ir_with_number(OP_add, base, (double)shift);
  position = ir_apply(OP_where, replayed(r, chosen->args[0]), position, replayed(r, chosen->args[2]));
  return ir_check(position, model->type.dtype, &model->check);
}

// Sets the forms of a check and of all its later neighbours, if there are enough of them.
static void merge_checks(const replay *r, const node *first, node *base, shifted *forms) {
  const node_list *nodes = &r->source->nodes;
  int64_t low = position_of(first).shift, high = low, count = 0;
  for (int i = first->index; i < nodes->count; i++) {
    if (!are_neighbours(first, nodes->items[i])) continue;
    int64_t shift = position_of(nodes->items[i]).shift;
    low = shift < low ? shift : low;
    high = shift > high ? shift : high;
    count++;
  }
  if (count < 3 || high - low >= first->check.high) return;
  node *by_highest = ir_with_number(OP_subtract, check_at(r, first, base, high), (double)(high - low));
  node *start = ir_binary(OP_minimum, check_at(r, first, base, low), ir_with_number(OP_maximum, by_highest, 0));
  for (int i = first->index; i < nodes->count; i++) {
    if (are_neighbours(first, nodes->items[i])) forms[i] = (shifted){start, position_of(nodes->items[i]).shift - low};
  }
}

// ---- Offsets ----

static node *joined(shifted x) {
  node *shift = ir_integer(VG_INT32, x.shift);
  return !x.base ? shift : x.shift ? ir_binary(OP_add, x.base, shift) : x.base;
}

static shifted form_of(const replay *r, const shifted *forms, node *n) {
  shifted x = {0};
  if (is_small_whole(n, &x.shift)) return x;
  return n->owner && forms[n->index].base ? forms[n->index] : (shifted){replayed(r, n), 0};
}

// Ints wrap, so this changes no result. The base is NULL if there is nothing to move.
static shifted moved_out(const replay *r, const shifted *forms, const node *n) {
  if (n->type.dtype != VG_INT32 || !(is_op(n, OP_add) || is_op(n, OP_subtract) || is_op(n, OP_multiply)))
    return (shifted){0};
  shifted a = form_of(r, forms, n->args[0]), b = form_of(r, forms, n->args[1]);
  if (!a.base || (n->op == OP_multiply && b.base)) return (shifted){0};
  if (n->op == OP_multiply)
    return (shifted){ir_with_number(OP_multiply, a.base, (double)b.shift), (int32_t)(a.shift * b.shift)};
  int32_t shift = (int32_t)(n->op == OP_add ? a.shift + b.shift : a.shift - b.shift);
  return (shifted){b.base ? ir_binary(n->op, a.base, b.base) : a.base, shift};
}

static node **tidy_body(const program *p, node *const *inputs);

static node **tidy_loop(const node *n, node **args) {
  const program *body = n->control.bodies[0];
  loop_builder loop;
  if (!args || !loop_begin(&loop)) return NULL;
  node *count = args[0];
  args[0] = loop.index;
  for (int k = 1; k <= body->outputs.count; k++) args[k] = loop_carry(&loop, args[k], &body->inputs.items[k]->type);
  node **next = tidy_body(body, args);
  for (int k = 0; next && k < body->outputs.count; k++) loop_next(&loop, next[k]);
  return loop_end(&loop, count);
}

static node **tidy_body(const program *p, node *const *inputs) {
  shifted *forms = scratch(shifted, p->nodes.count);
  replay r;
  if (!replay_begin(&r, p, inputs)) return NULL;
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    node *base = forms[i].base ? NULL : position_of(n).base;
    if (base) merge_checks(&r, n, replayed(&r, base), forms);
    if (n->prim == PRIM_LOOP) {
      r.results[i] = tidy_loop(n, replayed_args(&r, n));
    } else if (forms[i].base) {
      r.values[i] = joined(forms[i]);
    } else if (n->prim == PRIM_GATHER && n->args[1]->type.dtype == VG_INT32) {
      r.values[i] = node_like(n, (node *[]){replayed(&r, n->args[0]), joined(form_of(&r, forms, n->args[1]))});
    } else {
      replay_unchanged(&r, n);
      forms[i] = moved_out(&r, forms, n);
    }
  }
  return replayed_outputs(&r);
}

program *scalar_tidied(const program *traced) {
  program *lean = program_simplify(traced, false);
  node **inputs = lean ? trace_like(lean, TRACE_FUNCTION) : NULL;
  program *tidied = inputs ? trace_finish(lean->outputs.count, tidy_body(lean, inputs)) : NULL;
  program *result = tidied ? program_simplify(tidied, false) : NULL;
  program_release(lean);
  program_release(tidied);
  return result;
}
