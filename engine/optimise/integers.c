// Whole numbers. A loop's index is a Lua number, so positions are traced as float64 arithmetic that a CHECK turns into
// an offset. Wherever only a whole number's value matters (a check, a comparison, a conversion, an offset or a count),
// this pass computes it afresh in int64 from its affine form. A check that cannot fail is such a form, and so goes.
//
// Float uses keep the float arithmetic, which alone knows the sign of a zero. Only work on the CPU is touched.
#include "optimise/rewrite.h"

#include "base/settings.h"

// The notes are, for each float64 atom, the same number as an int64.
static node *atom_value(const affine_term *term) {
  node *atom = (node *)term->atom;
  if (!atom->owner) return ir_cast(atom, VG_INT64);
  const rewriter *home = rewriter_at(term->home);
  node *const *twins = home->notes;
  return twins && twins[atom->index] ? twins[atom->index] : ir_cast(replayed(&home->replay, atom), VG_INT64);
}

// NULL, with no error set, if it is not a whole number on the CPU.
static node *as_integer(const rewriter *r, const node *n) {
  affine form;
  return n->type.device == DEVICE_CPU && affine_of(&form, &r->nest, n) ? affine_value(&form, atom_value) : NULL;
}

static node *apply_to_integers(const rewriter *r, const node *n) {
  node *const *operands, *args[3] = {0};
  op_code op = whole_op(n, &operands);
  for (int i = 0; i < ops[op].arity; i++) {
    args[i] = op == OP_where && i == 0 ? replayed(&r->replay, operands[0]) : as_integer(r, operands[i]);
  }
  return ir_apply(op, args[0], args[1], args[2]);
}

static void note_twin(rewriter *r, const node *n, node *twin) {
  if (!r->notes) r->notes = scratch(node *, r->replay.source->nodes.count);
  if (r->notes) ((node **)r->notes)[n->index] = twin;
}

static node *remaining_check(rewriter *r, const node *n) {
  node *x = n->check.purpose == CHECK_CLASS ? NULL : as_integer(r, n->args[0]); // its message would show a -0
  bool is_float_position = x && is_inexact(n->args[0]->type.dtype);
  node *checked = ir_check(is_float_position ? x : replayed(&r->replay, n->args[0]), VG_INT64, &n->check);
  note_twin(r, n, checked);
  return ir_cast(checked, n->type.dtype);
}

// What a whole number on the CPU becomes; NULL to keep it.
static node *whole_value(rewriter *r, const node *n, const affine *form) {
  bool is_atom = affine_is_atom(form, n);
  if (n->type.dtype == VG_FLOAT64) {
    if (is_atom && n->prim == PRIM_APPLY) note_twin(r, n, apply_to_integers(r, n));
    return NULL;
  }
  if (n->prim != PRIM_APPLY && n->prim != PRIM_CAST && n->prim != PRIM_CHECK) return NULL;
  if (form->count == 0) return ir_integer(n->type.dtype, form->constant);
  if (n->prim == PRIM_CHECK && is_atom) return remaining_check(r, n);
  bool from_floats = n->args[0]->type.dtype == VG_FLOAT64;
  if (n->prim == PRIM_APPLY && ops[n->op].rule == RULE_TEST && n->count == 2) {
    return from_floats ? apply_to_integers(r, n) : NULL;
  }
  bool is_sum = n->prim == PRIM_APPLY && (n->op == OP_add || n->op == OP_subtract || n->op == OP_multiply);
  return is_atom || is_sum || (n->prim == PRIM_CAST && !from_floats)
             ? NULL
             : ir_cast(affine_value(form, atom_value), n->type.dtype);
}

// A carry that never changes, or an integer that each turn adds a constant to, is a formula on the index.
static void replace_counters(rewriter *inner, node **values) {
  const node *loop = inner->nest.control;
  const program *body = inner->replay.source;
  for (int i = 2; i < body->arity; i++) {
    const node *input = body->inputs.items[i];
    dtype t = input->type.dtype;
    int64_t step;
    if (input->type.device != DEVICE_CPU || loop->args[i]->type.device != DEVICE_CPU) continue;
    if (!carry_step(loop, i - 1, &step) || (is_inexact(t) && body->outputs.items[i - 1] != input)) continue;
    node *first = replayed(&rewriter_at(inner->nest.outer)->replay, loop->args[i]);
    node *gained = step ? ir_cast(values[body->inputs.items[0]->index], t) : NULL;
    if (step && step != 1) gained = ir_binary(OP_multiply, gained, ir_integer(t, step));
    values[input->index] = step ? ir_binary(OP_add, first, gained) : first;
  }
}

static bool rewrite_window(rewriter *r, const node *n) {
  node *offsets = node_offsets(n), *integer = offsets ? as_integer(r, offsets) : NULL;
  node **args = integer ? replayed_args(&r->replay, n) : NULL;
  if (!args) return false;
  args[n->count - 1] = n->type.device == DEVICE_CPU ? integer : ir_cast(integer, offsets->type.dtype);
  r->replay.values[n->index] = node_like(n, args);
  return true;
}

static bool rewrite_number(rewriter *r, node *n) {
  if (n->index == 0 && r->nest.control && r->nest.control->prim == PRIM_LOOP) replace_counters(r, r->replay.values);
  affine form;
  bool is_whole = affine_of(&form, &r->nest, n) && n->type.device == DEVICE_CPU;
  if (n->prim == PRIM_GATHER || n->prim == PRIM_UPDATE) return rewrite_window(r, n);
  node *value = is_whole ? whole_value(r, n, &form) : NULL;
  if (value) r->replay.values[n->index] = value;
  return value;
}

static bool always(const node *loop) { return loop; }

program *compute_in_integers(const program *p) { return rewrite_if_any_loop(p, always, rewrite_number); }
