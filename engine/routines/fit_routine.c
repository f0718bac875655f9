// The routine that takes one step of either pass for each of a batch of records. A GPU has a shader for it, made of
// the same source; this is for when it declines.
#include "base/error.h"
#include "base/memory.h"
#include "routines/fit_model.h"
#include "routines/routines.h"

static int row_width(const int64_t *given) {
  return record_width((int)given[VG_FIT_COUNT]) * (given[VG_FIT_IS_SECOND_PASS] ? 2 : 1);
}

// The operands are the records, and what the kernel says of their trials.
static bool describe(value_type *result, node *const *args, const int64_t *given) {
  const value_type *records = &args[0]->type, *evaluated = &args[1]->type;
  int64_t n = given[VG_FIT_COUNT];
  bool is_second = given[VG_FIT_IS_SECOND_PASS];
  bool fits =
      n >= 1 && n <= FIT_MOST_PARAMETERS && (is_second ? records->dtype == VG_FLOAT64 : is_float(records->dtype)) &&
      evaluated->dtype == records->dtype && records->shape.ndim == 2 && records->shape.dims[1] == row_width(given);
  int64_t each = !fits ? 0 : is_second ? given[VG_FIT_POINTS] * (n + 3) : sum_count((int)n);
  fits = fits && shape_equal(&evaluated->shape, &(shape){2, {records->shape.dims[0], each}});
  result->dtype = records->dtype;
  result->shape = records->shape;
  return fits || refuse("these are not the records of a fit");
}

static void widen(double *to, const char *from, dtype t, int count) {
  for (int i = 0; i < count; i++) to[i] = t == VG_FLOAT32 ? ((const float *)from)[i] : ((const double *)from)[i];
}

static void step_record(model *m, const char *evaluated, dtype t) {
  any_evaluation found;
  if (m->fit->is_second_pass) {
    m->rows = (const double *)evaluated;
    evaluate_rows(m, &found.e);
  } else {
    fit_sums sums;
    widen(sums, evaluated, t, sum_count(m->n));
    evaluate_sums(m, &found.e, sums);
  }
  advance_record(m, &found.e);
}

static bool run(const array *result, const array *args, const int64_t *given) {
  int n = (int)given[VG_FIT_COUNT], width = row_width(given);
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
                .is_large_batch = given[VG_FIT_IS_LARGE_BATCH],
                .dtype = given[VG_FIT_GIVES_FLOAT32] ? VG_FLOAT32 : VG_FLOAT64,
                .is_second_pass = given[VG_FIT_IS_SECOND_PASS],
                .is_in_records = true};
  model m = model_at(&fit, (progress *)(record + width));
  m.record = record;
  for (int64_t row = 0; row < result->shape.dims[0]; row++) {
    widen(record, records + row * width * size, result->dtype, width);
    fit.tolerance = record[VG_FIT_TOLERANCE_AT];
    if (record[VG_FIT_FINISHED_AT] == 0) step_record(&m, evaluated + row * args[1].shape.dims[1] * size, result->dtype);
    for (int i = 0; i < width; i++) store_real(result->dtype == VG_FLOAT32, out, row * width + i, record[i]);
  }
  mem_free(record);
  return true;
}

static const routine fit_step = {"fit", 2, describe, .run = run};

const routine *const fit_routines[] = {&fit_step, NULL};
