// Picks the program for one tile of a launch, fills in its words and windows, and records its dispatches.
#include "gl/launcher.h"

#include "base/interrupt.h"
#include "gl/emit.h"
#include "gl/transposing.h"

#include <string.h>

enum { WORTH_COMPILING = 1 << 20 }; // points from which a better variant of a loaded program pays

// ---- Its program and words ----

// Few classes, so that few shapes need a program of their own.
static int rank_class(int axes, int least) { return axes <= least ? least : axes <= 3 ? 3 : axes <= 6 ? 6 : MAX_DIMS; }

variant variant_for(variant v, kernel_form form, int kept_axes, int row_axes) {
  bool is_one_row = form == FORM_MAP && v.walk != WALK_PATCHES;
  v.kept_rank = is_one_row ? 0 : rank_class(kept_axes, 3);
  v.row_rank = rank_class(row_axes, is_one_row ? 3 : 1);
  return v;
}

static bool never_moves(const layout *l, int ndim) {
  while (ndim > 0 && !l->strides[ndim - 1]) ndim--;
  return ndim == 0;
}

static bool lies_flat(const job *j, const port *p, const shape *tile) {
  const instruction *i = p->instruction;
  const layout *l = &operand_at(j, p)->layout;
  if (i->code == K_GATHER) return never_moves(l, tile->ndim);
  if ((i->code != K_LOAD && i->code != K_STORE) || i->per_row || port_is_packed(&j->io, p)) return false;
  if (walks_points(&j->wanted) || slots_have(j->wanted.turned, i->slot)) return false;
  return layout_is_row_major(l, tile) && tile_offset(&j->tiles, l) % 4 == 0;
}

static bool choose_program(job *j, const shape *tile) {
  const launch *l = j->launch;
  variant v = variant_for(j->wanted, l->kernel->form, row_start_axis(j), l->space.ndim - row_start_axis(j));
  for (int slot = 0; slot < l->kernel->operand_count && j->style == BEST_LAYOUT; slot++) {
    if (lies_flat(j, &j->io.ports[slot], tile)) slots_add(v.flat, slot);
  }
  recipe r = kernel_recipe(l->kernel, &v);
  r.make_do = shape_size(tile) < WORTH_COMPILING;
  j->program = program_get(j->batch->gpu, &r);
  if (!j->program) return false;
  interface_plan(&j->io, l->kernel, &j->program->recipe.variant, j->batch->can);
  memset(j->words, 0, (size_t)j->io.word_count * sizeof *j->words);
  return true;
}

static void put_pair(int32_t *words, int64_t value) {
  words[0] = (int32_t)value;
  words[1] = (int32_t)(value >> 32);
}

static void put_dividers(int32_t *words, const shape *tile, int first, int end, int rank) {
  for (int d = 0; d < rank - 1; d++, words += DIVIDER_WORDS) {
    divider by = divider_for(end - 1 - d >= first ? tile->dims[end - 1 - d] : 1);
    memcpy(words, &by, sizeof by);
  }
}

static void put_strides(job *j, int word, const layout *l) {
  int32_t *kept = j->words + word + 2, *along = kept + j->program->recipe.variant.kept_rank;
  int split = row_start_axis(j), ndim = j->launch->space.ndim;
  for (int d = 0; d < ndim; d++)
    *(d < split ? kept + split - 1 - d : along + ndim - 1 - d) = tile_stride(&j->tiles, l, d);
}

static layout position_layout(const launch *l) {
  layout positions = layout_row_major(&l->space);
  for (int d = 0; d < l->kept; d++) positions.strides[d] = 0;
  return positions;
}

