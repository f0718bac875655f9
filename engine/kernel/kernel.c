#include "kernel/kernel.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

int instruction_arity(const instruction *i) {
  if (i->code == K_APPLY) return ops[i->op].arity;
  if (i->code == K_ASSIGN || i->code == K_SCATTER) return 2;
  return i->code >= K_GATHER && i->code != K_LITERAL && i->code != K_REPEAT;
}

// The bits take the place of the slot and the arguments.
instruction instruction_literal(dtype t, scalar value) {
  uint64_t bits = value.bits;
  return (instruction){K_LITERAL, .dtype = t, .slot = bits, .args = {bits >> 16, bits >> 32, bits >> 48}};
}

scalar literal_value(const instruction *i) {
  return (scalar){i->slot | (uint64_t)i->args[0] << 16 | (uint64_t)i->args[1] << 32 | (uint64_t)i->args[2] << 48};
}

bool instruction_is_dear(const instruction *i) { return i->code == K_APPLY && op_cost(i->op) == COST_OF_A_FUNCTION; }

static int instruction_cost(const instruction *i) {
  enum { DEAR = 8, DIVISION = 4, LOOKUP = 4 };
  if (i->code == K_SCALAR || i->code == K_LITERAL || (i->per_row && i->code != K_REDUCE)) return 0;
  if (i->code == K_APPLY && op_cost(i->op) == COST_OF_A_DIVISION) return DIVISION;
  return instruction_is_dear(i) ? DEAR : i->code == K_GATHER || i->code == K_SCATTER ? LOOKUP : 1;
}

kernel kernel_describe(const instruction *code, int length) {
  kernel k = {.code = code, .length = length, .hash = hash_bytes(0, code, (size_t)length * sizeof *code)};
  for (int i = 0; i < length; i++) {
    k.operand_count += instruction_owns_operand(&code[i]);
    k.check_count += code[i].code == K_CHECK;
    k.cost += instruction_cost(&code[i]);
    k.reduction_count += code[i].code == K_REDUCE;
    if (code[i].code == K_SPREAD) k.form = FORM_ROWS;
    if (code[i].per_row && k.form == FORM_MAP) k.form = FORM_FOLD;
    k.looping |= code[i].code > K_SCATTER || i >= KERNEL_MAX_LENGTH;
    k.loops |= code[i].code == K_LOOP;
    k.scatters |= code[i].code == K_SCATTER;
  }
  return k;
}

int kernel_matching_end(const kernel *k, int n) {
  for (int depth = 0, direction = k->code[n].code == K_LOOP ? 1 : -1;; n += direction) {
    depth += (k->code[n].code == K_LOOP) - (k->code[n].code == K_REPEAT);
    if (depth == 0) return n;
  }
}

static int64_t axes_size(const shape *s, int first, int end) {
  int64_t size = 1;
  for (int d = first; d < end; d++) size *= s->dims[d];
  return size;
}

int64_t launch_rows(const launch *l) { return axes_size(&l->space, 0, l->kept); }
int64_t launch_row_length(const launch *l) { return axes_size(&l->space, l->kept, l->space.ndim); }

static bool rows_go_in_order(const kernel *k) {
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (i->code != K_REDUCE) continue;
    if (reducer_finds_position(i->op) || (i->op == REDUCE_PROD && is_float(i->dtype))) return true;
  }
  return false;
}

// Whether every operand that moves along both axes moves less along `a` than along `b`.
static bool belongs_inside(const launch *l, int a, int b) {
  bool any = false;
  for (int i = 0; i < l->kernel->operand_count; i++) {
    const int64_t *strides = l->operands[i].layout.strides;
    if (!strides[a] || !strides[b]) continue;
    if (llabs(strides[a]) >= llabs(strides[b])) return false;
    any = true;
  }
  return any;
}

static void sort_axes(const launch *l, int *axes, int count) {
  for (int i = 1; i < count; i++) {
    for (int j = i; j > 0 && belongs_inside(l, axes[j - 1], axes[j]); j--) {
      int outer = axes[j];
      axes[j] = axes[j - 1];
      axes[j - 1] = outer;
    }
  }
}

static bool can_merge(const launch *l, int outer, int inner) {
  if (l->limits[outer] || l->limits[inner]) return false;
  for (int i = 0; i < l->kernel->operand_count; i++) {
    const int64_t *strides = l->operands[i].layout.strides;
    if (strides[outer] != strides[inner] * l->space.dims[inner]) return false;
  }
  return true;
}

void launch_normalise(launch *l, uint32_t row_axes) {
  int axes[MAX_DIMS], count = 0, kept = 0;
  for (uint32_t in_row = 0; in_row < 2; in_row++) {
    kept = count;
    for (int d = 0; d < l->space.ndim; d++) {
      if ((l->space.dims[d] != 1 || l->limits[d]) && (row_axes >> d & 1) == in_row) axes[count++] = d;
    }
  }
  if (!l->kernel->scatters) sort_axes(l, axes, kept);
  if (count - kept > 1 && !rows_go_in_order(l->kernel)) sort_axes(l, axes + kept, count - kept);

  shape merged = {0};
  int innermost[MAX_DIMS]; // of the axes that make up each merged one
  l->kept = 0;
  for (int i = 0; i < count; i++) {
    if (i == 0 || i == kept || !can_merge(l, axes[i - 1], axes[i])) merged.dims[merged.ndim++] = 1;
    merged.dims[merged.ndim - 1] *= l->space.dims[axes[i]];
    innermost[merged.ndim - 1] = axes[i];
    if (i < kept) l->kept = merged.ndim;
  }
  for (int i = 0; i < l->kernel->operand_count; i++) {
    int64_t *strides = l->operands[i].layout.strides, moved[MAX_DIMS];
    for (int d = 0; d < merged.ndim; d++) moved[d] = strides[innermost[d]];
    for (int d = 0; d < merged.ndim; d++) strides[d] = moved[d];
  }
  uint8_t limits[MAX_DIMS] = {0};
  for (int d = 0; d < merged.ndim; d++) limits[d] = l->limits[innermost[d]];
  memcpy(l->limits, limits, sizeof limits);
  l->space = merged;
}

#define EXCHANGE_LAST_TWO(items, last)                                                                                 \
  do {                                                                                                                 \
    __auto_type held = (items)[last];                                                                                  \
    (items)[last] = (items)[(last)-1];                                                                                 \
    (items)[(last)-1] = held;                                                                                          \
  } while (0)

void launch_lengthen_runs(launch *l) {
  enum { SHORT_RUN = 8, LONG_RUN = 64 };
  int last = l->space.ndim - 1;
  if (last <= l->kept || l->space.dims[last] > SHORT_RUN || l->space.dims[last - 1] < LONG_RUN) return;
  if (rows_go_in_order(l->kernel)) return;
  EXCHANGE_LAST_TWO(l->space.dims, last);
  EXCHANGE_LAST_TWO(l->limits, last);
  for (int i = 0; i < l->kernel->operand_count; i++) EXCHANGE_LAST_TWO(l->operands[i].layout.strides, last);
}
