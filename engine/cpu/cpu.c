#include "cpu/cpu.h"

#include "base/memory.h"
#include "base/settings.h"
#include "cpu/box.h"
#include "cpu/compiler.h"
#include "cpu/cumulate.h"
#include "cpu/kernel_code.h"
#include "cpu/launch.h"
#include "cpu/loop.h"
#include "cpu/matmul.h"
#include "cpu/prepare.h"
#include "cpu/simd.h"

#include <stdio.h>

static outcome run_kernel(int device, const launch *l) {
  (void)device;
  return cpu_launch(l) ? RAN : FAILED;
}

static outcome scatter(int device, const array *target, const array *offsets, const array *values, reducer how) {
  const instruction code[] = {{K_LOAD, .dtype = offsets->dtype},
                              {K_LOAD, .dtype = values->dtype, .slot = 1},
                              {K_SCATTER, how, target->dtype, .slot = 2, .args = {0, 1}}};
  kernel k = kernel_describe(code, sizeof code / sizeof *code);
  operand operands[] = {operand_of(offsets), operand_of(values), operand_of(target)};
  launch l = {.kernel = &k, .space = target->shape, .operands = operands};
  launch_normalise(&l, 0);
  return run_kernel(device, &l);
}

static void kernel_source(text *out, const launch *l) { kernel_code_release(kernel_code_new(l, out)); }

static outcome run_routine(int device, const routine_work *work, const array *result, const array *args) {
  (void)device;
  return work->run_on_host(result, args, work->settings) ? RAN : FAILED;
}

static outcome upload(int device, buffer *b) {
  (void)device;
  return buffer_host(b) ? RAN : FAILED;
}

static void clear(void) {
  kernel_code_forget_all();
  native_clear();
  block_trim();
}

static int count_devices(void) { return 1; }
static bool hardware_likely(void) { return true; }

static bool open_device(int device, device_info *info) {
  (void)device;
  int threads = settings.threads;
  *info = (device_info){.hardware = true, .has_64_bits = true};
  snprintf(info->description, sizeof info->description, "%s, %d thread%s", simd->name, threads,
           threads == 1 ? "" : "s");
  return true;
}

const backend cpu_backend = {
    .name = "cpu",
    .count = count_devices,
    .open = open_device,
    .hardware_likely = hardware_likely,
    .prepare = cpu_prepare,
    .release = cpu_release,
    .run_loop = cpu_run_loop,
    .run_kernel = run_kernel,
    .matmul = cpu_matmul,
    .cumulate = cpu_cumulate,
    .scatter = scatter,
    .run_routine = run_routine,
    .upload = upload,
    .clear = clear,
    .kernel_source = kernel_source,
};

// The library's loops know nothing of uniform inputs, so a scalar is repeated to the length of a piece.
static void apply_library(maths_loop loop, int size, int count, char *out, const char *in[2], unsigned scalars) {
  enum { PIECE = 256 };
  _Alignas(64) scalar copies[2][PIECE];
  for (int k = 0; k < 2; k++) {
    if (scalars >> k & 1) fill_elements(copies[k], in[k], size, count < PIECE ? count : PIECE);
  }
  for (int done = 0; done < count; done += PIECE) {
    size_t at = (size_t)done * size;
    loop(count - done < PIECE ? count - done : PIECE, out + at, scalars & 1 ? (char *)copies[0] : in[0] + at,
         scalars & 2 ? (char *)copies[1] : in[1] + at);
  }
}

static const void *as_block(scalar block[BLOCK], const void *input, int size, bool is_scalar) {
  if (!is_scalar) return input;
  fill_elements(block, input, size, BLOCK);
  return block;
}

void cpu_apply(op_code op, dtype t, int count, void *out, const void *const inputs[3], unsigned scalars) {
  int arity = ops[op].arity, size = dtype_size(t);
  if (arity == 1 && scalars & 1 && count > 1) {
    cpu_apply(op, t, 1, out, inputs, 0);
    fill_elements(out, out, dtype_size(op_result(op, t)), count);
    return;
  }
  maths_loop library = library_loop(op, t);
  if (library) {
    apply_library(library, size, count, out, (const char *[]){inputs[0], inputs[arity > 1]}, arity > 1 ? scalars : 0);
    return;
  }
  _Alignas(64) scalar blocks[3][BLOCK];
  const void *a = as_block(blocks[0], inputs[0], ops[op].rule == RULE_SELECT ? 1 : size, scalars & 1);
  const void *b = arity > 1 ? as_block(blocks[1], inputs[1], size, scalars & 2) : NULL;
  const void *c = arity > 2 ? as_block(blocks[2], inputs[2], size, scalars & 4) : NULL;
  simd->elements->apply[op][t](count, out, a, b, c, scalars);
}
