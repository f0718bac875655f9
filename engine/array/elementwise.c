// Elementwise ops, and their dtype rules.
#include "array/ops.h"

#include "array/at_hand.h"
#include "array/promote.h"
#include "base/error.h"
#include "base/notice.h"
#include "base/settings.h"
#include "ir/complex.h"
#include "ir/program.h"
#include "run/devices.h"

#include <math.h>

// The clamp changes nothing, but shows the static analyser that operand lists are long enough.
static int arity_of(op_code op) { return ops[op].arity <= 1 ? 1 : ops[op].arity == 2 ? 2 : 3; }

// An operand may be a known Lua number in place of a float64, which spares small ops its cast.
static node *emit(op_code op, node *a, node *b, node *c) {
  enum { WORK_OF_A_FUNCTION = 8 };
  int largest = 0, arity = arity_of(op);
  node *args[3] = {a, b, c}, *result = a ? at_hand_apply(op, arity, args) : NULL;
  if (result || failed()) return result;
  for (int i = 0; i < arity; i++) {
    if (args[i] && args[i]->type.weak) args[i] = ir_cast(args[i], VG_FLOAT64);
    if (!args[i]) return NULL;
    if (node_size(args[i]) > node_size(args[largest])) largest = i;
  }
  bool is_function = (ops[op].rule == RULE_FLOAT && op != OP_divide && op != OP_sqrt) || op == OP_power;
  double size = (double)node_size(args[largest]);
  workload load = {args[arity - 1]->type.dtype, size * (is_function ? WORK_OF_A_FUNCTION : 1), 2 * size};
  args[largest] = place_for_work(args[largest], load);
  return ir_apply(op, args[0], args[1], args[2]);
}

static node *binary(op_code op, node *a, node *b) { return b ? emit(op, a, b, NULL) : NULL; }
static node *choose(node *condition, node *a, node *b) { return emit(OP_where, condition, a, b); }

static bool is_comparison(op_code op) { return ops[op].rule == RULE_TEST && arity_of(op) == 2; }

// The comparison that gives the same answer with its operands exchanged.
static op_code mirrored(op_code op) {
  switch (op) {
  case OP_less: return OP_greater;
  case OP_less_equal: return OP_greater_equal;
  case OP_greater: return OP_less;
  case OP_greater_equal: return OP_less_equal;
  default: return op;
  }
}

static bool holds_when_less(op_code op) { return op == OP_less || op == OP_less_equal || op == OP_not_equal; }

// An answer that is the same for every element of an integer tensor.
static node *foregone(node *x, bool answer) { return binary(answer ? OP_equal : OP_not_equal, x, x); }

static node *compare_with_known(op_code op, node *x, double number) {
  dtype t = x->type.dtype;
  if (isnan(number) || (number != floor(number) && (op == OP_equal || op == OP_not_equal))) {
    return foregone(x, op == OP_not_equal);
  }
  number = op == OP_less || op == OP_greater_equal ? ceil(number) : floor(number);
  if (number >= (double)dtype_highest(t) + 1) return foregone(x, holds_when_less(op));
  if (number < (double)dtype_lowest(t)) return foregone(x, holds_when_less(mirrored(op)));
  return binary(op, x, ir_number(t, number));
}

// Integers against a Lua number, exactly. Where a 64-bit integer rounds to the number, they are compared as integers.
static node *compare_with_number(op_code op, node *x, node *number) {
  scalar known;
  if (node_is_uniform(number, &known)) return compare_with_known(op, x, known.float64);
  dtype t = x->type.dtype;
  node *real = ir_cast(number, VG_FLOAT64), *rounded = ir_cast(x, VG_FLOAT64);
  if (dtype_size(t) < 8) return binary(op, rounded, real);
  rounded = ir_with_number(OP_minimum, rounded, nextafter((double)dtype_highest(t), 0));
  return choose(binary(OP_equal, rounded, real), binary(op, x, ir_cast(real, t)), binary(op, rounded, real));
}

static node *compare_signed_with_uint64(op_code op, node *x, node *y) {
  node *negative = ir_with_number(OP_less, x, 0);
  return choose(negative, ir_number(VG_BOOL, holds_when_less(op)), binary(op, ir_cast(x, VG_UINT64), y));
}

// Comparisons that promotion alone would get wrong. Returns false for the rest.
static bool compare_exactly(op_code op, node *a, node *b, node **result) {
  for (int turn = 0; turn < 2; turn++) {
    bool with_number = b->type.weak && !is_inexact(a->type.dtype);
    if (with_number || (is_signed(a->type.dtype) && b->type.dtype == VG_UINT64)) {
      *result = (with_number ? compare_with_number : compare_signed_with_uint64)(op, a, b);
      return true;
    }
    node *first = a;
    a = b;
    b = first;
    op = mirrored(op);
  }
  return false;
}

static bool working_dtype(op_code op, dtype *t) {
  op_rule rule = ops[op].rule;
  if (rule == RULE_LOGIC) *t = VG_BOOL;
  if (rule == RULE_FLOAT && !is_inexact(*t)) *t = settings.default_float;
  if ((rule == RULE_COUNT || rule == RULE_SHIFT) && *t == VG_BOOL) *t = VG_INT8;
  if (rule == RULE_NUMBER && *t == VG_BOOL)
    return refuse("bool operands are not numbers here: cast them, or use a logical op");
  if ((rule == RULE_BITS || rule == RULE_SHIFT) && is_inexact(*t)) {
    return refuse("needs integers or bools, but the operands make %s", dtype_name(*t));
  }
  if (is_complex(*t) && !complex_can_apply(op)) {
    return refuse("is not defined for complex numbers, and the operands make %s", dtype_name(*t));
  }
  return true;
}