static void put_shared_words(job *j, const shape *tile) {
  const launch *l = j->launch;
  const variant *v = &j->program->recipe.variant;
  put_dividers(j->words + j->io.kept_dividers, tile, 0, row_start_axis(j), v->kept_rank);
  put_dividers(j->words + j->io.row_dividers, tile, row_start_axis(j), tile->ndim, v->row_rank);
  if (l->kernel->form != FORM_MAP) {
    layout positions = position_layout(l);
    put_pair(j->words + j->io.position_word, tile_offset(&j->tiles, &positions));
    put_strides(j, j->io.position_word, &positions);
  }
  int32_t *words = j->words + j->io.check_words;
  for (const instruction *i = l->kernel->code; i < l->kernel->code + l->kernel->length; i++) {
    if (i->code != K_CHECK) continue;
    const range_check *check = &l->checks[i->slot];
    const int64_t bounds[] = {check->wrap, check->low, check->high, check->origin};
    for (int b = 0; b < CHECK_WORDS / 2; b++, words += 2) put_pair(words, bounds[b]);
  }
}

// Returns how many bytes of the pack the tile takes.
static int64_t put_operands(job *j) {
  int64_t pack_used = 0;
  for (const port *p = j->io.ports; p < ports_end(j); p++) {
    const operand *o = operand_at(j, p);
    int slot = p->instruction->slot;
    if (p->instruction->code == K_SCALAR) {
      put_pair(j->words + p->word, o->value.int64);
      continue;
    }
    layout moves = layout_at(j, p);
    put_pair(j->words + p->word, tile_offset(&j->tiles, &moves));
    if (!variant_is_flat(&j->program->recipe.variant, slot)) put_strides(j, p->word, &moves);
    if (p->binding == NO_BINDING) continue;
    window w = port_is_table(p)
                   ? batch_whole(j->batch, o->buffer)
                   : tile_window(j->batch, &j->tiles, o->buffer, element_size(p), &moves, &j->words[p->word]);
    j->windows[p->binding] = j->unpacked[slot] = w;
    if (!port_is_packed(&j->io, p)) continue;
    if (port_is_owner(p)) {
      j->packed[slot] = (window){.start = pack_used, .bytes = w.bytes};
      pack_used += w.bytes;
    }
    j->words[p->word] += (int32_t)(j->packed[p->owner].start / element_size(p));
  }
  return pack_used;
}

static bool bind_own_buffers(job *j, int64_t pack_bytes) {
  if (j->io.pack_binding != NO_BINDING) {
    if (!j->pack || (int64_t)j->pack->bytes < pack_bytes) j->pack = batch_temporary(j->batch, pack_bytes);
    if (!j->pack) return false;
    j->windows[j->io.pack_binding] = batch_whole(j->batch, j->pack);
  }
  if (j->io.partials_binding == NO_BINDING && j->io.checks_binding == NO_BINDING) return true;
  const storage *table = checks_table(j->batch->gpu);
  if (!table) return false;
  window checks = {table->name, 0, table->capacity};
  if (j->io.checks_binding != NO_BINDING) j->windows[j->io.checks_binding] = checks;
  // A block that the shader will not touch must still be bound to something.
  if (j->io.partials_binding != NO_BINDING) {
    j->windows[j->io.partials_binding] = j->partials ? batch_whole(j->batch, j->partials) : checks;
  }
  return true;
}

static bool copy_packed(job *j, bool back) {
  for (const port *p = j->io.ports; p < ports_end(j); p++) {
    if (!port_is_packed(&j->io, p) || !port_is_owner(p) || (back && !instruction_writes(p->instruction))) continue;
    window packed = j->packed[p->instruction->slot], own = j->unpacked[p->instruction->slot];
    packed.name = j->windows[j->io.pack_binding].name;
    if (!batch_copy(j->batch, back ? own : packed, back ? packed : own)) return false;
  }
  return true;
}

// ---- Its dispatches ----

static bool dispatch_groups(job *j, const header *h, int64_t groups, int64_t work) {
  memcpy(j->words, h, sizeof *h);
  return batch_dispatch(j->batch, &(dispatch){j->program, groups, j->windows, j->io.binding_count, j->words,
                                              j->io.word_count, j->dtype, work});
}

static bool dispatch_with(job *j, header h, const schedule *s, int64_t work) {
  int64_t groups = schedule_apply(s, j->batch->can, &h);
  return dispatch_groups(j, &h, groups, work);
}

