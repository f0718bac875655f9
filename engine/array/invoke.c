#include "array/invoke.h"

#include "array/cell.h"
#include "array/interpret.h"
#include "array/promote.h"
#include "array/ref.h"
#include "array/stream.h"
#include "base/settings.h"
#include "ir/extent.h"
#include "run/compile.h"
#include "run/devices.h"
#include "run/evaluate.h"
#include "transform/replay.h"

static bool is_written(const node *input) { return input->effects & ~VG_READS; }

static node *fit_argument(node *arg, const value_type *wanted, int position) {
  if (node_is_stale(arg)) return refuse("a program's captured value was used after its trace ended");
  if (arg->extents) return refuse_limited("passed to a traced function");
  if (arg->type.is_ref != wanted->is_ref) {
    return refuse("argument %d must be a %s", position,
                  wanted->is_ref ? "Ref" : "tensor, not a Ref: read it with :get()");
  }
  if (wanted->weak == WEAK_WHOLE && arg->type.weak == WEAK_REAL)
    return refuse("argument %d must be a whole number", position);
  if (wanted->weak && !arg->type.weak && arg->type.shape.ndim == 0) return convert_operand(arg, VG_FLOAT64);
  if (arg->type.weak && !wanted->weak) arg = convert_operand(arg, wanted->dtype);
  if (!arg || (arg->type.dtype == wanted->dtype && shape_equal(&arg->type.shape, &wanted->shape))) return arg;
  return refuse("argument %d is %s %s, but the program takes %s %s", position, dtype_name(arg->type.dtype),
                show_shape(&arg->type.shape).chars, dtype_name(wanted->dtype), show_shape(&wanted->shape).chars);
}

// Programs are optimised on the promise that their Refs are distinct.
static bool check_arguments(const program *p, node **args) {
  node **roots = scratch(node *, p->inputs.count);
  for (int i = 0; roots && i < p->inputs.count; i++) {
    ref_access access;
    if (!(args[i] = fit_argument(args[i], &p->inputs.items[i]->type, i + 1))) return false;
    if (!args[i]->type.is_ref) continue;
    if (!ref_open(&access, args[i])) return false;
    int earlier = access.root->mark;
    if (earlier >= 0 && earlier < i && roots[earlier] == access.root) {
      return refuse("the same Ref was passed twice, or both passed and captured: aliased Refs are not allowed");
    }
    if (access.part.repeats && is_written(p->inputs.items[i])) {
      return refuse("a view by a tensor of positions cannot be passed for writing: pass the Ref and the positions");
    }
    roots[i] = access.root;
    access.root->mark = i;
  }
  return roots;
}

typedef node **(*runner)(program *p, node **args, const bool *donated);

// A view goes in as a Ref of its own, which is written back afterwards.
static node **invoke_with_views(program *p, node **args, const bool *donated, runner run) {
  static const index_list everything;
  node **views = scratch(node *, p->inputs.count);
  if (!views || !check_arguments(p, args)) return NULL;
  for (int i = 0; i < p->inputs.count; i++) {
    if (args[i]->prim != PRIM_REF_VIEW) continue;
    views[i] = args[i];
    if (!(args[i] = ref_new(ref_get(views[i], &everything), false))) return NULL;
  }
  node **outputs = run(p, args, donated);
  for (int i = 0; outputs && i < p->inputs.count; i++) {
    if (!views[i] || !is_written(p->inputs.items[i])) continue;
    if (!ref_store(views[i], ref_freeze(args[i]), p->inputs.items[i]->effects)) return NULL;
  }
  return outputs;
}

// A spoiled Ref may be passed to a call that sets it whole and has no use for what it held.
static bool check_refs_intact(const program *p, const executable *code, node *const *args) {
  for (int i = 0; i < p->inputs.count; i++) {
    if (args[i]->type.is_ref && executable_reads(code, i) && !cell_check_intact(args[i])) return false;
  }
  return true;
}

// A pinned buffer will be written again, by the host or by the next call, so only its own cell may keep it.
static bool leave_pinned(array *result, const node *cell) {
  array copy;
  if (!result->buffer->pinned || (cell && result->buffer == cell->data.buffer)) return true;
  if (!device_duplicate(DEVICE_CPU, &copy, result)) return false;
  array_release(result);
  *result = copy;
  return true;
}

