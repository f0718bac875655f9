// Masking: rewrites run-time lengths (see ir/extent.h) as ordinary work on values of the largest size.
//
// The elements that do not exist, the padding, are computed like any others, and may be anything. So a `where` stands
// wherever they could reach something real: it gives a reduction its identity, a product zeros, a check a value that
// passes, and a write what was there before. For the sake of derivatives, another stands wherever something real
// reaches them, so that no cotangent comes back from the padding, not even 0 times NaN.
#include "transform/passes.h"
#include "transform/replay.h"

#include "ir/extent.h"

#include <math.h>

typedef struct {
  replay replay;
  bool for_running;
} masker;

static node *choose(node *mask, node *yes, node *no) { return ir_apply(OP_where, mask, yes, no); }

// Which elements of the old node `n` exist, judging by the axes that `known` does not limit as well. NULL for all.
static node *existing(const masker *m, const node *n, const node *known) {
  node *mask = NULL;
  const shape *s = &n->type.shape;
  for (int d = 0; d < s->ndim && !failed(); d++) {
    if (!node_extent(n, d) || (known && node_extent(known, d) == node_extent(n, d))) continue;
    shape line = {.ndim = s->ndim - d};
    for (int k = 0; k < line.ndim; k++) line.dims[k] = k ? 1 : s->dims[d];
    dtype t = offset_dtype(s->dims[d]);
    node *length = ir_cast(replayed(&m->replay, node_extent(n, d)), t);
    node *inside = ir_binary(OP_less, ir_iota(t, &line, &(layout){.strides = {1}}, n->type.device), length);
    inside = ir_move(inside, n->type.device);
    mask = mask ? ir_binary(OP_logical_and, mask, inside) : inside;
  }
  return mask;
}

// What the old node `n` has become, with `filler` for its padding.
static node *filled(const masker *m, node *n, const node *known, node *filler) {
  node *mask = existing(m, n, known), *x = replayed(&m->replay, n);
  return mask ? choose(mask, x, filler) : x;
}

// x, which passes back no derivative from the padding of `n`, other than along the axes that `known` limits.
static node *guarded(const masker *m, node *x, const node *n, const node *known) {
  if (m->for_running || !x || !x->owner || !is_inexact(x->type.dtype)) return x;
  node *mask = existing(m, n, known);
  return mask ? choose(ir_move(mask, x->type.device), x, ir_stop_gradient(x)) : x;
}

static node *identity_of(reducer how, dtype t) {
  if (how == REDUCE_SUM || how == REDUCE_PROD) return ir_number(t, how == REDUCE_PROD);
  bool wants_lowest = how == REDUCE_MAX || how == REDUCE_ARGMAX;
  double worst = wants_lowest ? -INFINITY : INFINITY;
  if (is_inexact(t)) return is_complex(t) ? ir_complex_number(t, worst, worst) : ir_number(t, worst);
  return ir_integer(t, wants_lowest ? dtype_lowest(t) : (int64_t)dtype_highest(t));
}

// ---- Windows ----

// How many elements a window's target has, in the dtype that the window sees.
static int64_t target_size(const node *n) {
  const node *target = n->args[0];
  return node_size(target) * dtype_size(target->type.dtype) / dtype_size((node_writes(n) ? n->args[1] : n)->type.dtype);
}

static node *own_addresses(const node *n, const selection *part) {
  return ir_iota(offset_dtype(2 * target_size(n)), &part->shape, &part->layout, n->args[0]->type.device);
}

// A window whose padding is in bounds. What overhangs one end of the target comes round to the other, so a window that
// moves as one piece still has no address twice.
static selection bounded_window(const masker *m, const node *n) {
  selection part = selection_of(n);
  node *offsets = part.offsets;
  part.overhangs = false;
  if (!offsets) return part;
  part.offsets = filled(m, offsets, NULL, ir_number(offsets->type.dtype, 0));
  part.repeats |= offsets->extents || (n->window.overhangs && offsets->type.shape.ndim > 0);
  if (!n->window.overhangs) return part;
  dtype t = offset_dtype(2 * target_size(n));
  node *size = ir_integer(t, target_size(n)), *shift = ir_cast(part.offsets, t);
  node *addresses = ir_binary(OP_add, own_addresses(n, &part), shift);
  node *back = choose(ir_binary(OP_less, addresses, size), shift, ir_binary(OP_subtract, shift, size));
  part.offsets = choose(ir_with_number(OP_less, addresses, 0), ir_binary(OP_add, shift, size), back);
  return part;
}

static node *read_window(const masker *m, const node *n, const selection *part) {
  node *target = replayed(&m->replay, n->args[0]);
  if (failed()) return NULL;
  if (!target->type.is_ref) return ir_gather(target, part);
  value_type type = {(node_writes(n) ? n->args[1] : n)->type.dtype, .device = target->type.device,
                     .shape = part->shape};
  return node_with_window(PRIM_GET, &type, target, NULL, part);
}

// Where addresses repeat, padding that wrote back an old value could undo a real write. So all of it goes to the
// target's first element, with the value that this ends up with. Returns that value.
static node *divert_padding(const masker *m, const node *n, selection *part, node *mask, node *values) {
  node *addresses = own_addresses(n, part), *to_first = ir_unary(OP_negative, addresses);
  if (failed()) return NULL;
  node *zero = ir_number(addresses->type.dtype, 0);
  node *offsets = part->offsets ? ir_cast(part->offsets, addresses->type.dtype) : zero;
  node *hits_first = ir_binary(OP_logical_and, mask, ir_binary(OP_equal, offsets, to_first));
  layout in_order = layout_row_major(&part->shape);
  dtype t = offset_dtype(shape_size(&part->shape));
  node *turns = choose(hits_first, ir_iota(t, &part->shape, &in_order, addresses->type.device), ir_number(t, -1));
  node *last = ir_reshape(ir_reduce(turns, UINT32_MAX, REDUCE_MAX), &(shape){0});
  selection winner = {.offsets = ir_with_number(OP_maximum, last, 0)};
  part->offsets = choose(mask, offsets, to_first);
  if (failed()) return NULL;
  node *written = ir_gather(values, &winner), *old = read_window(m, n, &(selection){0});
  return choose(ir_with_number(OP_less, last, 0), old, written);
}

