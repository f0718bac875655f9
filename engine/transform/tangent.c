#include "transform/tangent.h"

#include "ir/expand.h"
#include "ir/power.h"
#include "ir/routine.h"
#include "transform/map.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

node *tangent_sum(node *a, node *b) { return a && b ? ir_binary(OP_add, a, b) : a ? a : b; }
node *tangent_or_zeros(node *tangent, const value_type *type) { return tangent ? tangent : ir_zeros(type); }

static node *times(node *a, node *b) { return ir_binary(OP_multiply, a, b); }
static node *choose(node *condition, node *a, node *b) { return ir_apply(OP_where, condition, a, b); }

// Reads a term of the op table's derivative column, making nodes as it goes.
typedef struct {
  const char *at;
  node *const *operands;
  node *y, *d;
} formula;

static bool accept(formula *f, char symbol) {
  while (*f->at == ' ') f->at++;
  return *f->at == symbol && *f->at++;
}

// strtod would read the point by the locale.
static node *read_number(formula *f) {
  int64_t digits = 0;
  long double scale = 1;
  for (bool past_point = false; isdigit(*f->at) || *f->at == '.'; f->at++) {
    if (*f->at != '.') digits = digits * 10 + (*f->at - '0');
    if (past_point) scale *= 10;
    past_point |= *f->at == '.';
  }
  return ir_number(f->y->type.dtype, (double)(digits / scale));
}

static node *read_sum(formula *f);

static node *read_factor(formula *f) {
  if (accept(f, '-')) return ir_unary(OP_negative, read_factor(f));
  if (isdigit(*f->at)) return read_number(f);
  const char *name = f->at;
  while (isalnum(*f->at) || *f->at == '_') f->at++;
  size_t length = (size_t)(f->at - name);
  if (length == 1) return *name == 'y' ? f->y : *name == 'd' ? f->d : f->operands[*name - 'a'];
  node *args[3] = {0};
  for (int i = 0; i < 3 && accept(f, i ? ',' : '('); i++) args[i] = read_sum(f);
  op_code op = op_find(name, length);
  if (!accept(f, ')') || (length && op == OP_COUNT))
    return refuse("internal error: cannot read a derivative at '%s'", name);
  return length ? ir_apply(op, args[0], args[1], args[2]) : args[0];
}

static node *read_product(formula *f) {
  node *value = read_factor(f);
  for (bool divides; (divides = accept(f, '/')) || accept(f, '*');) {
    value = ir_binary(divides ? OP_divide : OP_multiply, value, read_factor(f));
  }
  return value;
}

static node *read_sum(formula *f) {
  node *value = read_product(f);
  for (bool subtracts; (subtracts = accept(f, '-')) || accept(f, '+');) {
    value = ir_binary(subtracts ? OP_subtract : OP_add, value, read_product(f));
  }
  return value;
}

// The part of d that points away from the origin, where it is taken to be 0.
static node *magnitude_tangent(node *z, node *size, node *d) {
  node *divisor = choose(ir_with_number(OP_equal, size, 0), ir_number(z->type.dtype, 1), size);
  node *outward = times(d, ir_conjugate(ir_binary(OP_divide, z, divisor)));
  return ir_cast(ir_part(outward, PART_REAL), z->type.dtype);
}

// In a kernel, a value that a branch made constant still has a tangent, which is 0 only at run time.
static bool may_be_steep(op_code op) {
  static const bool is_steep[OP_COUNT] = {
      [OP_sqrt] = true,  [OP_rsqrt] = true, [OP_cbrt] = true,   [OP_power] = true,  [OP_log] = true,
      [OP_log2] = true,  [OP_log10] = true, [OP_log1p] = true,  [OP_asin] = true,   [OP_acos] = true,
      [OP_acosh] = true, [OP_atanh] = true, [OP_tgamma] = true, [OP_lgamma] = true, [OP_digamma] = true};
  return is_steep[op] && trace_current() && trace_current()->strong_zeros;
}

static node *zero_if_still(node *term, node *d) {
  node *is_spurious = ir_binary(OP_logical_and, ir_with_number(OP_equal, d, 0), ir_unary(OP_isnan, term));
  return choose(is_spurious, d, term);
}

// The table's formula, with the new exponent worked out here so that it is known too.
static node *known_power_tangent(node *x, double exponent, node *d) {
  node *lower = ir_with_number(OP_power, x, exponent - 1);
  node *term = times(d, ir_with_number(OP_multiply, lower, exponent));
  return may_be_steep(OP_power) ? zero_if_still(term, d) : term;
}

static node *apply_tangent(op_code op, node *y, node *const *args, node *const *tangents) {
  if (op == OP_absolute && is_complex(y->type.dtype)) return magnitude_tangent(args[0], y, tangents[0]);
  double exponent;
  if (op == OP_power && !tangents[1] && exponent_is_known(args[1], &exponent)) {
    return exponent == 0 || !tangents[0] ? NULL : known_power_tangent(args[0], exponent, tangents[0]);
  }
  node *total = NULL;
  const char *term = ops[op].derivative;
  for (int i = 0; term && i < ops[op].arity; i++) {
    node *part = tangents[i] && *term && *term != ';' ? read_sum(&(formula){term, args, y, tangents[i]}) : NULL;
    total = tangent_sum(total, part && may_be_steep(op) ? zero_if_still(part, tangents[i]) : part);
    term = strchr(term, ';');
    term += term != NULL;
  }
  return total;
}

