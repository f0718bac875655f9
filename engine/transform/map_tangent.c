// Derivatives of scalar programs.
#include "transform/map.h"

#include "transform/passes.h"
#include "transform/tangent.h"

// Replays a jvp whose last input is 1, without the multiplications by it.
static node *replay_with_unit(const program *jvp, node **inputs) {
  node *one = inputs[jvp->inputs.count - 1];
  replay r;
  if (!replay_begin(&r, jvp, inputs)) return NULL;
  for (int i = 0; i < jvp->nodes.count && !failed(); i++) {
    const node *n = jvp->nodes.items[i];
    bool multiplies = n->prim == PRIM_APPLY && n->op == OP_multiply;
    for (int k = 0; multiplies && k < 2; k++) {
      if (replayed(&r, n->args[k]) == one) r.values[i] = replayed(&r, n->args[1 - k]);
    }
    if (!r.values[i]) replay_unchanged(&r, n);
  }
  return failed() ? NULL : replayed(&r, jvp->outputs.items[1]);
}

program *scalar_partial(const program *body, int input) {
  int count = body->inputs.count;
  const node *by = body->inputs.items[input];
  bool *chosen = scratch(bool, count);
  node **inputs = scratch(node *, count + 1);
  if (failed()) return NULL;
  chosen[input] = true;
  program *jvp = NULL, *traced = NULL, *open = trace_begin(TRACE_FUNCTION);
  if (open) {
    open->strong_zeros = true;
    jvp = program_jvp(body, chosen, 1, false);
    for (int i = 0; i < count; i++) inputs[i] = trace_input(&body->inputs.items[i]->type);
    inputs[count] = is_table(by) ? trace_input(&by->type) : ir_number(by->type.dtype, 1);
    traced = trace_end(1, (node *[]){jvp ? replay_with_unit(jvp, inputs) : NULL});
  }
  program *partial = traced ? program_simplify(traced, false) : NULL;
  program_release(jvp);
  program_release(traced);
  return partial;
}

// x, with an axis of size 1 before its last `kept`.
static node *with_unit_axis(node *x, int kept) {
  shape s = x->type.shape;
  if (s.ndim == MAX_DIMS) return refuse("the derivative by a constant needs a dimension too many");
  for (int d = s.ndim++; d > s.ndim - 1 - kept; d--) s.dims[d] = s.dims[d - 1];
  s.dims[s.ndim - 1 - kept] = 1;
  return ir_reshape(x, &s);
}

static node *identity_matrix(const value_type *table) {
  int64_t size = table->shape.dims[table->shape.ndim - 1];
  node *gaps = ir_iota(offset_dtype(size), &(shape){2, {size, size}}, &(layout){.strides = {1, -1}}, table->device);
  return ir_cast(ir_with_number(OP_equal, gaps, 0), table->dtype);
}

// For a table that is read in a loop. The space gains an axis, along which each entry in turn has the tangent 1.
static node *term_by_entries(const node *map, program *partial, node *const *args, node *d) {
  node **widened = scratch(node *, map->count + 1);
  if (!widened) return NULL;
  for (int i = 0; i < map->count; i++) widened[i] = with_unit_axis(args[i], is_table(partial->inputs.items[i]));
  widened[map->count] = identity_matrix(&d->type);
  node *terms = ir_binary(OP_multiply, ir_map(partial, widened), d);
  return ir_reshape(ir_reduce(terms, 1U << map->type.shape.ndim, REDUCE_SUM), &map->type.shape);
}

// The body with one more input, which is added to what `read` gives; or, without that, the offset of the read.
static program *around_read(const program *body, const node *read, bool nudged) {
  node **inputs = trace_like(body, TRACE_FUNCTION);
  if (!inputs) return NULL;
  node *nudge = nudged ? trace_input(&read->type) : NULL;
  replay r;
  for (int i = 0, ok = replay_begin(&r, body, inputs); ok && i < body->nodes.count && !failed(); i++) {
    replay_unchanged(&r, body->nodes.items[i]);
    if (nudge && i == read->index) r.values[i] = ir_binary(OP_add, r.values[i], nudge);
  }
  return trace_end(1, (node *[]){failed() ? NULL : replayed(&r, nudged ? body->outputs.items[0] : read->args[1])});
}

// The partial by what one read gives, times the tangent of the entry that it reads.
static node *term_by_read(const node *map, const node *read, node *const *args, node *d) {
  program *offset = around_read(map->mapped, read, false), *nudged = around_read(map->mapped, read, true);
  program *partial = nudged ? scalar_partial(nudged, map->count) : NULL;
  node **more = scratch(node *, map->count + 1), *term = NULL;
  if (!failed()) {
    for (int i = 0; i < map->count; i++) more[i] = args[i];
    more[map->count] = ir_number(read->type.dtype, 0);
    term =
        ir_binary(OP_multiply, ir_map(partial, more), ir_read_table(read, d, ir_map(offset, args), &map->type.shape));
  }
  program_release(offset);
  program_release(nudged);
  program_release(partial);
  return term;
}

static bool is_read_in_loop(const program *body, const node *table) {
  for (int i = 0; i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    for (int k = 0; node_has_bodies(n) && k < n->count; k++) {
      if (n->args[k] == table) return true;
    }
  }
  return false;
}

static node *term_of(const node *map, int argument, node *const *args, node *d) {
  const program *body = map->mapped;
  const node *input = body->inputs.items[argument];
  node *term = NULL;
  if (is_table(input) && !is_read_in_loop(body, input)) {
    for (int i = 0; i < body->nodes.count && !failed(); i++) {
      const node *n = body->nodes.items[i];
      if (n->prim == PRIM_GATHER && n->args[0] == input) term = tangent_sum(term, term_by_read(map, n, args, d));
    }
    return term;
  }
  program *partial = scalar_partial(body, argument);
  if (partial)
    term = is_table(input) ? term_by_entries(map, partial, args, d) : ir_binary(OP_multiply, ir_map(partial, args), d);
  program_release(partial);
  return term;
}

node *map_tangent(const node *map, node *const *args, node *const *tangents) {
  if (map->mapped->outputs.count > 1) return refuse("a kernel with several outputs has no derivative");
  node *total = NULL;
  for (int i = 0; i < map->count && !failed(); i++) {
    if (tangents[i]) total = tangent_sum(total, term_of(map, i, args, tangents[i]));
  }
  return failed() || total ? total : ir_zeros(&map->type);
}
