// Methods by elimination: LU and Cholesky factors, solutions, determinants and adjugates.
#include "ir/build.h"
#include "routines/linalg_elimination.h"
#include "routines/linalg_lapack.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { SMALL_SIDE = 8 };

// Calling LAPACK for a small real matrix would cost more than the arithmetic.
static bool uses_lapack(const problem *p) { return (p->is_complex || p->n > SMALL_SIDE) && lapack_is_present(); }

// With many columns it is faster even then.
static bool substitutes_by_lapack(const problem *p, int columns) {
  return columns > SMALL_SIDE ? lapack_is_present() : uses_lapack(p);
}

static int64_t square(const problem *p) { return (int64_t)p->n * p->n; }
static int64_t square_size(const problem *p) { return square(p) * p->parts; }

static inline double rough_size(const problem *p, const char *elements, int64_t i) {
  double size = fabs(get_real(p, elements, i * p->parts));
  return p->is_complex ? size + fabs(get_real(p, elements, 2 * i + 1)) : size;
}

// Whether pivot j is smaller than the rounding of the terms that cancelled to leave it. Scaling rows or columns does
// not change the answer.
static bool is_noise(const problem *p, const char *lu, int64_t j) {
  double unit = p->is_double ? DBL_EPSILON : FLT_EPSILON, pivot = rough_size(p, lu, j * p->n + j), bound = 0, terms = 0;
  for (int64_t i = 0; i < j; i++) bound += rough_size(p, lu, j * p->n + i);
  if (pivot >= 2 * unit * bound) return false; // no multiplier is larger than 2, so their row need not be read
  for (int64_t i = 0; i < j; i++) terms += unit * rough_size(p, lu, j * p->n + i) * rough_size(p, lu, i * p->n + j);
  return pivot < terms;
}

// Factors the first operand, in LAPACK's layout. A matrix that is singular but for rounding gets a pivot of zero.
static matrix_verdict factor(problem *p, char *lu, int *swaps) {
  if (p->starved) return NO_MEMORY;
  if (!all_finite(p, p->args[0], square(p))) return NOT_FINITE;
  if (p->n == 0) return DONE;
  to_columns(p, lu, p->n, p->args[0], p->n, p->n);
  if (uses_lapack(p)) {
    lapack(p, GETRF, &p->n, &p->n, lu, &p->n, swaps);
  } else {
    eliminate(p, lu, swaps);
  }
  if (!all_finite(p, lu, square(p))) return OUT_OF_RANGE;
  for (int64_t j = 1; j < p->n; j++) {
    if (is_noise(p, lu, j)) put_element(p, lu, j * p->n + j, 0);
  }
  return DONE;
}

static bool has_zero_pivot(const problem *p, const char *factors) {
  for (int64_t j = 0; j < p->n; j++) {
    if (rough_size(p, factors, j * p->n + j) == 0) return true;
  }
  return false;
}

// The factors, then the row swaps as numbers.
static int64_t lu_size(const problem *p) { return (square(p) + p->n) * p->parts; }

static matrix_verdict lu(problem *p) {
  int *swaps = take(p, p->n, sizeof(int));
  matrix_verdict found = factor(p, p->out, swaps);
  for (int i = 0; found == DONE && i < p->n; i++) put_element(p, p->out, square(p) + i, swaps[i]);
  return found;
}
LINALG_ROUTINE(lu, 1, NEEDS_SQUARE | ELIMINATES, lu_size, lu, .name = "linalg.lu");

static void substitute(problem *p, const char *factors, const int *swaps, char *x, int columns, bool adjoint) {
  if (substitutes_by_lapack(p, columns)) {
    lapack(p, GETRS, adjoint ? "C" : "N", &p->n, &columns, factors, &p->n, swaps, x, &p->n);
  } else {
    substitute_factors(p, factors, swaps, x, columns, adjoint);
  }
}

static void solve_triangle(problem *p, const char *triangle, char *x) {
  if (substitutes_by_lapack(p, p->columns)) {
    lapack(p, TRTRS, p->option & LOWER ? "L" : "U", p->option & ADJOINT ? "C" : "N",
           p->option & UNIT_DIAGONAL ? "U" : "N", &p->n, &p->columns, triangle, &p->n, x, &p->n);
  } else {
    substitute_triangle(p, triangle, x, p->columns, (int)p->option);
  }
}

