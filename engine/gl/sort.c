// A stable radix sort of pairs of words, from the lowest digit up (see shaders/sort.glsl).
#include "gl/glsl.h"
#include "gl/routines.h"
#include "shaders.h"

enum { DIGIT_BITS = 4, DIGITS = 1 << DIGIT_BITS, CHUNK = 128, PAIR_BYTES = 8, WORDS = 4 };

static bool write_sort(text *out, const abilities *can, const recipe *r) {
  (void)r;
  shader s = glsl_begin(out, can, WORDS);
  glsl_need(&s, sort_glsl, "main", VG_UINT32, OP_COUNT);
  return true;
}

static program *sort_program(batch *b) {
  return program_get(b->gpu, &(recipe){.title = "sort", .write = write_sort, .subject = ""});
}

bool sort_prepare(batch *b) { return sort_program(b) && cumulate_program(b, VG_INT32, REDUCE_SUM); }

bool sorter_equip(batch *b, sorter *s) {
  int64_t bytes = (int64_t)s->pairs->bytes, table_bytes = divide_up(bytes / PAIR_BYTES, CHUNK) * DIGITS * 4;
  s->spare = batch_temporary(b, bytes);
  s->counts = s->spare ? batch_temporary(b, table_bytes) : NULL;
  s->totals = s->counts ? batch_temporary(b, table_bytes) : NULL;
  return s->totals;
}

static bool record_walk(batch *b, const sorter *s, int64_t count, int shift, bool moving) {
  program *p = sort_program(b);
  const window windows[] = {batch_whole(b, s->pairs), batch_whole(b, s->spare),
                            batch_whole(b, moving ? s->totals : s->counts)};
  const int32_t words[WORDS] = {(int32_t)count, CHUNK, shift, moving};
  return p && batch_dispatch(b, &(dispatch){p, divide_up(count, (int64_t)CHUNK * b->can->group), windows, 3, words,
                                            WORDS, VG_UINT32, count * 4 * ACCESS_WORK});
}

bool sort_record(batch *b, sorter *s, int64_t count, int bits) {
  array counts = {s->counts, VG_INT32, {1, {divide_up(count, CHUNK) * DIGITS}}, {0, {1}}}, totals = counts;
  totals.buffer = s->totals;
  for (int shift = 0; shift < bits; shift += DIGIT_BITS) {
    if (!record_walk(b, s, count, shift, false) || !cumulate_record(b, &totals, &counts, 0, REDUCE_SUM) ||
        !record_walk(b, s, count, shift, true)) {
      return false;
    }
    buffer *sorted = s->spare;
    s->spare = s->pairs;
    s->pairs = sorted;
  }
  return true;
}
