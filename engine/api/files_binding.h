// For the Lua binding alone: raw and text files, and DLPack records that the collector owns.
#pragma once
#include "vgpu.h"

// Replaces a file with these bytes, all at once or not at all.
VG_API vg_status vg_write_file(const char *path, const void *bytes, size_t count);

// Like vg_load_text, with more spellings of a missing value, and lines to pass over: by number, and at the end.
VG_API vg_status vg_load_table(vg_value *out, const char **names, const char *path, const vg_text_options *options,
                               const char *const *missing, int missing_count, const int64_t *skipped, int skipped_count,
                               int64_t footer_lines);
// Like vg_load_image for uint8, but with a warning if the file has more bits.
VG_API vg_status vg_load_usual_image(vg_value *out, const char *path, int64_t max_bytes);

// See io/tiff.h.
VG_API bool vg_is_tiff(const char *path);
VG_API vg_status vg_load_tiff(vg_value *out, const char *path, int64_t first_page, int64_t last_page, bool keeps_axis,
                              int64_t max_bytes);
VG_API vg_status vg_save_tiff(const char *path, const vg_value *x, int compression, bool is_big);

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

// Like vg_to_dlpack, but the record outlasts its deleter, until vg_forget_dlpack is called too.
VG_API vg_status vg_to_kept_dlpack(void **managed, const vg_value *x, bool versioned);
VG_API void vg_forget_dlpack(void *managed);
