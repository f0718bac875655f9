// Entry points for what only makes sense inside a trace: branches, loops, printing and custom derivatives.
// Users' programs are borrowed, so each is traced again into the body that the new node owns.
#include "api/call.h"

#include "array/ops.h"
#include "array/promote.h"
#include "base/labels.h"
#include "base/settings.h"
#include "run/printouts.h"
#include "transform/passes.h"
#include "transform/replay.h"

static node **inline_with_captures(const program *p, node *const *declared) {
  for (int i = 0; i < p->captures.count; i++) {
    const node *captured = p->captures.items[i];
    if (node_is_stale(captured) || captured->frozen) return refuse("a captured value was used after its trace ended");
  }
  return program_inline(p, program_arguments(p, declared, p->captures.items));
}

// A number takes the wanted dtype; anything else must have it already.
static node *fit_result(node *value, const value_type *wanted, const char *rule, int position) {
  if (value && value->type.weak && !wanted->weak)
    value = ir_broadcast(convert_operand(value, wanted->dtype), &wanted->shape);
  if (!value) return NULL;
  const value_type *type = &value->type;
  if (type->dtype == wanted->dtype && shape_equal(&type->shape, &wanted->shape)) return ir_move(value, wanted->device);
  return refuse("%s, but item %d is %s %s and %s %s", rule, position, dtype_name(wanted->dtype),
                show_shape(&wanted->shape).chars, dtype_name(type->dtype), show_shape(&type->shape).chars);
}

static value_type joint_output(program *const *bodies, int count, int position) {
  value_type type = bodies[0]->outputs.items[position]->type;
  for (int b = 1; b < count; b++) {
    const value_type *other = &bodies[b]->outputs.items[position]->type;
    if (type.weak) type = *other;
    if (type.device == DEVICE_CPU) type.device = other->device;
  }
  return type;
}

static node *single(node *x, const char *what) {
  if (!x || node_size(x) == 1) return ir_reshape(x, &(shape){0});
  return refuse("%s must have one element, but has the shape %s", what, show_shape(&x->type.shape).chars);
}

// A bool needs no check, which would keep a batched branch from being vectorised.
static node *branch_number(node *x, int count) {
  if (x && x->type.dtype == VG_BOOL && count == 2) return ir_cast(ir_unary(OP_logical_not, x), VG_INT32);
  return ir_check(x, VG_INT32, &(range_check){.low = 1, .high = count, .origin = 1, .purpose = CHECK_CLASS});
}

static node **trace_branch(const program *given, const value_type *types) {
  node **outputs = inline_with_captures(given, NULL);
  for (int i = 0; outputs && i < given->outputs.count; i++)
    outputs[i] = fit_result(outputs[i], &types[i], "every branch must return the same dtypes and shapes", i + 1);
  return outputs;
}

// Under vmap, lanes that chose another group pass through this one too, and must choose something in range.
static node *within_group(node *chosen, int first, int count) {
  node *own = ir_with_number(OP_subtract, chosen, first);
  return ir_with_number(OP_minimum, ir_with_number(OP_maximum, own, 0), count - 1);
}

// Every body of a COND takes all the others' captures, and under grad returns all their residuals. So that this does
// not go as the square of their number, many branches make a tree of CONDs.
static node **trace_switch_tree(node *chosen, program *const *given, int count, const value_type *types) {
  enum { MOST_BODIES = 8 };
  int share = 1, body_count = 0;
  while (share * (int64_t)MOST_BODIES < count) share *= MOST_BODIES;
  program *bodies[MOST_BODIES] = {0};
  for (int first = 0; first < count && !failed() && trace_begin(TRACE_BODY); first += share) {
    int own = count - first < share ? count - first : share;
    node **outputs = own == 1 ? trace_branch(given[first], types)
                              : trace_switch_tree(within_group(chosen, first, own), given + first, own, types);
    bodies[body_count++] = trace_finish(given[0]->outputs.count, outputs);
  }
  return all_results(ir_cond(share > 1 ? ir_with_number(OP_floor_divide, chosen, share) : chosen, body_count, bodies));
}

