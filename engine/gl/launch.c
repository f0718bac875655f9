// Fits a launch to the device's limits: cuts it into tiles, and chooses how invocations share their points.
#include "gl/launch.h"

#include "base/memory.h"
#include "gl/emit.h"
#include "gl/launcher.h"
#include "gl/probe.h"
#include "gl/transposing.h"

enum {
  MOST_POINTS = 1 << 28, // in one dispatch, so that indices fit a word
  TOTAL_BYTES = 16,
  FEWEST_HELD_QUADS = 4,
  MOST_HELD_QUADS = 8,
  MOST_PAUSED_BYTES = 64 << 20,
};

// ---- Fitting ----

// A gather that cannot see its whole table at once, or NULL. Packed tables may take half of the pack.
static const port *share_pack(job *j) {
  int64_t room = j->batch->can->block, sharers = 0;
  for (const port *p = j->io.ports; p < ports_end(j); p++) {
    bool packed = port_is_packed(&j->io, p);
    if (!port_is_owner(p)) continue;
    if (!port_is_table(p)) {
      sharers += packed;
      continue;
    }
    int64_t bytes = round_up((int64_t)operand_at(j, p)->buffer->bytes, 32);
    if (bytes > (packed ? room - j->batch->can->block / 2 : j->batch->can->block)) return p;
    if (packed) room -= bytes;
  }
  j->pack_share = room / larger(sharers, 1);
  return NULL;
}

// Marks the operands that do not fit however the tiles shrink, and says whether there are any.
static bool fit_windows(job *j, bool *misfits) {
  const launch *l = j->launch;
  int axes = l->kernel->form == FORM_ROWS ? l->kept : l->space.ndim;
  bool any = !tiling_limit_points(&j->tiles, axes, MOST_POINTS);
  for (const port *p = j->io.ports; p < ports_end(j); p++) {
    if (p->instruction->code == K_SCALAR || port_is_table(p)) continue;
    int64_t bytes = port_is_packed(&j->io, p) ? j->pack_share : j->batch->can->block;
    int64_t room = p->instruction->code == K_INDEX ? INT32_MAX : window_room(j->batch, bytes, element_size(p));
    layout moves = layout_at(j, p);
    any |= misfits[p->instruction->slot] = !tiling_limit_span(&j->tiles, axes, &moves, room);
  }
  return any;
}

// A packed store is copied back over all of its window, and would undo another store to the same buffer.
static bool mark_clashing_stores(const job *j, bool *clashing) {
  bool any = false;
  for (const port *p = j->io.ports; p < ports_end(j); p++) {
    if (p->instruction->code != K_STORE || !port_is_packed(&j->io, p)) continue;
    for (const port *other = j->io.ports; other < ports_end(j); other++) {
      if (other == p || other->instruction->code != K_STORE) continue;
      if (operand_at(j, other)->buffer == operand_at(j, p)->buffer) any = clashing[p->instruction->slot] = true;
    }
  }
  return any;
}

// Whether staging would help: it leaves a row contiguous, which is all that it can do.
static bool can_stage(const job *j, const bool *misfits) {
  const launch *l = j->launch;
  bool any = false;
  for (const port *p = j->io.ports; p < ports_end(j); p++) {
    if (!misfits[p->instruction->slot]) continue;
    const operand *o = operand_at(j, p);
    if (!o->buffer || p->instruction->per_row || layout_is_row_major(&o->layout, &l->space)) return false;
    any = true;
  }
  return any;
}

static bool needs_partials(const job *j) {
  const launch *l = j->launch;
  bool whole_rows = points_between(&j->tiles.size, l->kept, l->space.ndim) == launch_row_length(l);
  return l->kernel->form == FORM_FOLD && (j->schedule.parts > 1 || !whole_rows);
}

// Paused points are read from one half of a buffer and written to the other.
static bool fit_points(job *j) {
  const batch *b = j->batch;
  j->loops = loops_measure(j->launch);
  if (j->loops.turns_once > b->can->loops) return false;
  bool is_short = loops_end_at_once(b->gpu, &j->loops, shape_size(&j->tiles.size));
  j->wanted.walk = is_short ? WALK_POINTS : WALK_RESUMING;
  if (is_short) return true;
  int64_t bytes_each = (int64_t)j->loops.record_words * 4 * 2;
  int64_t room = smaller(b->can->block - COUNT_BYTES, MOST_PAUSED_BYTES);
  int64_t most = smaller(loops_most_points(b->gpu, &j->loops), room / bytes_each);
  if (!tiling_limit_points(&j->tiles, j->launch->space.ndim, most)) return false;
  j->partials = batch_temporary(j->batch, COUNT_BYTES + shape_size(&j->tiles.size) * bytes_each);
  return j->partials;
}

