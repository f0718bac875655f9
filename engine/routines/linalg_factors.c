// Methods by orthogonal transformations: QR, eigenvalues, singular values and least squares.
// Each has the option VECTORS, without which it gives only R, or only the values.
#include "routines/linalg_lapack.h"

#include <math.h>
#include <string.h>

enum { VECTORS = 1 };

static int64_t area(int rows, int columns) { return (int64_t)rows * columns; }

// The first operand, in LAPACK's layout, with room for `columns` columns.
static matrix_verdict load(problem *p, char **a, int columns) {
  if (!all_finite(p, p->args[0], area(p->m, p->n))) return NOT_FINITE;
  if (!(*a = take(p, area(p->m, columns), p->size))) return NO_MEMORY;
  to_columns(p, *a, p->m, p->args[0], p->m, p->n);
  return DONE;
}

// Workspace that only the complex functions have.
static void *take_if_complex(problem *p, int64_t reals) { return p->is_complex ? take(p, reals, p->real_size) : NULL; }

// R, which has `inner` rows, and then Q.
static int64_t qr_size_with(const problem *p, int inner) {
  return (area(inner, p->n) + (p->option & VECTORS ? area(p->m, inner) : 0)) * p->parts;
}

static matrix_verdict qr_with(problem *p, int inner) {
  char *a, *reflectors = take(p, p->k, p->size);
  int pitch = pitch_for(p->m);
  matrix_verdict found = load(p, &a, inner > p->n ? inner : p->n);
  if (found != DONE) return found;
  if (p->k > 0 && lapack(p, GEQRF, &p->m, &p->n, a, &pitch, reflectors, WORKSPACE)) return NO_MEMORY;
  to_rows(p, p->out, a, p->m, inner, p->n);
  clear_triangle(p, p->out, inner, p->n, true);
  if (!(p->option & VECTORS)) return DONE;
  if (lapack(p, ORGQR, &p->m, &inner, &p->k, a, &pitch, reflectors, WORKSPACE)) return NO_MEMORY;
  to_rows(p, p->out + area(inner, p->n) * p->size, a, p->m, p->m, inner);
  return DONE;
}

static int64_t qr_size(const problem *p) { return qr_size_with(p, p->k); }
static matrix_verdict qr(problem *p) { return qr_with(p, p->k); }
LINALG_ROUTINE(qr, 1, NEEDS_WORKSPACE, qr_size, qr, .name = "linalg.qr");

static int64_t complete_qr_size(const problem *p) { return qr_size_with(p, p->m); }
static matrix_verdict complete_qr(problem *p) { return qr_with(p, p->m); }
LINALG_ROUTINE(complete_qr, 1, NEEDS_WORKSPACE, complete_qr_size, complete_qr, .name = "linalg.qr in complete mode");

// The vectors, then the values. A second option says to read the upper triangle.
static int64_t eigh_size(const problem *p) { return ((p->option & VECTORS ? area(p->n, p->n) : 0) + p->n) * p->parts; }

static matrix_verdict eigh(problem *p) {
  enum { UPPER = 2 };
  bool vectors = p->option & VECTORS, upper = p->option & UPPER;
  int n = p->n, real_count = vectors ? 1 + 5 * n + 2 * n * n : n, integer_count = 3 + 5 * n;
  char *a = take(p, area(n, n), p->size), *values = p->out + (vectors ? area(n, n) * p->size : 0);
  void *reals = take_if_complex(p, real_count), *integers = take(p, integer_count, sizeof(int));
  if (!a) return NO_MEMORY;
  to_columns(p, a, n, p->args[0], n, n);
  clear_triangle(p, a, n, n, !upper);
  if (!all_finite(p, a, area(n, n))) return NOT_FINITE;
  memset(values, 0, (size_t)n * p->size);
  if (lapack(p, SYEVD, vectors ? "V" : "N", upper ? "U" : "L", &n, a, &n, values, WORKSPACE, reals,
             p->is_complex ? &real_count : NULL, integers, &integer_count)) {
    return NO_CONVERGENCE;
  }
  if (vectors) to_rows(p, p->out, a, n, n, n);
  return DONE;
}
LINALG_ROUTINE(eigh, 1, NEEDS_SQUARE | NEEDS_WORKSPACE, eigh_size, eigh, .name = "linalg.eigh");

// The values, then the vectors; both are complex for any matrix.
static int64_t eig_size(const problem *p) { return 2 * (p->n + (p->option & VECTORS ? area(p->n, p->n) : 0)); }

// For a real matrix, LAPACK gives a pair of conjugate vectors as two columns: the real part, and the imaginary.
static void unpack_pairs(const problem *p, const char *real, const char *imaginary, const char *vectors) {
  int64_t n = p->n;
  for (int64_t j = 0; j < n; j++) {
    double height = get_real(p, imaginary, j);
    put_real(p, p->out, 2 * j, get_real(p, real, j));
    put_real(p, p->out, 2 * j + 1, height);
    int64_t first = height < 0 && j > 0 ? j - 1 : j;
    for (int64_t i = 0; p->option & VECTORS && i < n; i++) {
      int64_t place = 2 * (n + i * n + j);
      double part = height != 0 && first + 1 < n ? get_real(p, vectors, (first + 1) * n + i) : 0;
      put_real(p, p->out, place, get_real(p, vectors, first * n + i));
      put_real(p, p->out, place + 1, height < 0 ? -part : part);
    }
  }
}

