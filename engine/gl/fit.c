// A step of a fit, for each of a batch of models (see shaders/fit.glsl). It passes on the routine's settings unread,
// but for the first three, which its work depends on.
#include "fit_solver.h"
#include "gl/glsl.h"
#include "gl/routines.h"
#include "gl/slabs.h"
#include "shaders.h"

// One invocation's work grows with up to the fourth power of the parameters, if a step meets many bounds.
enum { MOST_PARAMETERS = 16 };
enum { PARAMETERS, POINTS, IS_SECOND_PASS, SETTINGS = 9 };
// The arrays that each model may have in the scratch buffer.
enum { VECTORS = 24, MATRICES = 7 };

typedef struct {
  int32_t count, lanes, records_start, evaluated_start, target_start, settings[SETTINGS];
} uniforms;

typedef struct {
  int32_t dtype, is_second_pass;
} subject;

typedef struct {
  batch *batch;
  program *program;
  const array *evaluated;
  window scratch;
  uniforms words;
  int64_t work; // of one model
} job;

static bool write_fit(text *out, const abilities *can, const recipe *r) {
  const subject *kind = r->subject;
  dtype t = (dtype)kind->dtype;
  shader s = glsl_begin(out, can, sizeof(uniforms) / 4);
  glsl_need_element(&s, t);
  text_format(out, "#define MOST_VECTORS %d\n#define MOST_MATRICES %d\n", VECTORS, MATRICES);
  text_format(out, "#define IS_SECOND_PASS %s\n", kind->is_second_pass ? "true" : "false");
  glsl_need(&s, fit_solver_glsl, "constants", t, OP_COUNT);
  glsl_need(&s, fit_glsl, "declarations", t, OP_COUNT);
  glsl_need(&s, fit_solver_glsl, "code", t, OP_COUNT);
  glsl_need(&s, fit_glsl, "main", t, OP_COUNT);
  return !s.inexpressible;
}

static bool record_slab(const slab *s, void *given) {
  const job *j = given;
  int64_t each = j->evaluated->shape.dims[1];
  uniforms u = j->words;
  u.count = (int32_t)s->outer, u.records_start = s->starts[SLAB_IN], u.target_start = s->starts[SLAB_OUT];
  window evaluated = slab_window(j->batch, j->evaluated, s->first * each, s->outer * each, &u.evaluated_start);
  const window windows[] = {s->windows[SLAB_IN], evaluated, s->windows[SLAB_OUT], j->scratch};
  return batch_dispatch(j->batch, &(dispatch){j->program, divide_up(u.count, u.lanes), windows, 4, &u.count,
                                              sizeof u / 4, j->evaluated->dtype, u.count * j->work});
}

bool fit_record(batch *b, const routine_work *work, const array *result, const array *args) {
  int64_t n = work->settings[PARAMETERS], width = result->shape.dims[1];
  if (n > MOST_PARAMETERS) return false;
  dtype t = result->dtype;
  int64_t models = result->shape.dims[0], numbers = VECTORS * (n + 2) + MATRICES * (n * (n + 1) + 3);
  int64_t room = slab_room(b, t, larger(numbers, args[1].shape.dims[1]));
  if (room < 1) return false;
  slab_plan plan = {{{args, width, 1}, {result, width, 1}}, models, 1, smaller(room, models)};
  subject kind = {t, work->settings[IS_SECOND_PASS] != 0};
  job j = {b, program_get(b->gpu, &(recipe){"fit", write_fit, &kind, .subject_bytes = sizeof kind}),
           .evaluated = &args[1]};
  const buffer *scratch = j.program ? batch_temporary(b, plan.most_lines * numbers * dtype_size(t)) : NULL;
  if (!scratch) return false;
  j.scratch = batch_whole(b, scratch);
  j.work = (4 * width + 4 * (n + 4) * (n + 4) * (n + 4)) * ACCESS_WORK; // with a few tries at the damping
  if (kind.is_second_pass) j.work += 2 * work->settings[POINTS] * (n + 4) * (n + 4) * ACCESS_WORK;
  j.words.lanes = lanes_in_budget(b, t, j.work);
  for (int i = 0; i < SETTINGS; i++) j.words.settings[i] = (int32_t)smaller(work->settings[i], INT32_MAX);
  return slabs_record(b, &plan, record_slab, &j);
}
