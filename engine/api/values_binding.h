// For the Lua binding alone: the insides of values, and of the process.
#pragma once
#include "base/binding_types.h"

// What vg_value's `_kind` holds.
typedef enum {
  VG_NOTHING,          // zeroed or released
  VG_TENSOR,           // computed, deferred or traced
  VG_PREDICATE,        // a tensor that is a 0-d bool, and not traced
  VG_TRACED_PREDICATE, // the same, traced
  VG_REF,
  VG_NUMBER, // a plain number, which takes its dtype from the tensor beside it; it needs no release
  VG_BOOLEAN,
} vg_kind;

// A value's type but for its sizes, with what only tracing and promotion need.
typedef struct {
  vg_dtype dtype;
  int ndim;
  char device[16];
  uint32_t limited; // a bit for each axis that has a run-time length, whose size is then the largest that it can be
  bool traced;
  bool weak;  // a number: its dtype is the default float
  bool whole; // and it is known to be a whole one
} vg_details;

VG_API vg_status vg_detail(vg_details *out, const vg_value *x);
// A number that is the same only for values with the same vg_details, so that a host need ask for those just once.
// It is 0 for a handle that is not usable.
VG_API double vg_details_key(const vg_value *x);
// The largest size of an axis, which the value must have; or for axis 0, the product of those.
VG_API double vg_axis_size(const vg_value *x, int axis);
// vg_evaluate, for one value.
VG_API vg_status vg_compute(const vg_value *x, bool wait);

// Like vg_share, but for any handle: a copy of one that is not usable is not usable either.
VG_API void vg_copy_handle(vg_value *out, const vg_value *x);
// The state of a new random stream, as a Ref: see array/stream.h.
VG_API vg_status vg_random_stream(vg_value *out);

// Whether it has no axes, and is not complex.
VG_API bool vg_is_element(const vg_value *x);
// The element at up to four positions, if it is at hand and a double holds it. Otherwise NaN: ask vg_index.
VG_API double vg_get_element(const vg_value *x, int count, double i, double j, double k, double l);
// Likewise, false if it has done nothing: ask vg_ref_write. Neither sets an error.
VG_API bool vg_set_element(const vg_value *ref, double number, int count, double i, double j, double k, double l);

// What vg_result_dtype does after promotion.
typedef enum {
  VG_AS_COMMON,  // nothing: the dtype of a + b
  VG_AS_FLOAT,   // integers and bools become the default float: the dtype of a / b
  VG_AS_WORKING, // the same, and halves become float32, so that a formula of several steps rounds only its result
  VG_AS_COMPLEX, // the complex dtype with the precision of VG_AS_FLOAT
  VG_AS_WIDEST,  // where NumPy always gives float64 or complex128: 32-bit parts only if nothing here has more
} vg_dtype_rule;

// A value, or just a dtype where `value` is NULL.
typedef struct {
  const vg_value *value;
  int dtype;
} vg_typed;

// The dtype of a result of these operands. It computes nothing, and adds nothing to a trace.
VG_API vg_status vg_result_dtype(int *out, vg_dtype_rule rule, const vg_typed *operands, int count);

// x as int32 or int64, after a check that its elements are whole and from 1 to `limit`.
VG_API vg_status vg_check_positions(vg_value *out, const vg_value *x, int64_t limit);

// ---- Run-time lengths ----

enum {
  VG_TRACED_RANGE = VG_NEW_AXIS + 1, // an index entry like VG_RANGE, whose `value` is the first of two: the ends
  VG_MAY_BE_EMPTY = 4,               // for vg_reduce: the max or min of a run-time length of 0 is the worst value
};

// The length of an axis, as a number that may be traced.
VG_API vg_status vg_axis_length(vg_value *out, const vg_value *x, int64_t axis);
// vg_reshape, for a shape that has the largest size of each axis with a run-time length. Those must stay whole.
VG_API vg_status vg_reshape_largest(vg_value *out, const vg_value *x, int ndim, const int64_t *dims);
// x at its largest size, with `filler` for the elements that do not exist.
VG_API vg_status vg_pad_lengths(vg_value *out, const vg_value *x, const vg_value *filler);
// x, which has the largest shape of `like`, with the same run-time lengths.
VG_API vg_status vg_limit_like(vg_value *out, const vg_value *x, const vg_value *like);

// The declarations of vgpu.h and the bindings' headers, without the preprocessor's lines.
VG_API const char *vg_declarations(void);
VG_API const vg_gauges *vg_watch_gauges(void);
// Whether the system would now give this much more memory.
VG_API bool vg_has_room(double bytes);
VG_API void vg_cache_usage(int64_t *entries, int64_t *bytes);
