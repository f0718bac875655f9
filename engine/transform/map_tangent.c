// Derivatives of scalar programs. A MAP's tangent is a sum of terms, each a partial times a tangent: one for each
// argument, and for a table one for each read. A table that is read in a loop has a term for each turn. Forward mode
// sums those inside the kernel. For reverse mode the loop is taken outside, where it is recorded if its turns have a
// bound, and replayed if not.
#include "transform/map.h"

#include "base/memory.h"
#include "transform/passes.h"
#include "transform/tangent.h"

#include <string.h>

// Replays a jvp whose last input is 1, without the multiplications by it.
static node **replay_with_unit(const program *jvp, node **inputs) {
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
  return replayed_outputs(&r);
}

// Inside a trace: the partials of all the outputs. `inputs` has one more than the program has: the tangent.
static node **trace_partials(const program *body, int input, node **inputs) {
  bool *chosen = scratch(bool, body->inputs.count);
  if (!chosen) return NULL;
  chosen[input] = trace_current()->strong_zeros = true;
  program *jvp = program_jvp(body, chosen, body->outputs.count, false);
  node **outputs = jvp ? replay_with_unit(jvp, inputs) : NULL;
  for (int k = 0; outputs && k < jvp->outputs.count; k++) scope_hold(outputs[k]);
  program_release(jvp);
  return outputs ? outputs + body->outputs.count : NULL;
}

static program *finish_lean(int count, node *const *outputs) {
  program *traced = trace_finish(count, outputs), *lean = traced ? program_simplify(traced, false) : NULL;
  program_release(traced);
  return lean;
}

// Opens a trace with the program's inputs, in a list that has room for more.
static node **trace_with_room(const program *p, int more) {
  node **roomy = scratch(node *, p->inputs.count + more), **inputs = roomy ? trace_like(p, TRACE_FUNCTION) : NULL;
  return inputs ? memcpy(roomy, inputs, (size_t)p->inputs.count * sizeof(node *)) : NULL;
}

program *scalar_partial(const program *body, int input) {
  const node *by = body->inputs.items[input];
  node **inputs = trace_with_room(body, 1);
  if (!inputs) return NULL;
  inputs[body->inputs.count] = is_table(by) ? trace_input(&by->type) : ir_number(by->type.dtype, 1);
  return finish_lean(body->outputs.count, trace_partials(body, input, inputs));
}

// ---- Terms outside loops ----

typedef struct {
  int argument;
  const node *read; // or NULL if the argument is no table
} term;

static int list_terms(term *terms, const program *body, const bool *by) {
  int count = 0;
  for (int i = 0; i < body->inputs.count; i++) {
    const node *input = body->inputs.items[i];
    if (by[i] && !is_table(input)) terms[count++] = (term){i, NULL};
    for (int k = 0; by[i] && is_table(input) && k < body->nodes.count; k++) {
      const node *n = body->nodes.items[k];
      if (n->prim == PRIM_GATHER && n->args[0] == input) terms[count++] = (term){i, n};
    }
  }
  return count;
}

// The body with one more input, which is added to what `read` gives.
static program *nudged_at(const program *body, const node *read) {
  node **inputs = trace_like(body, TRACE_FUNCTION);
  if (!inputs) return NULL;
  node *nudge = trace_input(&read->type);
  replay r = {0};
  for (int i = 0, ok = replay_begin(&r, body, inputs); ok && i < body->nodes.count && !failed(); i++) {
    replay_unchanged(&r, body->nodes.items[i]);
    if (i == read->index) r.values[i] = ir_binary(OP_add, r.values[i], nudge);
  }
  return trace_finish(body->outputs.count, replayed_outputs(&r));
}

static node **trace_term(const program *body, const term *t, node **inputs) {
  int count = body->inputs.count;
  dtype type = body->inputs.items[t->argument]->type.dtype;
  inputs[count] = ir_number(type, t->read ? -0.0 : 1);
  inputs[count + 1] = ir_number(type, 1);
  if (!t->read) return trace_partials(body, t->argument, inputs);
  program *nudged = nudged_at(body, t->read);
  node **partials = nudged ? trace_partials(nudged, count, inputs) : NULL;
  program_release(nudged);
  return partials;
}