static node *by_squaring(node *base, int exponent) {
  if (!base || exponent == 1) return base;
  node *even = by_squaring(emit(OP_square, base, NULL, NULL), exponent / 2);
  return exponent % 2 ? binary(OP_multiply, even, base) : even;
}

// As in NumPy, 2, 0.5 and -1 name ops of their own, and whole powers of complex numbers are products, so that 1i ^ 6
// is exactly -1. The other small powers of floats stay whole until they are differentiated: see ir/power.h.
static node *power(node *base, node *exponent, const node *as_given) {
  scalar known;
  if (!base || !exponent) return NULL;
  dtype t = base->type.dtype;
  double n = as_given->type.weak && node_is_uniform(as_given, &known) ? known.float64 : NAN;
  if (is_complex(t) && n == floor(n) && n != 0 && fabs(n) < 100) {
    node *raised = by_squaring(base, (int)fabs(n));
    return n > 0 ? raised : emit(OP_reciprocal, raised, NULL, NULL);
  }
  if (n == 2 || (!is_inexact(t) && (n == 3 || n == 4))) return by_squaring(base, (int)n);
  if (n == 0.5) return emit(OP_sqrt, base, NULL, NULL);
  if (n == -1 && is_inexact(t)) return emit(OP_reciprocal, base, NULL, NULL);
  if (is_signed(t) && !(n >= 0)) {
    range_check not_negative = {.high = (int64_t)dtype_highest(t), .purpose = CHECK_EXPONENT};
    exponent = ir_cast(ir_check(exponent, t == VG_INT64 ? t : VG_INT32, &not_negative), t);
  }
  return binary(OP_power, base, exponent);
}

// What is known, before it runs, of an op on traced Lua numbers.
static weakness result_weakness(op_code op, int count, node *const *numbers) {
  if (op == OP_floor || op == OP_ceil || op == OP_trunc || op == OP_rint) return WEAK_WHOLE;
  if (ops[op].rule == RULE_FLOAT || op == OP_reciprocal) return WEAK_REAL;
  scalar exponent;
  if (op == OP_power && !(node_is_uniform(numbers[1], &exponent) && exponent.float64 >= 0)) return WEAK_REAL;
  for (int i = 0; i < count; i++) {
    if (numbers[i]->type.weak == WEAK_REAL) return WEAK_REAL;
  }
  return WEAK_WHOLE;
}

static node *as_number(node *x, weakness weak) {
  scalar known;
  if (!x || x->type.dtype == VG_BOOL || x->type.shape.ndim > 0) return x;
  return node_is_uniform(x, &known) ? ir_weak(scalar_to_double(x->type.dtype, known)) : ir_weaken(x, weak);
}

node *array_apply(op_code op, node *const operands[3]) {
  int first = ops[op].rule == RULE_SELECT, count = arity_of(op) - first;
  bool numbers = !first || (operands[0] && operands[0]->type.shape.ndim == 0);
  for (int i = 0; i < arity_of(op); i++) {
    if (!operands[i]) return NULL;
    numbers &= i < first || operands[i]->type.weak;
  }
  node *args[3] = {first ? array_cast(operands[0], VG_BOOL) : NULL}, *result;
  if (is_comparison(op) && compare_exactly(op, operands[0], operands[1], &result)) return result;

  dtype t = common_dtype(count, operands + first);
  if (numbers) t = ops[op].rule == RULE_BITS || ops[op].rule == RULE_SHIFT ? VG_INT64 : VG_FLOAT64;
  if (!working_dtype(op, &t)) return NULL;
  if (op == OP_bitwise_invert && t == VG_BOOL) op = OP_logical_not;
  for (int i = first; i < arity_of(op); i++) {
    node *x = args[i] = operands[i];
    if (t == VG_FLOAT64 && x->type.weak && x->prim == PRIM_CONST) continue;
    args[i] = ops[op].rule == RULE_LOGIC ? array_cast(x, t) : convert_operand(x, t);
    if (!args[i]) return NULL;
  }
  if (is_complex(t) && op == OP_absolute) return ir_part(emit(op, args[0], NULL, NULL), PART_REAL);
  result = op == OP_power && !numbers ? power(args[0], args[1], operands[1]) : emit(op, args[0], args[1], args[2]);
  return numbers ? as_number(result, result_weakness(op, count, operands + first)) : result;
}

node *array_complex(node *real, node *imaginary) {
  if (!real || !imaginary) return NULL;
  dtype t = common_dtype(2, (node *[]){real, imaginary});
  if (is_complex(t)) return refuse("the parts must be real, but they make %s", dtype_name(t));
  t = part_dtype(complex_dtype(is_inexact(t) ? t : settings.default_float));
  real = ir_cast(real, t);
  return ir_complex(real, ir_cast(imaginary, t));
}

node *array_cast(node *x, dtype t) {
  static atomic_bool warned;
  scalar known;
  if (x && is_complex(x->type.dtype) && !is_complex(t) && t != VG_BOOL) {
    warn_once(&warned, "a cast from %s to %s drops the imaginary part: vg.real does that without a warning",
              dtype_name(x->type.dtype), dtype_name(t));
  }
  if (x && t == VG_BOOL && x->type.weak && node_is_uniform(x, &known)) return ir_number(t, known.float64);
  return ir_cast(x, t);
}
