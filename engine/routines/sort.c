// The routines sort, argsort and searchsorted. They work along the last axis, on elements of 4 or 8 bytes.
#include "base/error.h"
#include "ir/build.h"
#include "routines/routines.h"
#include "routines/sort_cpu.h"

static bool has_rows_of_keys(const value_type *type) {
  return (type->shape.ndim > 0 && dtype_size(type->dtype) >= 4 && (is_float(type->dtype) || is_integer(type->dtype))) ||
         refuse("cannot order a %s tensor of shape %s", dtype_name(type->dtype), show_shape(&type->shape).chars);
}

static bool describe_sort(value_type *result, node *const *args, const int64_t *settings) {
  if (!has_rows_of_keys(&args[0]->type)) return false;
  result->dtype = args[0]->type.dtype;
  result->shape = args[0]->type.shape;
  int64_t *length = &result->shape.dims[result->shape.ndim - 1];
  if (settings[SORT_FIRST] < 0 || settings[SORT_COUNT] < 0 || settings[SORT_COUNT] > *length - settings[SORT_FIRST] ||
      settings[SORT_KTH] < 0 ||
      (settings[SORT_KTH] && (settings[SORT_KTH] > *length || settings[SORT_COUNT] != *length))) {
    return refuse("the sorted elements that were asked for lie outside the axis");
  }
  *length = settings[SORT_COUNT];
  return true;
}

static bool describe_argsort(value_type *result, node *const *args, const int64_t *settings) {
  if (!describe_sort(result, args, settings)) return false;
  result->dtype = VG_INT64;
  return true;
}

static bool run_sort(const array *result, const array *args, const int64_t *settings) {
  return sort_on_cpu(result, args, sort_request_of(settings, false));
}

static bool run_argsort(const array *result, const array *args, const int64_t *settings) {
  return sort_on_cpu(result, args, sort_request_of(settings, true));
}

static const routine argsort = {"argsort", 1, describe_argsort, .run = run_argsort};

// Each tangent goes where its element went.
static node *sort_tangent(node *y, node *const *args, node *const *tangents) {
  const shape *from = &args[0]->type.shape;
  if (!tangents[0] || node_size(y) == 0) return NULL;
  node *positions = ir_cast(ir_routine(&argsort, args, y->call.settings), offset_dtype(shape_size(from)));
  selection part = {y->type.shape, layout_row_major(from), ir_with_number(OP_subtract, positions, 1), .repeats = true};
  part.layout.strides[from->ndim - 1] = 0;
  return part.offsets ? ir_gather(tangents[0], &part) : NULL;
}

static const routine sort = {"sort", 1, describe_sort, run_sort, .tangent = sort_tangent};

static bool describe_search(value_type *result, node *const *args, const int64_t *settings) {
  (void)settings;
  const value_type *sorted = &args[0]->type, *values = &args[1]->type;
  if (!has_rows_of_keys(sorted) || !has_rows_of_keys(values)) return false;
  shape expected = sorted->shape;
  int64_t *length = &expected.dims[expected.ndim - 1];
  bool is_empty = *length == 0;
  *length = values->shape.dims[values->shape.ndim - 1];
  if (is_empty || sorted->dtype != values->dtype || !shape_equal(&expected, &values->shape)) {
    return refuse("cannot search %s rows of shape %s for %s values of shape %s", dtype_name(sorted->dtype),
                  show_shape(&sorted->shape).chars, dtype_name(values->dtype), show_shape(&values->shape).chars);
  }
  result->dtype = VG_INT64;
  result->shape = values->shape;
  return true;
}

static bool run_search(const array *result, const array *args, const int64_t *settings) {
  return search_on_cpu(result, &args[0], &args[1], settings[SEARCH_AFTER_EQUALS]);
}

static const routine searchsorted = {"searchsorted", 2, describe_search, .run = run_search};

const routine *const sort_routines[] = {&sort, &argsort, &searchsorted, NULL};
