// A stable radix sort of pairs of words, from the lowest digit up (see shaders/sort.glsl).
#include "gl/glsl.h"
#include "gl/routines.h"
#include "shaders.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, PAIR_BYTES = 8 };
enum {
  ROUNDS = DIGITS / 32, // the pairs of a tile that an invocation holds: this many leave room for each digit's marks
  TILE_TURNS = 256,     // at most, in all of a tile's loops
  WALKERS = 8,          // the invocations that a software renderer runs side by side
  SHORTEST_WALK = 256,
  LONGEST_WALK = 4000, // not a power of two, which would put all the walkers in one set of the cache
  PAIR_WORK = 8 * ACCESS_WORK,
};

typedef struct {
  int32_t count, shift, moving, part_length;
  int32_t parts, band, bands, set;
  int32_t groups, used;
} uniforms;

static bool write_sort(text *out, const abilities *can, const recipe *r) {
  (void)r;
  abilities sized = *can;
  if (!can->wide) sized.group = WALKERS;
  shader s = glsl_begin(out, &sized, sizeof(uniforms) / 4);
  text_format(out, "#define DIGITS %d\n#define ROUNDS %d\n", DIGITS, ROUNDS);
  glsl_need(&s, sort_glsl, "counts", VG_UINT32, OP_COUNT);
  glsl_need(&s, sort_glsl, can->wide ? "in tiles" : "by walking", VG_UINT32, OP_COUNT);
  glsl_need(&s, sort_glsl, "main", VG_UINT32, OP_COUNT);
  return true;
}

static program *sort_program(batch *b) {
  return program_get(b->gpu, &(recipe){.title = "sort", .write = write_sort, .subject = ""});
}

bool sorter_prepare(batch *b) { return sort_program(b); }

// A step of the pass on the key's bits from `shift` on, of which there are `bits` in all.
static bool record_step(batch *b, const sorter *s, int64_t count, int shift, int bits, bool moving) {
  program *p = sort_program(b);
  const window windows[] = {batch_whole(b, s->pairs), batch_whole(b, s->spare), batch_whole(b, s->counts)};
  int32_t parts = (int32_t)larger(divide_up(count, s->part_length), 1), used = 1 << smaller(bits - shift, DIGIT_BITS);
  int32_t groups = b->can->wide ? parts : (int32_t)divide_up(parts, WALKERS);
  uniforms u = {(int32_t)count, shift, moving, s->part_length, parts, s->band, s->bands, s->set, groups, used};
  int64_t work = count * (moving ? PAIR_WORK : 2 * ACCESS_WORK);
  return p && batch_dispatch(b, &(dispatch){p, groups, windows, 3, &u.count, sizeof u / 4, VG_UINT32, work});
}

// Parts stay few, since each group adds up the counts of others, until an invocation would have too much to do.
static int64_t part_length_for(batch *b, int64_t count) {
  const abilities *can = b->can;
  if (!can->wide) return larger(smaller(divide_up(count, 64), smaller(LONGEST_WALK, can->loops / 2)), SHORTEST_WALK);
  int64_t most_each = invocation_budget(b->gpu, VG_UINT32) / PAIR_WORK;
  int64_t tile = (int64_t)ROUNDS * can->group, most_tiles = smaller(can->loops / 2 / TILE_TURNS, most_each / ROUNDS);
  return tile * larger(smaller(divide_up(count, 1024 * tile), most_tiles), 1);
}

bool sorter_equip(batch *b, sorter *s) {
  int64_t bytes = (int64_t)s->pairs->bytes;
  s->part_length = (int32_t)part_length_for(b, bytes / PAIR_BYTES);
  int64_t parts = divide_up(bytes / PAIR_BYTES, s->part_length);
  for (s->band = 1; (int64_t)s->band * s->band < parts;) s->band *= 2;
  s->bands = (int32_t)divide_up(parts, s->band);
  s->spare = batch_temporary(b, bytes);
  s->counts = s->spare ? batch_temporary(b, (parts + s->bands + s->bands) * DIGITS * 4) : NULL;
  return s->counts && record_step(b, s, 0, 0, 0, false); // counting nothing clears the first pass's set
}

bool sorter_record(batch *b, sorter *s, int64_t count, int bits) {
  for (int shift = 0; shift < bits; shift += DIGIT_BITS) {
    s->set = !s->set;
    if (!record_step(b, s, count, shift, bits, false) || !record_step(b, s, count, shift, bits, true)) return false;
    buffer *sorted = s->spare;
    s->spare = s->pairs;
    s->pairs = sorted;
  }
  return true;
}
