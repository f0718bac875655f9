// In the generated C, v<n> is a value, w<n> the same value as an integer, and m<n> the loop's argument n in memory.
#include "run/scalar_loop.h"

#include "base/error.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/stats.h"
#include "cpu/compiler.h"
#include "cpu/spell.h"
#include "ir/build.h"
#include "ir/control.h"
#include "run/devices.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

// Returns the number of the range check that failed, from 1, with the value in `culprit`; or 0.
typedef int (*loop_function)(void *const *memory, const scalar *numbers, int64_t first, int64_t count, double *culprit);

// Sizes and constants are passed in `numbers`, so that the source is the same for all of them.
struct scalar_loop {
  scalar *numbers;
  range_check *checks;
  void **memory; // room for the address of each of the loop's arguments
  int number_count, number_capacity, check_count, check_capacity;
};

// A value is a variable, or the contents of one of the loop's arguments at some point in their history.
typedef struct {
  int variable;        // from 1; 0 for contents
  double whole_within; // if not 0, the float is a whole number this small, which the int64 variable w<n> also holds
  int memory, version;
  bool is_regular; // a position that follows the loops' counters
} value;

typedef struct {
  text *out;
  text preamble;
  scalar_loop *loop;
  int variables, carries, memories, latest_version;
  int *versions; // the current one of each memory: an older one has been overwritten
} writer;

typedef struct {
  char chars[16];
} name;

static const char *c_type(const node *n) { return dtypes[n->type.dtype].c_type; }

static name name_of(value v) {
  name n;
  snprintf(n.chars, sizeof n.chars, "v%d", v.variable);
  return n;
}

static value new_variable(writer *w) { return (value){.variable = ++w->variables}; }

// Declares a variable that holds the number, and returns `variable`. Only the first few are loaded before the loop: the
// compiler's time is quadratic in how many stay live, and it cannot hoist a volatile load.
static int pass_number(writer *w, const char *prefix, int variable, dtype t, scalar number) {
  enum { MOST_LOADED_ONCE = 64 };
  scalar_loop *loop = w->loop;
  if (!list_reserve(loop->numbers, loop->number_capacity, loop->number_count + 1)) return 0;
  const char *type = dtypes[t].c_type;
  bool once = loop->number_count < MOST_LOADED_ONCE;
  text_format(once ? &w->preamble : w->out, "%s %s%d = *(const %s%s *)(numbers + %d);\n", type, prefix, variable,
              once ? "" : "volatile ", type, loop->number_count);
  loop->numbers[loop->number_count++] = number;
  return variable;
}

static int pass_integer(writer *w, int64_t number) {
  return pass_number(w, "v", ++w->variables, VG_INT64, (scalar){.int64 = number});
}

static bool value_of(writer *w, const value *values, const node *n, value *v) {
  scalar known;
  if (n->owner) {
    *v = values[n->index];
    return v->variable || v->version == w->versions[v->memory];
  }
  if (node_size(n) != 1 || !node_is_uniform(n, &known)) return false;
  *v = new_variable(w);
  pass_number(w, "v", v->variable, n->type.dtype, known);
  if (n->type.dtype == VG_FLOAT64 && known.float64 == floor(known.float64) && fabs(known.float64) < 0x1p24) {
    v->whole_within = 0x1p24;
    pass_number(w, "w", v->variable, VG_INT64, (scalar){.int64 = (int64_t)known.float64});
  }
  return true;
}

// A loop's counter is a Lua number, and so a float. Following it in integers as well keeps conversions out of the
// addresses; the compiler drops whichever of the two is not needed.
static void follow_in_integers(writer *w, const node *n, const value *args, value *result) {
  if (n->type.dtype != VG_FLOAT64) return;
  if (n->prim == PRIM_CAST && args[0].whole_within) {
    result->whole_within = args[0].whole_within;
    text_format(w->out, "int64_t w%d = w%d;\n", result->variable, args[0].variable);
  }
  if (n->prim != PRIM_APPLY || (n->op != OP_add && n->op != OP_subtract && n->op != OP_multiply)) return;
  double a = args[0].whole_within, b = args[1].whole_within, within = n->op == OP_multiply ? a * b : a + b;
  if (!a || !b || within > 0x1p53) return;
  result->whole_within = within;
  int sign = n->op == OP_add ? '+' : n->op == OP_subtract ? '-' : '*';
  text_format(w->out, "int64_t w%d = w%d %c w%d;\n", result->variable, args[0].variable, sign, args[1].variable);
}

