// Each figure is the best of a few runs of one probe. They go straight to the back ends, so none can fall back.
//
// The CPU's arithmetic is that of a matmul. A GPU's matmul may take seconds to compile, so it is taken to reach half
// of the best pace that its back end knows of.
#include "run/speeds.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/notice.h"
#include "cpu/cpu.h"
#include "device/disk_cache.h"

#include <math.h>
#include <string.h>

enum { PROBE_BYTES = 8 << 20, SIDE = 512, RUNS = 4 };

typedef struct {
  const backend *backend;
  array from, to;
} probe;

static bool wait_for(const buffer *b) { return !b->remote || b->remote->calls->wait(b->remote); }

static bool run_copy(const probe *p) {
  const instruction code[] = {{K_LOAD, .dtype = p->from.dtype}, {K_STORE, .dtype = p->from.dtype, .slot = 1}};
  kernel copy = kernel_describe(code, 2);
  operand operands[] = {operand_of(&p->from), operand_of(&p->to)};
  launch l = {.kernel = &copy, .space = p->to.shape, .operands = operands};
  launch_normalise(&l, 0);
  return p->backend->run_kernel(1, &l) == RAN && wait_for(p->to.buffer);
}

static bool run_matmul(const probe *p) {
  array from = p->from, to = p->to;
  from.shape = to.shape = (shape){2, {SIDE, SIDE}};
  from.layout = to.layout = layout_row_major(&from.shape);
  return p->backend->matmul(1, &to, &from, &from) == RAN;
}

static bool run_round_trip(const probe *p) {
  buffer_drop_remote(p->from.buffer);
  if (p->backend->upload(1, p->from.buffer) != RAN) return false;
  buffer_drop_host(p->from.buffer);
  return buffer_host(p->from.buffer);
}

static bool time_each(double *seconds, double count, bool (*run)(const probe *), const probe *p) {
  *seconds = INFINITY;
  for (int i = 0; i < RUNS; i++) {
    double start = clock_seconds();
    if (!run(p)) return false;
    double each = (clock_seconds() - start) / count;
    if (each < *seconds) *seconds = each;
  }
  return true;
}

// The GPU comes first, since it may decline the dtype.
static bool run_probes(probe *p, speeds *found) {
  double best = p->backend->pace(1, p->from.dtype);
  void *zeros = best > 0 ? buffer_host_to_write(p->from.buffer) : NULL;
  if (!zeros) return false;
  found->gpu.product = 2 / best;
  memset(zeros, 0, PROBE_BYTES);
  probe on_cpu = *p;
  on_cpu.backend = &cpu_backend;
  return time_each(&found->gpu.byte, 2.0 * PROBE_BYTES, run_copy, p) &&
         time_each(&found->transfer, 2.0 * PROBE_BYTES, run_round_trip, p) &&
         time_each(&found->cpu.byte, 2.0 * PROBE_BYTES, run_copy, &on_cpu) &&
         time_each(&found->cpu.product, (double)SIDE * SIDE * SIDE, run_matmul, &on_cpu);
}

static text key_of(const speed_subject *subject) {
  text key = {0};
  device_info cpu;
  cpu_backend.open(1, &cpu);
  text_format(&key, "speeds in %s of %s, against %s", dtype_name(subject->dtype), subject->info->description,
              cpu.description);
  return key;
}

bool speeds_load(const speed_subject *subject, speeds *found) {
  text key = key_of(subject);
  bool is_whole = !key.broken && disk_cache_read(key.chars, found, sizeof *found);
  text_free(&key);
  return is_whole;
}

bool speeds_measure(const speed_subject *subject, speeds *found) {
  probe p = {.backend = subject->backend};
  shape flat = {1, {PROBE_BYTES / dtype_size(subject->dtype)}};
  bool ran =
      array_new(&p.from, subject->dtype, &flat) && array_new(&p.to, subject->dtype, &flat) && run_probes(&p, found);
  array_release(&p.from);
  array_release(&p.to);
  if (!ran) return false;
  log_event(
      "measured in %s: %s copies %.3g GB/s and does %.3g GFLOP/s, the CPU %.3g and %.3g; transfers go at %.3g GB/s",
      dtype_name(subject->dtype), subject->backend->name, 1e-9 / found->gpu.byte, 2e-9 / found->gpu.product,
      1e-9 / found->cpu.byte, 2e-9 / found->cpu.product, 1e-9 / found->transfer);
  text key = key_of(subject);
  if (!key.broken) disk_cache_store(key.chars, found, sizeof *found);
  text_free(&key);
  return true;
}