// For each term, the partial of each output and then the offset of its read.
static program *trace_terms(const program *body, int count, const term *terms) {
  int each = body->outputs.count + 1;
  node **outputs = scratch(node *, (int64_t)count * each), **inputs = outputs ? trace_with_room(body, 2) : NULL;
  replay r;
  if (!inputs) return NULL;
  for (int i = 0, ok = replay_begin(&r, body, inputs); ok && i < body->nodes.count && !failed(); i++)
    replay_unchanged(&r, body->nodes.items[i]);
  for (int t = 0; t < count && !failed(); t++) {
    node **partials = trace_term(body, &terms[t], inputs), **row = outputs + (int64_t)t * each;
    if (partials) memcpy(row, partials, (size_t)(each - 1) * sizeof(node *));
    row[each - 1] = terms[t].read ? replayed(&r, terms[t].read->args[1]) : ir_number(VG_INT32, 0);
  }
  return finish_lean(count * each, outputs);
}

// Siblings get one program between them, so that their partials are siblings too.
static program *shared_terms(program *body, const bool *by, int count, const term *terms) {
  size_t bytes = (size_t)body->inputs.count * sizeof *by;
  if (body->partials.program && memcmp(body->partials.by, by, bytes) == 0) return body->partials.program;
  if (!body->partials.by && !(body->partials.by = mem_new(bool, body->inputs.count))) return NULL;
  program_release(body->partials.program);
  memcpy(body->partials.by, by, bytes);
  return body->partials.program = trace_terms(body, count, terms);
}

static node *one_output(const node *map, program *p, int position, node *const *args) {
  node model = *map;
  model.mapped = p;
  model.output = position + 1;
  model.type.dtype = p->outputs.items[position]->type.dtype;
  return node_like(&model, args);
}

static bool is_zero(const node *n) {
  scalar value;
  return (n->prim == PRIM_CAST && is_zero(n->args[0])) || (node_is_uniform(n, &value) && value.bits == 0);
}

static node *sum_of_terms(const node *map, const bool *by, node *const *args, node *const *tangents) {
  term *terms = scratch(term, map->mapped->nodes.count);
  int count = terms ? list_terms(terms, map->mapped, by) : 0, each = map->mapped->outputs.count + 1;
  program *p = count ? shared_terms(map->mapped, by, count, terms) : NULL;
  node *total = NULL;
  for (int t = 0; p && t < count && !failed(); t++) {
    int partial = t * each + map->output - 1;
    if (is_zero(p->outputs.items[partial])) continue;
    node *d = tangents[terms[t].argument];
    if (terms[t].read)
      d = ir_read_table(terms[t].read, d, one_output(map, p, (t + 1) * each - 1, args), &map->type.shape);
    total = tangent_sum(total, ir_binary(OP_multiply, one_output(map, p, partial, args), ir_cast(d, map->type.dtype)));
  }
  return total;
}

// ---- Tables that are read in loops ----

static node *term_forwards(const node *map, int argument, node *const *args, node *d) {
  node **more = scratch(node *, map->count + 1), **terms = scratch(node *, map->mapped->outputs.count);
  program *partial = failed() ? NULL : scalar_partial(map->mapped, argument);
  for (int i = 0; partial && i <= map->count; i++) more[i] = i < map->count ? args[i] : d;
  bool made = partial && ir_map_each(terms, partial, more);
  program_release(partial);
  return made ? terms[map->output - 1] : NULL;
}

