// The OpenGL back end's entry points: each lists the buffers that it uses, and records its work in one batch.
#include "gl/gl.h"

#include "gl/emit.h"
#include "gl/interface.h"
#include "gl/launch.h"
#include "gl/probe.h"
#include "gl/routines.h"

#include <glob.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static use reading(buffer *source, dtype t) { return (use){.buffer = source, .dtype = t, .kind = USE_READ}; }

// No two points share an address, so writing as many as the buffer has elements leaves nothing of what it held.
static use writing(buffer *target, dtype t, int64_t points) {
  bool whole = (size_t)points * dtype_size(t) == target->bytes;
  return (use){.buffer = target, .dtype = t, .kind = whole ? USE_OVERWRITE : USE_UPDATE};
}

static bool record_kernel(batch *b, const void *work) {
  return launch_reserve_checks(b, work) && launch_record(b, work, BEST_LAYOUT);
}

static outcome run_kernel(int device, const launch *l) {
  const instruction *code = l->kernel->code, *end = code + l->kernel->length;
  use uses[KERNEL_MAX_OPERANDS];
  int count = 0;
  for (const instruction *i = code; i < end; i++) {
    bool reads = (i->code == K_LOAD || i->code == K_GATHER) && instruction_owns_operand(i);
    if (reads) uses[count++] = reading(l->operands[i->slot].buffer, i->dtype);
  }
  for (const instruction *i = code; i < end; i++) {
    if (!instruction_writes(i)) continue;
    int64_t points = i->code == K_SCATTER ? 0 : i->per_row ? launch_rows(l) : shape_size(&l->space);
    uses[count++] = writing(l->operands[i->slot].buffer, i->dtype, points);
  }
  return batch_run(device, uses, count, record_kernel, l);
}

typedef struct {
  const array *out, *first, *second;
  int axis;
  reducer how;
} arguments;

static bool record_matmul(batch *b, const void *work) {
  const arguments *a = work;
  return matmul_record(b, a->out, a->first, a->second);
}

static outcome matmul(int device, const array *out, const array *a, const array *b) {
  use uses[] = {reading(a->buffer, a->dtype), reading(b->buffer, b->dtype),
                writing(out->buffer, out->dtype, shape_size(&out->shape))};
  return batch_run(device, uses, 3, record_matmul, &(arguments){.out = out, .first = a, .second = b});
}

static bool record_cumulate(batch *b, const void *work) {
  const arguments *a = work;
  return cumulate_record(b, a->out, a->first, a->axis, a->how);
}

static outcome cumulate(int device, const array *out, const array *in, int axis, reducer how) {
  use uses[] = {reading(in->buffer, in->dtype), writing(out->buffer, out->dtype, shape_size(&out->shape))};
  return batch_run(device, uses, 2, record_cumulate, &(arguments){out, in, NULL, axis, how});
}

static bool record_scatter(batch *b, const void *work) {
  const arguments *a = work;
  return scatter_record(b, a->out, a->first, a->second, a->how);
}

static outcome scatter(int device, const array *target, const array *offsets, const array *values, reducer how) {
  use uses[] = {reading(offsets->buffer, offsets->dtype),
                reading(values->buffer, values->dtype),
                {.buffer = target->buffer, .dtype = target->dtype, .kind = USE_UPDATE}};
  return batch_run(device, uses, 3, record_scatter, &(arguments){target, offsets, values, 0, how});
}

typedef struct {
  routine_recorder *record;
  const routine_work *work;
  const array *result, *args;
} routine_job;

static bool record_routine(batch *b, const void *work) {
  const routine_job *j = work;
  return j->record(b, j->work, j->result, j->args);
}

static outcome run_recorded(int device, routine_job j, int arity) {
  enum { MOST_OPERANDS = 3 };
  use uses[MOST_OPERANDS + 1];
  int count = 0;
  for (const array *a = j.args; a < j.args + arity; a++) {
    if (shape_size(&a->shape) > 0) uses[count++] = reading(a->buffer, a->dtype);
  }
  uses[count++] = writing(j.result->buffer, j.result->dtype, shape_size(&j.result->shape));
  return batch_run(device, uses, count, record_routine, &j);
}

