// The vgpu engine's C interface. Lua's FFI declarations are generated from this file.
//
// - A function that can fail returns a status; vg_error_message then says why.
// - Results come first and are owned: give each to vg_release. Inputs are borrowed.
// - Axes and positions start at 1, and -1 is the last.
// - Any thread may call in, but a value belongs to one thread at a time, along with those computed from it.
// - The engine never prints, aborts or calls back.
#ifndef VGPU_H
#define VGPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VG_VERSION "0.1.0"
#define VG_API __attribute__((visibility("default")))

enum { VG_MAX_DIMS = 16 };

typedef enum {
  VG_OK,
  VG_BAD_ARGUMENT,
  VG_OUT_OF_RANGE,
  VG_NO_MEMORY,
  VG_DEVICE_ERROR,
  VG_FILE_ERROR,
} vg_status;

typedef enum {
  VG_BOOL,
  VG_INT8,
  VG_INT16,
  VG_INT32,
  VG_INT64,
  VG_UINT8,
  VG_UINT16,
  VG_UINT32,
  VG_UINT64,
  VG_FLOAT32,
  VG_FLOAT64,
  VG_FLOAT16,
  VG_BFLOAT16,
  VG_COMPLEX64, // a real and an imaginary float32, side by side
  VG_COMPLEX128,
} vg_dtype;

// In place of a dtype: whichever the operands imply.
enum { VG_INFER = -1 };

typedef enum {
  VG_NOTHING,          // zeroed or released
  VG_TENSOR,           // computed, deferred or traced
  VG_PREDICATE,        // a tensor that is a 0-d bool, and not traced
  VG_TRACED_PREDICATE, // the same, traced
  VG_REF,
  VG_NUMBER, // a plain number, which takes its dtype from the tensor beside it; it needs no release
  VG_BOOLEAN,
} vg_kind;

// The fields are for bindings, and read-only.
typedef struct vg_value {
  void *_node;
  double _number;
  vg_kind _kind;
} vg_value;

// ---- The process ----

// Figures that a host with a garbage collector can poll without a call.
typedef struct {
  int64_t live_bytes; // tensor memory in use, on every device
  int64_t notices;    // lines waiting for vg_next_notice
  int64_t defaults;   // stands for the default dtype and device, on which what is traced depends
} vg_gauges;

typedef struct {
  char name[16], description[256];
  bool hardware;
} vg_device_info;

VG_API const char *vg_version(void);
// This file's declarations, without the preprocessor's lines.
VG_API const char *vg_declarations(void);
// The message of this thread's latest failure.
VG_API const char *vg_error_message(void);
// Applies the VGPU_ environment variables, the first time it succeeds.
VG_API vg_status vg_start(void);

// The options are device, dtype, threads, cache_dir, gpu_threshold and software_gpu.
VG_API vg_status vg_set_option(const char *name, const char *value);
VG_API vg_status vg_get_option(char *value, size_t capacity, const char *name);

// Devices count from 1, and the CPU is the first. Counting them loads the GL driver.
VG_API int vg_device_count(void);
VG_API vg_status vg_describe_device(vg_device_info *info, int number);

// The counters are compiles, cache_hits, disk_hits, kernels, cpu_calls, gpu_calls, fallbacks, uploads, downloads,
// bytes_copied, live_bytes and peak_bytes.
VG_API vg_status vg_stat(int64_t *value, const char *name);
VG_API const vg_gauges *vg_watch_gauges(void);
// The oldest warning or log line, or NULL. It is valid until this thread asks for the next.
VG_API const char *vg_next_notice(void);
// Forgets loaded kernels and gives back pooled memory.
VG_API void vg_clear(bool disk_cache_too);
VG_API void vg_cache_usage(int64_t *entries, int64_t *bytes);

// ---- Values ----
// A `device` is "cpu", "gl" or "gl:N"; NULL is where new tensors live.

typedef struct {
  vg_dtype dtype;
  int ndim;
  int64_t dims[VG_MAX_DIMS];
  char device[16];
  bool traced;
  bool weak;  // a number: its dtype is the default float
  bool whole; // and it is known to be a whole one
} vg_description;

// `integer` is set as well for the integer dtypes, with uint64 as its bits.
typedef struct {
  vg_dtype dtype;
  double real;
  int64_t integer;
  double imaginary;
} vg_element;

VG_API void vg_number(vg_value *out, double number);
VG_API void vg_boolean(vg_value *out, bool truth);
// An owned 0-d complex128 tensor that, as an operand, takes its precision from the tensor beside it.
VG_API vg_status vg_complex_number(vg_value *out, double real, double imaginary);
// Another owned handle on the same value.
VG_API vg_status vg_share(vg_value *out, const vg_value *x);
// Leaves VG_NOTHING, so releasing twice is harmless.
VG_API void vg_release(vg_value *x);
VG_API vg_status vg_describe(vg_description *out, const vg_value *x);

// NULL past the last dtype.
VG_API const char *vg_dtype_name(int dtype);
VG_API int vg_dtype_size(vg_dtype dtype);

