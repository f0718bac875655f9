// The second half of reverse mode: runs the linear part of a tape backwards.
//
// Each value has one running cotangent. Reading a part of a value adds into a part of that, and branches and loops
// take it in and hand it back, so the planner does all of it in place: n updates cost O(n), forwards and backwards.
// A half's running cotangent is float32 once a loop adds to it, since small terms would otherwise be lost. It is
// rounded when it is used.
#include "ir/routine.h"
#include "transform/checkpoints.h"
#include "transform/passes.h"
#include "transform/tangent.h"
#include "transform/tape.h"

typedef struct {
  const tape *tape;
  node **cotangents; // by node; NULL is zero
} sweep;

// A value and its reshapes share one cotangent, so that adding into a part of either touches only that part.
static node *owner_of_cotangent(node *n) {
  while (n->prim == PRIM_RESHAPE) n = n->args[0];
  return n;
}

static node *in_dtype(node *ct, dtype t) { return ct && ct->type.dtype != t ? ir_cast(ct, t) : ct; }

static node *cotangent_as(node *ct, const value_type *type) {
  return tangent_or_zeros(in_dtype(ct, type->dtype), type);
}

// The type of a value's running cotangent, which may be NULL.
static value_type running_type(const node *n, const node *running) {
  value_type type = n->type;
  if (running && is_half(type.dtype)) type.dtype = running->type.dtype;
  return type;
}

static void add_cotangent(const sweep *s, node *n, node *more) {
  if (!more || !is_linear(s->tape, n)) return;
  n = owner_of_cotangent(n);
  node *running = s->cotangents[n->index];
  dtype t = running && is_half(more->type.dtype) ? running->type.dtype : more->type.dtype;
  s->cotangents[n->index] = tangent_sum(in_dtype(running, t), in_dtype(ir_reshape(more, &n->type.shape), t));
}

// Removes the running cotangent, for the caller to add to and put back.
static node *take_cotangent(const sweep *s, node *n) {
  node **running = &s->cotangents[owner_of_cotangent(n)->index], *taken = ir_reshape(*running, &n->type.shape);
  *running = NULL;
  return taken;
}

static void add_into_part(const sweep *s, node *n, const selection *part, node *more) {
  node *running = tangent_or_zeros(take_cotangent(s, n), &n->type);
  if (running) add_cotangent(s, n, ir_update(running, part, in_dtype(more, running->type.dtype), REDUCE_SUM));
}

static node *known(const sweep *s, const node *n, int argument) {
  return is_linear(s->tape, n->args[argument]) ? refuse_nonlinear() : replayed(&s->tape->known, n->args[argument]);
}

// The part of `ct` that belongs to operand i of an op that is linear in it.
static node *apply_cotangent(const sweep *s, const node *n, int i, node *ct) {
  switch (n->op) {
  case OP_add:
  case OP_positive: return ct;
  case OP_subtract: return i == 0 ? ct : ir_unary(OP_negative, ct);
  case OP_negative: return ir_unary(OP_negative, ct);
  case OP_multiply: return ir_binary(OP_multiply, ct, known(s, n, 1 - i));
  case OP_divide: return ir_binary(OP_divide, ct, known(s, n, 1));
  case OP_where: {
    node *zero = ir_number(ct->type.dtype, 0);
    return ir_apply(OP_where, known(s, n, 0), i == 1 ? ct : zero, i == 1 ? zero : ct);
  }
  default: return refuse_nonlinear();
  }
}

static node *transposed_matrices(node *x) {
  int order[MAX_DIMS], ndim = x ? x->type.shape.ndim : 0;
  for (int d = 0; d < ndim; d++) order[d] = d < ndim - 2 ? d : 2 * ndim - 3 - d;
  return ir_permute(x, order);
}

static node *flipped(node *x, int axis) {
  if (!x) return NULL;
  int64_t start[MAX_DIMS] = {0}, step[MAX_DIMS];
  for (int d = 0; d < MAX_DIMS; d++) step[d] = d == axis ? -1 : 1;
  start[axis] = x->type.shape.dims[axis] - 1;
  return ir_slice(x, &x->type.shape, start, step);
}