static bool write_check(writer *w, const node *n, value x, value result) {
  scalar_loop *loop = w->loop;
  const range_check *check = &n->check;
  if (check->high < check->low || !list_reserve(loop->checks, loop->check_capacity, loop->check_count + 1))
    return false;
  loop->checks[loop->check_count++] = *check;
  int wrap = pass_integer(w, check->wrap), low = pass_integer(w, check->low), v = x.variable;
  int span = pass_integer(w, (int64_t)((uint64_t)check->high - (uint64_t)check->low)),
      origin = pass_integer(w, check->origin);
  dtype t = n->args[0]->type.dtype;
  text_format(w->out, "%s v%d;\n{\nint64_t p = ", c_type(n), result.variable);
  if (x.whole_within) {
    text_format(w->out, "w%d;\nif (0", v);
  } else if (is_float(t)) {
    text_format(w->out, "v%d >= -0x1p63 && v%d < 0x1p63 ? (int64_t)v%d : 0;\nif (p != v%d", v, v, v, v);
  } else {
    text_format(w->out, "v%d;\nif (%s", v, t == VG_UINT64 ? "p < 0" : "0");
  }
  text_format(w->out, " || (__builtin_expect((uint64_t)(p - v%d) > (uint64_t)v%d, 0) && ", low, span);
  text_format(w->out, "(p >= 0 || (uint64_t)((p += v%d) - v%d) > (uint64_t)v%d))) {\n", wrap, low, span);
  text_format(w->out, "*culprit = %c%d;\nreturn %d;\n}\n", x.whole_within ? 'w' : 'v', v, loop->check_count);
  text_format(w->out, "v%d = p - v%d;\n}\n", result.variable, origin);
  return true;
}

// Returns the number of a variable with the address of the element that a GATHER, UPDATE or SLICE touches.
static int write_address(writer *w, const node *n, const value *args) {
  int64_t offset = n->prim == PRIM_SLICE ? 0 : n->window.layout.offset;
  layout rows = layout_row_major(&n->args[0]->type.shape);
  for (int d = 0; n->prim == PRIM_SLICE && d < n->type.shape.ndim; d++) offset += n->slice.start[d] * rows.strides[d];
  int fixed = pass_integer(w, offset);
  if (n->prim == PRIM_SLICE || !node_offsets(n)) return fixed;
  text_format(w->out, "int64_t v%d = v%d + v%d;\n", ++w->variables, fixed, args[n->count - 1].variable);
  return w->variables;
}

// A recurrence reads what the turn before stored, and waiting for that in memory takes longer than the arithmetic. So
// each memory's latest store is kept in variables too, for reads that are regular enough for the branch to be
// predicted.
static value write_load(writer *w, const node *n, const value *args, int address) {
  value loaded = new_variable(w);
  int m = args[0].memory, v = loaded.variable;
  text_format(w->out, "%s v%d;\n", c_type(n), v);
  bool is_regular = n->prim == PRIM_SLICE || !node_offsets(n) || args[n->count - 1].is_regular;
  if (m <= w->carries && is_regular) {
    text_format(w->out, "if (v%d == stored_at%d) v%d = stored%d; else ", address, m, v, m);
  }
  text_format(w->out, "v%d = m%d[v%d];\n", v, m, address);
  return loaded;
}

static value write_combined(writer *w, const node *update, value old, value given) {
  value combined = new_variable(w);
  name names[] = {name_of(combined), name_of(old), name_of(given)};
  spell_apply(w->out, names[0].chars, reducer_op(update->op), update->type.dtype,
              (const char *[3]){names[1].chars, names[2].chars});
  return combined;
}

static bool write_update(writer *w, const node *n, const value *args, value *result) {
  int m = args[0].memory;
  if (!args[1].variable || m > w->carries) return false;
  if (args[0].variable) {
    *result = n->op == REDUCE_LAST ? args[1] : write_combined(w, n, args[0], args[1]);
    return true;
  }
  int address = write_address(w, n, args);
  value stored = n->op == REDUCE_LAST ? args[1] : write_combined(w, n, write_load(w, n, args, address), args[1]);
  text_format(w->out, "m%d[stored_at%d = v%d] = stored%d = v%d;\n", m, m, address, m, stored.variable);
  *result = (value){.memory = m, .version = w->versions[m] = ++w->latest_version};
  return true;
}

