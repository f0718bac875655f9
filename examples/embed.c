// Uses the engine from C, with no Lua: prints the row sums of sqrt(x @ x).
// After `make install`: cc embed.c $(pkg-config --cflags --libs vgpu) -o embed
#include <stdio.h>
#include <stdlib.h>
#include <vgpu.h>

static void check(vg_status status) {
  if (status == VG_OK) return;
  fprintf(stderr, "vgpu: %s\n", vg_error_message());
  exit(EXIT_FAILURE);
}

int main(void) {
  const double elements[] = {1, 2, 3, 4};
  const int64_t shape[] = {2, 2}, axis = 2;
  vg_value x, product, roots, sums, keeper;
  const void *data;
  int square_root;

  check(vg_start());
  check(vg_from_host(&x, elements, VG_FLOAT64, 2, shape, NULL));
  check(vg_matmul(&product, &x, &x));
  check(vg_find_op(&square_root, "sqrt"));
  check(vg_apply(&roots, square_root, &product, NULL, NULL));
  check(vg_reduce(&sums, &roots, VG_SUM, 1, &axis, VG_INFER, 0));
  check(vg_host_data(&keeper, &data, &sums, false));
  printf("%.4f %.4f\n", ((const double *)data)[0], ((const double *)data)[1]);

  vg_value *owned[] = {&x, &product, &roots, &sums, &keeper};
  for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) vg_release(owned[i]);
  return EXIT_SUCCESS;
}