// Where positions repeat, only the last write to each reached the result.
static node *written_cotangent(const node *n, const selection *part, node *ct) {
  node *read = ir_gather(ct, part);
  if (n->op != REDUCE_LAST || !part->repeats) return read;
  value_type numbered = {offset_dtype(shape_size(&part->shape)), .device = n->type.device, .shape = n->type.shape};
  layout in_order = layout_row_major(&part->shape);
  node *own = ir_iota(numbered.dtype, &part->shape, &in_order, numbered.device);
  node *winner = ir_gather(ir_update(ir_empty(&numbered), part, own, REDUCE_LAST), part);
  return ir_apply(OP_where, ir_binary(OP_equal, winner, own), read, ir_number(ct->type.dtype, 0));
}

static void transpose_update(const sweep *s, const node *n, node *ct) {
  if (n->op != REDUCE_LAST && n->op != REDUCE_SUM) refuse_nonlinear();
  selection part = selection_of(n);
  if (part.offsets && !(part.offsets = known(s, n, 2))) return;
  if (is_linear(s->tape, n->args[1])) add_cotangent(s, n->args[1], written_cotangent(n, &part, ct));
  if (!is_linear(s->tape, n->args[0])) return;
  add_cotangent(s, n->args[0],
                n->op == REDUCE_SUM ? ct : ir_update(ct, &part, ir_number(ct->type.dtype, 0), REDUCE_LAST));
}

static void transpose_read(const sweep *s, const node *n, node *ct) {
  selection part = {.shape = n->type.shape};
  layout whole = layout_row_major(&n->args[0]->type.shape);
  if (n->prim == PRIM_SLICE) view_layout(n, &whole, &part.layout);
  if (n->prim == PRIM_GATHER) part = selection_of(n);
  if (!part.offsets || (part.offsets = known(s, n, 1))) add_into_part(s, n->args[0], &part, ct);
}

// As in JAX, a cotangent c acts on a complex tangent d as the real part of c * d, with no conjugate. So products keep
// their real rules, and the sign changes wherever an imaginary part becomes a real number or comes from one.
static node *part_cotangent(const node *n, node *ct) {
  node *zero = ir_number(ct->type.dtype, 0);
  return n->op == PART_REAL ? ir_complex(ct, zero) : ir_complex(zero, ir_unary(OP_negative, ct));
}

static node *bitcast_cotangent(const value_type *source, node *ct) {
  if (is_complex(source->dtype)) return ir_conjugate(ir_bitcast(ct, source->dtype, &source->shape));
  return ir_bitcast(ir_conjugate(ct), source->dtype, &source->shape);
}

static node *unary_cotangent(const node *n, node *ct) {
  const value_type *source = &n->args[0]->type;
  uint32_t spread = 0;
  int back[MAX_DIMS];
  for (int d = 0; d < n->type.shape.ndim; d++) {
    if (n->prim == PRIM_PERMUTE) back[n->order[d]] = d;
    if (n->prim == PRIM_BROADCAST && source->shape.dims[d] == 1) spread |= 1U << d;
  }
  switch (n->prim) {
  case PRIM_CAST: return is_inexact(source->dtype) ? ir_cast(ct, source->dtype) : refuse_nonlinear();
  case PRIM_MOVE: return ir_move(ct, source->device);
  case PRIM_STOP: return ct;
  case PRIM_PART: return part_cotangent(n, ct);
  case PRIM_BITCAST: return bitcast_keeps_numbers(n) ? bitcast_cotangent(source, ct) : refuse_nonlinear();
  case PRIM_PERMUTE: return ir_permute(ct, back);
  case PRIM_BROADCAST: return ir_reduce(ct, spread, REDUCE_SUM);
  case PRIM_REDUCE: return n->op == REDUCE_SUM ? ir_broadcast(ct, &source->shape) : refuse_nonlinear();
  case PRIM_CUMULATE:
    return n->op == REDUCE_SUM ? flipped(ir_cumulate(flipped(ct, n->axis), n->axis, REDUCE_SUM), n->axis)
                               : refuse_nonlinear();
  default: return refuse_nonlinear();
  }
}

static void transpose_routine(const sweep *s, const node *n, node *ct) {
  node *others[ROUTINE_MOST_OPERANDS] = {0};
  int which = 0;
  while (!is_linear(s->tape, n->args[which])) which++;
  for (int i = 0; i < n->count; i++) others[i] = i == which ? NULL : known(s, n, i);
  if (failed()) return;
  const routine *r = n->call.routine;
  add_cotangent(s, n->args[which], r->cotangent ? r->cotangent(n, others, which, ct) : refuse_nonlinear());
}

