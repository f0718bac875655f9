#include "kernel/builder.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/settings.h"
#include "kernel/roots.h"

#include <stdlib.h>
#include <string.h>

enum { NONE = -1, LONGEST_LAG = 4, FEWEST_FOR_VECTORS = 16 };

builder *builder_new(void) {
  builder *b = block_alloc(sizeof *b);
  if (b) builder_reset(b);
  return b;
}

void builder_reset(builder *b) {
  b->length = b->depth = b->operand_count = b->check_count = 0;
  b->chains[0].first = NONE;
}

void builder_free(builder *b) { block_free(b, sizeof *b); }

static int too_long(void) {
  refuse("the kernel is too long: the limits are %d operations, %d checks of positions and %d tensors",
         LOOPING_MAX_LENGTH, KERNEL_MAX_LENGTH, KERNEL_MAX_OPERANDS);
  return 0;
}

static void append(builder *b, int depth, int first, int last) {
  *(b->chains[depth].first == NONE ? &b->chains[depth].first : &b->links[b->chains[depth].last].next) = first;
  b->chains[depth].last = last;
}

static int add_at(builder *b, int depth, instruction i) {
  if (b->length == LOOPING_MAX_LENGTH) return too_long();
  b->links[b->length].i = i;
  b->links[b->length].depth = depth;
  b->links[b->length].next = NONE;
  append(b, depth, b->length, b->length);
  return b->length++;
}

int builder_add(builder *b, instruction i) {
  int depth = 0;
  for (int a = 0; b->depth && a < instruction_arity(&i); a++) {
    if (b->links[i.args[a]].depth > depth) depth = b->links[i.args[a]].depth;
  }
  return add_at(b, depth, i);
}

int builder_add_once(builder *b, instruction i) {
  for (int n = 0; n < b->length; n++) {
    if (memcmp(builder_at(b, n), &i, sizeof i) == 0) return n;
  }
  return builder_add(b, i);
}

static bool same_place(const place *a, const place *b) { return a == b || (a && b && a->slot == b->slot); }

int builder_access(builder *b, instruction i, binding bound, const layout *addresses) {
  for (int n = 0; n < b->length && !instruction_arity(&i); n++) {
    i.slot = builder_at(b, n)->slot;
    if (memcmp(builder_at(b, n), &i, sizeof i) != 0) continue;
    const binding *other = &b->bindings[i.slot];
    if (same_place(other->source, bound.source) && other->shift == bound.shift &&
        memcmp(&b->operands[i.slot].layout, addresses, sizeof *addresses) == 0) {
      return n;
    }
  }
  for (int n = 0; n < b->length && i.code == K_GATHER && i.args[TABLE_NUMBER]; n++) {
    const instruction *earlier = builder_at(b, n);
    if (earlier->code != K_GATHER || earlier->args[TABLE_NUMBER] != i.args[TABLE_NUMBER]) continue;
    if (memcmp(&b->operands[earlier->slot].layout, addresses, sizeof *addresses) != 0) continue;
    i.slot = earlier->slot;
    i.op = GATHER_AGAIN;
    return builder_add(b, i);
  }
  if (b->operand_count == KERNEL_MAX_OPERANDS) return too_long();
  i.slot = (uint16_t)b->operand_count++;
  bound.offset = addresses->offset;
  bound.is_store = instruction_writes(&i);
  bound.is_gather = i.code == K_GATHER || i.code == K_SCATTER;
  bound.is_scalar = i.code == K_SCALAR;
  b->bindings[i.slot] = bound;
  b->operands[i.slot] = (operand){.layout = *addresses};
  return builder_add(b, i);
}

int builder_load(builder *b, binding bound, const layout *addresses, bool per_row) {
  const place *source = bound.source;
  bool is_scalar = source->device == DEVICE_CPU;
  for (int d = 0; d < MAX_DIMS; d++) is_scalar &= addresses->strides[d] == 0;
  instruction i = {.code = is_scalar ? K_SCALAR : K_LOAD, .dtype = source->dtype, .per_row = per_row && !is_scalar};
  return builder_access(b, i, bound, addresses);
}

int builder_check(builder *b, instruction i, const range_check *check) {
  if (b->check_count == KERNEL_MAX_LENGTH) return too_long();
  b->checks[b->check_count] = *check;
  i.code = K_CHECK;
  i.slot = (uint16_t)b->check_count++;
  return builder_add(b, i);
}

int builder_variable(builder *b, int initial) {
  instruction i = {K_VARIABLE, .dtype = builder_at(b, initial)->dtype, .args = {(uint16_t)initial}};
  return add_at(b, b->depth, i);
}

