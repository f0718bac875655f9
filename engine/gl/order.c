// Sorts and searches along the last axis, as many rows at a time as fit a block (see shaders/order.glsl).
#include "gl/glsl.h"
#include "gl/routines.h"
#include "gl/schedule.h"
#include "gl/slabs.h"
#include "ir/sorting.h"
#include "shaders.h"

enum { LIST_LOW_WORDS, LIST_HIGH_WORDS, LIST_ROWS, COLLECT, RANK, SEARCH };
enum { LONG = 1, SIGNED = 2, FLOAT = 4, DESCENDING = 8, NAN_FIRST = 16, POSITIONS = 32, AFTER_EQUALS = 64 };
enum { ELEMENTS, VALUES, PAIRS, TARGET, BINDINGS };
enum { SHORT_ROW = 128, PAIR_BYTES = 8, WORD_BITS = 32, WORDS = 9 };

typedef struct {
  batch *batch;
  program *program;
  window windows[BINDINGS];
  int32_t starts[BINDINGS];
  int64_t length, width, first;
  int32_t flags;
} job;

static bool write_order(text *out, const abilities *can, const recipe *r) {
  (void)r;
  shader s = glsl_begin(out, can, WORDS);
  glsl_need(&s, order_glsl, "main", VG_UINT32, OP_COUNT);
  return true;
}

static int64_t row_length(const array *a) { return a->shape.dims[a->shape.ndim - 1]; }

static job job_for(batch *b, const array *out, const array *elements, int32_t flags) {
  dtype t = elements->dtype;
  return (job){.batch = b,
               .program = program_get(b->gpu, &(recipe){.title = "order", .write = write_order, .subject = ""}),
               .length = row_length(elements),
               .width = row_length(out),
               .flags = flags | (dtype_size(t) == 8 ? LONG : 0) |
                        (is_float(t)    ? FLOAT
                         : is_signed(t) ? SIGNED
                                        : 0)};
}

// How many elements of any size a window holds.
static int64_t room_for(const batch *b) { return window_room(b, b->can->block, PAIR_BYTES); }

static void show(job *j, int binding, const array *a, int64_t start, int64_t count) {
  j->windows[binding] = slab_window(j->batch, a, start, count, &j->starts[binding]);
}

static bool record_step(job *j, int step, int64_t count, const buffer *pairs) {
  j->windows[PAIRS] = batch_whole(j->batch, pairs);
  const int32_t words[WORDS] = {step,
                                (int32_t)count,
                                (int32_t)j->length,
                                (int32_t)j->width,
                                (int32_t)j->first,
                                j->starts[ELEMENTS],
                                j->starts[VALUES],
                                j->starts[TARGET],
                                j->flags};
  int64_t reads = step == RANK ? j->length : step == SEARCH ? WORD_BITS : 4;
  int64_t groups = divide_up(count, j->batch->can->group);
  return batch_dispatch(j->batch, &(dispatch){j->program, groups, j->windows, BINDINGS, words, WORDS, VG_UINT32,
                                              count * reads * ACCESS_WORK});
}

// Each pass is stable, so the last, by row, leaves every row in the order of its keys.
static bool record_long_rows(job *j, sorter *s, int64_t rows) {
  int64_t count = rows * j->length;
  int high_bits = j->flags & LONG ? WORD_BITS : 0;
  const int bits[] = {[LIST_LOW_WORDS] = WORD_BITS, [LIST_HIGH_WORDS] = high_bits, [LIST_ROWS] = bits_for(rows)};
  for (int step = LIST_LOW_WORDS; step <= LIST_ROWS; step++) {
    if (!bits[step]) continue;
    if (!record_step(j, step, count, s->pairs) || !sorter_record(j->batch, s, count, bits[step])) return false;
  }
  return record_step(j, COLLECT, rows * j->width, s->pairs);
}

static bool record_rows(batch *b, const array *out, const array *x, sort_request request) {
  job j = job_for(b, out, x,
                  (request.descending ? DESCENDING : 0) | (request.nan_first ? NAN_FIRST : 0) |
                      (request.positions ? POSITIONS : 0));
  j.first = request.first;
  int64_t rows = shape_size(&x->shape) / j.length, together = smaller(rows, room_for(b) / j.length);
  if (!j.program || !sorter_prepare(b) || together == 0) return false;
  bool is_short = j.length <= SHORT_ROW;
  sorter s = {.pairs = batch_temporary(b, (is_short ? 1 : together * j.length) * PAIR_BYTES)};
  if (!s.pairs || (!is_short && !sorter_equip(b, &s))) return false;
  for (int64_t row = 0; row < rows; row += together) {
    int64_t count = smaller(together, rows - row);
    show(&j, ELEMENTS, x, row * j.length, count * j.length);
    show(&j, TARGET, out, row * j.width, count * j.width);
    j.windows[VALUES] = j.windows[ELEMENTS];
    if (!(is_short ? record_step(&j, RANK, count * j.length, s.pairs) : record_long_rows(&j, &s, count))) return false;
  }
  return true;
}

bool sort_record(batch *b, const routine_work *work, const array *result, const array *args) {
  return record_rows(b, result, args, sort_request_of(work->settings, false));
}

bool argsort_record(batch *b, const routine_work *work, const array *result, const array *args) {
  return record_rows(b, result, args, sort_request_of(work->settings, true));
}

bool search_record(batch *b, const routine_work *work, const array *out, const array *args) {
  const array *sorted = &args[0], *values = &args[1];
  job j = job_for(b, out, sorted, work->settings[SEARCH_AFTER_EQUALS] ? AFTER_EQUALS : 0);
  int64_t room = room_for(b), width = j.width, rows = shape_size(&out->shape) / width;
  const buffer *no_pairs = j.program && j.length <= room ? batch_temporary(b, PAIR_BYTES) : NULL;
  if (!no_pairs) return false;
  j.width = smaller(width, room); // a row of values that is longer goes alone, in parts
  int64_t together = room / larger(j.length, j.width);
  for (int64_t row = 0; row < rows; row += together) {
    int64_t count = smaller(together, rows - row), end = (row + count) * width;
    show(&j, ELEMENTS, sorted, row * j.length, count * j.length);
    for (int64_t start = row * width; start < end; start += room) {
      int64_t part = smaller(room, end - start);
      show(&j, VALUES, values, start, part);
      show(&j, TARGET, out, start, part);
      if (!record_step(&j, SEARCH, part, no_pairs)) return false;
    }
  }
  return true;
}
