// Running totals, by levels of chunk totals (see shaders/cumulate.glsl). The top level has one total for each line,
// and carries it from tile to tile.
#include "gl/glsl.h"
#include "gl/routines.h"
#include "gl/schedule.h"
#include "gl/tiling.h"
#include "shaders.h"

enum { OUTER, INNER, ALONG, TOTAL_BYTES = 16, NOWHERE = -1, ELEMENT_WORK = 3 * ACCESS_WORK };

typedef struct {
  int32_t dtype, reducer;
} subject;

typedef struct {
  int32_t outer, inner, length, chunk;
  int32_t level, level_above, scanning, seeded;
  int32_t offsets[2], strides[2];
} uniforms;

typedef struct {
  batch *batch;
  program *program;
  dtype dtype;
  window windows[3];
  bool carried_in, carried_out;
} pass;

static bool write_cumulate(text *out, const abilities *can, const recipe *r) {
  const subject *what = r->subject;
  shader s = glsl_begin(out, can, sizeof(uniforms) / 4);
  glsl_need_element(&s, what->dtype);
  glsl_need_reducer(&s, what->reducer, what->dtype);
  text_add(out, "\n#define IDENTITY ");
  glsl_identity(out, what->reducer, what->dtype, -0.0);
  glsl_need(&s, cumulate_glsl, "main", what->dtype, glsl_reducer_op(what->reducer));
  return !s.inexpressible;
}

static program *cumulate_program(batch *b, dtype t, reducer how) {
  subject what = {t, how};
  recipe r = {.title = "cumulate", .write = write_cumulate, .subject = &what, .subject_bytes = sizeof what};
  return program_get(b->gpu, &r);
}

static bool record_step(const pass *p, uniforms u, bool scanning, bool seeded) {
  u.scanning = scanning;
  u.seeded = seeded;
  int64_t groups = divide_up((int64_t)u.outer * u.inner * divide_up(u.length, u.chunk), p->batch->can->group);
  int64_t work = (int64_t)u.outer * u.inner * u.length * ELEMENT_WORK;
  return batch_dispatch(p->batch,
                        &(dispatch){p->program, groups, p->windows, 3, &u.outer, sizeof u / 4, p->dtype, work});
}

// `unused` is the first place in the scratch that no level has taken.
static bool record_level(const pass *p, uniforms u, int32_t unused) {
  if (u.length <= u.chunk) {
    u.level_above = p->carried_in || p->carried_out ? 0 : NOWHERE;
    return record_step(p, u, true, p->carried_in);
  }
  u.level_above = unused;
  uniforms above = u;
  above.level = unused;
  above.length = (int32_t)divide_up(u.length, u.chunk);
  return record_step(p, u, false, false) && record_level(p, above, unused + u.outer * u.inner * above.length) &&
         record_step(p, u, true, true);
}

static int64_t scratch_totals(int64_t lines, int64_t length, int64_t chunk) {
  int64_t each = 1;
  while ((length = divide_up(length, chunk)) > 1) each += length;
  return lines * each;
}

bool cumulate_record(batch *b, const array *out, const array *in, int axis, reducer how) {
  shape space = {3, {1, 1, in->shape.dims[axis]}};
  for (int d = 0; d < in->shape.ndim; d++) space.dims[d < axis ? OUTER : INNER] *= d == axis ? 1 : in->shape.dims[d];
  layout source = {in->layout.offset, {space.dims[INNER] * space.dims[ALONG], 1, space.dims[INNER]}}, target = source;
  target.offset = out->layout.offset;
  int size = dtype_size(in->dtype);
  tiling tiles = tiling_of(&space);
  tiling_limit_span(&tiles, 3, &source, window_room(b, b->can->block, size));
  tiling_limit_points(&tiles, 3, b->can->block / TOTAL_BYTES);

  int64_t lines = tiles.size.dims[OUTER] * tiles.size.dims[INNER];
  int32_t chunk = lines >= busy_invocations(b->can) / 4 ? 1024 : b->can->wide ? 32 : 256;
  chunk = (int32_t)smaller(chunk, larger(invocation_budget(b->gpu, in->dtype) / ELEMENT_WORK, 2));
  bool needs_scratch = space.dims[ALONG] > smaller(chunk, tiles.size.dims[ALONG]);
  pass p = {.batch = b, .program = cumulate_program(b, in->dtype, how), .dtype = in->dtype};
  int64_t totals = needs_scratch ? scratch_totals(lines, tiles.size.dims[ALONG], chunk) : 1;
  const buffer *scratch = p.program ? batch_temporary(b, totals * TOTAL_BYTES) : NULL;
  if (!scratch) return false;
  p.windows[2] = batch_whole(b, scratch);
  do {
    shape tile = tile_shape(&tiles);
    uniforms u = {(int32_t)tile.dims[OUTER],
                  (int32_t)tile.dims[INNER],
                  (int32_t)tile.dims[ALONG],
                  chunk,
                  NOWHERE,
                  .strides = {tile_stride(&tiles, &source, OUTER), tile_stride(&tiles, &source, ALONG)}};
    p.windows[0] = tile_window(b, &tiles, in->buffer, size, &source, &u.offsets[0]);
    p.windows[1] = tile_window(b, &tiles, out->buffer, size, &target, &u.offsets[1]);
    p.carried_in = !tile_is_first(&tiles, ALONG);
    p.carried_out = !tile_is_last(&tiles, ALONG);
    if (!record_level(&p, u, (int32_t)lines)) return false;
  } while (tile_next(&tiles));
  return true;
}
