// Entry points for files.
#include "api/call.h"
#include "api/files_binding.h"

#include "array/ops.h"
#include "io/image.h"
#include "io/io.h"
#include "io/output.h"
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

vg_status vg_load_text(vg_value *out, const char **names, const char *path, const vg_text_options *options) {
  static _Thread_local text header;
  int scope = call_begin();
  text_free(&header);
  array contents;
  bool ok = check_dtype(options->dtype) && table_load(&contents, &header, path, options);
  *names = ok ? header.chars : NULL;
  return call_return(scope, out, ok ? loaded(&contents) : NULL);
}

vg_status vg_write_file(const char *path, const void *bytes, size_t count) {
  error_clear();
  replace_file(path, bytes, count);
  return error_status();
}

vg_status vg_load_image(vg_value *out, const char *path, vg_dtype t, int64_t max_bytes) {
  int scope = call_begin();
  array contents;
  return call_return(scope, out,
                     check_dtype(t) && image_load(&contents, path, t, max_bytes) ? loaded(&contents) : NULL);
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
