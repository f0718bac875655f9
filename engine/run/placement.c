// A device takes as long as the slower of its memory and its arithmetic, and a GPU needs the transfers too.
//
// Measuring costs about a second, most of it the driver's compiler. So it waits until the CPU has done enough large
// work to be worth that: a script with a few large ops never pays, and a long one pays once for the machine.
#include "run/placement.h"

#include "base/error.h"
#include "base/settings.h"
#include "run/speeds.h"

#include <stdatomic.h>

enum { THRESHOLDS_BEFORE_MEASURING = 64 };

typedef enum { UNSOUGHT, UNMEASURED, BUSY, KNOWN, UNUSABLE } knowledge;

// Whoever makes it BUSY owns the rest; other threads use the CPU meanwhile.
typedef struct {
  _Atomic knowledge state;
  double work_so_far;
  speeds speeds;
} record;

static knowledge learn(record *r, knowledge state, const speed_subject *subject, double work, bool repeats) {
  if (state == UNSOUGHT && speeds_load(subject, &r->speeds)) return KNOWN;
  r->work_so_far += work;
  if (!repeats && r->work_so_far < THRESHOLDS_BEFORE_MEASURING * (double)settings.gpu_threshold) return UNMEASURED;
  if (speeds_measure(subject, &r->speeds)) return KNOWN;
  if (error_status() == VG_BAD_ARGUMENT) return UNMEASURED; // interrupted
  error_clear();
  return UNUSABLE;
}

static const speeds *speeds_of(const backend *gpu, const device_info *info, const workload *load, bool repeats) {
  static record records[2]; // only one back end has GPUs
  bool is_wide = dtype_size(part_dtype(load->dtype)) == 8;
  record *r = &records[is_wide];
  knowledge state = r->state;
  if (state < BUSY && atomic_compare_exchange_strong(&r->state, &state, BUSY)) {
    speed_subject subject = {gpu, info, is_wide ? VG_FLOAT64 : VG_FLOAT32};
    r->state = state = learn(r, state, &subject, load->work, repeats);
  }
  return state == KNOWN ? &r->speeds : NULL;
}

static double seconds_at(pace p, double bytes, double work) {
  double moving = bytes * p.byte, computing = work * PRODUCTS_PER_UNIT_OF_WORK * p.product;
  return moving > computing ? moving : computing;
}

bool gpu_outruns_cpu(const backend *gpu, const workload *load, bool repeats) {
  device_info info;
  if (!settings.software_gpu && !gpu->hardware_likely()) return false;
  bool opened = gpu->open(1, &info);
  error_clear(); // nobody asked for the GPU, so one that does not start is not an error
  if (!opened || (dtype_size(part_dtype(load->dtype)) == 8 && !info.has_64_bits)) return false;
  if (!info.hardware) return settings.software_gpu;
  const speeds *s = speeds_of(gpu, &info, load, repeats);
  if (!s) return false;
  double bytes = load->elements * dtype_size(load->dtype),
         scale = info.speed_percent ? 100.0 / (double)info.speed_percent : 1;
  return scale * (bytes * s->transfer + seconds_at(s->gpu, bytes, load->work)) < seconds_at(s->cpu, bytes, load->work);
}
