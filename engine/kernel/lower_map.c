// Turns a MAP into a kernel: its program's nodes become instructions, and its loops become variables and K_LOOP.
#include "kernel/lower.h"

#include "base/settings.h"
#include "ir/build.h"
#include "ir/map.h"
#include "transform/replay.h"

#include <string.h>

typedef struct {
  builder *builder;
  const place *const *places;
  const node *map;
  shape space;
} lowering;

// The addresses of a place over the space. Returns whether they move.
static bool spread_over_space(const lowering *l, const place *source, layout *addresses) {
  bool moves = false;
  *addresses = (layout){.offset = source->layout.offset};
  for (int d = 0; d < l->space.ndim; d++) {
    if (source->shape.dims[d] > 1) moves |= (addresses->strides[d] = source->layout.strides[d]) != 0;
  }
  return moves;
}

static int emit_input(const lowering *l, const place *source) {
  layout addresses;
  spread_over_space(l, source, &addresses);
  return builder_load(l->builder, (binding){.source = source}, &addresses, false);
}

static int emit_cast(const lowering *l, int value, dtype t) {
  if (builder_at(l->builder, value)->dtype == t) return value;
  return builder_add(l->builder, (instruction){K_CAST, .dtype = t, .args = {(uint16_t)value}});
}

// Where each point has a table of its own, its start is added to the offset.
static int emit_read(const lowering *l, const node *gather, int argument, int offset, int shift) {
  const place *table = l->places[argument];
  layout starts, fixed = {.offset = table->layout.offset + gather->window.layout.offset};
  if (spread_over_space(l, table, &starts)) {
    dtype t = offset_dtype(shape_size(&table->shape));
    starts.offset = 0;
    instruction sum = {K_APPLY, OP_add, t, .args = {(uint16_t)emit_cast(l, offset, t)}};
    sum.args[1] = (uint16_t)builder_access(l->builder, (instruction){K_INDEX, .dtype = t}, (binding){0}, &starts);
    offset = builder_add(l->builder, sum);
  }
  instruction i = {K_GATHER, .dtype = table->dtype, .args = {(uint16_t)offset, [TABLE_NUMBER] = 1 + argument}};
  i.args[GATHER_SHIFT] = (uint16_t)shift;
  return builder_access(l->builder, i, (binding){.source = table}, &fixed);
}

static int emit_write(const lowering *l, const node *write, int argument, int value, int offset) {
  const place *table = l->places[argument];
  instruction i = {K_SCATTER, write->prim == PRIM_SET ? REDUCE_LAST : REDUCE_SUM, table->dtype,
                   .args = {(uint16_t)offset, (uint16_t)value, [TABLE_NUMBER] = 1 + argument}};
  layout fixed = {.offset = table->layout.offset + write->window.layout.offset};
  return builder_access(l->builder, i, (binding){.source = table}, &fixed);
}

static int emit_point_number(const lowering *l) {
  layout numbers = layout_row_major(&l->space);
  return builder_access(l->builder, (instruction){K_INDEX, .dtype = VG_INT32}, (binding){0}, &numbers);
}

// A node's value is an instruction, or for a table the MAP's argument. Those of a node with bodies follow its own.
static int *lower_body(const lowering *l, const program *p, const int *inputs);
static int lower_plain(const lowering *l, const node *n, const int *values);

static int value_of(const lowering *l, const node *n, const int *values) {
  return n->owner ? values[n->index] : lower_plain(l, n, values);
}

