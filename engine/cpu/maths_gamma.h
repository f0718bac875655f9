// The derivatives of lgamma, which SLEEF and the C library lack.
#pragma once

// Derivative number order + 1. NaN at the poles, and unless the order is a whole number from 0 to 30.
double polygamma(double order, double x);
