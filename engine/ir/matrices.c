#include "ir/matrices.h"

#include "base/error.h"

bool matrix_fail(int64_t failure, const shape *batch) {
  static const char *const complaints[VERDICT_COUNT] = {
      [NOT_FINITE] = "is not finite: it holds NaN, inf or a magnitude that overflows",
      [SINGULAR] = "is singular",
      [NOT_POSITIVE] = "is not positive definite",
      [OUT_OF_RANGE] = "gives numbers that overflow its dtype: scale it first",
      [NO_CONVERGENCE] = "defeats LAPACK: the iteration did not converge",
  };
  int64_t found = failure % VERDICT_COUNT, item = failure / VERDICT_COUNT;
  const char *subject = found == NOT_FINITE ? "input" : "matrix";
  if (batch->ndim == 0) return refuse("the %s %s", subject, complaints[found]);
  shape place = *batch;
  for (int d = batch->ndim - 1; d >= 0; d--) {
    place.dims[d] = item % batch->dims[d] + 1;
    item /= batch->dims[d];
  }
  return refuse("%s %s of the batch %s", subject, show_shape(&place).chars, complaints[found]);
}
