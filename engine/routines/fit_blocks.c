// Takes the second pass's rows into a triangle, a block at a time. A GPU takes them one by one: see shaders/fit.glsl.
#include "routines/fit_model.h"

enum { ROWS_IN_A_BLOCK = 64 };

static double block_product(const double *a, const double *b) {
  enum { LANES = 8 };
  double sums[LANES] = {0};
  for (int at = 0; at < ROWS_IN_A_BLOCK; at += LANES) {
    for (int l = 0; l < LANES; l++) sums[l] += a[at + l] * b[at + l];
  }
  return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

// Takes in rows of weight 1, given by columns, several times faster than one by one: modified Gram-Schmidt brings the
// block down to n rows.
static void triangle_add_block(int n, double *t, double (*columns)[ROWS_IN_A_BLOCK]) {
  for (int i = 0; i < n; i++) {
    fit_vector row;
    double weight = block_product(columns[i], columns[i]);
    if (weight < NEGLIGIBLE_WEIGHT) continue;
    row[i] = 1;
    for (int k = i + 1; k <= n; k++) {
      double factor = row[k] = block_product(columns[i], columns[k]) / weight;
      for (int at = 0; at < ROWS_IN_A_BLOCK; at++) columns[k][at] -= factor * columns[i][at];
    }
    triangle_add_row(n, t, row, weight, i);
  }
}

void add_rows(const model *m, fit_triangle t, const fit_vector factors) {
  for (int64_t start = 0; start < m->fit->points; start += ROWS_IN_A_BLOCK) {
    double columns[FIT_MOST_PARAMETERS + 1][ROWS_IN_A_BLOCK];
    for (int i = 0; i <= m->n; i++) {
      for (int at = 0; at < ROWS_IN_A_BLOCK; at++) {
        columns[i][at] = start + at < m->fit->points ? row_number(m, start + at, i) * factors[i] : 0;
      }
    }
    triangle_add_block(m->n, t, columns);
  }
}
