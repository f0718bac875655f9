// Entry points for files.
#include "api/call.h"
#include "api/files_binding.h"

#include "array/ops.h"
#include "base/memory.h"
#include "io/archive.h"
#include "io/image.h"
#include "io/io.h"
#include "io/number.h"
#include "io/output.h"
#include "io/tiff.h"
#include "run/devices.h"

#include <string.h>

static node *loaded(array *contents) {
  int home;
  node *n = ir_constant(contents, 0);
  array_release(contents);
  return device_by_name(NULL, &home) ? array_give_home(n, home) : NULL;
}

vg_status vg_load_npy(vg_value *out, const char *path) {
  int scope = call_begin();
  array contents;
  return call_return(scope, out, npy_load(&contents, path) ? loaded(&contents) : NULL);
}

// The row-major elements, on the host, until the call ends.
static bool unwrap_contents(array *contents, const vg_value *x) {
  vg_value keeper;
  const void *data;
  if (vg_host_data(&keeper, &data, x, false) != VG_OK) return false;
  const node *n = scope_hold(keeper._node);
  vg_release(&keeper);
  if (n) *contents = node_array(n);
  return n;
}

vg_status vg_save_npy(const char *path, const vg_value *x) {
  int scope = call_begin();
  array contents;
  if (unwrap_contents(&contents, x)) npy_save(path, &contents);
  return call_end(scope);
}

vg_status vg_load_table(vg_value *out, const char **names, const char *path, const vg_text_options *options,
                        const char *const *missing, int missing_count, const int64_t *skipped, int skipped_count,
                        int64_t footer_lines) {
  static _Thread_local text header;
  int scope = call_begin();
  text_free(&header);
  array contents;
  table_options all = {*options, missing, skipped, missing_count, skipped_count, footer_lines};
  bool ok = check_dtype(options->dtype) && table_load(&contents, &header, path, &all);
  *names = ok ? header.chars : NULL;
  return call_return(scope, out, ok ? loaded(&contents) : NULL);
}

vg_status vg_load_text(vg_value *out, const char **names, const char *path, const vg_text_options *options) {
  return vg_load_table(out, names, path, options, NULL, 0, NULL, 0, 0);
}

vg_status vg_write_file(const char *path, const void *bytes, size_t count) {
  error_clear();
  replace_file(path, bytes, count);
  return error_status();
}

static vg_status load_image(vg_value *out, const char *path, vg_dtype t, bool was_chosen, int64_t max_bytes) {
  int scope = call_begin();
  array contents;
  bool ok = check_dtype(t) && image_load(&contents, path, t, was_chosen, max_bytes);
  return call_return(scope, out, ok ? loaded(&contents) : NULL);
}

vg_status vg_load_image(vg_value *out, const char *path, vg_dtype t, int64_t max_bytes) {
  return load_image(out, path, t, true, max_bytes);
}

vg_status vg_load_usual_image(vg_value *out, const char *path, int64_t max_bytes) {
  return load_image(out, path, VG_UINT8, false, max_bytes);
}

bool vg_is_tiff(const char *path) { return is_tiff(path); }

vg_status vg_load_tiff(vg_value *out, const char *path, int64_t first_page, int64_t last_page, bool keeps_axis,
                       int64_t max_bytes) {
  int scope = call_begin();
  array contents;
  bool ok = tiff_load(&contents, path, (page_range){first_page, last_page, keeps_axis}, max_bytes);
  return call_return(scope, out, ok ? loaded(&contents) : NULL);
}

vg_status vg_save_tiff(const char *path, const vg_value *x, int compression, bool is_big) {
  int scope = call_begin();
  array pixels;
  if (unwrap_contents(&pixels, x)) tiff_save(path, &pixels, compression, is_big);
  return call_end(scope);
}

vg_status vg_encode_image(vg_value *out, const vg_value *x, int quality) {
  int scope = call_begin();
  array pixels;
  byte_list file = {0};
  void *data;
  bool ok = unwrap_contents(&pixels, x) && image_encode(&file, &pixels, quality);
  node *n = ok ? ir_host_constant(VG_UINT8, &(shape){1, {(int64_t)file.count}}, &data) : NULL;
  if (n) memcpy(data, file.start, file.count);
  bytes_free(&file);
  return call_return(scope, out, n);
}

vg_status vg_load_archive(vg_archive **out, vg_file_format *format, const char *path, const char *const *names,
                          int count, int64_t max_bytes) {
  error_clear();
  file_format found;
  *out = mem_new(archive, 1);
  if (*out && archive_load(*out, &found, path, &(archive_request){names, count, max_bytes})) {
    *format = found == FORMAT_NPY ? VG_NPY : found == FORMAT_NPZ ? VG_NPZ : VG_SAFETENSORS;
  } else {
    vg_archive_release(*out);
    *out = NULL;
  }
  return error_status();
}

int vg_archive_count(const vg_archive *from) { return from->count; }

vg_status vg_archive_entry(vg_value *out, const char **name, const char **note, const vg_archive *from, int position) {
  int scope = call_begin();
  if (position < 1 || position > from->count) {
    fail(VG_OUT_OF_RANGE, "there is no entry %d of %d", position, from->count);
    return call_end(scope);
  }
  const archive_entry *e = &from->entries[position - 1];
  *name = e->name;
  *note = e->note;
  array contents = e->array;
  return call_return(scope, out, !e->note && buffer_retain(contents.buffer) ? loaded(&contents) : NULL);
}

void vg_archive_release(vg_archive *from) {
  if (from) archive_free(from);
  mem_free(from);
}

vg_status vg_save_archive(const char *path, vg_file_format format, const vg_named *entries, int count) {
  int scope = call_begin();
  archive all = {0};
  for (const vg_named *e = entries; e < entries + count && !failed(); e++) {
    array contents;
    if (!e->value && e->note) {
      archive_add(&all, e->name, e->note, NULL);
    } else if (unwrap_contents(&contents, e->value)) {
      archive_add(&all, e->name, NULL, &contents);
    }
  }
  if (format > VG_SAFETENSORS) refuse("there is no file format number %d", format);
  if (format == VG_NPY) refuse("a .npy file holds one array, with no name");
  if (!failed()) format == VG_SAFETENSORS ? safetensors_save(path, &all) : npz_save(path, &all, format != VG_NPZ);
  archive_free(&all);
  return call_end(scope);
}

vg_status vg_load_raw(vg_value *out, const char *path, vg_dtype t, int64_t count, int64_t offset,
                      const char *separator) {
  int scope = call_begin();
  array contents;
  bool ok = check_dtype(t) && (separator ? raw_load_text(&contents, path, t, count, separator)
                                         : raw_load(&contents, path, t, count, offset));
  return call_return(scope, out, ok ? loaded(&contents) : NULL);
}

vg_status vg_save_raw(const char *path, const vg_value *x) {
  int scope = call_begin();
  array contents;
  if (unwrap_contents(&contents, x)) replace_file(path, array_host(&contents), array_bytes(&contents));
  return call_end(scope);
}

vg_status vg_save_text(const char *path, const vg_value *x, const char *format, const char *delimiter,
                       const char *newline, const char *header, const char *footer, bool gzip) {
  int scope = call_begin();
  array contents;
  print_options options = {format, delimiter, newline, header, footer, gzip};
  if (unwrap_contents(&contents, x)) table_save(path, &contents, &options);
  return call_end(scope);
}

bool vg_reads_as_value(const char *cell) { return cell_classify((span){cell, cell + strlen(cell)}) != CELL_TEXT; }
