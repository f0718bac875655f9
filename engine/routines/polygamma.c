// Polygamma functions: reflected to the right half, stepped up to where the asymptotic series is exact, and summed.
#include "routines/polygamma.h"

#include <math.h>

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

// The sum of (x + j)^-s over j from 0, by the Euler-Maclaurin formula. For s = 1, its finite part.
static double sum_of_powers(int s, double x) {
  static const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510};
  double total = 0;
  while (x < SERIES_FROM + 2 * s) total += pow(x++, -s);
  double power = pow(x, -s), term = power * s / (2 * x), tail = 0;
  for (int k = 1; k <= (int)(sizeof bernoulli / sizeof *bernoulli); k++) {
    tail += bernoulli[k - 1] * term;
    term *= (s + 2. * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * x * x);
  }
  return total + (tail + power / 2 + (s == 1 ? -log(x) : pow(x, 1 - s) / (s - 1)));
}

double polygamma(int order, double x) {
  if (order < 0 || order > HIGHEST_ORDER || (x <= 0 && x == floor(x))) return NAN;
  double sign = order % 2 ? -1 : 1;
  if (x < 0) {
    double cotangent = 1 / tan(M_PI * (x - rint(x)));
    return sign * polygamma(order, 1 - x) - pow(M_PI, order + 1) * cotangent_derivative(order, cotangent);
  }
  return -sign * tgamma(order + 1) * sum_of_powers(order + 1, x);
}
