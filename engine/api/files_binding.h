// Files beyond .npy and text tables. A `max_bytes` of 0 is the usual limit on what a compressed file may expand to.
#pragma once
#include "vgpu.h"

// Replaces a file with these bytes, all at once or not at all.
VG_API vg_status vg_write_file(const char *path, const void *bytes, size_t count);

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

// ---- Raw elements and text ----

// `count` elements, or all if it is negative: bytes from `offset` on or, with a separator, numbers in text.
VG_API vg_status vg_load_raw(vg_value *out, const char *path, vg_dtype dtype, int64_t count, int64_t offset,
                             const char *separator);
VG_API vg_status vg_save_raw(const char *path, const vg_value *x);
// Writes a real 2-D tensor. A format, in Python's % style, is repeated along each row with the delimiter between.
// The header and footer are written as they are.
VG_API vg_status vg_save_text(const char *path, const vg_value *x, const char *format, const char *delimiter,
                              const char *newline, const char *header, const char *footer, bool gzip);
// Whether a cell with this text would be read as a number or as a missing value.
VG_API bool vg_reads_as_value(const char *cell);

// ---- DLPack ----
// `managed` is a DLManagedTensor or, with `versioned`, a DLManagedTensorVersioned.

typedef struct vg_loan vg_loan;

// Shares x's memory, on the host, until the deleter is called. The record lasts until vg_forget_dlpack is called too.
VG_API vg_status vg_to_dlpack(void **managed, const vg_value *x, bool versioned);
VG_API void vg_forget_dlpack(void *managed);
// After a success the caller calls the deleter: at once if `*loan` is NULL, and otherwise when the loan has ended.
VG_API vg_status vg_from_dlpack(vg_value *out, vg_loan **loan, const void *managed, bool versioned, bool copy);
// Ends the loan, unless something still uses its memory.
VG_API bool vg_end_loan(vg_loan *loan);