static matrix_verdict eig(problem *p) {
  bool wanted = p->option & VECTORS;
  int n = p->n, one = 1;
  char *a, *vectors = take(p, wanted ? area(n, n) : 1, p->size), unused[16];
  char *real = p->is_complex ? p->out : take(p, n, p->size), *imaginary = p->is_complex ? NULL : take(p, n, p->size);
  void *reals = take_if_complex(p, 2 * (int64_t)n);
  matrix_verdict found = load(p, &a, n);
  if (found != DONE) return found;
  if (lapack(p, GEEV, "N", wanted ? "V" : "N", &n, a, &n, real, imaginary, unused, &one, vectors, &n, WORKSPACE,
             reals)) {
    return NO_CONVERGENCE;
  }
  if (imaginary) {
    unpack_pairs(p, real, imaginary, vectors);
  } else if (wanted) {
    to_rows(p, p->out + (size_t)n * p->size, vectors, n, n, n);
  }
  return DONE;
}
LINALG_ROUTINE(eig, 1, NEEDS_SQUARE | NEEDS_WORKSPACE, eig_size, eig, .name = "linalg.eig");

// U, which has `left` columns, V^H, which has `right` rows, and then the values.
static int64_t svd_size_with(const problem *p, int left, int right) {
  return (area(p->m, left) + area(right, p->n) + p->k) * p->parts;
}

static matrix_verdict svd_with(problem *p, const char *job, int left, int right) {
  int64_t k = p->k, longer = p->m > p->n ? p->m : p->n;
  char *rows = p->out + area(p->m, left) * p->size, *values = rows + area(right, p->n) * p->size;
  if (k == 0) {
    set_identity(p, p->out, left);
    set_identity(p, rows, right);
    return DONE;
  }
  char *a, *u = take(p, area(p->m, left), p->size), *vh = take(p, area(right, p->n), p->size);
  void *reals = take_if_complex(p, left ? k * (5 * k + 2 * longer + 7) : 7 * k),
       *integers = take(p, 8 * k, sizeof(int));
  matrix_verdict found = load(p, &a, p->n);
  if (found != DONE) return found;
  int pitch = pitch_for(right);
  memset(values, 0, k * p->size);
  if (lapack(p, GESDD, job, &p->m, &p->n, a, &p->m, values, u, &p->m, vh, &pitch, WORKSPACE, reals, integers)) {
    return NO_CONVERGENCE;
  }
  to_rows(p, p->out, u, p->m, p->m, left);
  to_rows(p, rows, vh, right, right, p->n);
  return DONE;
}

static int thin_count(const problem *p) { return p->option & VECTORS ? p->k : 0; }
static int64_t svd_size(const problem *p) { return svd_size_with(p, thin_count(p), thin_count(p)); }
static matrix_verdict svd(problem *p) {
  return svd_with(p, p->option & VECTORS ? "S" : "N", thin_count(p), thin_count(p));
}
LINALG_ROUTINE(svd, 1, NEEDS_WORKSPACE, svd_size, svd, .name = "linalg.svd");

static int64_t full_svd_size(const problem *p) { return svd_size_with(p, p->m, p->n); }
static matrix_verdict full_svd(problem *p) { return svd_with(p, "A", p->m, p->n); }
LINALG_ROUTINE(full_svd, 1, NEEDS_WORKSPACE, full_svd_size, full_svd, .name = "linalg.svd with full matrices");

// Takes a, b and the relative cut-off. Gives the solution, then the rank, then the singular values.
static int64_t lstsq_size(const problem *p) { return (area(p->n, p->columns) + 1 + p->k) * p->parts; }

static matrix_verdict lstsq(problem *p) {
  // What LAPACK documents for its divide and conquer, with the deepest tree that there could be.
  enum { LEAF = 25, LEVELS = 32 };
  int pitch = p->m > p->n ? p->m : p->n, columns = p->columns > 0 ? p->columns : 1, rank = 0;
  int64_t k = p->k, solution = area(p->n, p->columns);
  memset(p->out, 0, lstsq_size(p) * p->real_size);
  if (!all_finite(p, p->args[1], area(p->m, p->columns))) return NOT_FINITE;
  if (k == 0) return DONE;
  char *a, *x = take(p, area(pitch, columns), p->size), *values = p->out + (solution + 1) * p->size;
  void *reals = take_if_complex(p, k * (10 + 2 * LEAF + 8 * LEVELS) + area(3 * LEAF + 2, columns) +
                                       area(LEAF + 1, LEAF + 1) + area(p->n, columns + 1));
  void *integers = take(p, k * (3 * LEVELS + 11), sizeof(int));
  matrix_verdict found = load(p, &a, p->n);
  if (found != DONE || !x) return found == DONE ? NO_MEMORY : found;
  memset(x, 0, area(pitch, columns) * p->size);
  to_columns(p, x, pitch, p->args[1], p->m, p->columns);
  if (lapack(p, GELSD, &p->m, &p->n, &columns, a, &p->m, x, &pitch, values, p->args[2], &rank, WORKSPACE, reals,
             integers)) {
    return NO_CONVERGENCE;
  }
  to_rows(p, p->out, x, pitch, p->n, p->columns);
  put_element(p, p->out, solution, rank);
  return DONE;
}
LINALG_ROUTINE(lstsq, 3, NEEDS_WORKSPACE, lstsq_size, lstsq, .name = "linalg.lstsq");