static bool write_pointwise(writer *w, const node *n, const value *args, value result) {
  name names[3];
  for (int i = 0; i < n->count; i++) {
    if (!args[i].variable) return false;
    names[i] = name_of(args[i]);
  }
  name own = name_of(result);
  dtype from = n->args[n->count - 1]->type.dtype;
  const char *operands[3] = {names[0].chars, names[1].chars, names[2].chars};
  if (n->prim == PRIM_APPLY) spell_apply(w->out, own.chars, n->op, from, operands);
  if (n->prim == PRIM_CAST) spell_cast(w->out, own.chars, n->type.dtype, from, operands[0]);
  if (n->prim == PRIM_BITCAST) spell_bitcast(w->out, own.chars, n->type.dtype, from, operands[0]);
  return n->prim != PRIM_CHECK || write_check(w, n, args[0], result);
}

static bool write_parts(writer *w, const node *n, const value *args, value result) {
  int v = result.variable, a = args[0].variable, b = args[n->count - 1].variable;
  if (n->prim == PRIM_PART) {
    text_format(w->out, "%s v%d = __%s__ v%d;\n", c_type(n), v, n->op == PART_REAL ? "real" : "imag", a);
  } else {
    text_format(w->out, "%s v%d;\n__real__ v%d = v%d;\n__imag__ v%d = v%d;\n", c_type(n), v, v, a, v, b);
  }
  return a && b;
}

static bool write_node(writer *w, const node *n, const value *args, value *result) {
  if (n->prim == PRIM_UPDATE) return write_update(w, n, args, result);
  bool moves_nothing = (n->prim == PRIM_BROADCAST || n->prim == PRIM_PERMUTE) && node_size(n) == 1;
  moves_nothing |= n->prim == PRIM_BITCAST && strcmp(c_type(n), c_type(n->args[0])) == 0; // a half and its bits
  if (n->prim == PRIM_RESHAPE || n->prim == PRIM_MOVE || moves_nothing) {
    *result = args[0];
    return true;
  }
  if (node_size(n) != 1) return false;
  if (n->prim == PRIM_GATHER || n->prim == PRIM_SLICE) {
    *result = args[0].variable ? args[0] : write_load(w, n, args, write_address(w, n, args));
    return true;
  }
  *result = new_variable(w);
  result->is_regular = n->prim == PRIM_CHECK && args[0].whole_within;
  if (n->prim == PRIM_COMPLEX || n->prim == PRIM_PART) return write_parts(w, n, args, *result);
  if (n->prim != PRIM_APPLY && n->prim != PRIM_CAST && n->prim != PRIM_CHECK && n->prim != PRIM_BITCAST) return false;
  if (!write_pointwise(w, n, args, *result)) return false;
  follow_in_integers(w, n, args, result);
  return true;
}

static bool write_body(writer *w, const program *body, const value *inputs, value *outputs);

static value declare_copy(writer *w, const char *type, value from) {
  value copy = new_variable(w);
  text_format(w->out, "%s v%d = v%d;\n", type, copy.variable, from.variable);
  return copy;
}

// `carries` are variables of their own, or contents, which every turn must leave in the memory it found them in.
static bool write_turns(writer *w, const program *body, const char *first, const char *count, value *inputs,
                        value *spare) {
  enum { MOST_TURNS_EVER = 48 }; // as a power of two
  int carries = body->outputs.count, index = ++w->variables;
  inputs[0] = (value){.variable = index, .whole_within = ldexp(1, MOST_TURNS_EVER)};
  text_format(w->out, "for (int64_t v%d = %s; v%d < %s && v%d; v%d++) {\nint64_t w%d = v%d;\n", index, first, index,
              count, inputs[1].variable, index, index, index);
  if (!write_body(w, body, inputs, spare)) return false;
  for (int i = 0; i < carries; i++) { // all are read before any is written, since one may be another's next value
    if (spare[i].variable) spare[i] = declare_copy(w, c_type(body->outputs.items[i]), spare[i]);
  }
  for (int i = 0; i < carries; i++) {
    value *carry = &inputs[1 + i];
    if (!carry->variable && spare[i].memory != carry->memory) return false;
    if (carry->variable) text_format(w->out, "v%d = v%d;\n", carry->variable, spare[i].variable);
    if (!carry->variable) *carry = spare[i];
  }
  for (int i = 1 + carries; i < body->inputs.count; i++) { // the next turn will read the captures again
    if (!inputs[i].variable && inputs[i].version != w->versions[inputs[i].memory]) return false;
  }
  text_add(w->out, "}\n");
  return true;
}

