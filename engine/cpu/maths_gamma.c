// Polygamma functions: reflected to the right half, stepped up to where the asymptotic series is exact, and summed.
#include "cpu/maths_gamma.h"

#include <math.h>
#include <stdbool.h>

enum { HIGHEST_ORDER = 30, SERIES_FROM = 12 };

// Derivative number `order` of cot(t), which is a polynomial in cot(t), as cot' = -1 - cot^2.
static double cotangent_derivative(int order, double cotangent) {
  double terms[HIGHEST_ORDER + 3] = {0, 1}, total = 0;
  for (int n = 1; n <= order; n++) {
    double below = 0;
    for (int k = 0; k <= n + 1; k++) {
      double old = terms[k];
      terms[k] = -(k + 1) * terms[k + 1] - (k - 1) * below;
      below = old;
    }
  }
  for (int k = order + 1; k >= 0; k--) total = total * cotangent + terms[k];
  return total;
}

static double inverse_power(double x, int s) { return s == 1 ? 1 / x : pow(x, -s); }

// The sum of (x + j)^-s over j from 0, by the Euler-Maclaurin formula. For s = 1, its finite part.
static double sum_of_powers(int s, double x) {
  static const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510};
  double total = 0;
  while (x < SERIES_FROM + 2 * s) total += inverse_power(x++, s);
  double power = inverse_power(x, s), term = power * s / (2 * x), tail = 0;
  for (int k = 1; k <= (int)(sizeof bernoulli / sizeof *bernoulli); k++) {
    tail += bernoulli[k - 1] * term;
    term *= (s + 2. * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * x * x);
  }
  return total + (tail + power / 2 + (s == 1 ? -log(x) : pow(x, 1 - s) / (s - 1)));
}

static double of_whole_order(int order, double x) {
  double sign = order % 2 ? -1 : 1, factorial = 1;
  if (x < 0) {
    double cotangent = 1 / tan(M_PI * (x - rint(x)));
    return sign * of_whole_order(order, 1 - x) - pow(M_PI, order + 1) * cotangent_derivative(order, cotangent);
  }
  for (int k = 2; k <= order; k++) factorial *= k;
  return -sign * factorial * sum_of_powers(order + 1, x);
}

double polygamma(double order, double x) {
  bool is_defined = order >= 0 && order <= HIGHEST_ORDER && order == floor(order) && (x >= 0 || x != floor(x));
  return is_defined ? of_whole_order((int)order, x) : NAN;
}