static instruction loop_within(const instruction *bound) {
  if (bound->dtype != VG_INT64) return (instruction){.code = K_LOOP};
  if (bound->code == K_SCALAR) return (instruction){K_LOOP, LOOP_BOUND_IS_SCALAR, .slot = bound->slot};
  if (bound->code != K_LITERAL || literal_value(bound).bits > UINT16_MAX) return (instruction){.code = K_LOOP};
  return (instruction){K_LOOP, LOOP_BOUND_IS_SLOT, .slot = (uint16_t)literal_value(bound).bits};
}

void builder_open_loop(builder *b, int count, const int *variables, int most_turns) {
  instruction loop = loop_within(builder_at(b, most_turns));
  loop.args[0] = (uint16_t)variables[0];
  b->chains[++b->depth].first = NONE;
  for (int k = 0; k < count; k++) b->links[variables[k]].depth = b->depth;
  add_at(b, b->depth, loop);
}

void builder_close_loop(builder *b, int count, const int *variables, int *next_values) {
  for (int k = 0; k < count; k++) { // a variable must be read before any is assigned
    bool is_other_variable = next_values[k] != variables[k] && builder_at(b, next_values[k])->code == K_VARIABLE;
    if (is_other_variable) next_values[k] = builder_variable(b, next_values[k]);
  }
  for (int k = 0; k < count; k++) {
    instruction assign = {K_ASSIGN, .dtype = builder_at(b, next_values[k])->dtype,
                          .args = {(uint16_t)next_values[k], (uint16_t)variables[k]}};
    if (next_values[k] != variables[k]) add_at(b, b->depth, assign);
  }
  add_at(b, b->depth, (instruction){.code = K_REPEAT});
  if (failed()) return;
  append(b, b->depth - 1, b->chains[b->depth].first, b->chains[b->depth].last);
  b->depth--;
  for (int k = 0; k < count; k++) b->links[variables[k]].depth = b->depth;
}

static const instruction *in_order(const builder *b, arena *memory) {
  instruction *code = arena_new(memory, instruction, b->length);
  uint16_t *numbers = code ? arena_new(memory, uint16_t, b->length) : NULL, count = 0;
  if (!numbers) return NULL;
  for (int n = b->chains[0].first; n != NONE; n = b->links[n].next) {
    instruction i = b->links[n].i;
    for (int a = 0; a < instruction_arity(&i); a++) i.args[a] = numbers[i.args[a]];
    numbers[n] = count;
    code[count++] = i;
  }
  return code;
}

// Generated code reads the parts of a complex number, or a stencil's neighbours, through one pointer.
static void find_leaders(fused *f) {
  size_t strides = (size_t)f->launch.space.ndim * sizeof(int64_t);
  operand *operands = f->launch.operands;
  for (int i = 0; i < f->kernel.operand_count; i++) {
    const binding *own = &f->bindings[i];
    for (int k = 0; k < i && own->source && !own->is_scalar && !own->is_gather && !operands[i].lag; k++) {
      const binding *other = &f->bindings[k];
      if (!same_place(own->source, other->source) || own->source->dtype != other->source->dtype) continue;
      if (own->shift != other->shift || own->is_store != other->is_store || other->is_gather || operands[k].lag)
        continue;
      int64_t lag = own->offset - other->offset;
      if (llabs(lag) > LONGEST_LAG || memcmp(operands[i].layout.strides, operands[k].layout.strides, strides) != 0)
        continue;
      operands[i].leader = k;
      operands[i].lag = lag;
    }
  }
}

fused *builder_finish(const builder *b, arena *memory, const launch *model, uint32_t row_axes) {
  fused *f = failed() ? NULL : arena_new(memory, fused, 1);
  const instruction *code = f ? in_order(b, memory) : NULL;
  int length = b->length;
  if (code && model->fastmath && shape_size(&model->space) >= FEWEST_FOR_VECTORS)
    code = with_inverse_roots(memory, code, &length);
  if (!code) return NULL;
  f->kernel = kernel_describe(code, length);
  f->bindings = arena_copy(memory, b->bindings, (size_t)b->operand_count, sizeof *b->bindings);
  f->launch = *model;
  f->launch.kernel = &f->kernel;
  f->launch.operands = arena_copy(memory, b->operands, (size_t)b->operand_count, sizeof *b->operands);
  range_check *checks = arena_new(memory, range_check, f->kernel.check_count);
  if (failed()) return NULL;
  f->launch.checks = memcpy(checks, b->checks, (size_t)b->check_count * sizeof *checks);
  launch_normalise(&f->launch, f->kernel.form == FORM_MAP ? 0 : row_axes);
  find_leaders(f);
  return f;
}
