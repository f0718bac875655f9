// The op table as data, and the other closed sets that programs and kernels share: reducers and range checks.
#pragma once
#include "base/dtype.h"

typedef enum {
#define OP(name, ...) OP_##name,
#include "ir/ops.def"
#undef OP
  OP_COUNT
} op_code;

// Which dtypes an op computes in. Operands are promoted to one dtype first; the result has it too unless noted.
typedef enum {
  RULE_ANY,    // every dtype
  RULE_NUMBER, // all but bool, which is an error
  RULE_COUNT,  // all but bool, which becomes int8
  RULE_FLOAT,  // floats; the rest become the default float
  RULE_TEST,   // every dtype; the result is bool
  RULE_LOGIC,  // bool; the rest become bool
  RULE_BITS,   // integers and bool; floats are an error
  RULE_SHIFT,  // integers; bool becomes int8
  RULE_SELECT, // operand a is bool, while b, c and the result share any dtype
} op_rule;

typedef struct {
  const char *name;
  int arity;
  op_rule rule;
  const char *float_formula, *integer_formula, *derivative, *summary;
} op_info;
extern const op_info ops[OP_COUNT];

// OP_COUNT when there is none of that name.
op_code op_find(const char *name, size_t length);
static inline const char *op_formula(op_code op, dtype t) {
  return is_float(t) ? ops[op].float_formula : ops[op].integer_formula;
}
static inline dtype op_result(op_code op, dtype t) { return ops[op].rule == RULE_TEST ? VG_BOOL : t; }
// What an op costs, roughly, where an addition costs 1.
enum { COST_OF_A_DIVISION = 8, COST_OF_A_FUNCTION = 100 };
int op_cost(op_code op);

// How many values become one, in reductions, running totals and updates. Results keep the dtype, except that the two
// ARG reducers give the int64 position, from 0, of the first best value. NaN wins every MAX and MIN.
// Float sums are as good as exact: float32 accumulates in float64 or as a compensated pair, float64 as a pair.
// Bools only meet MAX, MIN and the ARG reducers. LAST is for updates alone, and ARG for reductions alone.
// QUICK_SUM is a float sum that is neither widened nor compensated, as in a matrix product. It is for reductions on the
// CPU that are about to run, so no transform meets it.
typedef enum {
  REDUCE_SUM,
  REDUCE_PROD,
  REDUCE_MAX,
  REDUCE_MIN,
  REDUCE_ARGMAX,
  REDUCE_ARGMIN,
  REDUCE_QUICK_SUM,
  REDUCE_LAST
} reducer;
extern const char *const reducer_names[];
static inline bool reducer_finds_position(reducer r) { return r == REDUCE_ARGMAX || r == REDUCE_ARGMIN; }
// What a reducer of this dtype starts from.
scalar reducer_identity(reducer how, dtype t);
// The op that combines two values as SUM, PROD, MAX or MIN does.
static inline op_code reducer_op(reducer r) { return (op_code[]){OP_add, OP_multiply, OP_maximum, OP_minimum}[r]; }

typedef enum {
  CHECK_POSITION,
  CHECK_WINDOW,
  CHECK_CLASS, // in a user's kernel, `axis` is the line
  CHECK_FITS,
  CHECK_EXPONENT,
  CHECK_STEPS,
  CHECK_PARAMETER,
  CHECK_NOT_NIL,
  CHECK_RANGE_START,
  CHECK_RANGE_END, // `axis` is 0 for its start, and 1 for its end
  CHECK_LENGTHS,
  CHECK_NOT_EMPTY, // `axis` is the reducer
  CHECK_MATRIX,    // a GPU's own: see gl/linalg.c
} check_purpose;

// Turns a run-time value x of any dtype into an integer that is known to be in range:
//   v = x < 0 ? x + wrap : x;   x must be whole, and low <= v <= high;   the result is v - origin.
// A bad value yields low - origin, so that the kernel stays in bounds, and the launch fails. low <= high always.
typedef struct {
  int64_t wrap, low, high, origin;
  int64_t purpose, axis; // for the message
  const char *complaint; // likewise, of a CHECK_PARAMETER
  const char *op, *line; // likewise, where it was traced: see ir/lines.h. Each of the three may be NULL
} range_check;

// Sets the error for a value that failed, and returns false.
bool range_check_fail(const range_check *check, double value);
// Adds to the error that has just been set where its work was traced, and returns false.
bool blame_origin(const char *op, const char *line);
