// Indexed updates, in time that follows their number and not the target's size. They are listed with their addresses,
// and then applied (see shaders/scatter.glsl): by atomics where their order cannot show, and otherwise in order, after
// a sort by address unless they are few. Tiles follow each other in the order of the updates, so the last still wins.
#include "gl/glsl.h"
#include "gl/launch.h"
#include "gl/routines.h"
#include "gl/schedule.h"
#include "gl/tiling.h"
#include "shaders.h"

enum { APPLY_FEW, TOTAL_RUNS, APPLY_SORTED, APPLY_ATOMIC, APPLY_BINNED };
enum { FEW = 256, PAIR_BYTES = 8, WORDS = 5, BIN_WORDS = 2048 };

typedef struct {
  int32_t dtype, reducer;
} subject;

typedef struct {
  batch *batch;
  const array *target, *offsets, *values;
  program *program;
  tiling tiles;
  bool atomic;
  int32_t run;    // how many updates an invocation combines: a power of two
  sorter updates; // with atomics only its `pairs` is used, for addresses alone
  buffer *listed_values, *runs;
} job;

// GLSL's atomics work on words. NULL if none does this.
static const char *atomic_for(dtype t, reducer how) {
  if (!is_integer(t) || dtype_size(t) < 4) return NULL;
  if (how == REDUCE_SUM) return "atomicAdd";
  if (dtype_size(t) > 4) return NULL;
  return how == REDUCE_MAX ? "atomicMax" : how == REDUCE_MIN ? "atomicMin" : NULL;
}

static bool write_scatter(text *out, const abilities *can, const recipe *r) {
  const subject *what = r->subject;
  op_code op = glsl_reducer_op(what->reducer);
  const char *atomic = atomic_for(what->dtype, what->reducer);
  shader s = glsl_begin(out, can, WORDS);
  glsl_need_element(&s, what->dtype);
  if (atomic) {
    text_format(out, "#define ATOMIC %s\n#define ATOM %s\n#define BIN_WORDS %d\n#define IDENTITY ", atomic,
                what->dtype == VG_INT32 ? "int" : "uint", BIN_WORDS);
    glsl_identity(out, what->reducer, what->dtype, 0);
  } else if (what->reducer == REDUCE_LAST) {
    text_add(out, "#define COMBINE(earlier, later) (later)\n");
  } else {
    glsl_need_op(&s, op, what->dtype);
    text_format(out, "#define COMBINE %s_%s\n", ops[op].name, dtype_name(what->dtype));
  }
  glsl_need(&s, scatter_glsl, "lists", what->dtype, op);
  glsl_need(&s, scatter_glsl, atomic ? "in any order" : "in order", what->dtype, op);
  return !s.inexpressible;
}

static operand within_tile(const job *j, const array *a) {
  operand o = operand_of(a);
  o.layout.offset = tile_offset(&j->tiles, &a->layout);
  return o;
}

static bool record_listing(job *j, const shape *tile) {
  enum { BASE, OFFSET, ADDRESS_OUT, VALUE, VALUE_OUT, INDEX, INDEX_OUT };
  const instruction code[] = {
      {K_INDEX, .dtype = VG_INT32, .slot = BASE},
      {K_LOAD, .dtype = j->offsets->dtype, .slot = OFFSET},
      {K_CAST, .dtype = VG_INT32, .args = {1}},
      {K_APPLY, OP_add, VG_INT32, .args = {0, 2}},
      {K_STORE, .dtype = VG_INT32, .slot = ADDRESS_OUT, .args = {3}},
      {K_LOAD, .dtype = j->values->dtype, .slot = VALUE},
      {K_STORE, .dtype = j->values->dtype, .slot = VALUE_OUT, .args = {5}},
      {K_INDEX, .dtype = VG_INT32, .slot = INDEX}, // atomics do without these two
      {K_STORE, .dtype = VG_INT32, .slot = INDEX_OUT, .args = {7}},
  };
  layout in_order = layout_row_major(tile), in_pairs = in_order;
  for (int d = 0; d < tile->ndim && !j->atomic; d++) in_pairs.strides[d] *= 2;
  operand operands[] = {[BASE] = {.layout = within_tile(j, j->target).layout},
                        [OFFSET] = within_tile(j, j->offsets),
                        [ADDRESS_OUT] = {.buffer = j->updates.pairs, .layout = in_pairs},
                        [INDEX] = {.layout = in_order},
                        [INDEX_OUT] = {.buffer = j->updates.pairs, .layout = in_pairs},
                        [VALUE] = within_tile(j, j->values),
                        [VALUE_OUT] = {.buffer = j->listed_values, .layout = in_order}};
  operands[INDEX_OUT].layout.offset = 1;
  kernel k = kernel_describe(code, (int)(sizeof code / sizeof *code) - (j->atomic ? 2 : 0));
  launch l = {.kernel = &k, .space = *tile, .operands = operands};
  launch_normalise(&l, 0);
  return launch_record(j->batch, &l, ANY_LAYOUT);
}