// Copies row-major elements.
VG_API vg_status vg_from_host(vg_value *out, const void *data, vg_dtype dtype, int ndim, const int64_t *dims,
                              const char *device);
// A CPU tensor whose row-major elements the caller writes at `*data`, before any other use. Bools must be 0 or 1.
VG_API vg_status vg_allocate(vg_value *out, void **data, vg_dtype dtype, int ndim, const int64_t *dims);
// `value` is broadcast. `dtype` may be VG_INFER.
VG_API vg_status vg_full(vg_value *out, const vg_value *value, int dtype, int ndim, const int64_t *dims,
                         const char *device);
// 0, 1, 2, ...
VG_API vg_status vg_count_up(vg_value *out, int64_t size, vg_dtype dtype, const char *device);

// The row-major elements, on the host, for as long as `keeper` is held. With `plain_nans` every NaN is the ordinary
// one, which hosts that keep pointers inside NaNs need.
VG_API vg_status vg_host_data(vg_value *keeper, const void **data, const vg_value *x, bool plain_nans);
// The only element of x.
VG_API vg_status vg_item(vg_element *out, const vg_value *x);
// Computes deferred values, together. With `wait`, also waits for the device. Traced values are passed over.
VG_API vg_status vg_evaluate(const vg_value *const *values, int count, bool wait);

// ---- Operations ----
// These follow NumPy in promotion and broadcasting. Elementwise results may be deferred, so that they fuse.

typedef struct {
  const char *name, *summary;
  int arity;
} vg_op_info;

typedef enum { VG_SUM, VG_PROD, VG_MAX, VG_MIN, VG_ARGMAX, VG_ARGMIN, VG_ANY, VG_ALL } vg_reduction;
enum {
  VG_KEEP_AXES = 1,
  VG_DEFER = 2, // leave it to fuse with what follows, and to hold its input until then
};

// Elementwise ops are numbered from 0, and the numbers may change between versions. NULL past the last.
VG_API const vg_op_info *vg_describe_op(int op);
// Operands past the op's arity are ignored.
VG_API vg_status vg_apply(vg_value *out, int op, const vg_value *a, const vg_value *b, const vg_value *c);
VG_API vg_status vg_cast(vg_value *out, const vg_value *x, vg_dtype dtype);
// The complex tensor with these parts, which are promoted and broadcast together.
VG_API vg_status vg_complex(vg_value *out, const vg_value *real, const vg_value *imaginary);
// One part of a complex tensor, as a view.
VG_API vg_status vg_complex_part(vg_value *out, const vg_value *z, bool imaginary);
// The dtype in which values of two dtypes meet, or VG_INFER if either is not a dtype.
VG_API int vg_promote_dtypes(vg_dtype a, vg_dtype b);
// The same value, in row-major memory of its own.
VG_API vg_status vg_copy(vg_value *out, const vg_value *x);
VG_API vg_status vg_to_device(vg_value *out, const vg_value *x, const char *device);

// These three also make views of Refs. One size may be -1.
VG_API vg_status vg_reshape(vg_value *out, const vg_value *x, int ndim, const int64_t *dims);
VG_API vg_status vg_permute(vg_value *out, const vg_value *x, int count, const int64_t *axes);
// The same bytes as another dtype.
VG_API vg_status vg_bitcast(vg_value *out, const vg_value *x, vg_dtype dtype);
VG_API vg_status vg_broadcast(vg_value *out, const vg_value *x, int ndim, const int64_t *dims);
VG_API vg_status vg_concatenate(vg_value *out, const vg_value *const *pieces, int count, int64_t axis);

// NULL `axes` means all of them. `dtype`, which may be VG_INFER, is the one to work in.
VG_API vg_status vg_reduce(vg_value *out, const vg_value *x, vg_reduction how, int count, const int64_t *axes,
                           int dtype, int flags);
// `how` is VG_SUM, VG_PROD, VG_MAX or VG_MIN.
VG_API vg_status vg_cumulate(vg_value *out, const vg_value *x, vg_reduction how, int64_t axis, int dtype);
VG_API vg_status vg_matmul(vg_value *out, const vg_value *a, const vg_value *b);

// ---- Indexing ----

typedef enum {
  VG_AT,        // the position `first`
  VG_WHOLE,     // the whole axis
  VG_RANGE,     // from `first` to `last`, inclusive, by `step`
  VG_WINDOW,    // `last` items, by `step`, from `value`, or from `first` if that is NULL
  VG_POSITIONS, // `value` is a tensor of positions, or a mask
  VG_ELLIPSIS,
  VG_NEW_AXIS,
} vg_index_kind;

typedef struct {
  vg_index_kind kind;
  double first, last, step;
  const vg_value *value;
} vg_index_entry;

typedef enum { VG_UPDATE_SET, VG_UPDATE_ADD, VG_UPDATE_MULTIPLY, VG_UPDATE_MAX, VG_UPDATE_MIN } vg_update_kind;