static int lower_plain(const lowering *l, const node *n, const int *values) {
  if (n->prim == PRIM_CONST) {
    scalar value = {0};
    array data = node_array(n);
    array_first(&data, &value);
    return builder_add_once(l->builder, instruction_literal(n->type.dtype, value));
  }
  instruction i = {.dtype = n->type.dtype};
  for (int k = 0; k < n->count && !failed(); k++) i.args[k] = (uint16_t)value_of(l, n->args[k], values);
  switch (n->prim) {
  case PRIM_APPLY: return i.code = K_APPLY, i.op = n->op, builder_add(l->builder, i);
  case PRIM_BITCAST: return i.code = K_BITCAST, builder_add(l->builder, i);
  case PRIM_CAST: return emit_cast(l, i.args[0], i.dtype);
  case PRIM_GATHER: return emit_read(l, n, i.args[0], i.args[1], 0);
  case PRIM_SET:
  case PRIM_ADDUPDATE: return emit_write(l, n, i.args[0], i.args[1], i.args[2]);
  case PRIM_LANE: return emit_point_number(l);
  case PRIM_CHECK: return builder_check(l->builder, i, &n->check);
  default: return i.args[0];
  }
}

// A short body of plain arithmetic takes two turns between tests, which the rule for bodies makes harmless. With more,
// a vector's chain of results is too long for the CPU to overlap it with the next one's.
static int *lower_turns(const lowering *l, const node *loop, const int *args) {
  enum { SHORT_BODY = 40, TURNS_AT_ONCE = 2 };
  const program *body = loop->control.bodies[0];
  scalar count;
  bool may_overrun = node_is_uniform(loop->args[0], &count) && (count.int64 == ENDLESS || count.int64 % 2 == 0);
  int turns = may_overrun && body->nodes.count - body->inputs.count <= SHORT_BODY ? TURNS_AT_ONCE : 1;
  for (int i = 0; i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    bool is_dear = n->prim == PRIM_APPLY && (ops[n->op].rule == RULE_FLOAT || ops[n->op].rule == RULE_COUNT) &&
                   n->op != OP_divide && n->op != OP_square;
    if (is_dear || (n->prim != PRIM_INPUT && n->prim != PRIM_APPLY && n->prim != PRIM_CAST)) turns = 1;
  }
  int *inputs = scratch(int, body->inputs.count), *next = inputs;
  if (inputs) memcpy(inputs, args, (size_t)body->inputs.count * sizeof *args);
  while (next && turns-- > 0) {
    if ((next = lower_body(l, body, inputs))) memcpy(inputs + 1, next, (size_t)body->outputs.count * sizeof *next);
  }
  return next;
}

// `args` become the body's inputs, with variables for the carries. Those are the results too.
static int *lower_loop(const lowering *l, const node *loop, int *args) {
  int carries = control_results(loop), *variables = args + 1;
  for (int i = 0; i < carries; i++) variables[i] = builder_variable(l->builder, variables[i]);
  builder_open_loop(l->builder, carries, variables, args[0]);
  int *next = lower_turns(l, loop, args);
  if (next) builder_close_loop(l->builder, carries, variables, next);
  return failed() ? NULL : variables;
}

static int *values_of(const lowering *l, int count, node *const *nodes, const int *values) {
  int *list = scratch(int, count);
  for (int i = 0; list && i < count; i++) list[i] = value_of(l, nodes[i], values);
  return failed() ? NULL : list;
}

// A gather's offset, less any known number that was added to it.
static const node *unshifted(const node *gather, int64_t *shift) {
  const node *offset = gather->args[1];
  scalar added;
  bool is_shifted = offset->owner && offset->prim == PRIM_APPLY && offset->op == OP_add &&
                    offset->type.dtype == VG_INT32 && node_is_uniform(offset->args[1], &added);
  *shift = is_shifted ? added.int32 : 0;
  return is_shifted ? offset->args[0] : offset;
}

// By node: whether it is more than a step from a gather's offset to its shifted one.
static bool *find_needed(const program *p) {
  bool *needed = scratch(bool, p->nodes.count);
  for (int k = 0; needed && k < p->outputs.count; k++) {
    if (p->outputs.items[k]->owner) needed[p->outputs.items[k]->index] = true;
  }
  int64_t shift;
  for (int i = p->nodes.count - 1; needed && i >= 0; i--) {
    const node *n = p->nodes.items[i];
    needed[i] |= n->prim != PRIM_APPLY;
    for (int k = 0; needed[i] && k < n->count; k++) {
      const node *arg = n->prim == PRIM_GATHER && k == 1 ? unshifted(n, &shift) : n->args[k];
      if (arg->owner) needed[arg->index] = true;
    }
  }
  return needed;
}