vg_status vg_switch(vg_value *const *outs, const vg_value *branch, vg_program *const *given, int count) {
  int scope = call_begin();
  if (count < 1) refuse("needs at least one branch");
  for (int b = 0; b < count; b++) {
    if (given[b]->arity || given[b]->outputs.count != given[0]->outputs.count) refuse("the branches do not match");
  }
  if (failed() || !check_tracing()) return call_end(scope);
  node *chosen = branch_number(single(unwrap_operand(branch), "what chooses the branch"), count);
  int results = given[0]->outputs.count;
  value_type *types = scratch(value_type, results);
  for (int i = 0; types && i < results; i++) types[i] = joint_output(given, count, i);
  return call_return_all(scope, outs, types ? trace_switch_tree(chosen, given, count, types) : NULL, results);
}

static node *whole_number(node *x) {
  range_check fits = {.low = -(INT64_C(1) << 53), .high = INT64_C(1) << 53, .purpose = CHECK_FITS};
  x = single(x, "a count or a bound");
  if (!x || x->type.weak == WEAK_WHOLE) return x;
  return ir_weaken(is_inexact(x->type.dtype) ? ir_check(ir_move(x, DEVICE_CPU), VG_INT64, &fits) : x, WEAK_WHOLE);
}

vg_status vg_whole_number(vg_value *out, const vg_value *x) {
  int scope = call_begin();
  return call_return(scope, out, whole_number(unwrap_operand(x)));
}

vg_status vg_trace_number(vg_value *out, double number) {
  int scope = call_begin();
  node *n = check_tracing() ? ir_weak(number) : NULL;
  return call_return(scope, out, n ? ir_traced_copy(n) : NULL);
}

static bool is_loop_body(const program *body) {
  if (body->arity < 2 || body->outputs.count != body->arity - 1) return false;
  const value_type *index = &body->inputs.items[0]->type, *going = &body->inputs.items[1]->type;
  return index->dtype == VG_INT64 && index->shape.ndim == 0 && going->dtype == VG_BOOL && going->shape.ndim == 0;
}

vg_status vg_loop(vg_value *const *outs, const vg_value *turns, const vg_value *const *carries, const vg_program *body,
                  bool must_finish) {
  static const char rule[] = "a carry must keep its dtype and shape";
  int scope = call_begin(), count = body->outputs.count;
  if (!check_tracing() || !(is_loop_body(body) || refuse("the program is not a loop's body"))) return call_end(scope);
  node *limit = turns ? convert_operand(whole_number(unwrap_operand(turns)), VG_INT64) : ir_integer(VG_INT64, ENDLESS);
  node **initial = unwrap_all(carries, count, unwrap_operand), **inputs = scratch(node *, 1 + count);
  for (int i = 0; i < count && !failed(); i++)
    initial[i] = fit_result(initial[i], &body->inputs.items[1 + i]->type, rule, i);
  loop_builder loop;
  if (!loop_begin(&loop)) return call_end(scope);
  inputs[0] = loop.index;
  for (int i = 0; i < count; i++) inputs[1 + i] = loop_carry(&loop, initial[i], &body->inputs.items[1 + i]->type);
  node **outputs = inline_with_captures(body, inputs);
  for (int i = 0; outputs && i < count; i++) loop_next(&loop, fit_result(outputs[i], &inputs[1 + i]->type, rule, i));
  node **results = loop_end(&loop, limit);
  if (results && must_finish)
    ir_check(ir_move(results[0], DEVICE_CPU), VG_INT32, &(range_check){.purpose = CHECK_STEPS});
  return call_return_all(scope, outs, results, count);
}

vg_status vg_print(int64_t tag, const vg_value *const *values, int count) {
  int scope = call_begin();
  node **nodes = check_tracing() ? unwrap_all(values, count, unwrap_operand) : NULL;
  if (nodes) ir_print(tag, count, nodes);
  return call_end(scope);
}

int vg_peek_printout(int64_t *tag) { return printout_peek(tag); }

