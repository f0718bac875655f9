// Ranges. Whichever way one runs, it lies between a low end, of at least 1, and a high end, of at most the axis's size.
// Traced ends go through the same steps as known ones, in int64, on every run.
#include "array/range.h"

#include "base/error.h"
#include "base/text.h"
#include "ir/build.h"
#include "ir/extent.h"
#include "ir/program.h"

#include <math.h>

bool read_whole_number(double number, const char *what, int64_t *result) {
  const int64_t far = 2 * MAX_ELEMENTS;
  *result = fabs(number) < (double)far ? (int64_t)number : number < 0 ? -far : far;
  return number == (double)*result || number == floor(number) ||
         refuse("%s %s is not a whole number", what, show_number(number).chars);
}

bool read_step(double number, int64_t *step) {
  return read_whole_number(number, "the step", step) && (*step != 0 || refuse("a step cannot be 0"));
}

static node *with_integer(op_code op, node *x, int64_t number) {
  return ir_binary(op, x, ir_integer(VG_INT64, number));
}
static node *plus(node *x, int64_t number) { return number ? with_integer(OP_add, x, number) : x; }

// Lua numbers are float64, even the loops' indices that most ends are made of. If x is made of those and whole
// constants by sums and products, this is the most that it can be, and otherwise infinity. No loop lives to run
// MAX_ELEMENTS turns.
static double bound_as_integer(const node *x, int *budget) {
  scalar known;
  x = node_captured_from(x);
  if (--*budget < 0 || x->type.shape.ndim > 0 || x->type.dtype != VG_FLOAT64) return INFINITY;
  if (node_is_uniform(x, &known)) return known.float64 == floor(known.float64) ? fabs(known.float64) + 1 : INFINITY;
  if (x->prim == PRIM_CAST && x->type.weak && is_signed(x->args[0]->type.dtype)) return MAX_ELEMENTS;
  if (x->prim == PRIM_CAST || (x->prim == PRIM_APPLY && x->op == OP_negative))
    return bound_as_integer(x->args[0], budget);
  if (x->prim != PRIM_APPLY || (x->op != OP_add && x->op != OP_subtract && x->op != OP_multiply)) return INFINITY;
  double first = bound_as_integer(x->args[0], budget), second = bound_as_integer(x->args[1], budget);
  return x->op == OP_multiply ? first * second : first + second;
}

static node *in_integers(node *x) {
  scalar known;
  x = node_captured_from(x);
  if (x->type.dtype != VG_FLOAT64) return ir_cast(x, VG_INT64);
  if (node_is_uniform(x, &known)) return ir_number(VG_INT64, known.float64);
  node *first = in_integers(x->args[0]);
  return x->prim == PRIM_CAST ? first : ir_apply(x->op, first, x->count > 1 ? in_integers(x->args[1]) : NULL, NULL);
}

// Every float beyond 2^53 is whole, and every end beyond it clamps.
static node *traced_end(node *x, bool is_last) {
  const int64_t far = INT64_C(1) << 53;
  int budget = 64;
  dtype t = x->type.dtype;
  if (node_size(x) != 1 || x->extents || t == VG_BOOL || is_complex(t)) {
    return refuse("each end of a range must be one real number");
  }
  if (x->type.weak && bound_as_integer(x, &budget) < 0x1p62) return in_integers(x);
  x = ir_reshape(x, &(shape){0});
  if (!is_inexact(t)) return ir_cast(t == VG_UINT64 ? ir_with_number(OP_minimum, x, (double)far) : x, VG_INT64);
  x = is_half(t) ? ir_cast(x, VG_FLOAT32) : x;
  x = ir_with_number(OP_minimum, ir_with_number(OP_maximum, x, (double)-far), (double)far);
  return ir_check(x, VG_INT64, &(range_check){.low = -far, .high = far, .purpose = CHECK_RANGE_END, .axis = is_last});
}

// An end, counted from the front. Where it is traced, `known` is as far out as it can be.
typedef struct {
  int64_t known;
  node *given, *traced;
} bound;

static bool read_bound(bound *b, range_end end, int64_t size, bool is_last, bool is_low) {
  *b = (bound){.known = is_low ? 1 : size};
  if (end.traced) {
    b->given = traced_end(end.traced, is_last);
    node *is_negative = with_integer(OP_less, b->given, 0);
    node *position = ir_apply(OP_where, is_negative, plus(b->given, size + 1), b->given);
    return (b->traced = with_integer(is_low ? OP_maximum : OP_minimum, position, b->known));
  }
  int64_t position;
  if (!read_whole_number(end.number, is_last ? "the range's end" : "the range's start", &position)) return false;
  if (position < 0) position += size + 1;
  if (is_low ? position > 1 : position < size) b->known = position;
  return true;
}

static node *traced_length(const bound *low, const bound *high, int64_t stride) {
  node *span = !low->traced    ? plus(high->traced, stride - low->known)
               : !high->traced ? ir_binary(OP_subtract, ir_integer(VG_INT64, high->known + stride), low->traced)
                               : ir_binary(OP_subtract, plus(high->traced, stride), low->traced);
  span = with_integer(OP_maximum, span, 0);
  return stride == 1 ? span : with_integer(OP_floor_divide, span, stride);
}

bool resolve_range(axis_range *range, int64_t size, range_end first, range_end last, double given_step) {
  bound start, end;
  int64_t step;
  bool rises = given_step > 0;
  if (!read_bound(&start, first, size, false, rises) || !read_bound(&end, last, size, true, !rises)) return false;
  if (!read_step(given_step, &step)) return false;
  if (!first.traced && first.number == 0) return range_check_fail(&(range_check){.purpose = CHECK_RANGE_START}, 0);
  const bound *low = rises ? &start : &end, *high = rises ? &end : &start;
  int64_t count = low->known > high->known ? 0 : (end.known - start.known) / step + 1;
  *range = (axis_range){count ? start.known - 1 : 0, count, count > 1 ? step : 1, NULL, NULL};
  if (count == 0 || !(start.traced || end.traced)) return true;
  range->length = traced_length(low, high, rises ? step : -step);
  if (start.traced) { // even an empty range starts within the axis
    node *within = with_integer(rises ? OP_minimum : OP_maximum, start.traced, end.known);
    node *shift = plus(within, -start.known);
    range->shift = ir_guarded(shift, with_integer(OP_equal, start.given, 0), CHECK_RANGE_START, 0);
  }
  return !failed();
}
