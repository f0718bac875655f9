// Fourier transforms, in one dispatch for each factor of the length (see shaders/fft.glsl). A length with a large prime
// factor becomes a convolution at a smooth length (Bluestein's algorithm), and reals go as complex numbers.
//
// The tables are made on the device by each call, which costs about as much as one more line, and leaves none to keep.
#include "gl/glsl.h"
#include "gl/routines.h"
#include "gl/slabs.h"
#include "ir/fourier.h"
#include "shaders.h"

enum { ROOTS, CHIRP, WRAPPED_CHIRP };
enum { REAL = 1, HALF = 2, SWAPPED = 4, WEIGHED = 8, CONJUGATED = 16 };
enum { LARGEST_BUTTERFLY = 5, LARGEST_RADIX = 61, ROOT_WORK = 300, TERM_WORK = 8 * ACCESS_WORK };

typedef struct {
  int32_t start, items, form;
} data_words;

typedef struct {
  int32_t step, count, length, items, radix, span, inner;
  data_words source, target;
  uint32_t scale[2];
} uniforms;

// Where a transform starts or ends.
typedef struct {
  window window;
  data_words words;
  window factors; // if its form is WEIGHED
} terminal;

typedef struct {
  batch *batch;
  fft_problem problem;
  program *tables, *stage;
  int32_t length; // of the transforms that do the work
  window roots, chirp, spectrum, scratch[2];
} job;

typedef struct {
  int32_t dtype, is_stage;
} subject;

static bool write_fft(text *out, const abilities *can, const recipe *r) {
  const subject *what = r->subject;
  shader s = glsl_begin(out, can, sizeof(uniforms) / 4);
  glsl_need_element(&s, what->dtype);
  glsl_need(&s, fft_glsl, "words", what->dtype, OP_COUNT);
  glsl_need(&s, fft_glsl, what->is_stage ? "stage" : "tables", what->dtype, OP_COUNT);
  return !s.inexpressible;
}

static program *fft_program(batch *b, subject what) {
  return program_get(b->gpu, &(recipe){"fft", write_fft, &what, .subject_bytes = sizeof what});
}

// The next factor to take from a length, or all of it if it has no small one.
static int64_t radix_for(int64_t rest) {
  if (rest % 4 == 0) return 4;
  for (int p = 2; p <= LARGEST_RADIX; p++) {
    if (rest % p == 0) return p;
  }
  return rest;
}

static int64_t working_length(int64_t n) {
  int64_t rest = n, best = INT64_MAX;
  while (rest > 1 && radix_for(rest) <= LARGEST_RADIX) rest /= radix_for(rest);
  if (rest == 1) return n;
  for (int64_t odd = 1; odd <= LARGEST_BUTTERFLY; odd += 2) {
    int64_t length = odd;
    while (length < 2 * n - 1) length *= 2;
    best = smaller(best, length);
  }
  return best;
}

static bool make_room(const job *j, window *made, int64_t items) {
  const buffer *room = batch_temporary(j->batch, items * 2 * dtype_size(j->problem.dtype));
  if (room) *made = batch_whole(j->batch, room);
  return room;
}

static bool record_step(const job *j, program *p, const uniforms *u, const window *windows, int64_t work) {
  return batch_dispatch(j->batch,
                        &(dispatch){p, divide_up(u->count, j->batch->can->group), windows, p == j->stage ? 4 : 1,
                                    &u->step, sizeof *u / 4, j->problem.dtype, u->count * work});
}

static bool record_table(const job *j, int step, window table, int32_t count) {
  return record_step(j, j->tables, &(uniforms){step, count, j->length, .items = (int32_t)j->problem.n}, &table,
                     ROOT_WORK);
}

static terminal whole_lines(const job *j, window on) { return (terminal){on, {0, j->length, 0}, j->roots}; }