vg_status vg_next_printout(vg_value *const *outs) {
  int scope = call_begin();
  node_list values = printout_take();
  call_return_all(scope, outs, values.items, values.count);
  node_list_free(&values);
  return error_status();
}

vg_status vg_stop_gradient(vg_value *out, const vg_value *x) {
  int scope = call_begin();
  return call_return(scope, out, ir_stop_gradient(unwrap_operand(x)));
}

vg_status vg_check_parameter(const vg_value *valid, const char *complaint) {
  int scope = call_begin();
  node *invalid = check_tracing() ? ir_apply(OP_logical_not, unwrap_operand(valid), NULL, NULL) : NULL;
  // A GPU reports a failure only to what reads its result, and nothing reads this one.
  ir_check(ir_move(invalid, DEVICE_CPU), VG_INT32,
           &(range_check){.purpose = CHECK_PARAMETER, .complaint = label_for(complaint)});
  return call_end(scope);
}

vg_status vg_lane(vg_value *out) {
  int scope = call_begin();
  value_type type = {.dtype = VG_INT32};
  return call_return(scope, out, check_tracing() ? node_new(PRIM_LANE, &type, 0, NULL) : NULL);
}

// A rule runs at another time than its function, or not at all, so it could not keep its effects in order.
static program *as_pure_body(const program *p) {
  for (int i = 0; i < p->inputs.count; i++) {
    if (p->inputs.items[i]->type.is_ref)
      return refuse("a function with a custom derivative cannot use outer Refs: pass r:get()");
  }
  program *pure = program_discharge(p, NULL), *body = NULL;
  node **declared = scratch(node *, p->arity);
  if (!failed() && trace_begin(TRACE_BODY)) {
    for (int i = 0; i < p->arity; i++) declared[i] = trace_input(&p->inputs.items[i]->type);
    body = trace_finish(p->outputs.count, program_inline(pure, program_arguments(p, declared, p->captures.items)));
  }
  program_release(pure);
  return body;
}

static bool same_types(int count, node *const *a, node *const *b) {
  for (int i = 0; i < count; i++) {
    if (a[i]->type.dtype != b[i]->type.dtype || !shape_equal(&a[i]->type.shape, &b[i]->type.shape)) return false;
  }
  return true;
}

static bool rules_match(program *const *p, int count) {
  if (count == 1) return true;
  int args = p[0]->arity, results = p[0]->outputs.count, extra = p[1]->outputs.count - results;
  node *const *inputs = p[0]->inputs.items, *const *outputs = p[0]->outputs.items;
  if (p[1]->arity != (count == 2 ? 2 * args : args) || extra < 0 || !same_types(args, inputs, p[1]->inputs.items) ||
      !same_types(results, outputs, p[1]->outputs.items)) {
    return false;
  }
  node *const *rest = p[1]->outputs.items + results;
  if (count == 2)
    return extra == results && same_types(args, inputs, p[1]->inputs.items + args) &&
           same_types(results, outputs, rest);
  return p[2]->arity == extra + results && p[2]->outputs.count == args && same_types(extra, rest, p[2]->inputs.items) &&
         same_types(results, outputs, p[2]->inputs.items + extra) && same_types(args, inputs, p[2]->outputs.items);
}

vg_status vg_custom(vg_value *const *outs, vg_program *const *programs, int count, const vg_value *const *args) {
  int scope = call_begin();
  if (count < 1 || count > 3) refuse("a function has at most two programs for its derivative");
  node **nodes = !failed() && check_tracing() ? unwrap_all(args, programs[0]->arity, unwrap_operand) : NULL;
  if (!nodes) return call_end(scope);
  if (!same_types(programs[0]->arity, nodes, programs[0]->inputs.items) || !rules_match(programs, count)) {
    refuse(
        "the rule's results must have the dtypes and shapes of the function's results, or of its arguments for a cotangent");
  }
  program *bodies[3] = {0};
  for (int b = 0; b < count && !failed(); b++) bodies[b] = as_pure_body(programs[b]);
  return call_return_all(scope, outs, all_results(ir_custom(nodes, count, bodies)), programs[0]->outputs.count);
}
