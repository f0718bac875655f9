// The vgpu engine's C interface: tensors, ops, indexing, Refs, files and DLPack. Whatever else the library exports is
// private to the Lua module.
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

// A tensor, a Ref or a plain number. The fields are private; all zeros is a value that has been released.
typedef struct vg_value {
  void *_node;
  double _number;
  int _kind;
} vg_value;

// ---- The process ----

typedef struct {
  char name[16], description[256];
  bool hardware;
} vg_device_info;

VG_API const char *vg_version(void);
// The message of this thread's latest failure.
VG_API const char *vg_error_message(void);
// Applies the VGPU_ environment variables, the first time it succeeds.
VG_API vg_status vg_start(void);

// The options are device, dtype, threads, cache_dir, gpu_threshold, software_gpu and compile.
VG_API vg_status vg_set_option(const char *name, const char *value);
VG_API vg_status vg_get_option(char *value, size_t capacity, const char *name);

// Devices count from 1, and the CPU is the first. Counting them loads the GL driver.
VG_API int vg_device_count(void);
VG_API vg_status vg_describe_device(vg_device_info *info, int number);

// The counters are compiles, cache_hits, disk_hits, kernels, cpu_calls, gpu_calls, fallbacks, uploads, downloads,
// bytes_copied, live_bytes and peak_bytes.
VG_API vg_status vg_stat(int64_t *value, const char *name);
// The oldest warning or log line, or NULL. It is valid until this thread asks for the next.
VG_API const char *vg_next_notice(void);
// Forgets loaded kernels and gives back pooled memory.
VG_API void vg_clear(bool disk_cache_too);

// ---- Values ----
// A `device` is "cpu", "gl" or "gl:N"; NULL is where new tensors live.

typedef struct {
  vg_dtype dtype;
  int ndim;
  int64_t dims[VG_MAX_DIMS];
  char device[16];
  bool is_ref;
} vg_description;

// `integer` is set as well for the integer dtypes, with uint64 as its bits.
typedef struct {
  vg_dtype dtype;
  double real;
  int64_t integer;
  double imaginary;
} vg_element;

// A plain number takes its dtype from the tensor beside it. Neither of these needs a release.
VG_API void vg_number(vg_value *out, double number);
VG_API void vg_boolean(vg_value *out, bool truth);
// An owned 0-d complex128 tensor that, as an operand, takes its precision from the tensor beside it.
VG_API vg_status vg_complex_number(vg_value *out, double real, double imaginary);
// Another owned handle on the same value.
VG_API vg_status vg_share(vg_value *out, const vg_value *x);
// Releasing twice is harmless.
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
// Computes deferred values, together. With `wait`, also waits for the device.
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

// Elementwise ops are numbered from 0. Their names last, but the numbers may change between versions.
VG_API vg_status vg_find_op(int *op, const char *name);
// NULL past the last.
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
// The int64 row-major positions of the elements that are not zero.
VG_API vg_status vg_true_positions(vg_value *out, const vg_value *x);

// ---- Refs ----

// A private, mutable copy of x. A pinned one lives on the CPU, in memory that does not move.
VG_API vg_status vg_ref(vg_value *out, const vg_value *x, bool pin);
VG_API vg_status vg_ref_view(vg_value *out, const vg_value *ref, int count, const vg_index_entry *index);
// `how` is VG_UPDATE_SET or VG_UPDATE_ADD. A write that fails changes nothing.
VG_API vg_status vg_ref_write(const vg_value *ref, int count, const vg_index_entry *index, const vg_value *values,
                              vg_update_kind how);
VG_API vg_status vg_ref_swap(vg_value *old, const vg_value *ref, int count, const vg_index_entry *index,
                             const vg_value *values);
// The final value. The Ref and its views cannot be used again.
VG_API vg_status vg_freeze(vg_value *out, const vg_value *ref);
// A pinned Ref's elements, until it is unpinned, frozen or gone.
VG_API vg_status vg_ref_data(void **data, const vg_value *ref);
VG_API vg_status vg_unpin(const vg_value *ref);

// ---- Files ----
// A `max_bytes` of 0 is the usual limit on what a compressed file may expand to.

typedef struct {
  const char *delimiter;  // NULL to detect it
  int64_t skip_rows;      // lines to pass over first
  const int64_t *columns; // which to keep, or NULL for all
  int column_count;
  vg_dtype dtype;
  char decimal;      // a point or a comma, or 0 to detect it
  int64_t most_rows; // or 0 for all
} vg_text_options;

VG_API vg_status vg_load_npy(vg_value *out, const char *path);
VG_API vg_status vg_save_npy(const char *path, const vg_value *x);
// Reads a table of numbers, gzipped or not. If it has a header, `*names` holds one zero-terminated name for each
// column of the result, until this thread's next call; otherwise it is NULL.
VG_API vg_status vg_load_text(vg_value *out, const char **names, const char *path, const vg_text_options *options);

// A PNG or JPEG, as uint8 or uint16 {height, width} or {height, width, channels}.
VG_API vg_status vg_load_image(vg_value *out, const char *path, vg_dtype dtype, int64_t max_bytes);
// The bytes, as uint8, of a JPEG of that quality, from 1 to 100, or of a PNG if it is 0.
VG_API vg_status vg_encode_image(vg_value *out, const vg_value *x, int quality);

// ---- Many arrays in one file ----

typedef enum { VG_NPY, VG_NPZ, VG_NPZ_COMPRESSED, VG_SAFETENSORS } vg_file_format;

// A tensor or, in a .safetensors file, a string of metadata.
typedef struct {
  const char *name;
  const vg_value *value;
  const char *note; // if there is no value
} vg_named;

typedef struct vg_archive vg_archive;

// Reads any of the formats, which it tells by their contents. A .npy file gives one entry, whose name is empty.
// NULL `names` means every array.
VG_API vg_status vg_load_archive(vg_archive **out, vg_file_format *format, const char *path, const char *const *names,
                                 int count, int64_t max_bytes);
VG_API int vg_archive_count(const vg_archive *from);
// Entries count from 1. `*note` is NULL for a tensor, and `out` is untouched for a note. The archive owns the strings.
VG_API vg_status vg_archive_entry(vg_value *out, const char **name, const char **note, const vg_archive *from,
                                  int position);
VG_API void vg_archive_release(vg_archive *from);
VG_API vg_status vg_save_archive(const char *path, vg_file_format format, const vg_named *entries, int count);

// ---- DLPack ----
// `managed` is a DLManagedTensor or, with `versioned`, a DLManagedTensorVersioned.

typedef struct vg_loan vg_loan;

// Shares x's memory, on the host, until the deleter is called.
VG_API vg_status vg_to_dlpack(void **managed, const vg_value *x, bool versioned);
// After a success the caller calls the deleter: at once if `*loan` is NULL, and otherwise when the loan has ended.
VG_API vg_status vg_from_dlpack(vg_value *out, vg_loan **loan, const void *managed, bool versioned, bool copy);
// Ends the loan, unless something still uses its memory.
VG_API bool vg_end_loan(vg_loan *loan);

#ifdef __cplusplus
}
#endif
#endif
