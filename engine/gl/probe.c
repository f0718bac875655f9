// A driver that emulates float64 puts hundreds of instructions in place of each one, and may then take minutes over an
// ordinary shader. No query admits to that, but the size of a tiny shader's binary does. Where a driver offers
// no binaries, its speed has to tell.
#include "gl/probe.h"

#include "base/clock.h"
#include "device/disk_cache.h"
#include "gl/glsl.h"
#include "gl/knobs.h"
#include "gl/program.h"
#include "gl/storage.h"
#include "shaders.h"

#include <math.h>

enum { PRODUCTS_IN_A_TURN = 8, MOST_GROUPS = 1 << 14, MOST_TURNS = 1 << 10, TRIES = 3 };
// Beside float32. GPUs that have float64 are up to 64 times slower in it.
enum { EMULATED_FROM_SIZE = 2, EMULATED_FROM_SLOWDOWN = 96 };
static const double LONG_ENOUGH = 0.004; // seconds

typedef enum { FOR_SIZE, FOR_SPEED } purpose;

typedef struct {
  int32_t dtype, purpose;
} subject;

static bool write_probe(text *out, const abilities *can, const recipe *r) {
  enum { STEPS_OF_AN_EMULATION = 512 };
  const subject *what = r->subject;
  bool is_double = what->dtype == VG_FLOAT64;
  shader s = glsl_begin(out, can, 2);
  text_add(out, is_double ? "#define REAL double\n#define REALS dvec4\n" : "#define REAL float\n#define REALS vec4\n");
  text_add(out, "#define STEP(x)");
  for (int steps = is_double && knobs.soft_float64 ? STEPS_OF_AN_EMULATION : 1; steps > 0; steps--)
    text_add(out, " x = x * factor + term;");
  glsl_need(&s, probe_glsl, what->purpose == FOR_SIZE ? "size" : "speed", VG_UINT32, OP_COUNT);
  return !is_double || can->float64;
}

static program *probe_program(gpu *g, dtype t, purpose why) {
  subject what = {t, why};
  return program_get(g,
                     &(recipe){.title = "probe", .write = write_probe, .subject = &what, .subject_bytes = sizeof what});
}

// ---- Speed ----

typedef struct {
  const program *program;
  const storage *sink;
  double pace;
} timing;

static double seconds_of_run(int groups, int turns) {
  gl.Uniform4iv(WORDS_LOCATION, 1, (const int32_t[4]){turns, 1000});
  gl.Finish();
  double start = clock_seconds();
  gl.DispatchCompute((unsigned)groups, 1, 1);
  gl.Finish();
  return clock_seconds() - start;
}

// The work grows in small steps, so that no run is long however slow the GPU is. One slow run may be chance.
static void run_timing(queue *q, void *argument) {
  timing *t = argument;
  if (q->lost) return;
  gl.UseProgram(t->program->name);
  context_bind(&q->context, 0, t->sink->name, 0, t->sink->capacity);
  gl.Uniform1i(FIRST_GROUP_LOCATION, 0);
  int most_groups = (int)smaller(MOST_GROUPS, q->context.can.groups);
  for (int groups = 1, turns = 16;;) {
    double seconds = INFINITY;
    for (int i = 0; i < TRIES && seconds >= LONG_ENOUGH; i++) seconds = fmin(seconds, seconds_of_run(groups, turns));
    t->pace = fmax(t->pace, (double)groups * q->context.can.group * turns * PRODUCTS_IN_A_TURN / seconds);
    if (seconds >= LONG_ENOUGH || turns == MOST_TURNS) break;
    *(groups <= most_groups / 4 ? &groups : &turns) *= 4;
  }
  if (!queue_check(q)) t->pace = 0;
}

static double measure_pace(gpu *g, dtype t) {
  const program *p = probe_program(g, t, FOR_SPEED);
  storage *sink = p ? storage_take(g, 4) : NULL;
  if (!sink) return 0;
  timing timed = {p, sink, 0};
  if (queue_call(&g->queue, run_timing, &timed)) gpu_close_at_exit(); // as after any program's first dispatch
  storage_give_back(g, sink);
  if (timed.pace > 0) log_event("probe: gl:%d does %.3g GFLOP/s in %s", g->number, 2e-9 * timed.pace, dtype_name(t));
  return timed.pace;
}

// ---- Emulation ----

typedef struct {
  const program *programs[2];
  int bytes[2];
} sizing;

static void run_sizing(queue *q, void *argument) {
  sizing *s = argument;
  for (int i = 0; i < 2 && !q->lost; i++) gl.GetProgramiv(s->programs[i]->name, GL_PROGRAM_BINARY_LENGTH, &s->bytes[i]);
}

// How far float64 is on the way to counting as emulated, which it does from 1. 0 if that cannot be found out.
static double measure_emulation(gpu *g, dtype t) {
  sizing s = {{probe_program(g, VG_FLOAT32, FOR_SIZE), probe_program(g, t, FOR_SIZE)}, {0, 0}};
  if (!s.programs[0] || !s.programs[1]) return 0;
  if (abilities_of(g)->binaries && queue_call(&g->queue, run_sizing, &s) && s.bytes[0] > 0 && s.bytes[1] > 0) {
    log_event("probe: on gl:%d a shader of %d bytes has %d in float64", g->number, s.bytes[0], s.bytes[1]);
    return (double)s.bytes[1] / s.bytes[0] / EMULATED_FROM_SIZE;
  }
  double quick = measure_pace(g, VG_FLOAT32), slow = measure_pace(g, t);
  return slow > 0 ? quick / slow / EMULATED_FROM_SLOWDOWN : 0;
}

// ---- Remembering ----

// Looks in the disk cache once, and measures at most once: if it is not there, and `measure` is not NULL.
static double find_out(gpu *g, finding *f, const char *what, dtype t, double (*measure)(gpu *g, dtype t)) {
  if (f->value > 0 || f->measured || (f->sought && !measure)) return f->value;
  text key = {0};
  text_format(&key, "%s of %s%s on %s", what, knobs.soft_float64 ? "soft " : "", dtype_name(t), g->info.description);
  if (!key.broken) disk_cache_read(key.chars, &f->value, sizeof f->value);
  f->sought = true;
  if (f->value <= 0 && measure) {
    f->measured = true;
    f->value = measure(g, t);
    if (f->value > 0 && !key.broken) disk_cache_store(key.chars, &f->value, sizeof f->value);
  }
  text_free(&key);
  return f->value;
}

static double pace_by(gpu *g, dtype t, double (*measure)(gpu *g, dtype t)) {
  return find_out(g, &g->probed.paces[t == VG_FLOAT64], "pace", t == VG_FLOAT64 ? t : VG_FLOAT32, measure);
}

double probe_known_pace(gpu *g, dtype t) { return pace_by(g, t, NULL); }

double probe_pace(gpu *g, dtype t) {
  return t != VG_FLOAT64 || probe_runs_float64(g) ? pace_by(g, t, measure_pace) : 0;
}

bool probe_runs_float64(gpu *g) {
  static atomic_bool warned;
  if (!abilities_of(g)->float64) return false;
  if (!g->info.hardware && !knobs.soft_float64) return true; // a software renderer has the CPU's
  if (find_out(g, &g->probed.emulation, "emulation", VG_FLOAT64, measure_emulation) < 1) return true;
  warn_once(&warned, "gl:%d only emulates float64, so that work runs on the CPU; float32 runs on the GPU", g->number);
  return false;
}