static bool transposes_matrices(const node *n) {
  int ndim = n->type.shape.ndim;
  bool does = n->prim == PRIM_PERMUTE;
  for (int d = 0; does && d < ndim; d++) does = n->order[d] == (d < ndim - 2 ? d : 2 * ndim - 3 - d);
  return does;
}

// In x:matmul(w.T), the gradient is made in w's own order, so that nothing has to transpose it.
static void transpose_product(const sweep *s, const node *n, int i, node *ct) {
  node *x = n->args[i], *other = known(s, n, 1 - i);
  if (transposes_matrices(x)) {
    ct = transposed_matrices(ct);
    add_cotangent(s, x->args[0], i ? ir_matmul(ct, other) : ir_matmul(other, ct));
  } else {
    other = transposed_matrices(other);
    add_cotangent(s, x, i ? ir_matmul(other, ct) : ir_matmul(ct, other));
  }
}

static void transpose_node(const sweep *s, const node *n, node *ct) {
  if (n->prim == PRIM_UPDATE) {
    transpose_update(s, n, ct);
  } else if (n->prim == PRIM_ROUTINE) {
    transpose_routine(s, n, ct);
  } else if (n->prim == PRIM_COMPLEX) {
    add_cotangent(s, n->args[0], ir_part(ct, PART_REAL));
    add_cotangent(s, n->args[1], ir_unary(OP_negative, ir_part(ct, PART_IMAGINARY)));
  } else if (n->prim == PRIM_GATHER || n->prim == PRIM_SLICE) {
    transpose_read(s, n, ct);
  } else if (n->prim != PRIM_APPLY && n->prim != PRIM_MATMUL) {
    add_cotangent(s, n->args[0], unary_cotangent(n, ct));
  } else {
    for (int i = 0; i < n->count; i++) {
      if (!is_linear(s->tape, n->args[i])) continue;
      if (n->prim == PRIM_APPLY) add_cotangent(s, n->args[i], apply_cotangent(s, n, i, ct));
      if (n->prim == PRIM_MATMUL) transpose_product(s, n, i, ct);
    }
  }
}

// `inputs` holds each input's running cotangent, or NULL, and is brought up to date.
static void transpose_body(const tape *t, node **inputs, node *const *outputs);

static node **take_cotangents(const sweep *s, const node *n, int first) {
  node **running = scratch(node *, n->count);
  for (int i = first; running && i < n->count; i++) {
    if (is_linear(s->tape, n->args[i])) running[i] = take_cotangent(s, n->args[i]);
  }
  return running;
}

static void transpose_cond(const sweep *s, const node *n, episode *e, node *const *results) {
  int first = control_first_input(n), branches = episode_bodies(n);
  node **before = take_cotangents(s, n, first), **known_args = replayed_args(&s->tape->known, n);
  node **running = scratch(node *, n->count), **outputs = scratch(node *, n->count);
  program **bodies = scratch(program *, branches);
  if (failed()) return;
  for (int b = 0; b < branches && !failed() && trace_begin(TRACE_BODY); b++) {
    for (int i = 0; i < n->count; i++) running[i] = before[i];
    tape again = {0};
    if (is_checkpoint(n)) {
      tape_record_body(&again, n, known_args + first, e->args + first);
    } else {
      tape_restore(&e->bodies[b]);
    }
    transpose_body(is_checkpoint(n) ? &again : &e->bodies[b].tape, running + first, results);
    int count = 0;
    for (int i = first; i < n->count; i++) {
      value_type type = running_type(n->args[i], before[i]);
      if (e->args[i]) outputs[count++] = cotangent_as(running[i], &type);
    }
    bodies[b] = trace_end(count, outputs);
  }
  node **after = all_results(ir_cond(e->selector, branches, bodies));
  for (int i = first; after && i < n->count; i++) {
    if (e->args[i]) add_cotangent(s, n->args[i], *after++);
  }
}

