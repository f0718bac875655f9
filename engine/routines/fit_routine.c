// The routine that takes one step of the first pass for each of a batch of records. A GPU has a shader for it, made of
// the same source; this is for when it declines.
#include "base/error.h"
#include "base/memory.h"
#include "routines/fit_model.h"
#include "routines/routines.h"

static int record_width(int n) { return VG_FIT_VECTORS_AT + VG_FIT_COVARIANCES * n + triangle_size(n); }

// The operands are the records, and the sums of their trials.
static bool describe(value_type *result, node *const *args, const int64_t *given) {
  const value_type *records = &args[0]->type, *sums = &args[1]->type;
  int64_t n = given[VG_FIT_COUNT];
  bool fits = n >= 1 && n <= FIT_MOST_PARAMETERS && is_float(records->dtype) && sums->dtype == records->dtype &&
              records->shape.ndim == 2 && records->shape.dims[1] == record_width((int)n) &&
              shape_equal(&sums->shape, &(shape){2, {records->shape.dims[0], sum_count((int)n)}});
  result->dtype = records->dtype;
  result->shape = records->shape;
  return fits || refuse("these are not the records of a fit");
}

static void widen(double *to, const char *from, dtype t, int count) {
  for (int i = 0; i < count; i++) to[i] = t == VG_FLOAT32 ? ((const float *)from)[i] : ((const double *)from)[i];
}

static bool run(const array *result, const array *args, const int64_t *given) {
  int n = (int)given[VG_FIT_COUNT], width = record_width(n);
  int64_t size = dtype_size(result->dtype);
  const char *records = array_host(&args[0]), *evaluated = records ? array_host(&args[1]) : NULL;
  char *out = evaluated ? array_host_to_write(result) : NULL;
  double *record = out ? mem_zeroed(1, (size_t)width * sizeof *record + state_bytes(n)) : NULL;
  if (!record) return false;
  vg_fit fit = {.points = given[VG_FIT_POINTS],
                .max_iterations = given[VG_FIT_MAX_ITERATIONS],
                .count = n,
                .weighted = {record + VG_FIT_WEIGHTED_AT, 0},
                .is_least_squares = given[VG_FIT_IS_LEAST_SQUARES],
                .has_floor = given[VG_FIT_HAS_FLOOR],
                .scale_errors = given[VG_FIT_SCALE_ERRORS],
                .dtype = (vg_dtype)result->dtype,
                .is_in_records = true};
  model m = model_at(&fit, (progress *)(record + width));
  m.record = record;
  for (int64_t row = 0; row < result->shape.dims[0]; row++) {
    any_evaluation found;
    fit_sums sums;
    widen(record, records + row * width * size, result->dtype, width);
    widen(sums, evaluated + row * sum_count(n) * size, result->dtype, sum_count(n));
    fit.tolerance = record[VG_FIT_TOLERANCE_AT];
    if (record[VG_FIT_FINISHED_AT] == 0) advance_record(&m, &found.e, sums);
    for (int i = 0; i < width; i++) store_real(gives_float32(&m), out, row * width + i, record[i]);
  }
  mem_free(record);
  return true;
}

static const routine fit_step = {"fit", 2, describe, .run = run};

const routine *const fit_routines[] = {&fit_step, NULL};