static bool dispatch_quads(job *j, header h) {
  return dispatch_with(j, h, &j->schedule, (int64_t)h.rows.size * h.row_length * j->point_work);
}

static bool dispatch_patches(job *j, header h) {
  shape tile = tile_shape(&j->tiles);
  patch_words words;
  int64_t groups = patches_of(&tile, j->turned_axis, quads_of(h.rows.size, h.row_length), j->batch->can, &words);
  memcpy(j->words + j->io.walk_words, &words, sizeof words);
  return dispatch_groups(j, &h, groups, shape_size(&tile) * j->point_work);
}

static bool dispatch_points(job *j, header h, int64_t points, int64_t work_each) {
  return dispatch_groups(j, &h, divide_up(points, j->batch->can->group), points * work_each);
}

// A loop may go on for ever just because a check has failed, in it or in what it was given. Reading the table of checks
// frees its slots, so the kernel takes new ones.
static bool confirm_checks(job *j, header *h) {
  batch *b = j->batch;
  if (!verdict_settle(b->gpu, &b->verdict)) return false;
  if (b->verdict.failed) return range_check_fail(&b->verdict.check, b->verdict.value);
  if (!launch_reserve_checks(b, j->launch)) return false;
  h->first_check = b->first_check;
  return bind_own_buffers(j, 0);
}

static bool dispatch_in_rounds(job *j, header h) {
  gpu *g = j->batch->gpu;
  int32_t pitch = (int32_t)shape_size(&j->tiles.size), left = h.row_length;
  round_words round = {.to = COUNT_BYTES / 4, .pitch = pitch};
  round.from = round.to + pitch * j->loops.record_words;
  for (;;) {
    round.fuel = (int32_t)loops_fuel(g, &j->loops, left);
    memcpy(j->words + j->io.walk_words, &round, sizeof round);
    if (!interrupt_check() || !storage_write(g, copy_of(j->partials)->storage, &(int32_t){0}, sizeof left))
      return false;
    if (!dispatch_points(j, h, left, j->point_work + loops_work(&j->loops, round.fuel))) return false;
    if (!batch_read(j->batch, j->partials, sizeof left, &left)) return false;
    if (!left) return true;
    if (!confirm_checks(j, &h)) return false;
    round = (round_words){.resumed = left, .from = round.to, .to = round.from, .pitch = pitch};
  }
}

static bool dispatch_in_stages(job *j, header h) {
  int kept = j->launch->kept;
  h.partial_pitch = (int32_t)j->schedule.parts + 1;
  h.partial_out = 1;
  if (!dispatch_quads(j, h)) return false;
  schedule merging = schedule_for(j->batch->can, FORM_ROWS, h.rows.size, h.partial_pitch, j->quads_allowed, true);
  merging.part_quads = 0;
  h.merge_first = tile_is_first(&j->tiles, kept);
  h.merge_end = h.partial_pitch;
  h.partial_out = tile_is_last(&j->tiles, kept) ? -1 : 0;
  return dispatch_with(j, h, &merging, (int64_t)h.rows.size * h.partial_pitch * j->point_work);
}

static bool dispatch_tile(job *j, header h) {
  if (j->wanted.walk == WALK_RESUMING) return dispatch_in_rounds(j, h);
  if (j->wanted.walk == WALK_POINTS) return dispatch_points(j, h, h.row_length, (int64_t)j->loops.most_work);
  if (j->wanted.walk == WALK_PATCHES) return dispatch_patches(j, h);
  return j->partials ? dispatch_in_stages(j, h) : dispatch_quads(j, h);
}

bool launch_record_tile(job *j) {
  shape tile = tile_shape(&j->tiles);
  if (!choose_program(j, &tile)) return false;
  put_shared_words(j, &tile);
  if (!bind_own_buffers(j, put_operands(j)) || !copy_packed(j, false)) return false;
  header h = {.partial_out = -1, .first_check = j->batch->first_check};
  h.rows = divider_for(points_between(&tile, 0, row_start_axis(j)));
  h.row_length = (int32_t)(shape_size(&tile) / h.rows.size);
  return dispatch_tile(j, h) && copy_packed(j, true);
}