static bool write_loop(writer *w, const node *n, value *args, value *results) {
  name count = name_of(args[0]);
  for (int i = 1; i <= control_results(n); i++) {
    if (args[i].variable) args[i] = declare_copy(w, c_type(n->args[i]), args[i]);
  }
  if (!write_turns(w, n->control.bodies[0], "0", count.chars, args, results)) return false;
  for (int i = 0; i < control_results(n); i++) results[i] = args[1 + i];
  return true;
}

// After the branches, any memory that one of them wrote has a new version, whichever ran.
static bool write_cond(writer *w, const node *n, const value *args, value *results) {
  int count = control_results(n), *before = mem_new(int, 2 * (size_t)w->memories);
  value *outputs = mem_new(value, count);
  bool ok = before && outputs;
  int *after = ok ? before + w->memories : NULL;
  for (int m = 0; ok && m < w->memories; m++) before[m] = after[m] = w->versions[m];
  for (int i = 0; i < count; i++) {
    const node *model = n->control.bodies[0]->outputs.items[i];
    results[i] = node_size(model) == 1 ? new_variable(w) : (value){0};
    if (results[i].variable) text_format(w->out, "%s v%d = 0;\n", c_type(model), results[i].variable);
  }
  for (int b = 0; ok && b < n->control.count; b++) {
    text_format(w->out, "if (v%d == %d) {\n", args[0].variable, b);
    ok = write_body(w, n->control.bodies[b], args + 1, outputs);
    for (int i = 0; ok && i < count; i++) {
      if (results[i].variable) text_format(w->out, "v%d = v%d;\n", results[i].variable, outputs[i].variable);
      ok = results[i].variable || b == 0 || results[i].memory == outputs[i].memory;
      results[i].memory = outputs[i].memory;
    }
    for (int m = 0; m < w->memories; m++) {
      if (w->versions[m] != before[m]) after[m] = ++w->latest_version;
      w->versions[m] = before[m];
    }
    text_add(w->out, "}\n");
  }
  for (int m = 0; ok && m < w->memories; m++) w->versions[m] = after[m];
  for (int i = 0; ok && i < count; i++) results[i].version = after[results[i].memory];
  mem_free(before);
  mem_free(outputs);
  return ok;
}

static bool write_body(writer *w, const program *body, const value *inputs, value *outputs) {
  int widest = 3;
  for (int i = 0; i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    if (n->count > widest) widest = n->count;
    if (node_has_bodies(n) && control_results(n) > widest) widest = control_results(n);
  }
  value *values = mem_new(value, (size_t)body->nodes.count + 2 * (size_t)widest);
  if (!values) return false;
  value *args = values + body->nodes.count, *results = args + widest;
  for (int i = 0; i < body->inputs.count; i++) values[body->inputs.items[i]->index] = inputs[i];
  bool ok = true;
  for (int i = 0; ok && i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    if (n->prim == PRIM_RESULT) values[i] = results[n->position];
    if (n->prim == PRIM_RESULT || n->prim == PRIM_INPUT) continue;
    ok = n->type.device == DEVICE_CPU;
    for (int k = 0; ok && k < n->count; k++) ok = value_of(w, values, n->args[k], &args[k]);
    ok = ok && (n->prim == PRIM_LOOP   ? write_loop(w, n, args, results)
                : n->prim == PRIM_COND ? write_cond(w, n, args, results)
                                       : write_node(w, n, args, &values[i]));
  }
  for (int i = 0; ok && i < body->outputs.count; i++) ok = value_of(w, values, body->outputs.items[i], &outputs[i]);
  mem_free(values);
  return ok;
}