// Few classes, so that few lengths need a program of their own. Rows that lie across memory keep their few lanes.
static void hold_if_it_fits(job *j, int64_t rows, int64_t quads) {
  const abilities *can = j->batch->can;
  int64_t most = smaller(kernel_quads_held(j->launch->kernel, can), smaller(j->quads_allowed, MOST_HELD_QUADS));
  for (int each = FEWEST_HELD_QUADS; each <= most && !j->wanted.held_quads; each *= 2) {
    schedule s = j->schedule.lanes_adjacent ? schedule_for(can, FORM_ROWS, rows, quads, each, true) : j->schedule;
    if (s.part_quads >> s.lane_bits > each) continue;
    j->schedule = s;
    j->wanted.held_quads = each;
  }
}

// Each row of a fold has a total for each part, after one that carries the earlier tiles'.
static bool fit_schedule(job *j) {
  const launch *l = j->launch;
  const abilities *can = j->batch->can;
  j->quads_allowed = kernel_quads_allowed(l->kernel, can);
  if (l->kernel->loops || (l->kernel->looping && !j->quads_allowed)) return fit_points(j);
  if (!j->quads_allowed) return false;
  j->turned_axis = j->style == BEST_LAYOUT ? transposed_axis(l, &j->tiles.size, can, j->wanted.turned) : -1;
  if (j->turned_axis >= 0) {
    j->wanted.walk = WALK_PATCHES;
    return true;
  }
  int64_t affordable = invocation_budget(j->batch->gpu, j->dtype) / (4 * j->point_work);
  j->quads_allowed = smaller(j->quads_allowed, larger(affordable, KERNEL_LONGEST_ROW / 4 / can->group + 1));
  do {
    int64_t rows = points_between(&j->tiles.size, 0, row_start_axis(j)), length = shape_size(&j->tiles.size) / rows;
    // A shorter tile of the same rows may start them off a quad's boundary.
    int64_t quads = quads_of(rows, length) + (length != launch_row_length(l) && l->kernel->form == FORM_FOLD);
    j->schedule = schedule_for(can, l->kernel->form, rows, quads, j->quads_allowed, runs_along_rows(l));
    hold_if_it_fits(j, rows, quads);
    if (!needs_partials(j)) return j->schedule.part_quads >> j->schedule.lane_bits <= j->quads_allowed;
    int64_t bytes = rows * (j->schedule.parts + 1) * TOTAL_BYTES * larger(l->kernel->reduction_count, 1);
    if (bytes > can->block || j->schedule.parts >= (int64_t)can->group * j->quads_allowed) continue;
    j->partials = batch_temporary(j->batch, bytes);
    return j->partials;
  } while (tiling_halve(&j->tiles, l->space.ndim));
  return false;
}

// ---- The whole launch ----

static bool positions_fit(const launch *l) {
  for (const instruction *i = l->kernel->code; i < l->kernel->code + l->kernel->length; i++) {
    if (i->code == K_REDUCE && reducer_finds_position(i->op) && launch_row_length(l) > INT32_MAX) return false;
  }
  return true;
}

static bool record_job(job *j) {
  const launch *l = j->launch;
  if (j->dtype == VG_FLOAT64 && !probe_runs_float64(j->batch->gpu)) return false;
  variant any = variant_for(j->wanted, l->kernel->form, 0, 0);
  interface_plan(&j->io, l->kernel, &any, j->batch->can);
  const port *gather = share_pack(j);
  if (gather && l->kernel->looping) return false;
  if (gather) return record_gathering_apart(j->batch, l, (int)(gather->instruction - l->kernel->code));
  bool staged[KERNEL_MAX_OPERANDS] = {0};
  if (mark_clashing_stores(j, staged)) return record_staged(j->batch, l, staged);
  if (fit_windows(j, staged)) return can_stage(j, staged) && record_staged(j->batch, l, staged);
  if (!positions_fit(l) || !fit_schedule(j)) return false;
  do {
    if (!launch_record_tile(j)) return false;
  } while (tile_next(&j->tiles));
  return true;
}

// A job is too large for a host's small stack, once rewrites nest.
bool launch_record(batch *b, const launch *l, launch_style style) {
  job *j = mem_alloc(sizeof *j);
  if (!j) return false;
  j->batch = b;
  j->launch = l;
  j->style = style;
  j->dtype = kernel_slowest_dtype(l->kernel);
  j->point_work = larger(kernel_point_work(l->kernel), 1);
  j->tiles = tiling_of(&l->space);
  j->wanted = (variant){.walk = WALK_QUADS};
  j->pack = j->partials = NULL;
  bool recorded = record_job(j);
  mem_free(j);
  return recorded;
}

bool launch_reserve_checks(batch *b, const launch *l) {
  if (l->kernel->check_count) b->first_check = checks_reserve(b->gpu, l->checks, l->kernel->check_count, &b->verdict);
  return b->first_check >= 0;
}
