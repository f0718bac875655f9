#include "cpu/cpu.h"

#include "base/memory.h"
#include "cpu/box.h"
#include "cpu/compiler.h"
#include "cpu/cumulate.h"
#include "cpu/launch.h"
#include "cpu/matmul.h"
#include "cpu/scatter.h"
#include "cpu/simd.h"

static outcome run_kernel(int device, const launch *l) {
  (void)device;
  return cpu_launch(l) ? RAN : FAILED;
}

static outcome upload(int device, buffer *b) {
  (void)device;
  return buffer_host(b) ? RAN : FAILED;
}

static void clear(void) {
  native_clear();
  block_trim();
}

const backend cpu_backend = {run_kernel, cpu_matmul, cpu_cumulate, cpu_scatter, upload, clear};

const char *cpu_simd_level(void) { return simd->name; }

void cpu_apply(op_code op, dtype t, int count, void *out, const void *const inputs[3], unsigned scalars) {
  enum { PIECE = 256 };
  _Alignas(64) scalar copies[3][PIECE];
  maths_loop library = library_loop(op, t);
  int arity = ops[op].arity, size = dtype_size(t);
  // Only ops with several operands look at the scalar bits, and the library's loops never do.
  int piece = scalars && (library || arity == 1) ? PIECE : count, filled = piece == PIECE ? PIECE : BLOCK;
  const char *in[3] = {inputs[0], arity > 1 ? inputs[1] : inputs[0], arity > 2 ? inputs[2] : inputs[0]};
  for (int k = 0; k < arity; k++) {
    if (!(scalars >> k & 1)) continue;
    fill_elements(copies[k], in[k], k == 0 && op == OP_where ? 1 : size, count < filled ? count : filled);
    in[k] = (const char *)copies[k];
  }
  for (int done = 0; done < count; done += piece) {
    int now = count - done < piece ? count - done : piece;
    void *to = (char *)out + (size_t)done * dtype_size(op_result(op, t));
    size_t skipped = (size_t)done * size;
    const void *a = in[0] + (scalars & 1 ? 0 : skipped), *b = arity == 1 ? a : in[1] + (scalars & 2 ? 0 : skipped);
    if (library) {
      library(now, to, a, b);
    } else {
      simd->elements->apply[op][t](now, to, a, b, in[2], scalars);
    }
  }
}
