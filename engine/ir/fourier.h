// What the Fourier routine asks of a device. A complex number is two reals in a row, on a last axis of 2.
#pragma once
#include "base/buffer.h"

#include <math.h>

typedef enum {
  FFT_FORWARD,
  FFT_BACKWARD,
  FFT_OF_REALS,       // n reals to n / 2 + 1 complex numbers
  FFT_TO_REALS,       // and back
  FFT_WHOLE_OF_REALS, // n reals to n complex numbers
  FFT_KINDS,
} fft_kind;

// The settings. The result is divided by the root of n, to the power FFT_ROOTS. FFT_INNER_AXES follow the transformed
// one, not counting the axis of 2, and only a complex transform may have any.
enum { FFT_KIND, FFT_LENGTH, FFT_ROOTS, FFT_INNER_AXES };

// The data are {outer, items, inner}, and `inner` is 1 for real data.
typedef struct {
  fft_kind kind;
  dtype dtype;
  int64_t n, outer, inner;
  double scale;
} fft_problem;

static inline int64_t fft_items_in(fft_kind kind, int64_t n) { return kind == FFT_TO_REALS ? n / 2 + 1 : n; }
static inline int64_t fft_items_out(fft_kind kind, int64_t n) { return kind == FFT_OF_REALS ? n / 2 + 1 : n; }
static inline bool fft_takes_reals(fft_kind kind) { return kind == FFT_OF_REALS || kind == FFT_WHOLE_OF_REALS; }

static inline int fft_axis(const shape *in, const int64_t *given) {
  return in->ndim - (int)given[FFT_INNER_AXES] - (fft_takes_reals(given[FFT_KIND]) ? 1 : 2);
}

static inline fft_problem fft_problem_of(const array *in, const int64_t *given) {
  double n = (double)given[FFT_LENGTH], scale = given[FFT_ROOTS] == 2 ? 1 / n : given[FFT_ROOTS] ? 1 / sqrt(n) : 1;
  fft_problem p = {given[FFT_KIND], in->dtype, given[FFT_LENGTH], 1, 1, scale};
  int axis = fft_axis(&in->shape, given);
  for (int d = 0; d < axis; d++) p.outer *= in->shape.dims[d];
  for (int d = 1; d <= given[FFT_INNER_AXES]; d++) p.inner *= in->shape.dims[axis + d];
  return p;
}