// Of a Ref, this is a snapshot.
VG_API vg_status vg_index(vg_value *out, const vg_value *x, int count, const vg_index_entry *index);
// x, with `values` combined into the indexed part.
VG_API vg_status vg_update(vg_value *out, const vg_value *x, int count, const vg_index_entry *index,
                           const vg_value *values, vg_update_kind how);
// x as int32 or int64, after a check that its elements are whole and from 1 to `limit`.
VG_API vg_status vg_check_positions(vg_value *out, const vg_value *x, int64_t limit);
// The int64 row-major positions of the elements that are not zero.
VG_API vg_status vg_true_positions(vg_value *out, const vg_value *x);

// ---- Refs ----

// A private, mutable copy of x. A pinned one lives on the CPU, in memory that does not move.
VG_API vg_status vg_ref(vg_value *out, const vg_value *x, bool pin);
VG_API vg_status vg_ref_view(vg_value *out, const vg_value *ref, int count, const vg_index_entry *index);
// `how` is VG_UPDATE_SET or VG_UPDATE_ADD. Outside a trace, a write that fails changes nothing.
VG_API vg_status vg_ref_write(const vg_value *ref, int count, const vg_index_entry *index, const vg_value *values,
                              vg_update_kind how);
// Sets a whole Ref to the final value that a discharged program gave for it. `effects` are the program's on that Ref:
// if it only added, so does this, as far as vmap is concerned.
VG_API vg_status vg_ref_store(const vg_value *ref, const vg_value *value, int effects);
VG_API vg_status vg_ref_swap(vg_value *old, const vg_value *ref, int count, const vg_index_entry *index,
                             const vg_value *values);
// The final value. The Ref and its views cannot be used again.
VG_API vg_status vg_freeze(vg_value *out, const vg_value *ref);
// A pinned Ref's elements, until it is unpinned, frozen or gone.
VG_API vg_status vg_ref_data(void **data, const vg_value *ref);
VG_API vg_status vg_unpin(const vg_value *ref);

// ---- Programs ----
// While a trace is open, Ref accesses and operations on traced values are recorded instead of being done. A program's
// inputs are those that were declared, and then whatever Refs and outer traced values it captured.
// Functions with many results take `outs`, the addresses of as many values as there are results.

typedef struct vg_program vg_program;
typedef enum { VG_READS = 1, VG_WRITES = 2, VG_ACCUMULATES = 4 } vg_effect;

typedef struct {
  int inputs, captures, outputs; // the inputs include the captures
} vg_program_info;

// A `body` is a branch or a loop's body: work in it is recorded even if it involves nothing traced.
VG_API vg_status vg_trace_begin(bool body);
// An input of the type of `like`, less `axis` if that is not 0. With `real`, a number is not assumed to be whole.
VG_API vg_status vg_trace_input(vg_value *out, const vg_value *like, int64_t axis, bool real);
// Closes the innermost trace, whether or not it succeeds.
VG_API vg_status vg_trace_end(vg_program **out, const vg_value *const *outputs, int count);
VG_API void vg_trace_abandon(void);
// Whether a traced value has been passed to anything.
VG_API bool vg_was_used(const vg_value *x);
// A number that stands for all that a trace knows of a value. 0 for one that is not usable.
VG_API double vg_type_key(const vg_value *x);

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
// Runs it op by op, with no optimisation.
VG_API vg_status vg_interpret(vg_value *const *outs, vg_program *program, const vg_value *const *args, int count);
// Makes values of the chosen Ref inputs (all, for NULL); their final values follow the outputs.
// Like those of every transform, the result's inputs include what were captures.
VG_API vg_status vg_discharge(vg_program **out, const vg_program *program, const bool *chosen);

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
// Inside a trace: the run fails, blaming a random draw's parameter, unless every element of `valid` is true.
VG_API vg_status vg_check_parameter(const vg_value *valid);
// Inside a trace, calls programs[0] on `args`, with its derivative given by the rest. With 2 programs the second is
// (args..., tangents...) -> (outputs..., tangents...). With 3 they are (args...) -> (outputs..., residuals...) and
// (residuals..., cotangents...) -> (a cotangent for each of args). With 1, it is an error to differentiate it.
VG_API vg_status vg_custom(vg_value *const *outs, vg_program *const *programs, int count, const vg_value *const *args);

// ---- Files ----

typedef struct {
  const char *delimiter;  // NULL to detect it
  int64_t skip_rows;      // lines to pass over first
  const int64_t *columns; // which to keep, or NULL for all
  int column_count;
  vg_dtype dtype;
  char decimal; // a point or a comma, or 0 to detect it
} vg_text_options;

VG_API vg_status vg_load_npy(vg_value *out, const char *path);
VG_API vg_status vg_save_npy(const char *path, const vg_value *x);
// Reads a table of numbers, gzipped or not. If it has a header, `*names` holds one zero-terminated name for each
// column of the result, until this thread's next call; otherwise it is NULL.
VG_API vg_status vg_load_text(vg_value *out, const char **names, const char *path, const vg_text_options *options);

#ifdef __cplusplus
}
#endif
#endif
