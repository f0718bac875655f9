// How two values become one, for reductions, running totals and updates alike.
// This text is part of the prelude of generated C, so it includes nothing.
#ifndef VGPU_COMBINE_H
#define VGPU_COMBINE_H

#define COMBINE_SUM(total, x) ((total) + (x))
#define COMBINE_PROD(total, x) ((total) * (x))
#define COMBINE_MAX(total, x) COMBINE_BEST(total, x, >)
#define COMBINE_MIN(total, x) COMBINE_BEST(total, x, <)
// In two steps, of which the first is one instruction and the second does not wait for the total.
#define COMBINE_BEST(total, x, ORDER)                                                                                  \
  __extension__({                                                                                                      \
    __auto_type best_so_far = (x)ORDER(total) ? (x) : (total);                                                         \
    is_nan(x) ? (x) : best_so_far;                                                                                     \
  })
#define COMBINE_LAST(total, x) (x)
// Whether x takes the place of the best value so far. ORDER is < or >.
#define BEATS(x, best, ORDER) (!((best)ORDER## = (x)) & !is_nan(best))

#define IS_FLOAT(type) ((type)0.5 != 0)
#define is_nan(x) (IS_FLOAT(__typeof__(x)) && (x) != (x))
// The type in which sums and products of `type` accumulate.
#define WIDE(type) __typeof__(_Generic((type)0, float : 0.0, default : (type)0))

// A reduction keeps this many lanes, whatever the width of the CPU's vectors, so it works in the same order on all of
// them. Float64's sums and their errors fit AVX2's registers.
#define LANES_FOR(is_float64) ((is_float64) ? 16 : 32)

// Adds x to `*sum`, and what rounding took from it to `*error`.
static inline __attribute__((always_inline, unused)) void add_compensated(double *sum, double *error, double x) {
  double before = *sum, after = before + x, taken = after - before;
  *error += (before - (after - taken)) + (x - taken);
  *sum = after;
}

// Once a sum is infinite or NaN, its error means nothing.
static inline __attribute__((always_inline, unused)) double compensated_value(double sum, double error) {
  return ((__builtin_fabs(error) < __builtin_inf()) & (error != 0)) ? sum + error : sum;
}

#endif
