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
} vg_dtype;

// A tensor, or a plain number that takes its dtype from the tensor beside it. The fields are private.
typedef struct vg_value {
  void *const _node;
  const double _number;
} vg_value;

// ---- The process ----

typedef enum { VG_DIAGNOSTIC, VG_OUTPUT } vg_notice_kind;

// Figures that a host with a garbage collector can poll without a call.
typedef struct {
  int64_t live_bytes; // tensor memory in use, on every device
  int64_t notices;    // lines waiting for vg_next_notice
} vg_gauges;

VG_API const char *vg_version(void);
// The message of this thread's latest failure.
VG_API const char *vg_error_message(void);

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