static matrix_verdict solve(problem *p) {
  bool is_triangular = p->option & TRIANGULAR;
  const char *factors = p->args[is_triangular ? 0 : 2];
  if (is_triangular && !all_finite(p, factors, square(p))) return NOT_FINITE;
  if (!(p->option & ALLOW_NON_FINITE) && !all_finite(p, p->args[1], (int64_t)p->n * p->columns)) return NOT_FINITE;
  if (!(p->option & (UNIT_DIAGONAL | ALLOW_SINGULAR)) && has_zero_pivot(p, factors)) return SINGULAR;
  char *x = take(p, (int64_t)p->n * p->columns, p->size);
  void *spare = is_triangular ? take(p, square(p), p->size) : take(p, p->n, sizeof(int));
  if (!x || !spare) return NO_MEMORY;
  to_columns(p, x, p->n, p->args[1], p->n, p->columns);
  if (is_triangular) {
    to_columns(p, spare, p->n, factors, p->n, p->n);
    if (!(p->option & UNIT_DIAGONAL) && has_zero_pivot(p, spare)) return SINGULAR;
    solve_triangle(p, spare, x);
  } else {
    int *swaps = spare;
    for (int i = 0; i < p->n; i++) {
      double row = get_real(p, factors, (square(p) + i) * p->parts); // zero, where a branch never made the factors
      swaps[i] = row > i && row <= p->n ? (int)row : i + 1;
    }
    substitute(p, factors, swaps, x, p->columns, p->option & ADJOINT);
  }
  to_rows(p, p->out, x, p->n, p->n, p->columns);
  return p->option & ALLOW_NON_FINITE || all_finite(p, x, (int64_t)p->n * p->columns) ? DONE : OUT_OF_RANGE;
}

// The complex value whose parts lie on the last axis of x.
static node *as_complex(node *x) {
  if (!x) return NULL;
  shape s = x->type.shape;
  s.ndim--;
  return ir_bitcast(x, complex_dtype(x->type.dtype), &s);
}

// a x, or a^H x.
static node *product_of(node *a, node *x, bool has_parts, bool adjoint) {
  node *left = has_parts ? as_complex(a) : a;
  if (left && adjoint) {
    int order[MAX_DIMS], row = left->type.shape.ndim - 2;
    for (int d = 0; d < MAX_DIMS; d++) order[d] = d + (d == row) - (d == row + 1);
    left = ir_permute(has_parts ? ir_conjugate(left) : left, order);
  }
  return has_parts ? ir_bitcast(ir_matmul(left, as_complex(x)), x->type.dtype, &x->type.shape) : ir_matmul(left, x);
}

static node *solve_again(const node *like, node *const *args, node *b, int64_t option) {
  int64_t given[ROUTINE_SETTINGS] = {like->call.settings[SETTING_COMPLEX], option | ALLOW_NON_FINITE};
  return ir_routine_like(like, (node *[]){args[0], b, args[2]}, given);
}

// From a x = b comes a dx = db - da x, which the same factors solve. So they need no derivative of their own.
static node *solve_tangent(node *x, node *const *args, node *const *tangents) {
  int64_t option = x->call.settings[SETTING_OPTION];
  node *b = tangents[1];
  if (tangents[0]) {
    node *moved = product_of(tangents[0], x, x->call.settings[SETTING_COMPLEX], option & ADJOINT);
    b = b ? ir_binary(OP_subtract, b, moved) : ir_unary(OP_negative, moved);
  }
  return solve_again(x, args, b, option);
}

static node *solve_cotangent(const node *n, node *const *args, int which, node *ct) {
  (void)which;
  return solve_again(n, args, ct, n->call.settings[SETTING_OPTION] ^ ADJOINT);
}

// Against one shared matrix, the lanes are just more columns.
static node *solve_lanes(const node *n, node *const *args, const bool *batched) {
  if (batched[0] || batched[2]) return NULL;
  const shape *lanes = &args[1]->type.shape;
  int column = n->type.shape.ndim - 1 - (int)n->call.settings[SETTING_COMPLEX], inward[MAX_DIMS], outward[MAX_DIMS];
  for (int d = 0; d < lanes->ndim; d++) {
    inward[d] = d < column ? d + 1 : d == column ? 0 : d;
    outward[inward[d]] = d;
  }
  shape wide = n->type.shape;
  wide.dims[column] *= lanes->dims[0];
  node *b = ir_permute(args[1], inward);
  node *x = ir_routine_like(n, (node *[]){args[0], ir_reshape(b, &wide), args[2]}, n->call.settings);
  return x ? ir_permute(ir_reshape(x, &b->type.shape), outward) : NULL;
}
LINALG_ROUTINE(solve, 3, NEEDS_SQUARE | ELIMINATES, NULL, solve, .name = "linalg.solve", .tangent = solve_tangent,
               .cotangent = solve_cotangent, .batch_sharing = solve_lanes);

// A product that cannot overflow on the way: fraction * 2^exponent.
typedef struct {
  double complex fraction;
  int exponent;
} scaled;

static double complex shifted(double complex z, int by) {
  return __builtin_complex(ldexp(creal(z), by), ldexp(cimag(z), by));
}