static node **take_results(const program *p, node *const *args, array *results) {
  node **outputs = scratch(node *, p->outputs.count);
  int count = p->outputs.count;
  for (int i = 0; i < count; i++) leave_pinned(&results[i], NULL);
  for (int i = 0; i < p->inputs.count; i++) {
    if (args[i]->type.is_ref) leave_pinned(&results[count++], args[i]);
  }
  for (int i = 0, final = p->outputs.count; i < p->inputs.count; final += args[i++]->type.is_ref) {
    if (is_written(p->inputs.items[i]) && !failed()) cell_replace(args[i], &results[final]);
    if (is_stream(args[i]) && args[i]->data.spoiled) stream_restore(args[i]);
  }
  for (int i = 0; i < p->outputs.count && !failed(); i++) {
    const value_type *type = &p->outputs.items[i]->type;
    outputs[i] = ir_constant(&results[i], type->device);
    if (type->weak) outputs[i] = evaluate(ir_cast(outputs[i], settings.default_float));
  }
  while (count > 0) array_release(&results[--count]);
  return failed() ? NULL : outputs;
}

// The run then has the only reference to the buffer, unless a view shares it.
static void take_buffer(node *donated) {
  if (donated->prim != PRIM_CONST || donated->references > 1) return;
  buffer_release(donated->data.buffer);
  donated->data.buffer = NULL;
}

static node **run_compiled(program *p, node **args, const bool *donated) {
  int most = p->inputs.count + p->outputs.count;
  array *values = scratch(array, most);
  if (!values || !evaluate_all(p->inputs.count, args)) return NULL;
  for (int i = 0; i < p->inputs.count; i++) {
    values[i] = args[i]->type.is_ref ? cell_contents(args[i]) : node_array(args[i]);
  }
  executable *code = compile(p, values);
  if (!code || !check_refs_intact(p, code, args)) return NULL;
  for (int i = 0; i < p->inputs.count; i++) {
    if (is_written(p->inputs.items[i])) {
      cell_lend(args[i]);
    } else {
      buffer_retain(values[i].buffer);
    }
  }
  for (int i = 0; donated && i < p->arity; i++) {
    if (donated[i]) take_buffer(args[i]);
  }
  bool ran = executable_run(code, values);
  for (int i = 0; i < p->inputs.count; i++) {
    if (is_written(p->inputs.items[i])) cell_end_loan(args[i]);
  }
  return ran ? take_results(p, args, values) : NULL;
}

// Results that turn out to be constants may share a long history, which each would repeat if computed by itself.
static node **with_constants_computed(node **results, int count) {
  enum { FEW = 8 };
  node **constants = results && count > FEW ? scratch(node *, count) : NULL;
  int found = 0;
  for (int i = 0; constants && !failed() && i < count; i++) {
    if (!results[i]->owner && !results[i]->formula) constants[found++] = results[i];
  }
  return found <= FEW || evaluate_all(found, constants) ? results : NULL;
}

static node **record(program *p, node **args, const bool *donated) {
  (void)donated;
  for (int i = 0; i < p->inputs.count; i++) {
    if (!args[i]->type.is_ref) args[i] = ir_move(args[i], p->inputs.items[i]->type.device);
  }
  return with_constants_computed(program_inline(p, args), p->outputs.count);
}

static node **run_op_by_op(program *p, node **args, const bool *donated) {
  (void)donated;
  return interpret(p, args);
}

node **invoke_donating(program *p, node **args, const bool *donated) {
  return invoke_with_views(p, args, donated, trace_current() ? record : run_compiled);
}

node **invoke(program *p, node **args) { return invoke_donating(p, args, NULL); }

node **invoke_op_by_op(program *p, node **args) {
  return invoke_with_views(p, args, NULL, trace_current() ? record : run_op_by_op);
}

bool invoke_is_repeatable(const program *p) {
  for (int i = 0; i < p->inputs.count; i++) {
    if (is_written(p->inputs.items[i]) && (i < p->arity || !is_stream(p->captures.items[i - p->arity]))) return false;
  }
  return true;
}