static bool bind_arguments(writer *w, const step *s, value *inputs) {
  for (int i = 1; i < s->input_count; i++) {
    const place *where = s->inputs[i];
    const char *type = dtypes[where->dtype].c_type;
    bool is_contents = shape_size(&where->shape) != 1;
    if (s->control.source->inputs.items[i]->type.device != DEVICE_CPU) return false;
    if (!layout_is_row_major(&where->layout, &where->shape)) return false;
    inputs[i] = is_contents ? (value){.memory = i} : new_variable(w);
    text_format(&w->preamble, "%s *restrict m%d = memory[%d];\n", type, i, i);
    if (is_contents) text_format(&w->preamble, "%s stored%d = 0;\nint64_t stored_at%d = -1;\n", type, i, i);
    if (!is_contents) text_format(&w->preamble, "%s v%d = *m%d;\n", type, inputs[i].variable, i);
  }
  return true;
}

bool scalar_loop_write(text *source, step *s) {
  text turns = {0};
  writer w = {&turns, .loop = mem_new(scalar_loop, 1), .carries = s->result_count, .memories = s->input_count};
  w.versions = mem_new(int, s->input_count);
  value *inputs = mem_new(value, 2 * (size_t)s->input_count);
  bool ok = w.loop && w.versions && inputs && (w.loop->memory = mem_new(void *, s->input_count)) &&
            bind_arguments(&w, s, inputs) &&
            write_turns(&w, s->control.source, "first", "count", inputs, inputs + s->input_count);
  for (int i = 1; ok && i <= w.carries; i++) {
    if (inputs[i].variable) text_format(&turns, "*m%d = v%d;\n", i, inputs[i].variable);
  }
  ok = ok && !failed();
  if (ok) {
    text_add(
        source,
        "int ENTRY(void *const *memory, const uint64_t *numbers, int64_t first, int64_t count, double *culprit) {\n");
    text_format(source, "%s%sreturn 0;\n}\n", w.preamble.chars, turns.chars);
  }
  scalar_loop_free(ok ? s->control.scalar_loop : w.loop);
  if (ok) s->control.scalar_loop = w.loop;
  text_free(&turns);
  text_free(&w.preamble);
  mem_free(w.versions);
  mem_free(inputs);
  return ok;
}

// Most carries are single values, which are not worth a kernel.
static bool take_copy(array *a) {
  array copy = {.dtype = a->dtype, .shape = a->shape, .layout = layout_row_major(&a->shape)};
  if (shape_size(&a->shape) == 1) {
    const void *element = array_host(a);
    void *room = element && (copy.buffer = buffer_new(dtype_size(a->dtype))) ? buffer_host(copy.buffer) : NULL;
    if (!room) {
      array_release(&copy);
      return false;
    }
    memcpy(room, element, dtype_size(a->dtype));
  } else if (!device_duplicate(DEVICE_CPU, &copy, a)) {
    return false;
  }
  array_release(a);
  *a = copy;
  return true;
}

bool scalar_loop_run(const step *s, slot *values, int64_t first, int64_t count) {
  scalar_loop *loop = s->control.scalar_loop;
  for (int i = 1; i < s->input_count; i++) {
    array a = array_in_slot(s->inputs[i], values[i]);
    bool is_carry = i <= s->result_count;
    if (is_carry && buffer_is_shared(a.buffer)) {
      if (!take_copy(&a)) return false;
      values[i] = slot_of(&a);
    }
    if (!(loop->memory[i] = is_carry ? array_host_to_write(&a) : array_host(&a))) return false;
  }
  enum { TURNS_BETWEEN_CHECKS = 4096 };
  stat_add(cpu_calls, 1);
  loop_function run = (loop_function)native_entry(s->code);
  for (const bool *going = loop->memory[1]; first < count && *going;) {
    int64_t stop = count - first > TURNS_BETWEEN_CHECKS ? first + TURNS_BETWEEN_CHECKS : count;
    double culprit;
    int failure = run(loop->memory, loop->numbers, first, stop, &culprit);
    if (failure) return range_check_fail(&loop->checks[failure - 1], culprit);
    if (!interrupt_check()) return false;
    first = stop;
  }
  return true;
}

void scalar_loop_free(scalar_loop *loop) {
  if (!loop) return;
  mem_free(loop->numbers);
  mem_free(loop->checks);
  mem_free(loop->memory);
  mem_free(loop);
}