static double complex split_off(double complex z, int *exponent) {
  double size = fabs(creal(z)) + fabs(cimag(z));
  if (size > 0x1p-200 && size < 0x1p200) return z;
  int by = 0;
  frexp(fmax(fabs(creal(z)), fabs(cimag(z))), &by);
  *exponent += by;
  return shifted(z, -by);
}

static scaled determinant(const problem *p, const char *factors, const int *swaps) {
  scaled product = {1, 0};
  for (int64_t j = 0; j < p->n; j++) {
    double complex pivot = split_off(get_element(p, factors, j * p->n + j), &product.exponent);
    if (pivot == 0) return (scaled){0, 0};
    product.fraction = split_off(product.fraction * (swaps[j] == j + 1 ? pivot : -pivot), &product.exponent);
  }
  return product;
}

// The determinant; or, with the option, its sign and then the logarithm of its magnitude.
static int64_t det_size(const problem *p) { return p->option ? 2 * p->parts : p->parts; }

static matrix_verdict det(problem *p) {
  char *factors = take(p, square(p), p->size);
  int *swaps = take(p, p->n, sizeof(int));
  matrix_verdict found = factor(p, factors, swaps);
  if (found != DONE) return found;
  scaled d = determinant(p, factors, swaps);
  if (p->option) {
    double size = cabs(d.fraction);
    put_element(p, p->out, 0, size == 0 ? 0 : d.fraction / size);
    put_element(p, p->out, 1, log(size) + d.exponent * M_LN2);
  } else {
    put_element(p, p->out, 0, d.exponent ? shifted(d.fraction, d.exponent) : d.fraction);
  }
  return DONE;
}
LINALG_ROUTINE(det, 1, NEEDS_SQUARE | ELIMINATES, det_size, det, .name = "linalg.det");

// Complete pivoting lifts the pivots that vanish to the level of rounding. The adjugate is continuous, so the
// determinant times the inverse of that neighbour is as good as its own.
static scaled invert_neighbour(problem *p, char *inverse, char *factors, int *swaps, int *column_swaps) {
  to_columns(p, factors, p->n, p->args[0], p->n, p->n);
  lapack(p, GETC2, &p->n, factors, &p->n, swaps, column_swaps);
  scaled d = determinant(p, factors, swaps);
  for (int64_t j = 0; j < p->n; j++) {
    char *column = inverse + j * p->n * p->size;
    union {
      double for_double;
      float for_single;
    } scale = {1};
    lapack(p, GESC2, &p->n, factors, &p->n, column, swaps, column_swaps, &scale);
    if (column_swaps[j] != j + 1) d.fraction = -d.fraction;
    // It scales down a solution that is near overflow, as where the whole matrix is zero.
    double applied = p->is_double ? scale.for_double : scale.for_single;
    for (int i = 0; applied != 1 && i < p->n; i++) put_element(p, column, i, get_element(p, column, i) / applied);
  }
  return d;
}

// The derivative of the determinant, which exists where the inverse does not.
static matrix_verdict adjugate(problem *p) {
  char *factors = take(p, square(p), p->size), *inverse = take(p, square(p), p->size);
  int *swaps = take(p, 2 * (int64_t)p->n, sizeof(int));
  matrix_verdict found = factor(p, factors, swaps);
  if (found != DONE) return found;
  set_identity(p, inverse, p->n);
  scaled d = determinant(p, factors, swaps);
  if (d.fraction == 0) {
    if (!lapack_is_present()) return NO_LAPACK;
    d = invert_neighbour(p, inverse, factors, swaps, swaps + p->n);
  } else {
    substitute(p, factors, swaps, inverse, p->n, false);
  }
  for (int64_t i = 0; i < square(p); i++) {
    int exponent = d.exponent;
    double complex z = d.fraction * split_off(get_element(p, inverse, i), &exponent);
    put_element(p, inverse, i, exponent ? shifted(z, exponent) : z);
  }
  to_rows(p, p->out, inverse, p->n, p->n, p->n);
  return DONE;
}
LINALG_ROUTINE(adjugate, 1, NEEDS_SQUARE | ELIMINATES, square_size, adjugate, .name = "linalg.adjugate");

// The lower factor, from the lower triangle. To LAPACK they are the upper ones of the conjugate.
static matrix_verdict cholesky(problem *p) {
  memcpy(p->out, p->args[0], square(p) * p->size);
  clear_triangle(p, p->out, p->n, p->n, false);
  if (!all_finite(p, p->out, square(p))) return NOT_FINITE;
  if (lapack(p, POTRF, "U", &p->n, p->out, &p->n)) return NOT_POSITIVE;
  // OpenBLAS takes a NaN for a positive pivot. Only a matrix that has no factor can overflow.
  return all_finite(p, p->out, square(p)) ? DONE : NOT_POSITIVE;
}
LINALG_ROUTINE(cholesky, 1, NEEDS_SQUARE, square_size, cholesky, .name = "linalg.cholesky");
