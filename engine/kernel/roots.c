#include "kernel/roots.h"

#include <string.h>

enum { MOST_ROOTS = 3 }; // each factor adds its error
enum { LONGEST = 96, MOST_FOR_A_QUOTIENT = 5 };

static bool is_op(const instruction *i, op_code op) { return i->code == K_APPLY && i->op == op; }

// The value whose root is a factor of `n`, or -1.
static int find_radicand(const instruction *code, int n, int depth) {
  const instruction *i = &code[n];
  if (is_op(i, OP_sqrt)) return i->args[0];
  if (depth == 0 || !is_op(i, OP_multiply)) return -1;
  int found = find_radicand(code, i->args[0], depth - 1);
  return found >= 0 ? found : find_radicand(code, i->args[1], depth - 1);
}

// How many times that root is a factor of `n`. It is more than MOST_ROOTS if `n` has any other factor.
static int count_roots(const instruction *code, int n, int radicand, int depth) {
  const instruction *i = &code[n];
  if (n == radicand) return 2;
  if (is_op(i, OP_sqrt) && i->args[0] == radicand) return 1;
  if (depth == 0 || !(is_op(i, OP_multiply) || is_op(i, OP_square))) return MOST_ROOTS + 1;
  int other = i->args[i->op == OP_multiply];
  return count_roots(code, i->args[0], radicand, depth - 1) + count_roots(code, other, radicand, depth - 1);
}

static instruction applied(const instruction *like, op_code op, int x, int y) {
  return (instruction){K_APPLY, op, like->dtype, like->per_row, .args = {(uint16_t)x, (uint16_t)y}};
}

typedef struct {
  instruction *code;
  int length;
} listing;

// Reuses equal arithmetic, but not across either end of a loop.
static int append(listing *l, instruction i) {
  for (int n = l->length - 1; i.code == K_APPLY && n >= 0 && l->code[n].code < K_LOOP; n--) {
    if (memcmp(&l->code[n], &i, sizeof i) == 0) return n;
  }
  l->code[l->length] = i;
  return l->length++;
}

// Returns the number of `i`, or of what takes its place.
static int append_rewritten(listing *l, instruction i) {
  bool is_quotient = is_op(&i, OP_divide) || is_op(&i, OP_reciprocal);
  int divisor = i.args[i.op == OP_divide];
  int radicand = is_quotient ? find_radicand(l->code, divisor, MOST_ROOTS - 1) : -1;
  int roots = radicand < 0 ? 0 : count_roots(l->code, divisor, radicand, MOST_ROOTS - 1);
  if (roots != 1 && roots != MOST_ROOTS) return append(l, i);
  int inverse = append(l, applied(&i, OP_rsqrt, radicand, 0));
  if (roots == MOST_ROOTS) {
    const uint16_t *factors = l->code[divisor].args;
    bool loses_sign = factors[0] == radicand || factors[1] == radicand; // -0 times its root is 0
    int third = loses_sign ? append(l, applied(&i, OP_absolute, inverse, 0)) : inverse;
    inverse = append(l, applied(&i, OP_multiply, append(l, applied(&i, OP_square, inverse, 0)), third));
  }
  return i.op == OP_divide ? append(l, applied(&i, OP_multiply, i.args[0], inverse)) : inverse;
}

static instruction renumbered(instruction i, const uint16_t *numbers) {
  for (int a = 0; a < instruction_arity(&i); a++) i.args[a] = numbers[i.args[a]];
  return i;
}

// Returns the new length.
static int drop_unused_arithmetic(instruction *code, int length) {
  bool is_used[LONGEST * MOST_FOR_A_QUOTIENT] = {0};
  uint16_t numbers[LONGEST * MOST_FOR_A_QUOTIENT], kept = 0;
  for (int n = length - 1; n >= 0; n--) {
    is_used[n] |= code[n].code != K_APPLY;
    for (int a = 0; is_used[n] && a < instruction_arity(&code[n]); a++) is_used[code[n].args[a]] = true;
  }
  for (int n = 0; n < length; n++) {
    if (!is_used[n]) continue;
    code[kept] = renumbered(code[n], numbers);
    numbers[n] = kept++;
  }
  return kept;
}

const instruction *with_inverse_roots(arena *memory, const instruction *code, int *length) {
  bool has_root = false;
  for (int n = 0; n < *length; n++) has_root |= is_op(&code[n], OP_sqrt);
  if (!has_root || *length > LONGEST) return code;
  listing l = {arena_new(memory, instruction, *length * MOST_FOR_A_QUOTIENT), 0};
  if (!l.code) return NULL;
  uint16_t numbers[LONGEST];
  for (int n = 0; n < *length; n++) numbers[n] = (uint16_t)append_rewritten(&l, renumbered(code[n], numbers));
  *length = drop_unused_arithmetic(l.code, l.length);
  return l.code;
}
