// Turns a MAP into a kernel: its program's nodes become instructions, and its loops become variables and K_LOOP.
// Whatever does not change from turn to turn is put before the loop.
#include "kernel/lower.h"

#include "base/settings.h"
#include "ir/build.h"
#include "ir/map.h"
#include "transform/replay.h"

#include <string.h>

enum { NONE = -1 };

// Instructions are chained, one chain for each open loop, and are numbered only at the end.
typedef struct {
  instruction i;
  int depth, next;
} link;

typedef struct {
  int first, last;
} chain;

typedef struct {
  const place *const *places;
  const node *map;
  shape space;
  link *links;
  chain chains[MAX_TRACE_DEPTH + 1];
  int length, depth;
  operand *operands;
  binding *bindings;
  range_check *checks;
  int operand_count, check_count;
} lowering;

// Past a limit this sets the error, and goes on with instruction 0.
static int too_long(void) {
  refuse("the kernel is too long: the limits are %d operations and %d reads of constants", LOOPING_MAX_LENGTH,
         KERNEL_MAX_OPERANDS - MAP_MOST_OUTPUTS);
  return 0;
}

static void join(lowering *l, int depth, chain more) {
  chain *c = &l->chains[depth];
  *(c->first == NONE ? &c->first : &l->links[c->last].next) = more.first;
  c->last = more.last;
}

static int emit_at(lowering *l, int depth, instruction i) {
  if (l->length == LOOPING_MAX_LENGTH) return too_long();
  l->links[l->length] = (link){i, depth, NONE};
  join(l, depth, (chain){l->length, l->length});
  return l->length++;
}

static int emit(lowering *l, instruction i) {
  int depth = 0;
  for (int a = 0; a < instruction_arity(&i); a++) {
    if (l->links[i.args[a]].depth > depth) depth = l->links[i.args[a]].depth;
  }
  return emit_at(l, depth, i);
}

static int emit_access(lowering *l, instruction i, binding b, const layout *addresses) {
  if (l->operand_count == KERNEL_MAX_OPERANDS) return too_long();
  i.slot = (uint16_t)l->operand_count++;
  b.offset = addresses->offset;
  l->bindings[i.slot] = b;
  l->operands[i.slot] = (operand){.layout = *addresses};
  return emit(l, i);
}

// The addresses of a place over the space. Returns whether they move.
static bool spread_over_space(const lowering *l, const place *source, layout *addresses) {
  bool moves = false;
  *addresses = (layout){.offset = source->layout.offset};
  for (int d = 0; d < l->space.ndim; d++) {
    if (source->shape.dims[d] > 1) moves |= (addresses->strides[d] = source->layout.strides[d]) != 0;
  }
  return moves;
}

static int emit_input(lowering *l, const place *source) {
  layout addresses;
  bool is_scalar = !spread_over_space(l, source, &addresses) && source->device == DEVICE_CPU;
  instruction i = {.code = is_scalar ? K_SCALAR : K_LOAD, .dtype = source->dtype};
  return emit_access(l, i, (binding){.source = source, .is_scalar = is_scalar}, &addresses);
}

static int emit_cast(lowering *l, int value, dtype t) {
  return l->links[value].i.dtype == t ? value : emit(l, (instruction){K_CAST, .dtype = t, .args = {(uint16_t)value}});
}

// Where each point has a table of its own, its start is added to the offset.
static int emit_read(lowering *l, const node *gather, const place *table, int offset) {
  layout starts, fixed = {.offset = table->layout.offset + gather->window.layout.offset};
  if (spread_over_space(l, table, &starts)) {
    dtype t = offset_dtype(shape_size(&table->shape));
    starts.offset = 0;
    instruction sum = {K_APPLY, OP_add, t, .args = {(uint16_t)emit_cast(l, offset, t)}};
    sum.args[1] = (uint16_t)emit_access(l, (instruction){K_INDEX, .dtype = t}, (binding){0}, &starts);
    offset = emit(l, sum);
  }
  instruction i = {K_GATHER, .dtype = table->dtype, .args = {(uint16_t)offset}};
  return emit_access(l, i, (binding){.source = table, .is_gather = true}, &fixed);
}

static int emit_literal(lowering *l, const node *constant) {
  scalar value = {0};
  array data = node_array(constant);
  array_first(&data, &value);
  instruction i = instruction_literal(constant->type.dtype, value);
  for (int at = 0; at < l->length; at++) {
    if (memcmp(&l->links[at].i, &i, sizeof i) == 0) return at;
  }
  return emit(l, i);
}

// A node's value is an instruction, or for a table the MAP's argument. Those of a node with bodies follow its own.
static int *lower_body(lowering *l, const program *p, const int *inputs);
static int lower_plain(lowering *l, const node *n, const int *values);

static int value_of(lowering *l, const node *n, const int *values) {
  return n->owner ? values[n->index] : lower_plain(l, n, values);
}

static int lower_plain(lowering *l, const node *n, const int *values) {
  if (n->prim == PRIM_CONST) return emit_literal(l, n);
  instruction i = {.dtype = n->type.dtype};
  for (int k = 0; k < n->count && !failed(); k++) i.args[k] = (uint16_t)value_of(l, n->args[k], values);
  switch (n->prim) {
  case PRIM_APPLY: return i.code = K_APPLY, i.op = n->op, emit(l, i);
  case PRIM_BITCAST: return i.code = K_BITCAST, emit(l, i);
  case PRIM_CAST: return emit_cast(l, i.args[0], i.dtype);
  case PRIM_GATHER: return emit_read(l, n, l->places[i.args[0]], i.args[1]);
  case PRIM_CHECK:
    if (l->check_count == KERNEL_MAX_OPERANDS) return too_long();
    l->checks[l->check_count] = n->check;
    return i.code = K_CHECK, i.slot = (uint16_t)l->check_count++, emit(l, i);
  default: return i.args[0];
  }
}

