// Affine forms and their bounds.
//
// Sums, differences and constant multiples are kept as forms; any other whole number is an atom with an interval.
// A form is bounded by putting, for each loop's index from the innermost outwards, 0 or the form of its count less
// one. So in `for k = 1, n do for j = k + 1, n`, j is (index + k + 1), whose bound is (n - k - 1) + k + 1 = n.
//
// Invariant: what is proved of a form rests only on the loops whose indices it has. It therefore still holds when the
// value is computed outside any other loop, even one that takes no turns.
#include "optimise/affine.h"

#include "ir/build.h"
#include "ir/control.h"
#include "transform/replay.h"

#include <math.h>
#include <stdlib.h>

// Up to here, float64 sums, products, quotients and remainders of whole numbers are exact.
#define EXACT_FLOAT (INT64_C(1) << 52)

// How many nodes one question may look at; past that, values are taken as atoms. Each level of recursion holds a
// DEPOSIT until it returns, which bounds the stack.
enum { FUEL = 1024, DEPOSIT = 15 };

static const interval ANYTHING = {INT64_MIN, INT64_MAX};

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

// sum += a * b, or false if that overflows.
static bool add_product(int64_t *sum, int64_t a, int64_t b) {
  int64_t product;
  return !__builtin_mul_overflow(a, b, &product) && !__builtin_add_overflow(*sum, product, sum);
}

static int depth_of(const nest *where) {
  int depth = 0;
  for (; where && where->control; where = where->outer) depth++;
  return depth;
}

static bool comes_before(const affine_term *a, const affine_term *b) {
  int first = depth_of(a->home), second = depth_of(b->home);
  return first != second ? first < second : a->atom->serial < b->atom->serial;
}

static bool add_term(affine *sum, const affine_term *term, int64_t scale) {
  int at = 0;
  while (at < sum->count && sum->terms[at].atom != term->atom) at++;
  if (at == sum->count) {
    if (at == AFFINE_MOST_TERMS) return false;
    for (sum->count++; at > 0 && comes_before(term, &sum->terms[at - 1]); at--) sum->terms[at] = sum->terms[at - 1];
    sum->terms[at] = *term;
    sum->terms[at].factor = 0;
  }
  if (!add_product(&sum->terms[at].factor, term->factor, scale)) return false;
  if (sum->terms[at].factor || sum->terms[at].may_fail) return true;
  for (sum->count--; at < sum->count; at++) sum->terms[at] = sum->terms[at + 1];
  return true;
}

// sum += scale * more, leaving the range unset. False if the result has no room.
static bool add_form(affine *sum, const affine *more, int64_t scale) {
  bool ok = add_product(&sum->constant, more->constant, scale);
  for (int i = 0; ok && i < more->count; i++) ok = add_term(sum, &more->terms[i], scale);
  return ok;
}

static bool may_fail(const affine *form) {
  bool fails = false;
  for (int i = 0; i < form->count; i++) fails |= form->terms[i].may_fail;
  return fails;
}

static bool find_form(affine *form, const nest *where, const node *n, int *fuel);

// The highest value (direction 1) or the lowest (-1), with every atom free to roam its range.
static bool plain_bound(int64_t *bound, const affine *form, int direction) {
  *bound = form->constant;
  for (int i = 0; i < form->count; i++) {
    const affine_term *t = &form->terms[i];
    if (!add_product(bound, t->factor, (t->factor > 0) == (direction > 0) ? t->range.high : t->range.low)) return false;
  }
  return true;
}

// Puts its last value in place of the innermost index that pushes the form in this direction.
static bool substitute_index(affine *form, int direction, int *fuel) {
  for (int i = form->count - 1; i >= 0; i--) {
    affine_term index = form->terms[i];
    if (!index.is_index || (index.factor > 0) != (direction > 0)) continue;
    affine count;
    return find_form(&count, index.home->outer, index.home->control->args[0], fuel) && !count.wraps &&
           add_term(form, &index, -1) && add_form(form, &count, index.factor) &&
           add_product(&form->constant, index.factor, -1);
  }
  return false;
}

