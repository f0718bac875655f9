// Cross-correlation in two dimensions, which is what neural networks call convolution:
//   y[b, n, o, i, j] = the sum over c, u, v of x[b, n, c, place(i, u), place(j, v)] * w[b, o, c, u, v]
// where place(i, u) = i * stride + u * dilation - padding, and x is zero outside itself.
#pragma once
#include "base/buffer.h"

typedef struct {
  int64_t stride, dilation, padding; // the padding may be negative
  int64_t outputs, inputs, taps;     // the lengths of y, x and w
} convolution_axis;

typedef struct {
  int64_t batch, images, channels, filters; // the ranges of b, n, c and o
  convolution_axis axes[2];
} convolution;

// Both take row-major arrays, and y is not empty.
// By matrix products of w with a bounded number of x's patches at a time.
bool convolve_by_patches(int device, const convolution *c, const array *y, const array *x, const array *w);
// On the CPU, for one filter. It leaves out the terms outside x, so an infinite tap does not spoil the edges.
bool convolve_directly(const convolution *c, const array *y, const array *x, const array *w);

static inline int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b < 0); }
static inline int64_t ceiling_quotient(int64_t a, int64_t b) { return -floor_quotient(-a, b); }
static inline int64_t clamped(int64_t a, int64_t low, int64_t high) { return a < low ? low : a > high ? high : a; }