// x, moved `by` places along an axis, with `fill` coming in.
static node *shifted(node *x, int axis, int64_t by, double fill) {
  if (!x) return NULL;
  const value_type *type = &x->type;
  selection from = selection_whole(&type->shape);
  from.shape.dims[axis] -= by < 0 ? -by : by;
  selection to = from;
  (by < 0 ? &from : &to)->layout.offset = (by < 0 ? -by : by) * from.layout.strides[axis];
  return ir_update(ir_full(ir_number(type->dtype, fill), &type->shape, type->device), &to, ir_gather(x, &from),
                   REDUCE_LAST);
}

// Doubles the reach of the running value at each step. With no division, zeros need no care, at any order.
static node *running_tangent(node *x, node *d, int axis, reducer how) {
  for (int64_t reach = 1; x && reach < x->type.shape.dims[axis]; reach *= 2) {
    node *before = shifted(x, axis, reach, how == REDUCE_PROD ? 1 : how == REDUCE_MAX ? -INFINITY : INFINITY);
    node *operands[3] = {x, before}, *tangents[3] = {d, shifted(d, axis, reach, 0)};
    x = ir_binary(reducer_op(how), x, before);
    d = x && tangents[1] ? apply_tangent(reducer_op(how), x, operands, tangents) : NULL;
  }
  return d;
}

// For each element, the product of all the others along the reduced axes.
static node *product_of_others(node *x, uint32_t axes) {
  int ndim = x->type.shape.ndim, order[MAX_DIMS], back[MAX_DIMS], count = 0;
  shape rows = {2, {1, 1}};
  for (uint32_t reduced = 0; reduced < 2; reduced++) {
    for (int d = 0; d < ndim; d++) {
      if ((axes >> d & 1) != reduced) continue;
      rows.dims[reduced] *= x->type.shape.dims[d];
      back[d] = count;
      order[count++] = d;
    }
  }
  node *sorted = ir_permute(x, order), *flat = ir_reshape(sorted, &rows);
  const int64_t last[] = {0, rows.dims[1] - 1}, backwards[] = {1, -1};
  node *from_left = ir_cumulate(flat, 1, REDUCE_PROD);
  node *from_right =
      ir_slice(ir_cumulate(ir_slice(flat, &rows, last, backwards), 1, REDUCE_PROD), &rows, last, backwards);
  node *others = times(shifted(from_left, 1, 1, 1), shifted(from_right, 1, -1, 1));
  return others ? ir_permute(ir_reshape(others, &sorted->type.shape), back) : NULL;
}

static node *reduce_tangent(const node *n, node *y, node *x, node *d) {
  if (n->op == REDUCE_SUM) return ir_reduce(d, n->axes, REDUCE_SUM);
  if (n->op == REDUCE_PROD) return ir_reduce(times(d, product_of_others(x, n->axes)), n->axes, REDUCE_SUM);
  node *is_best = ir_cast(ir_binary(OP_equal, x, y), y->type.dtype); // ties share it equally
  return ir_binary(OP_divide, ir_reduce(times(d, is_best), n->axes, REDUCE_SUM),
                   ir_reduce(is_best, n->axes, REDUCE_SUM));
}

// For each element of a window, `first` combined with all the values that share its address.
static node *combined_by_address(const node *y, const selection *part, double first, node *values, reducer how) {
  if (!part->repeats) return values;
  node *room = ir_update(ir_empty(&y->type), part, ir_number(y->type.dtype, first), REDUCE_LAST);
  return ir_gather(ir_update(room, part, values, how), part);
}

// How much an update's result depends on the old value at each address of the window, and on each new value.
typedef struct {
  node *old, *new;
} weights;

static weights best_weights(node *y, const selection *part, node *old, node *values) {
  node *best = ir_gather(y, part);
  node *old_is_best = ir_cast(ir_binary(OP_equal, old, best), y->type.dtype);
  node *new_is_best = ir_cast(ir_binary(OP_equal, values, best), y->type.dtype);
  node *ties = ir_binary(OP_add, old_is_best, combined_by_address(y, part, 0, new_is_best, REDUCE_SUM));
  return (weights){ir_binary(OP_divide, old_is_best, ties), ir_binary(OP_divide, new_is_best, ties)};
}