static bool find_bound(int64_t *bound, const affine *form, int direction, int *fuel) {
  bool found = plain_bound(bound, form, direction);
  affine rest = *form;
  for (int64_t other; substitute_index(&rest, direction, fuel);) {
    if (!plain_bound(&other, &rest, direction)) continue;
    *bound = !found ? other : direction > 0 ? smaller(*bound, other) : larger(*bound, other);
    found = true;
  }
  return found;
}

static void set_range(affine *form, int *fuel) {
  interval range;
  form->wraps = !find_bound(&range.low, form, -1, fuel) || !find_bound(&range.high, form, 1, fuel);
  form->range = form->wraps ? ANYTHING : (interval){range.low, larger(range.low, range.high)};
}

static bool combine(affine *result, const affine *a, const affine *b, int64_t scale, int *fuel) {
  *result = a ? *a : (affine){0};
  if (!add_form(result, b, scale)) return false;
  set_range(result, fuel);
  return true;
}

bool affine_add(affine *sum, const affine *more, int64_t scale) {
  affine before = *sum;
  return combine(sum, &before, more, scale, &(int){FUEL});
}

static bool as_constant(affine *form, int64_t value) {
  *form = (affine){.constant = value, .range = {value, value}};
  return true;
}

static bool as_atom(affine *form, const nest *where, const node *n, interval range, bool fails) {
  *form = (affine){.count = 1, .terms = {{n, where, 1, range, .may_fail = fails}}, .range = range};
  return true;
}

static interval exact_range(dtype t) {
  if (t == VG_FLOAT64) return (interval){-EXACT_FLOAT, EXACT_FLOAT};
  return (interval){dtype_lowest(t), t == VG_UINT64 ? INT64_MAX : (int64_t)dtype_highest(t)};
}

static bool constant_value(const node *n, int64_t *number) {
  scalar value;
  while (n->prim == PRIM_CAST && n->args[0]->type.dtype == n->type.dtype && !n->owner) n = n->args[0];
  if (!node_is_uniform(n, &value)) return false;
  if (!is_inexact(n->type.dtype)) {
    *number = scalar_to_int(n->type.dtype, value);
    return true;
  }
  double real = scalar_to_double(n->type.dtype, value);
  *number = fabs(real) <= (double)EXACT_FLOAT ? (int64_t)real : 0;
  return (double)*number == real;
}

bool carry_step(const node *loop, int carry, int64_t *step) {
  enum { MOST_LINKS = 64, LARGEST_STEP = 1 << 30 };
  const program *body = loop->control.bodies[0];
  const node *input = body->inputs.items[1 + carry], *n = body->outputs.items[carry];
  *step = 0;
  for (int links = 0; n != input; links++) {
    if (links == MOST_LINKS || n->type.dtype != input->type.dtype || n->type.dtype == VG_BOOL) return false;
    int64_t more = 0;
    bool adds = n->prim == PRIM_APPLY && n->op == OP_add, subtracts = n->prim == PRIM_APPLY && n->op == OP_subtract;
    int rest = adds && constant_value(n->args[0], &more);
    if (n->prim != PRIM_CAST && !rest && !((adds || subtracts) && constant_value(n->args[1], &more))) return false;
    if (more < -LARGEST_STEP || more > LARGEST_STEP) return false;
    *step += subtracts ? -more : more;
    n = n->args[rest];
  }
  return input->type.shape.ndim == 0;
}

static bool index_form(affine *form, const nest *where, int *fuel) {
  affine count;
  if (!find_form(&count, where->outer, where->control->args[0], fuel)) return false;
  interval range = {0, larger(1, smaller(count.range.high, MOST_TURNS)) - 1};
  as_atom(form, where, where->control->control.bodies[0]->inputs.items[0], range, false);
  form->terms[0].is_index = true;
  return true;
}