static outcome run_routine(int device, const routine_work *work, const array *result, const array *args) {
  static const struct {
    const char *name;
    int arity;
    bool may_refuse;
    routine_recorder *record;
  } known[] = {{"sort", 1, false, sort_record},
               {"argsort", 1, false, argsort_record},
               {"searchsorted", 2, false, search_record},
               {"fft", 1, false, fft_record},
               {"fit", 2, false, fit_record},
               {"linalg.lu", 1, true, lu_record},
               {"linalg.solve", 3, true, solve_record},
               {"linalg.cholesky", 1, true, cholesky_record}};
  for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
    if (strcmp(work->name, known[i].name) != 0) continue;
    outcome done = run_recorded(device, (routine_job){known[i].record, work, result, args}, known[i].arity);
    return done == RAN && known[i].may_refuse && !matrices_accepted(work, result, args) ? FAILED : done;
  }
  return DECLINED;
}

static outcome upload(int device, buffer *b) { return batch_run(device, &(use){.buffer = b}, 1, NULL, NULL); }

static void clear(void) {
  gpu *g = NULL;
  for (int number = 1; (g = gpu_if_started(number)) && gpu_lock(g); number++) {
    programs_forget(g);
    storage_trim(g);
    gpu_unlock(g);
  }
}

static int count_devices(void) {
  const char *why = NULL;
  int count = 0;
  while (gpu_get(count + 1, &why)) count++;
  return count;
}

static bool open_device(int device, device_info *info) {
  const char *why = NULL;
  const gpu *g = gpu_get(device, &why);
  if (!g) return fail(VG_DEVICE_ERROR, "the device gl:%d cannot be used: %s", device, why);
  *info = g->info;
  info->maps = interface_map_limits(abilities_of(g));
  return true;
}

static void describe_limits(int device, text *out) {
  gpu *g = gpu_if_started(device);
  if (!g || !gpu_lock(g)) return;
  const abilities *can = abilities_of(g);
  const char *float64 = !can->float64 ? "no" : probe_runs_float64(g) ? "native" : "emulated";
  text_format(out, "%s float64, %s int64, program binaries %s\n", float64, can->int64 ? "native" : "emulated",
              can->binaries ? "kept" : "not offered");
  text_format(out, "%d groups of %d, %d blocks of %" PRId64 " KiB, %d uniform words, %d loop turns\n", can->groups,
              can->group, can->bindings, can->block >> 10, can->words, can->loops);
  text_format(out, "a pool of %" PRId64 " MiB, jobs of %.3g operations", storage_pool_limit(g) >> 20,
              (double)work_budget(g, VG_FLOAT32));
  gpu_unlock(g);
}

static double best_pace(int device, dtype t) {
  gpu *g = gpu_if_started(device);
  if (!g || !gpu_lock(g)) return 0;
  double pace = probe_pace(g, t);
  gpu_unlock(g);
  return pace;
}

static bool hardware_likely(void) {
  static const char *const nodes[] = {"/dev/nvidiactl", "/dev/dxg", "/dev/mali0"};
  for (size_t i = 0; i < sizeof nodes / sizeof *nodes; i++) {
    if (access(nodes[i], R_OK | W_OK) == 0) return true;
  }
  glob_t found;
  bool any = glob("/dev/dri/renderD*", GLOB_NOSORT, NULL, &found) == 0;
  globfree(&found);
  return any;
}

const backend gl_backend = {
    .name = "gl",
    .count = count_devices,
    .open = open_device,
    .hardware_likely = hardware_likely,
    .describe_limits = describe_limits,
    .pace = best_pace,
    .run_kernel = run_kernel,
    .matmul = matmul,
    .cumulate = cumulate,
    .scatter = scatter,
    .run_routine = run_routine,
    .upload = upload,
    .clear = clear,
    .kernel_source = gl_kernel_source,
};