static bool is_in_row(const node *n, const node *first, const bool *needed, int64_t *shift) {
  if (n->prim != PRIM_GATHER || !needed[n->index] || n->args[0] != first->args[0]) return false;
  const node *start = unshifted(first, shift);
  return unshifted(n, shift) == start;
}

// The reads of one row go together, so that the CPU can take each point's in one visit. No table that is written is
// read as well.
static void lower_row(const lowering *l, const program *p, const node *first, int *values, bool *needed) {
  int64_t own, shift;
  const node *start = unshifted(first, &own);
  int64_t low = own;
  for (int i = first->index; i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    if (is_in_row(n, first, needed, &shift) && shift < low && own - shift <= UINT16_MAX) low = shift;
  }
  int table = value_of(l, first->args[0], values), offset = value_of(l, start, values);
  if (low) {
    int known = builder_add_once(l->builder, instruction_literal(VG_INT32, scalar_from_int(VG_INT32, low)));
    offset =
        builder_add(l->builder, (instruction){K_APPLY, OP_add, VG_INT32, .args = {(uint16_t)offset, (uint16_t)known}});
  }
  for (int i = first->index; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    if (!is_in_row(n, first, needed, &shift) || shift < low || shift - low > UINT16_MAX) continue;
    values[i] = emit_read(l, n, table, offset, (int)(shift - low));
    needed[i] = false;
  }
}

static int *lower_body(const lowering *l, const program *p, const int *inputs) {
  int *values = scratch(int, p->nodes.count), *results = NULL;
  bool *needed = find_needed(p);
  if (failed()) return NULL;
  for (int i = 0; i < p->inputs.count; i++) values[p->inputs.items[i]->index] = inputs[i];
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    if (node_has_bodies(n)) {
      int *args = values_of(l, n->count, n->args, values);
      const program *body = n->control.bodies[0];
      results = !args ? NULL : n->prim == PRIM_LOOP ? lower_loop(l, n, args) : lower_body(l, body, args);
    } else if (n->prim == PRIM_RESULT && results) {
      values[i] = results[n->position];
    } else if (n->prim == PRIM_GATHER && needed[i]) {
      lower_row(l, p, n, values, needed);
    } else if (n->prim != PRIM_INPUT && needed[i]) {
      values[i] = lower_plain(l, n, values);
    }
  }
  return failed() ? NULL : values_of(l, p->outputs.count, p->outputs.items, values);
}

static void lower_all(const lowering *l, const place *const *results) {
  const program *body = l->map->mapped;
  int *inputs = scratch(int, l->map->count);
  for (int i = 0; inputs && i < l->map->count; i++)
    inputs[i] = is_table(body->inputs.items[i]) ? i : emit_input(l, l->places[i]);
  const int *outputs = inputs ? lower_body(l, body, inputs) : NULL;
  for (int k = 0, is_stacked = map_is_stacked(l->map); outputs && k < body->outputs.count; k++) {
    const place *result = results[is_stacked ? 0 : k];
    layout addresses;
    spread_over_space(l, result, &addresses);
    addresses.offset += is_stacked ? k : 0;
    instruction store = {K_STORE, .dtype = result->dtype, .args = {(uint16_t)outputs[k]}};
    builder_access(l->builder, store, (binding){.source = result}, &addresses);
  }
}

fused *lower_map(arena *memory, const node *map, const place *const *args, const place *const *results, bool fastmath) {
  lowering l = {builder_new(), args, map, map_space(map)};
  if (!l.builder) return NULL;
  lower_all(&l, results);
  fused *f = builder_finish(l.builder, memory, &(launch){.space = l.space, .fastmath = fastmath}, 0);
  builder_free(l.builder);
  return f;
}
