#include "run/devices.h"

#include "base/memory.h"
#include "base/notice.h"
#include "base/settings.h"
#include "base/stats.h"
#include "cpu/cpu.h"
#include "gl/gl.h"
#include "ir/build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A small tensor keeps its host copy, and goes to the GPU when a kernel first needs it.
enum { SEND_AT_ONCE_FROM = 64 << 10, MOST_GPUS = 99 };

bool device_by_name(const char *name, int *device) {
  *device = settings.device == DEVICE_AUTO ? DEVICE_CPU : settings.device;
  if (!name) return true;
  *device = DEVICE_CPU;
  if (strcmp(name, "cpu") == 0) return true;
  char *end = NULL;
  long number = strcmp(name, "gl") == 0;
  if (strncmp(name, "gl:", 3) == 0 && name[3] >= '1' && name[3] <= '9') number = strtol(name + 3, &end, 10);
  if (number < 1 || number > MOST_GPUS || (end && *end)) {
    return refuse("unknown device '%.40s': the devices are 'cpu', 'gl', and 'gl:2' for a second GPU", name);
  }
  *device = (int)number;
  return gl_open(*device);
}

device_text device_name(int device) {
  device_text name;
  if (device > 1) {
    snprintf(name.chars, sizeof name.chars, "gl:%d", device);
  } else {
    snprintf(name.chars, sizeof name.chars, "%s", device == DEVICE_AUTO ? "auto" : device ? "gl" : "cpu");
  }
  return name;
}

node *place_for_work(node *x, dtype t, double work) {
  if (work <= (double)settings.gpu_threshold || settings.device != DEVICE_AUTO) return x;
  if (!x || failed() || x->type.device != DEVICE_CPU) return x;
  if (!settings.software_gpu && !gl_hardware_likely()) return x;
  const gpu_info *gpu = gl_open(1);
  error_clear(); // nobody asked for the GPU, so one that does not start is not an error
  bool faster = gpu && (gpu->hardware || settings.software_gpu) && (dtype_size(part_dtype(t)) < 8 || gpu->fast_float64);
  return faster ? ir_move(x, 1) : x;
}

// Counts a GPU's answer, and says whether it settles the matter.
static bool gpu_took(outcome result, const char *what) {
  if (result == RAN) stat_add(gpu_calls, 1);
  if (result != DECLINED) return true;
  stat_add(fallbacks, 1);
  log_event("fallback: %s runs on the CPU", what);
  return false;
}

#define DISPATCH(call, what, ...)                                                                                      \
  if (device != DEVICE_CPU && gpu_took(gl_backend.call(device, __VA_ARGS__), what)) return !failed();                  \
  stat_add(cpu_calls, 1);                                                                                              \
  return cpu_backend.call(DEVICE_CPU, __VA_ARGS__) == RAN

bool device_run_kernel(int device, const launch *l) { DISPATCH(run_kernel, "a kernel", l); }

bool device_matmul(int device, const array *out, const array *a, const array *b) {
  DISPATCH(matmul, "a matmul", out, a, b);
}

bool device_cumulate(int device, const array *out, const array *in, int axis, reducer how) {
  DISPATCH(cumulate, "a running total", out, in, axis, how);
}

bool device_scatter(int device, const array *target, const array *offsets, const array *values, reducer how) {
  DISPATCH(scatter, "a scatter", target, offsets, values, how);
}

static outcome try_routine_on_gpu(int device, const routine_call *call, const array *result, const array *args) {
  const routine *r = call->routine;
  if (r->run_on_gpu && r->run_on_gpu(device, result, args, call->settings)) return RAN;
  return failed() ? FAILED : DECLINED;
}

bool device_routine(int device, const routine_call *call, const array *result, const array *args) {
  if (device != DEVICE_CPU && gpu_took(try_routine_on_gpu(device, call, result, args), call->routine->name)) {
    return !failed();
  }
  stat_add(cpu_calls, 1);
  return call->routine->run(result, args, call->settings);
}

static array part_of(const array *z, complex_part which) {
  array part = {z->buffer, part_dtype(z->dtype), z->shape, {.offset = 2 * z->layout.offset + which}};
  for (int d = 0; d < z->shape.ndim; d++) part.layout.strides[d] = 2 * z->layout.strides[d];
  return part;
}

// Kernels have no complex elements: the parts go as one long row if they lie in order, and otherwise in turn.
static bool copy_parts(int device, const array *to, const array *from) {
  bool in_order = array_is_row_major(to) && array_is_row_major(from), ok = true;
  for (int which = PART_REAL; ok && which <= (in_order ? PART_REAL : PART_IMAGINARY); which++) {
    array target = part_of(to, which), source = part_of(from, which);
    if (in_order) {
      target.shape = source.shape = (shape){1, {2 * shape_size(&to->shape)}};
      target.layout.strides[0] = source.layout.strides[0] = 1;
    }
    ok = device_copy(device, &target, &source);
  }
  return ok;
}

bool device_copy(int device, const array *to, const array *from) {
  if (shape_size(&to->shape) == 0) return true;
  if (is_complex(to->dtype)) return copy_parts(device, to, from);
  const instruction code[] = {{.code = K_LOAD, .dtype = to->dtype}, {.code = K_STORE, .dtype = to->dtype, .slot = 1}};
  kernel copy = kernel_describe(code, 2);
  operand operands[] = {{.buffer = from->buffer, .layout = from->layout}, {.buffer = to->buffer, .layout = to->layout}};
  launch l = {.kernel = &copy, .space = to->shape, .operands = operands};
  launch_normalise(&l, 0);
  stat_add(bytes_copied, (int64_t)array_bytes(to));
  return device_run_kernel(device, &l);
}

bool device_duplicate(int device, array *copy, const array *from) {
  if (array_new(copy, from->dtype, &from->shape) && device_copy(device, copy, from)) return true;
  array_release(copy);
  return false;
}

bool device_adopt(int device, buffer *b) {
  if (device == DEVICE_CPU) return buffer_host_to_write(b);
  if (b->bytes < SEND_AT_ONCE_FROM) return true;
  outcome result = gl_backend.upload(device, b);
  if (result == RAN) buffer_drop_host(b);
  return result != FAILED;
}

void devices_clear(void) {
  cpu_backend.clear();
  gl_backend.clear();
  block_trim();
}
