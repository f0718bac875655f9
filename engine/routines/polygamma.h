// The derivatives of lgamma, which the C library lacks.
#pragma once

// Derivative number order + 1. NaN at the poles, and for an order that is negative or above 30.
double polygamma(int order, double x);
