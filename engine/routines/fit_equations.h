// Small linear least-squares problems, kept as Gentleman's (1973) triangle, which needs no square roots.
//
// For n unknowns it is n rows of n + 1 numbers. Row i has a weight d on the diagonal, factors u after that, and a
// target t at its end. The problem is to minimise the sum over the rows of d (x[i] + sum of u[k] x[k] - t)^2.
// A row whose weight is 0 is all 0: its unknown does nothing that the earlier ones cannot.
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { FIT_MOST_PARAMETERS = 48, LARGEST_TRIANGLE = FIT_MOST_PARAMETERS * (FIT_MOST_PARAMETERS + 1) };

// Runs a statement, in a copy for each usual value of n that has n as the constant N. With their loops unrolled, the
// functions that every step calls take under half the time.
#define INLINED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#define CASE_OF_SIZE(size, statement)                                                                                  \
  case size: {                                                                                                         \
    const int N = size;                                                                                                \
    statement;                                                                                                         \
  } break;
#define FOR_SIZE(n, statement)                                                                                         \
  switch (n) {                                                                                                         \
    CASE_OF_SIZE(2, statement)                                                                                         \
    CASE_OF_SIZE(3, statement)                                                                                         \
    CASE_OF_SIZE(4, statement)                                                                                         \
    CASE_OF_SIZE(5, statement) CASE_OF_SIZE(6, statement) CASE_OF_SIZE(7, statement) default : {                       \
      const int N = n;                                                                                                 \
      statement;                                                                                                       \
    }                                                                                                                  \
  }

// For the files that are GLSL too: see tools/c_to_glsl.lua.
#define WIDE true
#define REAL(x) ((double)(x))
#define WHOLE(x) ((int)(x))

typedef double fit_vector[FIT_MOST_PARAMETERS + 2], fit_triangle[LARGEST_TRIANGLE];
typedef double fit_square[FIT_MOST_PARAMETERS * FIT_MOST_PARAMETERS];
typedef uint64_t parameter_set;

static const parameter_set NO_PARAMETERS = 0;

static inline bool is_among(parameter_set set, int i) { return set >> i & 1; }
static inline parameter_set only(int i) { return (parameter_set)1 << i; }
static inline int triangle_size(int n) { return n * (n + 1); }
static inline int row_start(int n, int row) { return row * (n + 1); }
static inline int product_at(int row, int column) { return row * (row + 1) / 2 + column; }

// A weight whose reciprocal could overflow a product.
static const double NEGLIGIBLE_WEIGHT = 1e-280;

// Takes in the equation row[0] x[0] + ... = row[n], whose numbers before `first` are 0. The row is used up.
void triangle_add_row(int n, fit_triangle t, fit_vector row, double weight, int first);
// The problem for the other unknowns, when those that are `held` have the values in x.
void triangle_restrict(int n, fit_triangle rest, const fit_triangle t, parameter_set held, const fit_vector x);
// Leaves alone the unknowns that are held, which the problem must not depend on.
void triangle_solve(int n, const fit_triangle t, parameter_set held, fit_vector x);
// By how much x lowers the sum of squares, and the part of that which is linear in x.
double triangle_fall(int n, const fit_triangle t, const fit_vector x);
double triangle_linear_fall(int n, const fit_triangle t, const fit_vector x);
// Half the slope of that fall by each unknown, at 0.
void triangle_gradient(int n, const fit_triangle t, fit_vector gradient);
// q' inverse(A) q, for the matrix A of the normal equations. q is used up.
double triangle_inverse_form(int n, const fit_triangle t, fit_vector q);
// Writes inverse(A), n x n; or returns false if there is none.
bool triangle_invert(int n, const fit_triangle t, fit_square inverted);