// The stages write to each scratch buffer in turn. If `to` has no window, the last does too, and `to` gets that one.
static bool record_transform(const job *j, const slab *s, terminal *to, terminal from, double scale) {
  uniforms u = {.length = j->length, .items = (int32_t)j->problem.n, .span = 1, .inner = (int32_t)s->inner};
  do {
    u.radix = (int32_t)radix_for(j->length / u.span);
    bool is_last = u.span * u.radix == j->length, is_butterfly = u.radix > 1 && u.radix <= LARGEST_BUTTERFLY;
    terminal next = whole_lines(j, j->scratch[from.window.name == j->scratch[0].name]);
    if (is_last && !to->window.name) *to = next;
    if (is_last) next = *to;
    uint64_t bits = scalar_from_double(j->problem.dtype, is_last ? scale : 1).bits;
    u.scale[0] = (uint32_t)bits, u.scale[1] = (uint32_t)(bits >> 32);
    u.count = (int32_t)(s->outer * s->inner * j->length / (is_butterfly ? u.radix : 1));
    u.source = from.words, u.target = next.words;
    const window windows[] = {next.window, from.window, j->roots, is_last ? next.factors : from.factors};
    if (!record_step(j, j->stage, &u, windows, (int64_t)u.radix * TERM_WORK)) return false;
    from = next;
  } while ((u.span *= u.radix) < j->length);
  return true;
}

static bool record_tables(job *j) {
  int32_t n = (int32_t)j->problem.n;
  if (!make_room(j, &j->roots, j->length) || !record_table(j, ROOTS, j->roots, j->length)) return false;
  if (j->length == n) return true;
  if (!make_room(j, &j->chirp, n) || !make_room(j, &j->spectrum, j->length)) return false;
  terminal spectrum = whole_lines(j, j->spectrum);
  return record_table(j, CHIRP, j->chirp, n) && record_table(j, WRAPPED_CHIRP, j->scratch[0], j->length) &&
         record_transform(j, &(slab){.outer = 1, .inner = 1}, &spectrum, whole_lines(j, j->scratch[0]),
                          1.0 / j->length);
}

static bool record_slab(const slab *s, void *given) {
  const job *j = given;
  const fft_problem *p = &j->problem;
  static const int32_t forms[FFT_KINDS][2] = {[FFT_BACKWARD] = {SWAPPED, SWAPPED},
                                              [FFT_OF_REALS] = {REAL, HALF},
                                              [FFT_TO_REALS] = {HALF | SWAPPED, REAL | SWAPPED},
                                              [FFT_WHOLE_OF_REALS] = {REAL, HALF}};
  int64_t items[] = {fft_items_in(p->kind, p->n), fft_items_out(p->kind, p->n)};
  bool convolves = j->length > p->n;
  terminal ends[2], middle = {0};
  for (int side = SLAB_IN; side <= SLAB_OUT; side++) {
    data_words words = {s->starts[side], (int32_t)items[side], forms[p->kind][side] | (convolves ? WEIGHED : 0)};
    ends[side] = (terminal){s->windows[side], words, convolves ? j->chirp : j->roots};
  }
  if (!convolves) return record_transform(j, s, &ends[SLAB_OUT], ends[SLAB_IN], p->scale);
  if (!record_transform(j, s, &middle, ends[SLAB_IN], 1)) return false;
  middle.words.form = WEIGHED | CONJUGATED, middle.factors = j->spectrum;
  ends[SLAB_OUT].words.form |= CONJUGATED;
  return record_transform(j, s, &ends[SLAB_OUT], middle, p->scale);
}

bool fft_record(batch *b, const routine_work *work, const array *result, const array *args) {
  job j = {.batch = b, .problem = fft_problem_of(args, work->settings)};
  const fft_problem *p = &j.problem;
  int64_t length = working_length(p->n);
  slab_plan plan = {{{args, fft_items_in(p->kind, p->n), fft_takes_reals(p->kind) ? 1 : 2},
                     {result, fft_items_out(p->kind, p->n), p->kind == FFT_TO_REALS ? 1 : 2}},
                    p->outer,
                    p->inner,
                    smaller(slab_room(b, p->dtype, 2 * length), p->outer * p->inner)};
  if (plan.most_lines == 0) return false;
  j.length = (int32_t)length;
  j.tables = fft_program(b, (subject){p->dtype, false});
  j.stage = j.tables ? fft_program(b, (subject){p->dtype, true}) : NULL;
  return j.stage && make_room(&j, &j.scratch[0], plan.most_lines * length) &&
         make_room(&j, &j.scratch[1], plan.most_lines * length) && record_tables(&j) &&
         slabs_record(b, &plan, record_slab, &j);
}
