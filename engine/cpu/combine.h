// How two values become one, for reductions, running totals and updates alike.
#pragma once
#include <stdbool.h>

#define COMBINE_SUM(total, x) ((total) + (x))
#define COMBINE_PROD(total, x) ((total) * (x))
#define COMBINE_MAX(total, x) ((((x) > (total)) | is_nan(x)) ? (x) : (total))
#define COMBINE_MIN(total, x) ((((x) < (total)) | is_nan(x)) ? (x) : (total))
#define COMBINE_LAST(total, x) (x)

#define IS_FLOAT(type) ((type)0.5 != 0)
#define is_nan(x) (IS_FLOAT(__typeof__(x)) && (x) != (x))
// The type in which sums and products of `type` accumulate.
#define WIDE(type) __typeof__(_Generic((type)0, float : 0.0, default : (type)0))

// Adds x to `*sum`, and what rounding took from it to `*error`.
static inline void add_compensated(double *sum, double *error, double x) {
  double before = *sum, after = before + x, taken = after - before;
  *error += (before - (after - taken)) + (x - taken);
  *sum = after;
}

// Once a sum is infinite or NaN, its error means nothing.
static inline double compensated_value(double sum, double error) {
  return ((__builtin_fabs(error) < __builtin_inf()) & (error != 0)) ? sum + error : sum;
}
