// The C interface of release 0.1.0. This compiles and links only while vgpu.h and the library still have all of it,
// with the same types, values and layouts. A line is never changed or removed. A new release adds its own.
#include "vgpu.h"

#define HAS_TYPE(thing, ...) _Static_assert(__builtin_types_compatible_p(__typeof__(thing), __VA_ARGS__), #thing)
#define CONSTANT(name, value) _Static_assert((name) == (value), #name)
#define SIZE(type, bytes) _Static_assert(sizeof(type) == (bytes), #type)
#define FIELD(type, name, field_type, offset)                                                                          \
  HAS_TYPE(((type *)0)->name, field_type);                                                                             \
  _Static_assert(offsetof(type, name) == (offset), #type "." #name)
// Taking the address makes the linker look for the symbol.
#define FUNCTION(result, name, ...)                                                                                    \
  HAS_TYPE(name, result(__VA_ARGS__));                                                                                 \
  __typeof__(name) *const linked_##name = name

CONSTANT(VG_MAX_DIMS, 16);
CONSTANT(VG_OK, 0);
CONSTANT(VG_BAD_ARGUMENT, 1);
CONSTANT(VG_OUT_OF_RANGE, 2);
CONSTANT(VG_NO_MEMORY, 3);
CONSTANT(VG_DEVICE_ERROR, 4);
CONSTANT(VG_FILE_ERROR, 5);
CONSTANT(VG_BOOL, 0);
CONSTANT(VG_INT8, 1);
CONSTANT(VG_INT16, 2);
CONSTANT(VG_INT32, 3);
CONSTANT(VG_INT64, 4);
CONSTANT(VG_UINT8, 5);
CONSTANT(VG_UINT16, 6);
CONSTANT(VG_UINT32, 7);
CONSTANT(VG_UINT64, 8);
CONSTANT(VG_FLOAT32, 9);
CONSTANT(VG_FLOAT64, 10);
CONSTANT(VG_FLOAT16, 11);
CONSTANT(VG_BFLOAT16, 12);
CONSTANT(VG_COMPLEX64, 13);
CONSTANT(VG_COMPLEX128, 14);
CONSTANT(VG_INFER, -1);
CONSTANT(VG_SUM, 0);
CONSTANT(VG_PROD, 1);
CONSTANT(VG_MAX, 2);
CONSTANT(VG_MIN, 3);
CONSTANT(VG_ARGMAX, 4);
CONSTANT(VG_ARGMIN, 5);
CONSTANT(VG_ANY, 6);
CONSTANT(VG_ALL, 7);
CONSTANT(VG_KEEP_AXES, 1);
CONSTANT(VG_DEFER, 2);
CONSTANT(VG_AT, 0);
CONSTANT(VG_WHOLE, 1);
CONSTANT(VG_RANGE, 2);
CONSTANT(VG_WINDOW, 3);
CONSTANT(VG_POSITIONS, 4);
CONSTANT(VG_ELLIPSIS, 5);
CONSTANT(VG_NEW_AXIS, 6);
CONSTANT(VG_UPDATE_SET, 0);
CONSTANT(VG_UPDATE_ADD, 1);
CONSTANT(VG_UPDATE_MULTIPLY, 2);
CONSTANT(VG_UPDATE_MAX, 3);
CONSTANT(VG_UPDATE_MIN, 4);
CONSTANT(VG_NPY, 0);
CONSTANT(VG_NPZ, 1);
CONSTANT(VG_NPZ_COMPRESSED, 2);
CONSTANT(VG_SAFETENSORS, 3);

SIZE(vg_value, 24);

SIZE(vg_device_info, 273);
FIELD(vg_device_info, name, char[16], 0);
FIELD(vg_device_info, description, char[256], 16);
FIELD(vg_device_info, hardware, bool, 272);

SIZE(vg_description, 160);
FIELD(vg_description, dtype, vg_dtype, 0);
FIELD(vg_description, ndim, int, 4);
FIELD(vg_description, dims, int64_t[VG_MAX_DIMS], 8);
FIELD(vg_description, device, char[16], 136);
FIELD(vg_description, is_ref, bool, 152);

SIZE(vg_element, 32);
FIELD(vg_element, dtype, vg_dtype, 0);
FIELD(vg_element, real, double, 8);
FIELD(vg_element, integer, int64_t, 16);
FIELD(vg_element, imaginary, double, 24);

SIZE(vg_op_info, 24);
FIELD(vg_op_info, name, const char *, 0);
FIELD(vg_op_info, summary, const char *, 8);
FIELD(vg_op_info, arity, int, 16);

SIZE(vg_index_entry, 40);
FIELD(vg_index_entry, kind, vg_index_kind, 0);
FIELD(vg_index_entry, first, double, 8);
FIELD(vg_index_entry, last, double, 16);
FIELD(vg_index_entry, step, double, 24);
FIELD(vg_index_entry, value, const vg_value *, 32);

SIZE(vg_text_options, 48);
FIELD(vg_text_options, delimiter, const char *, 0);
FIELD(vg_text_options, skip_rows, int64_t, 8);
FIELD(vg_text_options, columns, const int64_t *, 16);
FIELD(vg_text_options, column_count, int, 24);
FIELD(vg_text_options, dtype, vg_dtype, 28);
FIELD(vg_text_options, decimal, char, 32);
FIELD(vg_text_options, most_rows, int64_t, 40);

SIZE(vg_named, 24);
FIELD(vg_named, name, const char *, 0);
FIELD(vg_named, value, const vg_value *, 8);
FIELD(vg_named, note, const char *, 16);

FUNCTION(const char *, vg_version, void);
FUNCTION(const char *, vg_error_message, void);
FUNCTION(vg_status, vg_start, void);
FUNCTION(vg_status, vg_set_option, const char *name, const char *value);
FUNCTION(vg_status, vg_get_option, char *value, size_t capacity, const char *name);
FUNCTION(int, vg_device_count, void);
FUNCTION(vg_status, vg_describe_device, vg_device_info *info, int number);
FUNCTION(vg_status, vg_stat, int64_t *value, const char *name);
FUNCTION(const char *, vg_next_notice, void);
FUNCTION(void, vg_clear, bool disk_cache_too);
FUNCTION(void, vg_number, vg_value *out, double number);
FUNCTION(void, vg_boolean, vg_value *out, bool truth);
FUNCTION(vg_status, vg_complex_number, vg_value *out, double real, double imaginary);
FUNCTION(vg_status, vg_share, vg_value *out, const vg_value *x);
FUNCTION(void, vg_release, vg_value *x);
FUNCTION(vg_status, vg_describe, vg_description *out, const vg_value *x);
FUNCTION(const char *, vg_dtype_name, int dtype);
FUNCTION(int, vg_dtype_size, vg_dtype dtype);
FUNCTION(vg_status, vg_from_host, vg_value *out, const void *data, vg_dtype dtype, int ndim, const int64_t *dims,
         const char *device);
FUNCTION(vg_status, vg_allocate, vg_value *out, void **data, vg_dtype dtype, int ndim, const int64_t *dims);
FUNCTION(vg_status, vg_full, vg_value *out, const vg_value *value, int dtype, int ndim, const int64_t *dims,
         const char *device);
FUNCTION(vg_status, vg_count_up, vg_value *out, int64_t size, vg_dtype dtype, const char *device);
FUNCTION(vg_status, vg_host_data, vg_value *keeper, const void **data, const vg_value *x, bool plain_nans);
FUNCTION(vg_status, vg_item, vg_element *out, const vg_value *x);
FUNCTION(vg_status, vg_evaluate, const vg_value *const *values, int count, bool wait);
FUNCTION(vg_status, vg_find_op, int *op, const char *name);
FUNCTION(const vg_op_info *, vg_describe_op, int op);
FUNCTION(vg_status, vg_apply, vg_value *out, int op, const vg_value *a, const vg_value *b, const vg_value *c);
FUNCTION(vg_status, vg_cast, vg_value *out, const vg_value *x, vg_dtype dtype);
FUNCTION(vg_status, vg_complex, vg_value *out, const vg_value *real, const vg_value *imaginary);
FUNCTION(vg_status, vg_complex_part, vg_value *out, const vg_value *z, bool imaginary);
FUNCTION(int, vg_promote_dtypes, vg_dtype a, vg_dtype b);
FUNCTION(vg_status, vg_copy, vg_value *out, const vg_value *x);
FUNCTION(vg_status, vg_to_device, vg_value *out, const vg_value *x, const char *device);
FUNCTION(vg_status, vg_reshape, vg_value *out, const vg_value *x, int ndim, const int64_t *dims);
FUNCTION(vg_status, vg_permute, vg_value *out, const vg_value *x, int count, const int64_t *axes);
FUNCTION(vg_status, vg_bitcast, vg_value *out, const vg_value *x, vg_dtype dtype);
FUNCTION(vg_status, vg_broadcast, vg_value *out, const vg_value *x, int ndim, const int64_t *dims);
FUNCTION(vg_status, vg_concatenate, vg_value *out, const vg_value *const *pieces, int count, int64_t axis);
FUNCTION(vg_status, vg_reduce, vg_value *out, const vg_value *x, vg_reduction how, int count, const int64_t *axes,
         int dtype, int flags);
FUNCTION(vg_status, vg_cumulate, vg_value *out, const vg_value *x, vg_reduction how, int64_t axis, int dtype);
FUNCTION(vg_status, vg_matmul, vg_value *out, const vg_value *a, const vg_value *b);
FUNCTION(vg_status, vg_index, vg_value *out, const vg_value *x, int count, const vg_index_entry *index);
FUNCTION(vg_status, vg_update, vg_value *out, const vg_value *x, int count, const vg_index_entry *index,
         const vg_value *values, vg_update_kind how);
FUNCTION(vg_status, vg_true_positions, vg_value *out, const vg_value *x);
FUNCTION(vg_status, vg_ref, vg_value *out, const vg_value *x, bool pin);
FUNCTION(vg_status, vg_ref_view, vg_value *out, const vg_value *ref, int count, const vg_index_entry *index);
FUNCTION(vg_status, vg_ref_write, const vg_value *ref, int count, const vg_index_entry *index, const vg_value *values,
         vg_update_kind how);
FUNCTION(vg_status, vg_ref_swap, vg_value *old, const vg_value *ref, int count, const vg_index_entry *index,
         const vg_value *values);
FUNCTION(vg_status, vg_freeze, vg_value *out, const vg_value *ref);
FUNCTION(vg_status, vg_ref_data, void **data, const vg_value *ref);
FUNCTION(vg_status, vg_unpin, const vg_value *ref);
FUNCTION(vg_status, vg_load_npy, vg_value *out, const char *path);
FUNCTION(vg_status, vg_save_npy, const char *path, const vg_value *x);
FUNCTION(vg_status, vg_load_text, vg_value *out, const char **names, const char *path, const vg_text_options *options);
FUNCTION(vg_status, vg_load_image, vg_value *out, const char *path, vg_dtype dtype, int64_t max_bytes);
FUNCTION(vg_status, vg_encode_image, vg_value *out, const vg_value *x, int quality);
FUNCTION(vg_status, vg_load_archive, vg_archive **out, vg_file_format *format, const char *path,
         const char *const *names, int count, int64_t max_bytes);
FUNCTION(int, vg_archive_count, const vg_archive *from);
FUNCTION(vg_status, vg_archive_entry, vg_value *out, const char **name, const char **note, const vg_archive *from,
         int position);
FUNCTION(void, vg_archive_release, vg_archive *from);
FUNCTION(vg_status, vg_save_archive, const char *path, vg_file_format format, const vg_named *entries, int count);
FUNCTION(vg_status, vg_to_dlpack, void **managed, const vg_value *x, bool versioned);
FUNCTION(vg_status, vg_from_dlpack, vg_value *out, vg_loan **loan, const void *managed, bool versioned, bool copy);
FUNCTION(bool, vg_end_loan, vg_loan *loan);

int main(void) { return 0; }
