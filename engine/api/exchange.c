// Entry points for DLPack.
#include "api/call.h"
#include "api/files_binding.h"

#include "array/ops.h"
#include "base/settings.h"
#include "io/dlpack.h"
#include "run/devices.h"
#include "run/evaluate.h"

vg_status vg_to_kept_dlpack(void **managed, const vg_value *x, bool versioned) {
  int scope = call_begin();
  node *n = unwrap_tensor(x);
  if (n && n->owner) refuse("a traced value has no memory to share until the program runs");
  if (n && !n->owner && evaluate(n)) {
    array contents = node_array(n);
    *managed = dlpack_export(&contents, versioned);
  }
  return call_end(scope);
}

void vg_forget_dlpack(void *managed) { dlpack_forget(managed); }

vg_status vg_to_dlpack(void **managed, const vg_value *x, bool versioned) {
  vg_status status = vg_to_kept_dlpack(managed, x, versioned);
  if (status == VG_OK) dlpack_forget(*managed);
  return status;
}

vg_status vg_from_dlpack(vg_value *out, vg_loan **loan, const void *managed, bool versioned, bool copy) {
  int scope = call_begin(), home = DEVICE_CPU;
  array contents;
  buffer *borrowed = NULL;
  node *n = NULL;
  if ((!copy || device_by_name(NULL, &home)) && dlpack_import(&contents, &borrowed, managed, versioned, copy)) {
    n = ir_constant(&contents, DEVICE_CPU);
    array_release(&contents);
  }
  vg_status status = call_return(scope, out, copy ? array_give_home(n, home) : n);
  if (status != VG_OK) buffer_release(borrowed);
  *loan = status == VG_OK ? (vg_loan *)borrowed : NULL;
  return status;
}

bool vg_end_loan(vg_loan *loan) {
  buffer *b = (buffer *)loan;
  if (b && b->references > 1) return false;
  buffer_release(b);
  return true;
}