// The argument that `n` is a one-to-one function of, or NULL.
static const node *sole_source(const node *n) {
  if (n->prim == PRIM_CHECK) return n->args[0];
  if (n->prim == PRIM_CAST) {
    bool may_round = dtype_size(n->type.dtype) < 4 || (is_float(n->args[0]->type.dtype) && !is_float(n->type.dtype));
    return may_round ? NULL : n->args[0];
  }
  if (n->prim != PRIM_APPLY || (n->op != OP_add && n->op != OP_subtract && n->op != OP_multiply)) return NULL;
  const node *varying = n->args[!n->args[0]->owner], *fixed = n->args[!!n->args[0]->owner];
  scalar factor;
  bool is_zero = node_is_uniform(fixed, &factor) && scalar_to_double(fixed->type.dtype, factor) == 0;
  return fixed->owner || (n->op == OP_multiply && is_zero) ? NULL : varying;
}

// Whether it differs on every turn: it is the loop's index, but for constant factors and terms.
static bool follows_turn(const program *body, const node *n) {
  while (n && n != body->inputs.items[0]) n = sole_source(n);
  return n;
}

// Whether several turns may add to one element of the cotangent of this argument. They do not where each turn reads
// only a row of its own, as a scan does.
static bool turns_accumulate(const node *loop, int argument) {
  const program *body = loop->control.bodies[0];
  const node *input = body->inputs.items[argument];
  if (argument < body->arity) return body->outputs.items[argument - 1] == input;
  for (int i = 0; i < body->outputs.count; i++) {
    if (body->outputs.items[i] == input) return true;
  }
  for (int i = 0; i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    for (int k = 0; k < n->count; k++) {
      if (n->args[k] != input) continue;
      bool is_row = n->prim == PRIM_GATHER && node_offsets(n) && input->type.shape.ndim > 0 &&
                    node_size(n) * input->type.shape.dims[0] <= node_size(input);
      if (!is_row || !follows_turn(body, node_offsets(n))) return true;
    }
  }
  return false;
}

// The new loop carries the cotangent of each linear carry, and the running cotangent of each linear capture.
static void transpose_loop(const sweep *s, const node *n, episode *e, node *const *results) {
  const program *body = n->control.bodies[0];
  int carries = control_results(n);
  node **running = take_cotangents(s, n, 1 + carries), **outputs = scratch(node *, carries);
  node *limit = ir_integer(VG_INT64, e->turns), *turns = e->selector ? e->selector : limit;
  checkpoints saved = {0};
  if (is_replayed(n)) turns = checkpoints_begin(&saved, s->tape, n, turns);
  node *going = e->selector ? ir_with_number(OP_greater, turns, 0) : ir_number(VG_BOOL, true);
  value_type *types = scratch(value_type, n->count);
  node **initial = scratch(node *, n->count); // made out here, as a cast would otherwise join the body
  for (int i = 1; i < n->count && !failed(); i++) {
    if (!e->args[i]) continue;
    types[i] = running_type(body->inputs.items[i], running[i]);
    if (is_half(types[i].dtype) && turns_accumulate(n, i)) types[i].dtype = VG_FLOAT32;
    initial[i] = cotangent_as(i <= carries ? results[i - 1] : running[i], &types[i]);
  }
  loop_builder loop;
  if (failed() || !loop_begin(&loop)) return;
  going = loop_carry(&loop, going, NULL);
  node *done = ir_with_number(OP_add, loop.index, 1), *turn = ir_binary(OP_subtract, turns, done);
  loop_next(&loop, e->selector ? ir_binary(OP_less, done, turns) : going);
  if (e->selector) turn = ir_with_number(OP_maximum, turn, 0); // under vmap, finished lanes still run
  node **recalled = is_replayed(n) ? checkpoints_recall(&saved, &loop, turn) : NULL;
  int stacks = loop.next.count - 1;
  for (int i = 1; i < n->count; i++) {
    if (e->args[i]) *(i <= carries ? &outputs[i - 1] : &running[i]) = loop_carry(&loop, initial[i], &types[i]);
  }
  tape again = {0};
  if (is_replayed(n)) {
    tape_record_body(&again, n, recalled, e->args);
  } else {
    tape_restore_turn(s->tape, e, turn);
  }
  transpose_body(is_replayed(n) ? &again : &e->bodies->tape, running, outputs);
  for (int i = 1; i < n->count; i++) {
    if (e->args[i]) loop_next(&loop, cotangent_as(running[i], &types[i]));
  }
  node **after = loop_end(&loop, limit);
  if (after) after += stacks;
  for (int i = 1; after && i < n->count; i++) {
    if (e->args[i]) add_cotangent(s, n->args[i], *++after);
  }
}