static bool input_form(affine *form, const nest *where, const node *n, int *fuel) {
  const node *control = where ? where->control : NULL;
  if (!control || !n->owner) return false;
  int input = 0;
  while (n->owner->inputs.items[input] != n) input++;
  const node *outside = control->args[input + control_first_input(control)];
  if (control->prim == PRIM_COND || input >= n->owner->arity) return find_form(form, where->outer, outside, fuel);
  if (input == 0) return index_form(form, where, fuel);
  int64_t step;
  affine first, index;
  return carry_step(control, input - 1, &step) && outside->type.device == n->type.device &&
         find_form(&first, where->outer, outside, fuel) && index_form(&index, where, fuel) &&
         combine(form, &first, &index, step, fuel);
}

static bool check_form(affine *form, const nest *where, const node *n, int *fuel) {
  const range_check *c = &n->check;
  affine x, shift;
  if (find_form(&x, where, n->args[0], fuel) && (x.range.low >= 0 || x.range.high < 0 || c->wrap == 0)) {
    int64_t wrap = x.range.high < 0 ? c->wrap : 0;
    if (interval_within((interval){x.range.low + wrap, x.range.high + wrap}, c->low, c->high)) {
      return as_constant(&shift, wrap - c->origin) && combine(form, &x, &shift, 1, fuel);
    }
  }
  return as_atom(form, where, n, (interval){c->low - c->origin, c->high - c->origin}, true);
}

// The range of a - b.
static interval gap(const affine *a, const affine *b, int *fuel) {
  affine difference;
  return !a->wraps && !b->wraps && combine(&difference, a, b, -1, fuel) ? difference.range : ANYTHING;
}

// What a comparison can come to, given the range of its first operand less its second.
static interval comparison_range(op_code op, interval d) {
  bool if_less = op == OP_less || op == OP_less_equal || op == OP_not_equal;
  bool if_equal = op == OP_equal || op == OP_less_equal || op == OP_greater_equal;
  bool if_greater = op == OP_greater || op == OP_greater_equal || op == OP_not_equal;
  bool can[2] = {false, false};
  can[if_less] |= d.low < 0;
  can[if_equal] |= d.low <= 0 && d.high >= 0;
  can[if_greater] |= d.high > 0;
  return (interval){!can[0], can[1]};
}

static int64_t floor_quotient(int64_t a, int64_t positive) { return a / positive - (a % positive < 0); }

static bool product_range(interval *range, interval a, interval b) {
  *range = (interval){INT64_MAX, INT64_MIN};
  for (int corner = 0; corner < 4; corner++) {
    int64_t product = 0;
    if (!add_product(&product, corner & 1 ? a.low : a.high, corner & 2 ? b.low : b.high)) return false;
    *range = (interval){smaller(range->low, product), larger(range->high, product)};
  }
  return true;
}

static bool op_range(interval *range, op_code op, const affine *args, int *fuel) {
  interval a = args[0].range, b = args[ops[op].arity > 1].range;
  switch (op) {
  case OP_square:
  case OP_multiply: return product_range(range, a, b);
  case OP_minimum: *range = (interval){smaller(a.low, b.low), smaller(a.high, b.high)}; return true;
  case OP_maximum: *range = (interval){larger(a.low, b.low), larger(a.high, b.high)}; return true;
  case OP_where:
    *range = (interval){smaller(b.low, args[2].range.low), larger(b.high, args[2].range.high)};
    return true;
  case OP_absolute: *range = (interval){0, larger(a.high, -larger(a.low, -INT64_MAX))}; return a.low > INT64_MIN;
  case OP_bitwise_and:
    *range = (interval){0, smaller(a.low < 0 ? INT64_MAX : a.high, b.low < 0 ? INT64_MAX : b.high)};
    return a.low >= 0 || b.low >= 0;
  case OP_remainder: *range = (interval){0, larger(b.high, 1) - 1}; return b.low > 0;
  case OP_floor_divide:
    if (b.low <= 0) return false;
    range->low = floor_quotient(a.low, a.low < 0 ? b.low : b.high);
    range->high = floor_quotient(a.high, a.high < 0 ? b.high : b.low);
    return true;
  case OP_add:
  case OP_subtract: // of too many terms to keep
    *range = a;
    return add_product(&range->low, op == OP_add ? b.low : b.high, op == OP_add ? 1 : -1) &&
           add_product(&range->high, op == OP_add ? b.high : b.low, op == OP_add ? 1 : -1);
  default:
    if (ops[op].rule != RULE_TEST || ops[op].arity != 2) return false;
    *range = comparison_range(op, gap(&args[0], &args[1], fuel));
    return true;
  }
}