static node *mask_write(const masker *m, const node *n) {
  node *target = replayed(&m->replay, n->args[0]), *values = replayed(&m->replay, n->args[1]);
  selection part = bounded_window(m, n);
  if (failed() || shape_size(&part.shape) == 0) return n->prim == PRIM_SWAP ? values : target;
  if (target->prim == PRIM_EMPTY && selection_is_whole(&part, node_size(target))) return values; // see ir_padded
  reducer how = n->prim == PRIM_UPDATE ? n->op : n->prim == PRIM_ADDUPDATE ? REDUCE_SUM : REDUCE_LAST;
  bool needs_old = n->prim == PRIM_SWAP || (how == REDUCE_LAST && !part.repeats);
  node *mask = existing(m, n->args[1], NULL), *old = needs_old ? read_window(m, n, &part) : NULL, *filler = old;
  if (how == REDUCE_LAST && part.repeats) filler = divert_padding(m, n, &part, mask, values);
  if (how == REDUCE_SUM) filler = ir_number(values->type.dtype, -0.0);
  if (how != REDUCE_SUM && how != REDUCE_LAST) filler = identity_of(how, values->type.dtype);
  if (!(values = choose(mask, values, filler))) return NULL;
  if (n->prim == PRIM_UPDATE) return ir_update(target, &part, values, how);
  node_with_window(how == REDUCE_SUM ? PRIM_ADDUPDATE : PRIM_SET, &(value_type){0}, target, values, &part);
  return n->prim == PRIM_SWAP ? guarded(m, old, n, NULL) : NULL;
}

// ---- The pass ----

static node *mask_matmul(const masker *m, const node *n) {
  node *zero = ir_number(n->type.dtype, 0), *a = filled(m, n->args[0], NULL, zero);
  return guarded(m, ir_matmul(a, filled(m, n->args[1], NULL, zero)), n, NULL);
}

// Only a reduction's own axes need filling. It keeps the others, with their lengths.
static node *mask_reduce(const masker *m, const node *n) {
  node *x = filled(m, n->args[0], n, identity_of(n->op, n->args[0]->type.dtype));
  return node_like(n, &x);
}

static node *mask_limited(const masker *m, const node *n) {
  if (node_writes(n)) return mask_write(m, n);
  if (n->prim == PRIM_MATMUL) return mask_matmul(m, n);
  if (n->prim == PRIM_REDUCE) return mask_reduce(m, n);
  if (n->prim == PRIM_GATHER || n->prim == PRIM_GET) {
    selection part = bounded_window(m, n);
    return guarded(m, read_window(m, n, &part), n, NULL);
  }
  node **args = replayed_args(&m->replay, n);
  if (!args) return NULL;
  if (n->prim == PRIM_LIMIT) return guarded(m, args[0], n, n->args[0]);
  if (n->prim == PRIM_BROADCAST) return guarded(m, node_like(n, args), n, NULL); // see ir_widened
  if (n->prim == PRIM_CHECK) args[0] = filled(m, n->args[0], NULL, ir_passing_value(n));
  for (int i = 0; n->count > 1 && i < n->count; i++) args[i] = guarded(m, args[i], n, n->args[i]);
  return node_like(n, args);
}

static program *mask_program(const program *p, bool for_running, bool is_body);

static void mask_bodies(masker *m, const node *n) {
  node model = *n;
  program **bodies = model.control.bodies = scratch(program *, n->control.count);
  if (!bodies) return;
  for (int b = 0; b < n->control.count; b++) bodies[b] = mask_program(n->control.bodies[b], m->for_running, true);
  if (!failed()) replay_unchanged(&m->replay, &model);
  for (int b = 0; b < n->control.count; b++) program_release(bodies[b]);
}

static bool meets_limits(const node *n) {
  bool meets = n->extents || node_overhangs(n);
  for (int i = 0; i < n->count; i++) meets |= n->args[i]->extents != NULL;
  return meets;
}

// The new program has the very inputs of the old. So a body is traced as a function, which captures no constants.
static program *mask_program(const program *p, bool for_running, bool is_body) {
  if (!p->limited) return program_retain((program *)p);
  masker m = {.for_running = for_running};
  node **inputs = failed() ? NULL : trace_like(p, TRACE_FUNCTION);
  if (!inputs) return NULL;
  trace_current()->conditional |= is_body;
  replay_begin(&m.replay, p, inputs);
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    lines_follow(n);
    if (node_has_bodies(n)) {
      mask_bodies(&m, n);
    } else if (meets_limits(n)) {
      m.replay.values[i] = mask_limited(&m, n);
    } else {
      replay_unchanged(&m.replay, n);
    }
  }
  program *masked = trace_finish(p->outputs.count, replayed_outputs(&m.replay));
  if (masked && is_body) masked->arity = p->arity;
  return masked;
}

program *program_mask_ranges(const program *p, bool for_running) {
  program *masked = mask_program(p, for_running, false);
  return p->limited ? program_verified(masked) : masked;
}
