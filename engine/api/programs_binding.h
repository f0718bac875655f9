// For the Lua binding alone: tracing, control flow and transforms.
#pragma once
#include "base/binding_types.h"

// ---- Programs ----
// While a trace is open, Ref accesses and operations on traced values are recorded instead of being done. A program's
// inputs are those that were declared, and then whatever Refs and outer traced values it captured.
// Functions with many results take `outs`, the addresses of as many values as there are results.

typedef struct {
  int inputs, captures, outputs; // the inputs include the captures
  bool repeatable;               // whether a call that fails has changed nothing
  double appetite;               // roughly how many bytes a call allocates
} vg_program_info;

// A `body` is a branch or a loop's body: work in it is recorded even if it involves nothing traced.
VG_API vg_status vg_trace_begin(bool body);
// An input of the type of `like`, less `axis` if that is not 0. With `real`, a number is not assumed to be whole.
VG_API vg_status vg_trace_input(vg_value *out, const vg_value *like, int64_t axis, bool real);
// Closes the innermost trace, whether or not it succeeds.
VG_API vg_status vg_trace_end(vg_program **out, const vg_value *const *outputs, int count);
// Gives up the innermost traces, until no more than `depth` are open.
VG_API void vg_trace_unwind(int depth);
// The innermost open trace, or NULL. Switching to NULL sets the open traces aside, until a switch back.
VG_API vg_program *vg_trace_current(void);
VG_API void vg_trace_switch(vg_program *open);
// Whether a traced value has been passed to anything.
VG_API bool vg_was_used(const vg_value *x);
// A number that stands for all that a trace knows of a value. 0 for one that is not usable.
VG_API double vg_type_key(const vg_value *x);

// Call before the program first runs.
VG_API void vg_allow_fastmath(vg_program *program);
VG_API void vg_program_release(vg_program *program);
VG_API void vg_describe_program(vg_program_info *out, const vg_program *program);
// Inputs and captures count from 1. The effects are a set of vg_effect bits, or -1 for an input that is not a Ref.
VG_API int vg_program_effects(const vg_program *program, int input);
VG_API vg_status vg_program_capture(vg_value *out, const vg_program *program, int capture);
// Valid until this thread asks for another.
VG_API vg_status vg_program_text(const char **out, const vg_program *program);

// Compiles and runs a program or, inside a trace, records it. The captures may be left out of `args`.
// A run that fails midway spoils the Refs it writes, until they are set whole.
VG_API vg_status vg_call(vg_value *const *outs, vg_program *program, const vg_value *const *args, int count);
// Outside a trace: the same, and then releases each tensor that is flagged, whose buffer the run may have reused.
VG_API vg_status vg_call_donating(vg_value *const *outs, vg_program *program, vg_value *const *args, int count,
                                  const bool *donated);
// Runs it op by op, with no optimisation.
VG_API vg_status vg_interpret(vg_value *const *outs, vg_program *program, const vg_value *const *args, int count);
// Makes values of the chosen Ref inputs (all, for NULL); their final values follow the outputs.
// Like those of every transform, the result's inputs include what were captures.
VG_API vg_status vg_discharge(vg_program **out, const vg_program *program, const bool *chosen);
// The pure program that a call would plan and run. It is for reading, and not to be called or transformed.
VG_API vg_status vg_optimise(vg_program **out, const vg_program *program);
// Sets a whole Ref to the final value that a discharged program gave for it. `effects` are the program's on that Ref:
// if it only added, so does this, as far as vmap is concerned.
VG_API vg_status vg_ref_store(const vg_value *ref, const vg_value *value, int effects);

// ---- Control flow, inside a trace ----

// Runs the body at position `branch`, or the first of two for true. They declare no inputs, and their outputs match.
VG_API vg_status vg_switch(vg_value *const *outs, const vg_value *branch, vg_program *const *bodies, int count);
// The body takes an int64 index from 0 and the carries, and gives the next carries. The loop ends after `turns` turns
// (never, for NULL), or when the first carry, a bool, is false. With `must_finish`, only the second is not an error.
VG_API vg_status vg_loop(vg_value *const *outs, const vg_value *turns, const vg_value *const *carries,
                         const vg_program *body, bool must_finish);
// A number as a traced value.
VG_API vg_status vg_trace_number(vg_value *out, double number);
// One whole number, as a weak one.
VG_API vg_status vg_whole_number(vg_value *out, const vg_value *x);
// When the program runs, this queues the values, with the tag, for vg_next_printout.
VG_API vg_status vg_print(int64_t tag, const vg_value *const *values, int count);
// How many values this thread's oldest printout has, or -1 if there is none.
VG_API int vg_peek_printout(int64_t *tag);
VG_API vg_status vg_next_printout(vg_value *const *outs);

// ---- Derivatives and batching ----
// `chosen` has one flag for each input. The first two take programs without Refs, and differentiate their first
// `count` outputs; the rest are carried along.

// (inputs..., a tangent for each chosen) -> (outputs..., `count` tangents)
VG_API vg_status vg_jvp(vg_program **out, const vg_program *program, const bool *chosen, int count);
// forward: (inputs...) -> (outputs..., residuals...)
// backward: (residuals..., `count` cotangents) -> (a cotangent for each chosen)
VG_API vg_status vg_vjp(vg_program **forward, vg_program **backward, const vg_program *program, const bool *chosen,
                        int count);
// `chosen` has a flag for each input, each output, and last for vg_lane. Those gain a first axis, and cannot be Refs.
VG_API vg_status vg_vmap(vg_program **out, const vg_program *program, const bool *chosen, int64_t size);
VG_API vg_status vg_stop_gradient(vg_value *out, const vg_value *x);
// Inside a trace: a different int32 for each lane of the vmaps around it, and 0 if there are none.
VG_API vg_status vg_lane(vg_value *out);
// Inside a trace: the run fails with the complaint unless every element of `valid` is true.
VG_API vg_status vg_check_parameter(const vg_value *valid, const char *complaint);
// Inside a trace, calls programs[0] on `args`, with its derivative given by the rest. With 2 programs the second is
// (args..., tangents...) -> (outputs..., tangents...). With 3 they are (args...) -> (outputs..., residuals...) and
// (residuals..., cotangents...) -> (a cotangent for each of args). With 1, it is an error to differentiate it.
VG_API vg_status vg_custom(vg_value *const *outs, vg_program *const *programs, int count, const vg_value *const *args);