// The operand that an op is sure to give, or -1.
static int chosen_operand(op_code op, const affine *args, int *fuel) {
  switch (op) {
  case OP_positive:
  case OP_floor:
  case OP_ceil:
  case OP_trunc:
  case OP_rint: return 0;
  case OP_absolute: return args[0].range.low >= 0 ? 0 : -1;
  case OP_remainder: return args[0].range.low >= 0 && args[0].range.high < args[1].range.low ? 0 : -1;
  case OP_floor_divide: return args[1].count == 0 && args[1].constant == 1 ? 0 : -1;
  case OP_where: return args[0].count ? -1 : args[0].constant ? 1 : 2;
  case OP_minimum:
  case OP_maximum: {
    interval d = gap(&args[0], &args[1], fuel);
    return d.high <= 0 ? op == OP_maximum : d.low >= 0 ? op == OP_minimum : -1;
  }
  default: return -1;
  }
}

static bool linear_form(affine *form, op_code op, const affine *args, int *fuel) {
  if (op == OP_add || op == OP_subtract) return combine(form, &args[0], &args[1], op == OP_add ? 1 : -1, fuel);
  if (op == OP_negative) return combine(form, NULL, &args[0], -1, fuel);
  if (op != OP_multiply || (args[0].count && args[1].count)) return false;
  int varying = args[0].count == 0;
  return combine(form, NULL, &args[varying], args[!varying].constant, fuel);
}

op_code whole_op(const node *n, node *const **operands) {
  const node *x = n->args[0];
  for (int casts = 0; casts < 4 && x->prim == PRIM_CAST && x->args[0]->type.dtype == VG_FLOAT64; casts++) {
    if (x->type.dtype == VG_FLOAT64) x = x->args[0];
  }
  bool divides = n->op == OP_floor && x->prim == PRIM_APPLY && x->op == OP_divide;
  *operands = divides ? x->args : n->args;
  return divides ? OP_floor_divide : n->op;
}

static bool apply_form(affine *form, const nest *where, const node *n, int *fuel) {
  node *const *operands;
  op_code op = whole_op(n, &operands);
  affine args[3] = {0};
  for (int i = 0; i < ops[op].arity; i++) {
    if (!find_form(&args[i], where, operands[i], fuel)) return false;
  }
  if (linear_form(form, op, args, fuel)) return true;
  int chosen = chosen_operand(op, args, fuel);
  bool others_fail = false;
  for (int i = 0; i < ops[op].arity; i++) others_fail |= i != chosen && may_fail(&args[i]);
  if (chosen >= 0 && !others_fail) {
    *form = args[chosen];
    return true;
  }
  interval range;
  if (!op_range(&range, op, args, fuel)) return false;
  return range.low == range.high && !others_fail ? as_constant(form, range.low)
                                                 : as_atom(form, where, n, range, others_fail);
}

static bool derive_form(affine *form, const nest *where, const node *n, int *fuel) {
  int64_t value;
  switch (n->prim) {
  case PRIM_CONST: return constant_value(n, &value) && as_constant(form, value);
  case PRIM_INPUT: return input_form(form, where, n, fuel);
  case PRIM_CAST: return find_form(form, where, n->args[0], fuel);
  case PRIM_CHECK: return check_form(form, where, n, fuel);
  case PRIM_APPLY: return apply_form(form, where, n, fuel);
  default: return false;
  }
}

static const affine NOT_WHOLE;

