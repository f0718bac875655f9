// Entry points for files.
#include "api/call.h"

#include "array/ops.h"
#include "io/io.h"
#include "run/devices.h"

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

vg_status vg_save_npy(const char *path, const vg_value *x) {
  vg_value keeper;
  const void *data;
  if (vg_host_data(&keeper, &data, x, false) != VG_OK) return error_status();
  array contents = node_array(keeper._node);
  npy_save(path, &contents);
  vg_release(&keeper);
  return error_status();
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
