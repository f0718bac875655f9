// For the Lua binding alone: scalar programs (see ir/map.h), and fitting.
#pragma once
#include "base/binding_types.h"
#include "routines/fit_types.h"

// Whether it has no captures, and only works on single values, perhaps in loops.
VG_API bool vg_is_scalar_program(const vg_program *program);
// Inside a trace: the element of a 1-d table at a 0-d offset from 0, which the caller has made sure is in range.
VG_API vg_status vg_table_read(vg_value *out, const vg_value *table, const vg_value *offset);
// Inside a trace: an int32 0, once a check has found that `is_nil` is false.
VG_API vg_status vg_check_not_nil(vg_value *out, const vg_value *is_nil, int line);
// Without dead or repeated work.
VG_API vg_status vg_scalar_program(vg_program **out, const vg_program *traced);
// `input` counts from 1.
VG_API vg_status vg_scalar_partial(vg_program **out, const vg_program *program, int input);
VG_API vg_status vg_map(vg_value *out, vg_program *program, const vg_value *const *args);
// The program as a kernel of its own, in C or in GLSL. Valid until this thread asks for another.
VG_API vg_status vg_map_source(const char **out, vg_program *program, bool for_gl);

// See scalar_lenient in transform/map.h, and routines/fit.h.
VG_API vg_status vg_scalar_lenient(vg_program **out, const vg_program *program);
VG_API size_t vg_fit_state_bytes(int parameters);
VG_API void vg_fit_advance(vg_fit *fit, const void *evaluated);
