#include "ir/op.h"

#include "base/error.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

const op_info ops[OP_COUNT] = {
#define OP(name, arity, rule, floats, integers, derivative, summary)                                                   \
  {#name, arity, RULE_##rule, #floats, #integers, derivative, summary},
#include "ir/ops.def"
#undef OP
};

const char *const reducer_names[] = {"sum", "prod", "max", "min", "argmax", "argmin", "quick_sum", "set"};

scalar reducer_identity(reducer how, dtype t) {
  if (how <= REDUCE_PROD || how == REDUCE_QUICK_SUM) return scalar_from_double(t, how == REDUCE_PROD);
  bool lowest = how == REDUCE_MAX || how == REDUCE_ARGMAX;
  if (is_float(t)) return scalar_from_double(t, lowest ? -INFINITY : INFINITY);
  return scalar_from_int(t, lowest ? dtype_lowest(t) : (int64_t)dtype_highest(t));
}

op_code op_find(const char *name, size_t length) {
  int op = 0;
  while (op < OP_COUNT && (strncmp(ops[op].name, name, length) != 0 || ops[op].name[length])) op++;
  return op;
}

static bool explain(const range_check *check, double value) {
  number_text shown = show_number(value);
  const char *x = shown.chars;
  int64_t axis = check->axis + 1, size = check->wrap - 1;
  if (check->purpose == CHECK_EXPONENT) return refuse("an integer cannot be raised to the negative power %s", x);
  if (check->purpose == CHECK_STEPS) return refuse("the loop was still going after max_steps steps");
  if (check->purpose == CHECK_PARAMETER)
    return refuse("%s", check->complaint ? check->complaint : "a parameter is out of range");
  if (check->purpose == CHECK_NOT_NIL) {
    return refuse("a kernel used or returned nil or false where it needs a number, "
                  "or wrote outside one of its tables, at line %" PRId64,
                  check->axis);
  }
  if (check->purpose == CHECK_RANGE_START)
    return fail(VG_OUT_OF_RANGE, "a range cannot start at 0: positions start at 1");
  if (check->purpose == CHECK_RANGE_END) {
    return refuse("the range's %s %s is not a whole number", check->axis ? "end" : "start", x);
  }
  if (check->purpose == CHECK_LENGTHS) {
    return refuse("a run-time length must equal the length that it meets, but they differ by %s", x + (value < 0));
  }
  if (check->purpose == CHECK_NOT_EMPTY) {
    return refuse("there is no %s of no elements (a run-time length is 0)", reducer_names[check->axis]);
  }
  if (check->purpose == CHECK_FITS && value != floor(value)) return refuse("%s is not a whole number", x);
  if (check->purpose == CHECK_FITS) {
    return refuse("the number %s does not fit the integer dtype, which holds %" PRId64 " to %" PRId64, x, check->low,
                  check->high);
  }
  if (check->purpose == CHECK_CLASS && check->axis) {
    const char *format = value != floor(value) ? "is not a whole number from" : "is out of range";
    return fail(VG_OUT_OF_RANGE, "position %s %s 1 to %" PRId64 ", at line %" PRId64, x, format, check->high,
                check->axis);
  }
  if (value != floor(value)) return fail(VG_OUT_OF_RANGE, "position %s is not a whole number", x);
  if (check->purpose == CHECK_CLASS) {
    return fail(VG_OUT_OF_RANGE, "position %s is out of range 1 to %" PRId64, x, check->high);
  }
  if (value == 0) return fail(VG_OUT_OF_RANGE, "position 0 is out of range: positions start at 1");
  return fail(VG_OUT_OF_RANGE, "%s %s is out of range for axis %" PRId64 " of size %" PRId64,
              check->purpose == CHECK_WINDOW ? "the window that starts at" : "position", x, axis, size);
}

bool range_check_fail(const range_check *check, double value) {
  bool is_first = !failed();
  explain(check, value);
  return is_first && blame_origin(check->op, check->line);
}

bool blame_origin(const char *op, const char *line) {
  if (op) error_prefix(op);
  if (line) error_append(" (traced at %s)", line);
  return false;
}

int op_cost(op_code op) {
  switch (op) {
  case OP_divide:
  case OP_reciprocal:
  case OP_sqrt:
  case OP_rsqrt: return COST_OF_A_DIVISION;
  case OP_square:
  case OP_fma:
  case OP_muladd:
  case OP_rint:
  case OP_copysign:
  case OP_leaky_relu: return 1;
  default: return ops[op].rule == RULE_FLOAT || ops[op].rule == RULE_COUNT ? COST_OF_A_FUNCTION : 1;
  }
}