static int emit_variable(lowering *l, int initial) {
  return emit_at(l, l->depth, (instruction){K_VARIABLE, .dtype = l->links[initial].i.dtype, .args = {initial}});
}

// A short body of plain arithmetic takes two turns between tests, which the rule for bodies makes harmless. With more,
// a vector's chain of results is too long for the CPU to overlap it with the next one's.
static int *lower_turns(lowering *l, const program *body, const int *args) {
  enum { SHORT_BODY = 40, TURNS_AT_ONCE = 2 };
  int turns = body->nodes.count - body->inputs.count <= SHORT_BODY ? TURNS_AT_ONCE : 1;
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
static int *lower_loop(lowering *l, const program *body, int *args) {
  int carries = body->outputs.count, *variables = args + 1;
  for (int i = 0; i < carries; i++) {
    variables[i] = emit_variable(l, variables[i]);
    l->links[variables[i]].depth = l->depth + 1;
  }
  l->chains[++l->depth].first = NONE;
  emit_at(l, l->depth, (instruction){K_LOOP, .args = {variables[0]}});
  int *next = lower_turns(l, body, args);
  for (int i = 0; next && i < carries; i++) { // a variable must be read before any is assigned
    if (next[i] != variables[i] && l->links[next[i]].i.code == K_VARIABLE) next[i] = emit_variable(l, next[i]);
  }
  for (int i = 0; next && i < carries; i++) {
    instruction assign = {K_ASSIGN, .dtype = l->links[next[i]].i.dtype, .args = {next[i], variables[i]}};
    if (next[i] != variables[i]) emit_at(l, l->depth, assign);
  }
  emit_at(l, l->depth, (instruction){.code = K_REPEAT});
  if (failed()) return NULL;
  join(l, l->depth - 1, l->chains[l->depth]);
  l->depth--;
  for (int i = 0; i < carries; i++) l->links[variables[i]].depth = l->depth;
  return variables;
}

static int *values_of(lowering *l, int count, node *const *nodes, const int *values) {
  int *list = scratch(int, count);
  for (int i = 0; list && i < count; i++) list[i] = value_of(l, nodes[i], values);
  return failed() ? NULL : list;
}

static int *lower_body(lowering *l, const program *p, const int *inputs) {
  int *values = scratch(int, p->nodes.count), *results = NULL;
  if (!values) return NULL;
  for (int i = 0; i < p->inputs.count; i++) values[p->inputs.items[i]->index] = inputs[i];
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    if (node_has_bodies(n)) {
      int *args = values_of(l, n->count, n->args, values);
      const program *body = n->control.bodies[0];
      results = !args ? NULL : n->prim == PRIM_LOOP ? lower_loop(l, body, args) : lower_body(l, body, args);
    } else if (n->prim == PRIM_RESULT && results) {
      values[i] = results[n->position];
    } else if (n->prim != PRIM_INPUT) {
      values[i] = lower_plain(l, n, values);
    }
  }
  return failed() ? NULL : values_of(l, p->outputs.count, p->outputs.items, values);
}

static void lower_all(lowering *l, const place *result) {
  const program *body = l->map->mapped;
  int *inputs = scratch(int, l->map->count);
  for (int i = 0; inputs && i < l->map->count; i++)
    inputs[i] = is_table(body->inputs.items[i]) ? i : emit_input(l, l->places[i]);
  const int *outputs = inputs ? lower_body(l, body, inputs) : NULL;
  layout addresses;
  spread_over_space(l, result, &addresses);
  for (int k = 0; outputs && k < body->outputs.count; k++, addresses.offset++) {
    instruction store = {K_STORE, .dtype = result->dtype, .args = {(uint16_t)outputs[k]}};
    emit_access(l, store, (binding){.source = result}, &addresses);
  }
}

static const instruction *in_order(const lowering *l, arena *memory) {
  instruction *code = arena_new(memory, instruction, l->length);
  uint16_t *numbers = scratch(uint16_t, l->length), count = 0;
  for (int at = l->chains[0].first; code && numbers && at != NONE; at = l->links[at].next) {
    instruction i = l->links[at].i;
    for (int a = 0; a < instruction_arity(&i); a++) i.args[a] = numbers[i.args[a]];
    numbers[at] = count;
    code[count++] = i;
  }
  return failed() ? NULL : code;
}

fused *lower_map(arena *memory, const node *map, const place *const *args, const place *result) {
  lowering l = {args, map, map_space(map), scratch(link, LOOPING_MAX_LENGTH), .chains = {{NONE}}};
  l.operands = scratch(operand, KERNEL_MAX_OPERANDS);
  l.bindings = scratch(binding, KERNEL_MAX_OPERANDS);
  l.checks = scratch(range_check, KERNEL_MAX_OPERANDS + 1);
  fused *f = arena_new(memory, fused, 1);
  if (failed()) return NULL;
  lower_all(&l, result);
  const instruction *code = failed() ? NULL : in_order(&l, memory);
  if (!code) return NULL;
  f->kernel = kernel_describe(code, l.length);
  f->bindings = arena_copy(memory, l.bindings, (size_t)l.operand_count, sizeof *l.bindings);
  f->launch = (launch){.kernel = &f->kernel, .space = l.space};
  f->launch.operands = arena_copy(memory, l.operands, (size_t)l.operand_count, sizeof *l.operands);
  f->launch.checks = arena_copy(memory, l.checks, (size_t)f->kernel.check_count, sizeof *l.checks);
  if (failed()) return NULL;
  launch_normalise(&f->launch, 0);
  return f;
}