static bool find_form(affine *form, const nest *where, const node *n, int *fuel) {
  dtype t = n->type.dtype;
  if (n->type.shape.ndim > 0 || (is_inexact(t) && t != VG_FLOAT64) || node_has_bodies(n)) return false;
  const affine *known = n->owner && where && where->known ? where->known[n->index] : NULL;
  if (known) {
    *form = *known;
    return known != &NOT_WHOLE;
  }
  interval room = exact_range(t);
  *fuel -= 1 + DEPOSIT;
  bool derived = *fuel > 0 && derive_form(form, where, n, fuel);
  *fuel += DEPOSIT;
  if (derived && (t == VG_INT64 || (!form->wraps && interval_within(form->range, room.low, room.high)))) return true;
  bool is_argument = n->prim == PRIM_INPUT && where && !where->control;
  return t != VG_FLOAT64 && t != VG_UINT64 && as_atom(form, where, n, room, !is_argument);
}

bool affine_of(affine *form, const nest *where, const node *n) {
  int fuel = FUEL;
  bool whole = find_form(form, where, n, &fuel);
  if (n->owner && where && where->known && !where->known[n->index]) {
    affine *kept = whole ? scratch(affine, 1) : NULL;
    if (kept) *kept = *form;
    where->known[n->index] = kept ? kept : &NOT_WHOLE;
  }
  return whole;
}

interval interval_of(const nest *where, const node *n) {
  affine form;
  return affine_of(&form, where, n) ? form.range : ANYTHING;
}

// The address of an element of one window less that of an element of another: `shift`, plus any multiple of each stride
// below its count.
typedef struct {
  affine shift;
  int64_t strides[2 * MAX_DIMS], counts[2 * MAX_DIMS];
  int axes;
} separation;

static bool add_window(separation *s, const nest *where, const node *n, int sign) {
  selection part = selection_of(n);
  affine offsets = {0};
  if (part.offsets && !affine_of(&offsets, where, part.offsets)) return false;
  for (int d = 0; d < part.shape.ndim; d++) {
    if (part.shape.dims[d] <= 1) continue;
    s->strides[s->axes] = sign * part.layout.strides[d];
    s->counts[s->axes++] = part.shape.dims[d];
  }
  return add_form(&s->shift, &offsets, sign) && add_product(&s->shift.constant, part.layout.offset, sign);
}

// Whether the separation is never a multiple of `modulus`; or, for a modulus of 0, never 0.
static bool avoids_multiples(const separation *s, int64_t modulus) {
  affine rest = {.constant = s->shift.constant};
  for (int i = 0; i < s->shift.count; i++) {
    if (!modulus || s->shift.terms[i].factor % modulus) rest.terms[rest.count++] = s->shift.terms[i];
  }
  set_range(&rest, &(int){FUEL});
  interval r = rest.range;
  for (int d = 0; d < s->axes; d++) {
    if (modulus && s->strides[d] % modulus == 0) continue;
    if (!add_product(s->strides[d] < 0 ? &r.low : &r.high, s->strides[d], s->counts[d] - 1)) return false;
  }
  if (!modulus) return r.low > 0 || r.high < 0;
  return r.low % modulus != 0 && floor_quotient(r.low, modulus) == floor_quotient(r.high, modulus);
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : llabs(a); }

bool windows_are_disjoint(const nest *where, const node *a, const node *b) {
  separation s = {0};
  if (a->type.dtype != b->type.dtype || !add_window(&s, where, a, 1) || !add_window(&s, where, b, -1)) return false;
  set_range(&s.shift, &(int){FUEL});
  if (s.shift.wraps) return false;
  bool disjoint = avoids_multiples(&s, 0);
  int64_t divisor = 0;
  for (int i = 0; !disjoint && i < s.axes + s.shift.count; i++) {
    int64_t step = i < s.axes ? s.strides[i] : s.shift.terms[i - s.axes].factor;
    if (step == INT64_MIN) return false;
    divisor = common_divisor(divisor, step);
    disjoint = avoids_multiples(&s, llabs(step));
  }
  return disjoint || avoids_multiples(&s, divisor);
}