static int64_t target_elements(const job *j) {
  return (int64_t)j->target->buffer->bytes / dtype_size(j->target->dtype);
}

// Runs a step on the window of the target that has `size` elements from `start`.
static bool record_step(job *j, int step, int64_t count, int64_t start, int64_t size) {
  batch *b = j->batch;
  int64_t origin, invocations = j->atomic ? divide_up(count, j->run) : step == TOTAL_RUNS ? count / j->run : count;
  const window windows[] = {
      batch_whole(b, j->updates.pairs), batch_whole(b, j->listed_values),
      batch_window(b, j->target->buffer, dtype_size(j->target->dtype), start, start + size - 1, &origin),
      j->atomic ? (window){0} : batch_whole(b, j->runs)};
  const int32_t words[WORDS] = {(int32_t)count, j->run, step, (int32_t)origin, (int32_t)size};
  // Atomics on one element of a buffer take turns, however large the GPU.
  int64_t work = count * (step == APPLY_FEW ? count : step == APPLY_ATOMIC ? 16 : 4) * ACCESS_WORK;
  return !invocations || batch_dispatch(b, &(dispatch){j->program, divide_up(invocations, b->can->group), windows,
                                                       j->atomic ? 3 : 4, words, WORDS, j->target->dtype, work});
}

static int applying_step(const job *j, int64_t count) {
  if (!j->atomic) return count > FEW ? APPLY_SORTED : APPLY_FEW;
  bool crowded = count > 2 * target_elements(j) && j->target->buffer->bytes / 4 <= BIN_WORDS;
  return crowded ? APPLY_BINNED : APPLY_ATOMIC;
}

static bool record_tile(job *j) {
  const abilities *can = j->batch->can;
  shape tile = tile_shape(&j->tiles);
  int64_t count = shape_size(&tile), elements = target_elements(j);
  if (!record_listing(j, &tile)) return false;
  int step = applying_step(j, count);
  if (step == APPLY_SORTED) {
    if (!sorter_record(j->batch, &j->updates, count, bits_for(elements))) return false;
    if (!record_step(j, TOTAL_RUNS, count, 0, 1)) return false;
  }
  int64_t room = can->block / can->alignment * can->alignment / dtype_size(j->target->dtype);
  for (int64_t start = 0; start < elements; start += room) {
    if (!record_step(j, step, count, start, smaller(room, elements - start))) return false;
  }
  return true;
}

static bool equip_for_atomics(job *j) {
  j->run = j->batch->can->wide ? 16 : 64;
  j->updates.pairs = batch_temporary(j->batch, shape_size(&j->tiles.size) * 4);
  return j->updates.pairs;
}

static bool equip_for_order(job *j) {
  batch *b = j->batch;
  // An address's first update walks at most two runs one by one, and steps over the rest.
  for (j->run = 1024; j->run > b->can->loops / 8;) j->run /= 2;
  tiling_limit_points(&j->tiles, j->target->shape.ndim, (int64_t)j->run * b->can->loops / 4);
  int64_t most = shape_size(&j->tiles.size);
  j->updates.pairs = sorter_prepare(b) ? batch_temporary(b, most * PAIR_BYTES) : NULL;
  j->runs = j->updates.pairs ? batch_temporary(b, divide_up(most, j->run) * PAIR_BYTES) : NULL;
  return j->runs && (most <= FEW || sorter_equip(b, &j->updates));
}

bool scatter_record(batch *b, const array *target, const array *offsets, const array *values, reducer how) {
  subject what = {target->dtype, how};
  recipe r = {.title = "scatter", .write = write_scatter, .subject = &what, .subject_bytes = sizeof what};
  job j = {b,
           target,
           offsets,
           values,
           program_get(b->gpu, &r),
           tiling_of(&target->shape),
           .atomic = atomic_for(target->dtype, how)};
  if (!j.program || target_elements(&j) > INT32_MAX) return false;
  tiling_limit_points(&j.tiles, target->shape.ndim, b->can->block / PAIR_BYTES);
  if (!(j.atomic ? equip_for_atomics(&j) : equip_for_order(&j))) return false;
  j.listed_values = batch_temporary(b, shape_size(&j.tiles.size) * dtype_size(target->dtype));
  if (!j.listed_values) return false;
  do {
    if (!record_tile(&j)) return false;
  } while (tile_next(&j.tiles));
  return true;
}
