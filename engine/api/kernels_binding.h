// For the Lua binding alone: scalar programs (see ir/map.h), and fitting.
#pragma once
#include "base/binding_types.h"
#include "routines/fit_types.h"

// Whether it has no captures, and only works on single values, perhaps in loops.
VG_API bool vg_is_scalar_program(const vg_program *program);
// Inside a trace: the element of a 1-d table at a 0-d offset from 0, which the caller has made sure is in range.
VG_API vg_status vg_table_read(vg_value *out, const vg_value *table, const vg_value *offset);
// Inside a trace: the table with a value combined into that element. See map_unfolded in transform/map.h.
VG_API vg_status vg_table_write(vg_value *out, const vg_value *table, const vg_value *offset, const vg_value *value,
                                vg_update_kind how);
// Inside a trace: an int32 0, once a check has found that `is_nil` is false.
VG_API vg_status vg_check_not_nil(vg_value *out, const vg_value *is_nil, int line);
// The same, with the words to fail with.
VG_API vg_status vg_check_assertion(vg_value *out, const vg_value *fails, const char *complaint);
// Inside a trace: an int32 one less than x, once a check has found that x is a whole number from 1 to `size`.
VG_API vg_status vg_check_in_table(vg_value *out, const vg_value *x, int64_t size, int line);
// Inside a trace: x in an integer dtype, once a check has found that it is whole and fits.
VG_API vg_status vg_check_fits(vg_value *out, const vg_value *x, int dtype);
// Without dead or repeated work.
VG_API vg_status vg_scalar_program(vg_program **out, const vg_program *traced);
// `input` counts from 1.
VG_API vg_status vg_scalar_partial(vg_program **out, const vg_program *program, int input);
// The first gives all the outputs along a last axis, if there are several, and the second gives each by itself.
// Beside their inputs, programs may read tables that are constants.
VG_API vg_status vg_map(vg_value *out, vg_program *program, const vg_value *const *args);
VG_API vg_status vg_map_each(vg_value *const *outs, vg_program *program, const vg_value *const *args);

// Some elements of a tensor: each is at its address in row-major order, plus its offset if there are offsets.
// The caller makes sure that they exist. Without offsets, no two may be the same.
typedef struct {
  int ndim;
  int64_t dims[VG_MAX_DIMS], strides[VG_MAX_DIMS], first;
} vg_window;

// A tensor of the window's shape, in the dtype and on the device of `like`, which updates must then fill.
VG_API vg_status vg_window_blank(vg_value *out, const vg_value *like, const vg_window *window);
VG_API vg_status vg_window_read(vg_value *out, const vg_value *x, const vg_window *window);
VG_API vg_status vg_window_update(vg_value *out, const vg_value *x, const vg_window *window, const vg_value *offsets,
                                  const vg_value *values, vg_update_kind how);

// The program as a kernel of its own, in C or in GLSL. Valid until this thread asks for another.
VG_API vg_status vg_map_source(const char **out, vg_program *program, bool for_gl);

// See scalar_lenient in transform/map.h, and routines/fit.h.
VG_API vg_status vg_scalar_lenient(vg_program **out, const vg_program *program);
VG_API vg_status vg_fit_begin_pass(vg_fit *fit);
VG_API void vg_fit_end_pass(vg_fit *fit);
VG_API void vg_fit_advance(vg_fit *fit, const void *evaluated);
// Whether the second pass can stay on this device.
VG_API vg_status vg_device_runs_float64(bool *out, const char *device);
