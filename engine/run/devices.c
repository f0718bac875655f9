#include "run/devices.h"

#include "base/memory.h"
#include "base/notice.h"
#include "base/settings.h"
#include "base/stats.h"
#include "cpu/cpu.h"
#include "device/plan.h"
#include "device/profile.h"
#include "gl/gl.h"
#include "ir/build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A small tensor keeps its host copy, and goes to the GPU when a kernel first needs it.
enum { SEND_AT_ONCE_FROM = 64 << 10 };

// Each back end has a range of the device numbers that values carry. The CPU comes first.
typedef struct {
  const backend *backend;
  int first, last;
} device_range;

static const device_range RANGES[] = {
    {&cpu_backend, DEVICE_CPU, DEVICE_CPU},
    {&gl_backend, DEVICE_GL, 99},
};
static const device_range *const RANGES_END = RANGES + sizeof RANGES / sizeof *RANGES;

static const device_range *range_of(int device) {
  const device_range *range = RANGES;
  while (range + 1 < RANGES_END && device > range->last) range++;
  return range;
}

static const backend *backend_of(int device) { return range_of(device)->backend; }
// What the device's back end calls it.
static int own_number(int device) { return device - range_of(device)->first + 1; }

bool device_open(int device, device_info *info) { return backend_of(device)->open(own_number(device), info); }

bool device_runs_float64(int device) {
  return !backend_of(device)->pace || backend_of(device)->pace(own_number(device), VG_FLOAT64) > 0;
}

void device_describe_limits(int device, text *out) {
  if (backend_of(device)->describe_limits) backend_of(device)->describe_limits(own_number(device), out);
}

bool device_map_limits(int device, map_limits *limits) {
  device_info info = {0};
  bool opened = device_open(device, &info);
  error_clear(); // the work falls back to the CPU, which says so
  *limits = info.maps;
  return opened;
}

// The n of "NAME:n", 1 for "NAME", and 0 for any other text.
static long number_in_name(const device_range *range, const char *name) {
  size_t length = strlen(range->backend->name);
  if (strncmp(name, range->backend->name, length) != 0) return 0;
  const char *suffix = name + length;
  if (!*suffix) return 1;
  if (range->first == range->last || suffix[0] != ':' || suffix[1] < '1' || suffix[1] > '9') return 0;
  char *end;
  long number = strtol(suffix + 1, &end, 10);
  return *end || number > range->last - range->first + 1 ? 0 : number;
}

bool device_by_name(const char *name, int *device) {
  *device = name || settings.device == DEVICE_AUTO ? DEVICE_CPU : settings.device;
  if (!name) return true;
  for (const device_range *range = RANGES; range < RANGES_END; range++) {
    long number = number_in_name(range, name);
    if (!number) continue;
    *device = range->first + (int)number - 1;
    device_info info;
    return *device == DEVICE_CPU || device_open(*device, &info);
  }
  return refuse("unknown device '%.40s': the devices are 'cpu', 'gl', and 'gl:2' for a second GPU", name);
}

device_text device_name(int device) {
  device_text name = {"auto"};
  if (device == DEVICE_AUTO) return name;
  if (own_number(device) > 1) {
    snprintf(name.chars, sizeof name.chars, "%s:%d", backend_of(device)->name, own_number(device));
  } else {
    memcpy(name.chars, backend_of(device)->name, strlen(backend_of(device)->name) + 1);
  }
  return name;
}

int device_count(void) {
  int count = 0;
  for (const device_range *range = RANGES; range < RANGES_END; range++) count += range->backend->count();
  return count;
}

// A position past the end falls to the last back end, which can say why it has no such device.
int device_at(int position) {
  const device_range *range = RANGES;
  for (; range + 1 < RANGES_END && position >= range->backend->count(); range++) position -= range->backend->count();
  return range->first + position;
}

node *place_for_work(node *x, workload load) {
  if (load.work <= (double)settings.gpu_threshold || settings.device != DEVICE_AUTO) return x;
  if (!x || failed() || x->type.device != DEVICE_CPU) return x;
  for (const device_range *range = RANGES + 1; range < RANGES_END; range++) {
    if (gpu_outruns_cpu(range->backend, &load, x->owner)) return ir_move(x, range->first);
  }
  return failed() ? NULL : x;
}

void devices_prepare(step *steps, int count, double seconds) {
  timer timed = timer_begin();
  for (const device_range *range = RANGES; range < RANGES_END; range++) {
    if (range->backend->prepare) range->backend->prepare(steps, count, seconds);
  }
  timer_end_compile(timed, DEVICE_CPU, COMPILING_C);
}

void devices_release(step *s) {
  if (backend_of(s->device)->release) backend_of(s->device)->release(s);
}

outcome device_run_loop(const step *loop, slot *values, int64_t first, int64_t count) {
  timer timed = timer_begin();
  outcome result = backend_of(loop->device)->run_loop(loop, values, first, count);
  if (result == RAN) timer_end_step(timed, loop, NULL);
  if (result != DECLINED) gauge_add(loop->device == DEVICE_CPU ? &stats.cpu_calls : &stats.gpu_calls, 1);
  return result;
}

// Counts a GPU's answer, and says whether it settles the matter.
static bool gpu_took(outcome result, const char *what) {
  if (result == RAN) stat_add(gpu_calls, 1);
  if (result != DECLINED) return true;
  stat_add(fallbacks, 1);
  log_event("fallback: %s runs on the CPU", what);
  return false;
}

#define CALL(device, function, ...) backend_of(device)->function(own_number(device), __VA_ARGS__)
#define DISPATCH(function, what, ...)                                                                                  \
  if (device != DEVICE_CPU && gpu_took(CALL(device, function, __VA_ARGS__), what)) return !failed();                   \
  stat_add(cpu_calls, 1);                                                                                              \
  return CALL(DEVICE_CPU, function, __VA_ARGS__) == RAN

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

bool device_routine(int device, const routine_call *call, const array *result, const array *args) {
  if (call->routine->run_in_parts) {
    gauge_add(device == DEVICE_CPU ? &stats.cpu_calls : &stats.gpu_calls, 1);
    return call->routine->run_in_parts(device, result, args, call->settings);
  }
  const routine_work work = {call->routine->name, call->settings, call->routine->run};
  DISPATCH(run_routine, work.name, &work, result, args);
}

void device_kernel_source(int device, text *out, const launch *l) { backend_of(device)->kernel_source(out, l); }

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
  operand operands[] = {operand_of(from), operand_of(to)};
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
  outcome result = CALL(device, upload, b);
  if (result == RAN) buffer_drop_host(b);
  return result != FAILED;
}

void devices_clear(void) {
  for (const device_range *range = RANGES; range < RANGES_END; range++) range->backend->clear();
  block_trim();
}