static void transpose_pullback(const sweep *s, const node *n, node *const *results) {
  const program *backward = n->control.bodies[0];
  int residuals = backward->arity - control_results(n), given = n->count - backward->outputs.count;
  node **inputs = scratch(node *, backward->inputs.count);
  for (int i = 0; inputs && i < backward->inputs.count; i++) {
    bool is_cotangent = i >= residuals && i < backward->arity;
    inputs[i] = is_cotangent ? tangent_or_zeros(results[i - residuals], &backward->inputs.items[i]->type)
                             : known(s, n, i < residuals ? i : i - control_results(n));
  }
  node **outputs = program_inline(backward, inputs);
  for (int i = given; outputs && i < n->count; i++) add_cotangent(s, n->args[i], outputs[i - given]);
}

static void transpose_bodies(const sweep *s, const node *n) {
  const node_list *nodes = &s->tape->known.source->nodes;
  node **results = scratch(node *, control_results(n));
  bool any = false;
  for (int i = n->index + 1; results && i < nodes->count && nodes->items[i]->prim == PRIM_RESULT; i++) {
    any |= (results[nodes->items[i]->position] = in_dtype(s->cotangents[i], nodes->items[i]->type.dtype)) != NULL;
  }
  if (!any) return;
  if (n->prim == PRIM_PULLBACK) transpose_pullback(s, n, results);
  if (n->prim == PRIM_COND || n->prim == PRIM_CUSTOM) transpose_cond(s, n, s->tape->episodes[n->index], results);
  if (n->prim == PRIM_LOOP) transpose_loop(s, n, s->tape->episodes[n->index], results);
}

static void transpose_body(const tape *t, node **inputs, node *const *outputs) {
  if (failed()) return;
  const program *p = t->known.source;
  sweep s = {t, scratch(node *, p->nodes.count)};
  if (!s.cotangents) return;
  for (int i = 0; i < p->inputs.count; i++) s.cotangents[p->inputs.items[i]->index] = inputs[i];
  for (int i = 0; i < p->outputs.count; i++) add_cotangent(&s, p->outputs.items[i], outputs[i]);
  for (int i = p->nodes.count - 1; i >= 0 && !failed(); i--) {
    const node *n = p->nodes.items[i];
    if (!t->linear[i] || n->prim == PRIM_INPUT || n->prim == PRIM_RESULT) continue;
    lines_follow(n);
    if (node_has_bodies(n)) transpose_bodies(&s, n);
    node *ct = in_dtype(s.cotangents[i], n->type.dtype);
    if (ct) transpose_node(&s, n, ct);
  }
  for (int i = 0; i < p->inputs.count; i++) inputs[i] = s.cotangents[p->inputs.items[i]->index];
}

static program *trace_backward(recording *r, const program *linearised, int primal_inputs, int primal_outputs) {
  node **inputs = scratch(node *, linearised->inputs.count), **outputs = scratch(node *, linearised->outputs.count);
  if (failed() || !trace_begin(TRACE_FUNCTION)) return NULL;
  tape_declare_residuals(r);
  for (int i = primal_outputs; i < linearised->outputs.count; i++) {
    value_type type = linearised->outputs.items[i - primal_outputs]->type;
    if (type.weak) type.weak = WEAK_REAL;
    outputs[i] = trace_input(&type);
  }
  tape_restore(r);
  transpose_body(&r->tape, inputs, outputs);
  for (int i = primal_inputs; i < linearised->inputs.count; i++) {
    const value_type *type = &linearised->inputs.items[i]->type;
    inputs[i] = ir_move(cotangent_as(inputs[i], type), type->device);
  }
  return trace_end(linearised->inputs.count - primal_inputs, inputs + primal_inputs);
}

bool program_vjp(program **forward, program **backward, const program *p, const bool *chosen, int count) {
  program *linearised = program_jvp(p, chosen, count, true);
  recording r = {0};
  *forward = linearised ? tape_record(&r, linearised, p->inputs.count, p->outputs.count) : NULL;
  *backward = *forward ? program_verified(trace_backward(&r, linearised, p->inputs.count, p->outputs.count)) : NULL;
  *forward = program_verified(*forward);
  program_release(linearised);
  if (*forward && *backward) return true;
  program_release(*forward);
  program_release(*backward);
  *forward = *backward = NULL;
  return false;
}
