// Entry points that trace, describe, call and transform programs.
#include "api/call.h"

#include "array/invoke.h"
#include "array/ops.h"
#include "base/hash.h"
#include "ir/extent.h"
#include "optimise/pipeline.h"
#include "run/evaluate.h"
#include "transform/passes.h"
#include "transform/replay.h"

#include <math.h>

static vg_status return_program(int scope, vg_program **out, program *p) {
  *out = p;
  return call_end(scope);
}

vg_status vg_trace_begin(bool body) {
  int scope = call_begin();
  trace_begin(body ? TRACE_BODY : TRACE_FUNCTION);
  return call_end(scope);
}

vg_status vg_trace_input(vg_value *out, const vg_value *like, int64_t axis, bool real) {
  int scope = call_begin(), dropped = MAX_DIMS;
  const node *model = unwrap_for_type(like);
  if (!model || !check_tracing() || (axis && !resolve_axis(axis, model->type.shape.ndim, &dropped)))
    return call_end(scope);
  if (model->extents) return call_return(scope, out, refuse_limited("carried, or passed to a traced function"));
  value_type type = model->type;
  if (type.weak && real) type.weak = WEAK_REAL;
  type.shape.ndim -= axis != 0;
  for (int d = dropped; d < type.shape.ndim; d++) type.shape.dims[d] = type.shape.dims[d + 1];
  node *input = trace_input(&type);
  if (input) input->literal = model->literal && trace_current()->kind == TRACE_FUNCTION;
  return call_return(scope, out, input);
}

static node *unwrap_output(const vg_value *x) {
  node *n = unwrap_any(x);
  return n && n->type.is_ref ? refuse("a traced function cannot return a Ref: return r:get(), or vg.freeze(r)") : n;
}

vg_status vg_trace_end(vg_program **out, const vg_value *const *outputs, int count) {
  int scope = call_begin();
  if (!check_tracing()) return call_end(scope);
  return return_program(scope, out, program_verified(trace_finish(count, unwrap_all(outputs, count, unwrap_output))));
}

void vg_trace_unwind(int depth) {
  while (trace_current() && trace_current()->depth > depth) trace_abandon();
}

vg_program *vg_trace_current(void) { return trace_current(); }
void vg_trace_switch(vg_program *open) { trace_switch(open); }

bool vg_was_used(const vg_value *x) { return !x->_node || ((const node *)x->_node)->consumed; }

double vg_type_key(const vg_value *x) {
  static const value_type whole = {VG_FLOAT64, .weak = WEAK_WHOLE}, real = {VG_FLOAT64, .weak = WEAK_REAL};
  const value_type *type = x->_node ? &((const node *)x->_node)->type : NULL;
  if (x->_kind == VG_NUMBER) type = isfinite(x->_number) && x->_number == floor(x->_number) ? &whole : &real;
  if (!type) return 0;
  uint64_t key =
      type->dtype | type->weak << 8 | type->is_ref << 12 | type->shape.ndim << 16 | (uint64_t)type->device << 32;
  key = hash_word(x->_node && ((const node *)x->_node)->literal, key);
  for (int d = 0; d < type->shape.ndim; d++) key = hash_word(key, (uint64_t)type->shape.dims[d]);
  return (double)(key >> 12) + 1;
}

void vg_allow_fastmath(vg_program *p) { p->fastmath = true; }

void vg_program_release(vg_program *p) { program_release(p); }

static double bytes_of(const node *n) { return (double)node_size(n) * dtype_size(n->type.dtype); }

static double largest_value(const program *p) {
  double largest = 0;
  for (int i = 0; i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    largest = fmax(largest, bytes_of(n));
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++)
      largest = fmax(largest, largest_value(n->control.bodies[b]));
  }
  return largest;
}

void vg_describe_program(vg_program_info *out, const vg_program *p) {
  double appetite = 2 * largest_value(p);
  for (int i = 0; i < p->outputs.count; i++) appetite += bytes_of(p->outputs.items[i]);
  *out = (vg_program_info){p->inputs.count, p->captures.count, p->outputs.count, invoke_is_repeatable(p), appetite};
}

int vg_program_effects(const vg_program *p, int input) {
  return input >= 1 && input <= p->inputs.count && p->inputs.items[input - 1]->type.is_ref
             ? p->inputs.items[input - 1]->effects
             : -1;
}

