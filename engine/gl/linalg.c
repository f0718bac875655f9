// LU and Cholesky factors of small matrices, and solutions from them (see shaders/linalg.glsl). A matrix that is
// refused is noted in the table of checks, as the complement of the least failure (see ir/matrices.h).
#include "gl/copy.h"
#include "gl/glsl.h"
#include "gl/routines.h"
#include "gl/slabs.h"
#include "ir/matrices.h"
#include "shaders.h"

enum { LARGEST_SIDE = 32, MOST_MATRICES = INT32_MAX / VERDICT_COUNT, TURN_WORK = 4 * ACCESS_WORK };
typedef enum { LU, SOLVE, CHOLESKY } method;

typedef struct {
  int32_t dtype, is_complex, method;
} subject;

typedef struct {
  int32_t count, side, columns, option, first_matrix, check_slot;
  int32_t source_start, target_start, factors_start, failure_dtype, lanes;
} uniforms;

typedef struct {
  batch *batch;
  subject subject;
  program *program;
  uniforms words;
  int64_t turns;        // of an invocation's loops, at most
  const array *factors; // of a solution
  int64_t factor_numbers;
} job;

static bool write_linalg(text *out, const abilities *can, const recipe *r) {
  static const char *const sections[] = {[LU] = "lu", [SOLVE] = "solve", [CHOLESKY] = "cholesky"};
  const subject *what = r->subject;
  shader s = glsl_begin(out, can, sizeof(uniforms) / 4);
  glsl_need_element(&s, what->dtype);
  glsl_need(&s, linalg_glsl, what->is_complex ? "complex" : "real", what->dtype, OP_COUNT);
  glsl_need(&s, linalg_glsl, "batch", what->dtype, OP_COUNT);
  glsl_need(&s, linalg_glsl, sections[what->method], what->dtype, OP_COUNT);
  return !s.inexpressible;
}

static bool record_slab(const slab *s, void *given) {
  const job *j = given;
  batch *b = j->batch;
  const storage *checks = checks_table(b->gpu);
  uniforms u = j->words;
  u.count = (int32_t)(s->outer * s->inner), u.columns = (int32_t)s->inner, u.first_matrix = (int32_t)s->first;
  u.source_start = s->starts[SLAB_IN], u.target_start = s->starts[SLAB_OUT];
  window windows[4] = {s->windows[SLAB_IN], s->windows[SLAB_OUT], {checks->name, 0, checks->capacity}};
  if (j->factors)
    windows[3] =
        slab_window(b, j->factors, s->first * j->factor_numbers, s->outer * j->factor_numbers, &u.factors_start);
  int64_t work = j->turns * TURN_WORK << j->subject.is_complex;
  u.lanes = lanes_in_budget(b, j->subject.dtype, work);
  return batch_dispatch(b, &(dispatch){j->program, divide_up(u.count, u.lanes), windows, j->factors ? 4 : 3, &u.count,
                                       sizeof u / 4, j->subject.dtype, u.count * work});
}

static shape batch_of(const routine_work *work, const array *args) {
  shape matrices = args->shape;
  matrices.ndim -= work->settings[SETTING_COMPLEX] ? 3 : 2;
  return matrices;
}

static bool record(batch *b, method how, const routine_work *work, const array *result, const array *args) {
  int parts = work->settings[SETTING_COMPLEX] ? 2 : 1;
  shape matrices = batch_of(work, args);
  int64_t n = matrices.dims[matrices.ndim], count = shape_size(&matrices);
  if (n > LARGEST_SIDE || count > MOST_MATRICES) return false;

  job j = {b,
           {result->dtype, parts - 1, how},
           .turns = how == SOLVE ? 2 * n * n + 12 * n : n * n * n / 3 + 6 * n * n + 12 * n};
  j.words =
      (uniforms){.side = (int32_t)n, .option = (int32_t)work->settings[SETTING_OPTION], .failure_dtype = VG_UINT32};
  slab_plan plan = {{{args, n * n, parts}, {result, n * n + (how == LU ? n : 0), parts}}, count, 1, 0};
  if (how == SOLVE) {
    plan.sides[SLAB_IN].array = &args[1];
    plan.sides[SLAB_IN].items = plan.sides[SLAB_OUT].items = n;
    plan.inner = result->shape.dims[matrices.ndim + 1];
    j.factors = &args[j.words.option & TRIANGULAR ? 0 : 2];
    j.factor_numbers = shape_size(&j.factors->shape) / count;
  }
  int64_t line = larger(plan.sides[SLAB_OUT].items * parts, divide_up(j.factor_numbers, plan.inner));
  plan.most_lines = slab_room(b, result->dtype, line);
  if (j.turns > b->can->loops) return false;

  j.program = program_get(b->gpu, &(recipe){"linalg", write_linalg, &j.subject, .subject_bytes = sizeof j.subject});
  if (!j.program) return false;
  j.words.check_slot = checks_reserve(b->gpu, &(range_check){.purpose = CHECK_MATRIX}, 1, &b->verdict);
  return j.words.check_slot >= 0 && slabs_record(b, &plan, record_slab, &j);
}

bool lu_record(batch *b, const routine_work *work, const array *result, const array *args) {
  return record(b, LU, work, result, args);
}

bool solve_record(batch *b, const routine_work *work, const array *result, const array *args) {
  return record(b, SOLVE, work, result, args);
}

bool cholesky_record(batch *b, const routine_work *work, const array *result, const array *args) {
  return record(b, CHOLESKY, work, result, args);
}

bool matrices_accepted(const routine_work *work, const array *result, const array *args) {
  copy *c = copy_of(result->buffer);
  bool refused = false;
  if (gpu_lock(c->gpu)) {
    refused = verdict_settle(c->gpu, &c->verdict) && c->verdict.failed && c->verdict.check.purpose == CHECK_MATRIX;
    gpu_unlock(c->gpu);
  }
  shape matrices = batch_of(work, args);
  return refused ? matrix_fail(~(uint32_t)c->verdict.value, &matrices) : c->remote.calls->check(&c->remote);
}
