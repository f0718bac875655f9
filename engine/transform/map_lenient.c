// Makes a scalar program report a position that is out of range, in place of failing.
#include "transform/map.h"

#include "transform/passes.h"
#include "transform/replay.h"

static bool checks_position(const node *n) {
  if (n->prim == PRIM_CHECK) return n->check.purpose == CHECK_CLASS || n->check.purpose == CHECK_POSITION;
  for (int i = 0; n->prim == PRIM_LOOP && i < n->control.bodies[0]->nodes.count; i++) {
    if (checks_position(n->control.bodies[0]->nodes.items[i])) return true;
  }
  return false;
}

static node *lenient_check(const node *n, node *x, node **strayed) {
  const range_check *c = &n->check;
  if (!x) return NULL;
  bool may_be_fraction = is_float(x->type.dtype);
  if (c->wrap) x = ir_apply(OP_where, ir_with_number(OP_less, x, 0), ir_with_number(OP_add, x, (double)c->wrap), x);
  node *position = ir_cast(x, n->type.dtype);
  node *passes = ir_binary(OP_logical_and, ir_with_number(OP_greater_equal, x, (double)c->low),
                           ir_with_number(OP_less_equal, x, (double)c->high));
  if (may_be_fraction) { // and the limit may have been rounded up
    passes = ir_binary(OP_logical_and, passes, ir_binary(OP_equal, x, ir_unary(OP_floor, x)));
    passes = ir_binary(OP_logical_and, passes, ir_with_number(OP_less_equal, position, (double)c->high));
  }
  *strayed = ir_binary(OP_logical_or, *strayed, ir_unary(OP_logical_not, passes));
  position = ir_apply(OP_where, passes, position, ir_integer(n->type.dtype, c->low));
  return ir_with_number(OP_subtract, position, (double)c->origin);
}

static node **replay_leniently(const program *p, node *const *inputs, node **strayed);

// The flag is one more carry.
static node **lenient_loop(const node *n, node **args, node **strayed) {
  const program *body = n->control.bodies[0];
  int count = control_results(n);
  loop_builder loop;
  if (!args || !loop_begin(&loop)) return NULL;
  node *turns = args[0];
  args[0] = loop.index;
  for (int i = 1; i <= count; i++) args[i] = loop_carry(&loop, args[i], &body->inputs.items[i]->type);
  node *carried = loop_carry(&loop, *strayed, NULL), **next = failed() ? NULL : replay_leniently(body, args, &carried);
  for (int i = 0; next && i <= count; i++) loop_next(&loop, i < count ? next[i] : carried);
  node **results = loop_end(&loop, turns);
  *strayed = results ? results[count] : NULL;
  return results;
}

static node **replay_leniently(const program *p, node *const *inputs, node **strayed) {
  replay r;
  if (!replay_begin(&r, p, inputs)) return NULL;
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    if (!checks_position(n)) {
      replay_unchanged(&r, n);
    } else if (n->prim == PRIM_CHECK) {
      r.values[i] = lenient_check(n, replayed(&r, n->args[0]), strayed);
    } else {
      r.results[i] = lenient_loop(n, replayed_args(&r, n), strayed);
    }
  }
  return replayed_outputs(&r);
}

program *scalar_lenient(const program *body) {
  node **inputs = trace_like(body, TRACE_FUNCTION);
  if (!inputs) return NULL;
  node *strayed = ir_integer(VG_BOOL, 0), **outputs = replay_leniently(body, inputs, &strayed);
  program *traced = trace_end(2, (node *[]){outputs ? outputs[0] : NULL, strayed});
  program *lean = traced ? program_simplify(traced, false) : NULL;
  program_release(traced);
  return lean;
}
