// Uses each part of vgpu.h from C, with no other header of the engine's, and prints what it finds.
#include <stdio.h>
#include <stdlib.h>
#include <vgpu.h>

// The head and the tail of a DLManagedTensor.
typedef struct managed {
  const double *data;
  char description[40];
  void *context;
  void (*deleter)(struct managed *);
} managed;

static void check(vg_status status) {
  if (status == VG_OK) return;
  fprintf(stderr, "%s\n", vg_error_message());
  exit(EXIT_FAILURE);
}

// Releases it too.
static void show(const char *label, vg_value *x) {
  vg_description type;
  vg_value sum;
  vg_element total;
  check(vg_describe(&type, x));
  check(vg_reduce(&sum, x, VG_SUM, 0, NULL, VG_INFER, 0));
  check(vg_item(&total, &sum));
  printf("%s %s %d %g\n", label, vg_dtype_name(type.dtype), type.ndim, total.real);
  vg_release(&sum);
  vg_release(x);
}

static void use_ref(const vg_value *x) {
  vg_value ref, ten, result;
  vg_description type;
  vg_number(&ten, 10);
  check(vg_ref(&ref, x, false));
  check(vg_describe(&type, &ref));
  check(vg_ref_write(&ref, 1, &(vg_index_entry){.kind = VG_AT, .first = -1}, &ten, VG_UPDATE_ADD));
  check(vg_freeze(&result, &ref));
  show(type.is_ref ? "ref" : "tensor", &result);
  vg_release(&ref);
}

static void use_archive(const vg_value *x) {
  vg_archive *archive;
  vg_file_format format;
  vg_value result;
  const char *name, *note;
  check(vg_save_archive("a.npz", VG_NPZ, &(vg_named){"weights", x, NULL}, 1));
  check(vg_load_archive(&archive, &format, "a.npz", NULL, 0, 0));
  check(vg_archive_entry(&result, &name, &note, archive, vg_archive_count(archive)));
  show(name, &result);
  vg_archive_release(archive);
}

static void use_dlpack(const vg_value *x) {
  void *record;
  vg_loan *loan;
  vg_value result;
  check(vg_to_dlpack(&record, x, false));
  check(vg_from_dlpack(&result, &loan, record, false, false));
  show("dlpack", &result);
  managed *shared = record;
  printf("%d %g\n", vg_end_loan(loan), shared->data[5]);
  shared->deleter(shared);
}

int main(void) {
  vg_value x, result;
  int op;
  int64_t live;
  check(vg_start());
  check(vg_from_host(&x, (const double[]){1, 2, 3, 4, 5, 6}, VG_FLOAT64, 2, (const int64_t[]){2, 3}, NULL));
  check(vg_find_op(&op, "multiply"));
  check(vg_apply(&result, op, &x, &x, NULL));
  show("op", &result);
  check(vg_index(&result, &x, 1, &(vg_index_entry){.kind = VG_AT, .first = 2}));
  show("index", &result);
  use_ref(&x);
  use_archive(&x);
  use_dlpack(&x);
  vg_release(&x);
  check(vg_stat(&live, "live_bytes"));
  printf("%d %s\n", (int)live, vg_find_op(&op, "tan2") == VG_BAD_ARGUMENT ? vg_error_message() : "found");
  return EXIT_SUCCESS;
}