vg_status vg_program_capture(vg_value *out, const vg_program *p, int capture) {
  int scope = call_begin();
  if (capture >= 1 && capture <= p->captures.count) {
    wrap(out, p->captures.items[capture - 1]);
  } else {
    refuse("there is no capture %d", capture);
  }
  return call_end(scope);
}

vg_status vg_program_text(const char **out, const vg_program *p) {
  static _Thread_local text shown;
  int scope = call_begin();
  text_free(&shown);
  program_print(&shown, p);
  *out = text_string(&shown);
  return call_end(scope);
}

static vg_status call_with(node **(*run)(program *, node **), vg_value *const *outs, program *p,
                           const vg_value *const *args, int count) {
  int scope = call_begin();
  if (count != p->arity && count != p->inputs.count)
    refuse("the program takes %d argument(s), but got %d", p->arity, count);
  node **nodes = failed() ? NULL : unwrap_all(args, count, unwrap_any);
  if (nodes && count < p->inputs.count) nodes = program_arguments(p, nodes, p->captures.items);
  return call_return_all(scope, outs, nodes ? run(p, nodes) : NULL, p->outputs.count);
}

vg_status vg_call(vg_value *const *outs, vg_program *p, const vg_value *const *args, int count) {
  return call_with(invoke, outs, p, args, count);
}

// A call that was refused before it ran has taken nothing, and frees nothing.
static void release_donated(vg_value *const *args, int count, const bool *donated) {
  bool has_run = !failed();
  for (int i = 0; i < count; i++) {
    const node *n = args[i]->_node;
    has_run |= n && n->prim == PRIM_CONST && !n->data.buffer;
  }
  for (int i = 0; has_run && i < count; i++) {
    if (donated[i] && args[i]->_kind != VG_REF) vg_release(args[i]);
  }
}

vg_status vg_call_donating(vg_value *const *outs, vg_program *p, vg_value *const *args, int count,
                           const bool *donated) {
  int scope = call_begin();
  if (count != p->arity) refuse("the program takes %d argument(s), but got %d", p->arity, count);
  node **nodes = failed() ? NULL : unwrap_all((const vg_value *const *)args, count, unwrap_any);
  if (nodes) nodes = program_arguments(p, nodes, p->captures.items);
  call_return_all(scope, outs, nodes ? invoke_donating(p, nodes, donated) : NULL, p->outputs.count);
  release_donated(args, count, donated);
  return error_status();
}

vg_status vg_interpret(vg_value *const *outs, vg_program *p, const vg_value *const *args, int count) {
  return call_with(invoke_op_by_op, outs, p, args, count);
}

vg_status vg_optimise(vg_program **out, const vg_program *p) {
  int scope = call_begin();
  return return_program(scope, out, program_optimise(p));
}

vg_status vg_discharge(vg_program **out, const vg_program *p, const bool *chosen) {
  int scope = call_begin();
  return return_program(scope, out, program_discharge(p, chosen));
}

static bool check_differentiable(const program *p, const bool *chosen, int count) {
  if (count < 0 || count > p->outputs.count) return refuse("the program has no %d outputs", count);
  for (int i = 0; i < p->inputs.count; i++) {
    const value_type *type = &p->inputs.items[i]->type;
    if (type->is_ref || p->stateful) return refuse("discharge the program's Refs before differentiating it");
    if (chosen[i] && !is_inexact(type->dtype)) {
      return refuse("can only differentiate with respect to floats, not %s", dtype_name(type->dtype));
    }
  }
  return true;
}

vg_status vg_jvp(vg_program **out, const vg_program *p, const bool *chosen, int count) {
  int scope = call_begin();
  return return_program(scope, out,
                        check_differentiable(p, chosen, count) ? program_jvp(p, chosen, count, false) : NULL);
}

vg_status vg_vjp(vg_program **forward, vg_program **backward, const vg_program *p, const bool *chosen, int count) {
  int scope = call_begin();
  if (check_differentiable(p, chosen, count)) program_vjp(forward, backward, p, chosen, count);
  return call_end(scope);
}

vg_status vg_vmap(vg_program **out, const vg_program *p, const bool *chosen, int64_t size) {
  int scope = call_begin();
  for (int i = 0; i < p->inputs.count; i++) {
    if (chosen[i] && p->inputs.items[i]->type.is_ref) refuse("discharge a Ref before mapping over it");
  }
  if (size < 0 || size > INT32_MAX) refuse("cannot map over %lld items: the limit is 2^31 - 1", (long long)size);
  return return_program(scope, out, failed() ? NULL : program_vmap(p, chosen, size));
}
