#include "optimise/rewrite.h"

static bool begin(rewriter *r, const program *p, node *const *inputs) {
  r->nest.known = scratch(const affine *, p->nodes.count);
  return replay_begin(&r->replay, p, inputs);
}

bool rewrite_enter(rewriter *inner, const rewriter *outer, const node *control, int body, node *const *inputs) {
  *inner = (rewriter){.nest = {control, &outer->nest}, .rule = outer->rule};
  return begin(inner, control->control.bodies[body], inputs);
}

node **rewrite_loop(rewriter *inner, node **args) {
  const program *body = inner->replay.source;
  node *count = args[0];
  loop_builder loop;
  if (!loop_begin(&loop)) return NULL;
  args[0] = loop.index;
  for (int i = 1; i < body->arity && !failed(); i++) {
    value_type type = body->inputs.items[i]->type;
    type.shape = args[i]->type.shape;
    args[i] = loop_carry(&loop, args[i], &type);
  }
  for (int i = 0; i < body->inputs.count; i++) inner->replay.values[body->inputs.items[i]->index] = args[i];
  node **outputs = rewrite_rest(inner);
  for (int i = 0; outputs && i < body->outputs.count; i++) loop_next(&loop, outputs[i]);
  return loop_end(&loop, count);
}

static node **keep_control(const rewriter *r, const node *n) {
  node **args = replayed_args(&r->replay, n);
  program **bodies = scratch(program *, n->control.count);
  rewriter inner;
  if (failed()) return NULL;
  if (n->prim == PRIM_LOOP) return rewrite_enter(&inner, r, n, 0, NULL) ? rewrite_loop(&inner, args) : NULL;
  for (int b = 0; b < n->control.count && !failed() && trace_begin(TRACE_BODY); b++) {
    node **outputs = rewrite_enter(&inner, r, n, b, args + 1) ? rewrite_rest(&inner) : NULL;
    bodies[b] = trace_finish(control_results(n), outputs);
  }
  return all_results(ir_cond(args[0], n->control.count, bodies));
}

node **rewrite_rest(rewriter *r) {
  const program *p = r->replay.source;
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    node *n = p->nodes.items[i];
    lines_follow(n);
    if ((r->replay.values[i] && n->prim != PRIM_INPUT) || r->rule(r, n) || failed()) continue;
    if (node_has_bodies(n)) {
      r->replay.results[i] = keep_control(r, n);
    } else {
      replay_unchanged(&r->replay, n);
    }
  }
  return replayed_outputs(&r->replay);
}

program *rewrite_program(const program *p, rewrite_rule *rule) {
  rewriter r = {.rule = rule};
  node **inputs = trace_like(p, TRACE_FUNCTION);
  return inputs ? trace_finish(p->outputs.count, begin(&r, p, inputs) ? rewrite_rest(&r) : NULL) : NULL;
}

static bool any_loop(const program *p, bool (*applies)(const node *loop)) {
  for (int i = 0; p->levels > 0 && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    if (n->prim == PRIM_LOOP && applies(n)) return true;
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
      if (any_loop(n->control.bodies[b], applies)) return true;
    }
  }
  return false;
}

program *rewrite_if_any_loop(const program *p, bool (*applies)(const node *loop), rewrite_rule *rule) {
  bool any = any_loop(p, applies);
  return failed() ? NULL : any ? rewrite_program(p, rule) : program_retain((program *)p);
}

// Outer terms are added first, so that their sum can be hoisted, and the constant last, so that neighbours share all
// the rest.
node *affine_value(const affine *form, node *(*atom_value)(const affine_term *term)) {
  node *sum = NULL;
  for (int i = 0; i < form->count; i++) {
    int64_t factor = form->terms[i].factor;
    node *term = atom_value(&form->terms[i]);
    bool subtracts = sum && factor == -1;
    if (factor != 1 && !subtracts) term = ir_binary(OP_multiply, term, ir_integer(VG_INT64, factor));
    sum = sum ? ir_binary(subtracts ? OP_subtract : OP_add, sum, term) : term;
  }
  if (sum && form->constant == 0) return sum;
  node *constant = ir_integer(VG_INT64, form->constant);
  return sum ? ir_binary(OP_add, sum, constant) : constant;
}