static node *term_by_turns(const node *map, const bool *by, node *const *args, node *const *tangents, bool recorded) {
  node **inputs = scratch(node *, 2 * (int64_t)map->count);
  if (!inputs || !trace_begin(TRACE_FUNCTION)) return NULL;
  for (int i = 0; i < map->count; i++) inputs[i] = trace_input(&args[i]->type);
  node **outputs = failed() ? NULL : map_unfolded(map->mapped, inputs, by, &map->type, recorded);
  program *unfolded = trace_finish(1, outputs ? outputs + map->output - 1 : NULL);
  program *jvp = unfolded ? program_jvp(unfolded, by, 1, true) : NULL;
  for (int i = 0, next = map->count; i < map->count; i++) {
    inputs[i] = args[i];
    if (by[i]) inputs[next++] = tangents[i];
  }
  outputs = jvp ? program_inline(jvp, inputs) : NULL;
  node *tangent = outputs ? scope_hold(outputs[1]) : NULL;
  program_release(unfolded);
  program_release(jvp);
  return tangent;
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

// The space gains an axis, along which each entry in turn has the tangent 1. That needs no loop outside.
static node *term_by_entries(const node *map, int argument, node *const *args, node *d) {
  node **widened = scratch(node *, map->count + 1), **partials = scratch(node *, map->mapped->outputs.count);
  program *partial = failed() ? NULL : scalar_partial(map->mapped, argument);
  if (!partial) return NULL;
  for (int i = 0; i < map->count; i++) widened[i] = with_unit_axis(args[i], is_table(partial->inputs.items[i]));
  widened[map->count] = identity_matrix(&d->type);
  node *slopes = ir_map_each(partials, partial, widened) ? partials[map->output - 1] : NULL;
  node *terms = ir_binary(OP_multiply, slopes, ir_cast(d, map->type.dtype));
  program_release(partial);
  return ir_reshape(ir_reduce(terms, 1U << map->type.shape.ndim, REDUCE_SUM), &map->type.shape);
}

// A record has room for the most turns that there can be, which may be far more than there are.
static bool is_worth_recording(int64_t turns, const node *table) {
  enum { FEW_TURNS = 4096, TURNS_FOR_AN_ENTRY = 4 };
  return turns <= FEW_TURNS || turns / TURNS_FOR_AN_ENTRY <= node_size(table);
}

// With so few entries, a pass inside the kernel for each is quicker than taking the loop outside.
static bool has_few_entries(const node *table, int64_t points) {
  enum { FEW_ENTRIES = 8, SOME_ENTRIES = 64, FEW_SLOPES = 1 << 14 };
  int64_t entries = node_size(table);
  return entries <= FEW_ENTRIES || (entries <= SOME_ENTRIES && points <= FEW_SLOPES / entries) || !points;
}

node *map_tangent(const node *map, node *const *args, node *const *tangents) {
  if (map_is_stacked(map)) return refuse("a kernel whose outputs are stacked has no derivative");
  bool *plainly = scratch(bool, map->count), *by_turns = scratch(bool, map->count), *alone = scratch(bool, map->count);
  bool unfolds = false, recorded = true;
  node *total = NULL;
  for (int i = 0; i < map->count && !failed(); i++) {
    alone[i] = tangents[i] && is_table(map->mapped->inputs.items[i]);
    int64_t turns = alone[i] ? map_turns_outside(map->mapped, alone) : 0;
    alone[i] = false;
    plainly[i] = tangents[i] && !turns;
    if (!turns) continue;
    const node *table = map->mapped->inputs.items[i];
    if (!trace_current()->for_transposing) {
      total = tangent_sum(total, term_forwards(map, i, args, tangents[i]));
    } else if (!is_worth_recording(turns, table) && has_few_entries(table, node_size(map))) {
      total = tangent_sum(total, term_by_entries(map, i, args, tangents[i]));
    } else {
      unfolds = by_turns[i] = true;
      recorded &= is_worth_recording(turns, table);
    }
  }
  if (unfolds) total = tangent_sum(total, term_by_turns(map, by_turns, args, tangents, recorded));
  if (!failed()) total = tangent_sum(total, sum_of_terms(map, plainly, args, tangents));
  return failed() || total ? total : ir_zeros(&map->type);
}