// For each value, the product of the others at its address, found without dividing by zero. A lone zero among them
// is multiplied back in, for the sake of second derivatives.
static node *product_of_others_by_address(const node *y, const selection *part, node *values) {
  node *zero = ir_number(y->type.dtype, 0), *one = ir_number(y->type.dtype, 1);
  node *is_zero = ir_binary(OP_equal, values, zero);
  node *factor = choose(is_zero, one, values), *own_zero = choose(is_zero, values, zero);
  node *own_count = ir_cast(is_zero, y->type.dtype);
  node *factors = ir_binary(OP_divide, combined_by_address(y, part, 1, factor, REDUCE_PROD), factor);
  node *count = ir_binary(OP_subtract, combined_by_address(y, part, 0, own_count, REDUCE_SUM), own_count);
  node *zeros = ir_binary(OP_subtract, combined_by_address(y, part, 0, own_zero, REDUCE_SUM), own_zero);
  node *lone_zero = choose(ir_binary(OP_equal, count, one), zeros, zero);
  return times(factors, choose(ir_binary(OP_equal, count, zero), one, lone_zero));
}

static weights product_weights(const node *y, const selection *part, node *old, node *values) {
  return (weights){combined_by_address(y, part, 1, values, REDUCE_PROD),
                   part->repeats ? times(old, product_of_others_by_address(y, part, values)) : old};
}

// It touches only the window, and reads that before the update does, so that a loop of these runs in place.
static dual weighted_update(const node *n, const selection *part, node *const *args, node *dx, node *dv) {
  node *old = ir_gather(args[0], part), *y = node_like(n, args);
  if (!y) return (dual){0};
  weights by = n->op == REDUCE_PROD ? product_weights(y, part, old, args[1]) : best_weights(y, part, old, args[1]);
  node *total = dx ? ir_update(dx, part, times(ir_gather(dx, part), by.old), REDUCE_LAST) : ir_zeros(&y->type);
  return (dual){y, dv ? ir_update(total, part, times(dv, by.new), REDUCE_SUM) : total};
}

static dual update_dual(const node *n, node *const *args, node *dx, node *dv) {
  selection part = selection_of(n);
  if (part.offsets) part.offsets = args[2];
  if (n->op != REDUCE_SUM && n->op != REDUCE_LAST) return weighted_update(n, &part, args, dx, dv);
  node *y = node_like(n, args);
  if (!y || (n->op == REDUCE_SUM && !dv)) return (dual){y, dx};
  return (dual){y, ir_update(tangent_or_zeros(dx, &y->type), &part, dv ? dv : ir_number(y->type.dtype, 0), n->op)};
}

static node *tangent_of(const node *n, node *y, node *const *args, node *const *tangents) {
  if (n->prim == PRIM_STOP && n->round_trip) {
    return refuse("cannot differentiate through a write to a bitcast view of a Ref");
  }
  node *d = tangents[0];
  switch (n->prim) {
  case PRIM_STOP:
  case PRIM_PRINT: return NULL;
  case PRIM_BITCAST: return bitcast_keeps_numbers(n) ? node_like(n, &d) : NULL;
  case PRIM_COMPLEX:
    return node_like(n, (node *[]){tangent_or_zeros(d, &args[0]->type), tangent_or_zeros(tangents[1], &args[1]->type)});
  case PRIM_APPLY: return apply_tangent(n->op, y, args, tangents);
  case PRIM_REDUCE: return reduce_tangent(n, y, args[0], d);
  case PRIM_CUMULATE: return n->op == REDUCE_SUM ? node_like(n, &d) : running_tangent(args[0], d, n->axis, n->op);
  case PRIM_MATMUL: return tangent_sum(ir_matmul(d, args[1]), ir_matmul(args[0], tangents[1]));
  case PRIM_MAP: return map_tangent(n, args, tangents);
  case PRIM_ROUTINE:
    if (!n->call.routine->tangent) return refuse("%s has no derivative", n->call.routine->name);
    return n->call.routine->tangent(y, args, tangents);
  case PRIM_GATHER: return node_like(n, (node *[]){d, args[n->count - 1]});
  default: return node_like(n, &d); // casts and views are linear already
  }
}

// A rule has several steps, of which some may overflow a half or lose its digits. So it is applied in float32.
static node *half_tangent(const node *n, node *const *args, node *const *tangents) {
  node wide = *n, *wide_args[3] = {0}, *wide_tangents[3] = {0};
  wide.type.dtype = VG_FLOAT32;
  for (int i = 0; i < n->count; i++) {
    wide_args[i] = is_half(args[i]->type.dtype) ? cast_to_float(args[i], VG_FLOAT32) : args[i];
    wide_tangents[i] = ir_cast(tangents[i], VG_FLOAT32);
  }
  node *y = node_like(&wide, wide_args);
  return y ? ir_cast(tangent_of(&wide, y, wide_args, wide_tangents), n->type.dtype) : NULL;
}

static bool has_formula(const node *n) {
  if (n->prim == PRIM_REDUCE || n->prim == PRIM_CUMULATE) return n->op != REDUCE_SUM;
  return n->prim == PRIM_APPLY || n->prim == PRIM_MATMUL;
}

dual dual_of(const node *n, node *const *args, node *const *tangents) {
  if (n->prim == PRIM_UPDATE) return update_dual(n, args, tangents[0], tangents[1]);
  node *y = node_like(n, args);
  if (y && is_half(y->type.dtype) && has_formula(n)) return (dual){y, half_tangent(n, args, tangents)};
  return (dual){y, y && is_inexact(y->type.dtype) ? tangent_of(n, y, args, tangents) : NULL};
}
