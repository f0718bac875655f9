// Fusion walks a graph from its results to its leaves, and decides for each value whether to store it or to compute it
// inside the kernels that use it. When it reaches a value, it has already placed all its users, and has a list of
// "readings": the kernels that use it, and which element each of their points wants.
//
// Take N-body's forces: pull = m / r^3, and then the sums of dx * pull, dy * pull and dz * pull. Each sum is a result,
// and starts a kernel. At `pull` there are three readings, all alike, so the three kernels merge into one with three
// results. That leaves one reading, and `pull` is computed inside the kernel.
//
// If several readings remain, a short formula is computed again for each, as under a stencil's shifts. Anything else is
// stored: by a kernel that reads it, if that runs before its other users, and otherwise by a new kernel.
//
// A kernel runs where its last result stands, so merging only ever delays work. The invariant is that every group runs
// before its `deadline`: the first step that reads one of its results, or overwrites what it reads.
#include "kernel/group.h"

#include "base/error.h"
#include "base/settings.h"
#include "ir/build.h"
#include "ir/program.h"
#include "kernel/kernel.h"

#include <string.h>

enum {
  NEIGHBOURS = 24,           // how far along a list of readings to look for a like one
  WORTH_ONE_PASS = 32 << 10, // the bytes of an input for which kernels merge, just to read it once
  WORTH_FREEING = 1 << 16,   // the elements of an operand that a reduction should not keep waiting
  MOST_SERIAL_COST = 8,      // of work that moves into a scatter, and so onto one thread
};

// The elements that a kernel reads through views. The anchor is the shape of its points, or of its rows.
typedef struct {
  shape anchor;
  index_map map;
  bool repeats; // it passed a broadcast
} frame;

// The frame of a user that takes the value from memory, however cheap it is.
static const frame IN_MEMORY;

typedef struct reading {
  struct reading *next;
  group *group;
  const frame *frame; // NULL when the elements line up with the kernel's points or rows, in row-major order
} reading;

static group *reader(reading *r) { return r->group = group_root(r->group); }

static bool same_frame(const frame *a, const frame *b) {
  if (!a || !b || a == &IN_MEMORY || b == &IN_MEMORY) return a == b;
  return shape_equal(&a->anchor, &b->anchor) && memcmp(&a->map, &b->map, sizeof a->map) == 0;
}

// A reading counts as a leaf of its kernel until it is replaced by those of its value's arguments.
static void count_leaf(reading *r, int change) { reader(r)->leaves += r->frame == &IN_MEMORY ? 0 : change; }

static bool add_reading(arena *memory, vertex *v, group *g, const frame *f) {
  v->needs_place |= f == &IN_MEMORY;
  int looked = 0;
  for (reading *r = v->readings; r && looked < NEIGHBOURS; r = r->next, looked++) {
    if (reader(r) == g && same_frame(r->frame, f)) return true;
  }
  reading *added = arena_new(memory, reading, 1);
  if (!added) return false;
  *added = (reading){v->readings, g, f};
  v->readings = added;
  count_leaf(added, 1);
  return true;
}

static frame frame_of(const reading *r, const node *n) {
  if (r->frame) return *r->frame;
  frame own = {0};
  for (int d = 0; d < n->type.shape.ndim; d++) {
    if (n->type.shape.dims[d] > 1) own.anchor.dims[own.anchor.ndim++] = n->type.shape.dims[d];
  }
  own.map = map_identity(&own.anchor, 0);
  map_reshape(&own.map, &own.anchor, &own.anchor, &n->type.shape);
  return own;
}

static bool add_framed_reading(arena *memory, vertex *v, group *g, const frame *f) {
  const frame *kept = arena_copy(memory, f, 1, sizeof *f);
  return kept && add_reading(memory, v, g, kept);
}

// ---- Merging ----

static bool is_formula(const vertex *v) {
  family kind = node_family(v->node);
  return (kind == FAMILY_POINTWISE && v->node->prim != PRIM_COMPLEX) || kind == FAMILY_REDUCTION || v->pieces;
}

static bool is_worth_sharing(const vertex *v) {
  if (v != v->base) return v->node->prim == PRIM_BROADCAST && v->args[0]->reduction_below;
  if (is_formula(v) && (v->cost > 0 || v->node->prim == PRIM_REDUCE)) return true;
  return v->node->prim != PRIM_IOTA && !v->node->formula &&
         node_size(v->node) * dtype_size(v->node->type.dtype) >= WORTH_ONE_PASS;
}

// Merges the kernels that read the value in the same way, and drops the readings that become doubles.
static void merge_readers(vertex *v) {
  if (!v->readings || !v->readings->next) return;
  bool merges = is_worth_sharing(v);
  for (reading *r = v->readings; r; r = r->next) {
    bool can_merge = merges && r->frame != &IN_MEMORY && !(r->frame && r->frame->repeats);
    reading **link = &r->next;
    for (int looked = 0; *link && looked < NEIGHBOURS; looked++) {
      reading *other = *link;
      bool alike = same_frame(r->frame, other->frame);
      if (alike && (reader(r) == reader(other) || (can_merge && group_merge(r->group, other->group)))) {
        count_leaf(other, -1);
        *link = other->next;
      } else {
        link = &other->next;
      }
    }
  }
}

// ---- Reads and overwrites ----

static void run_readers_before(const vertex *v, const vertex *deadline) {
  for (reading *r = v->readings; r; r = r->next) group_run_before(reader(r), deadline);
}

// The step after `v` that overwrites the array behind its argument, if there is one.
static const vertex *overwriter(const vertex *v, int argument) {
  const vertex *update = v->args[argument]->base->overwritten_at;
  return update && update > v ? update : NULL;
}

// A read that waited for a later kernel would keep the old contents alive, and make the update copy them all.
static bool would_outlive_update(const vertex *v, const group *g) {
  for (int i = 0; i < v->node->count; i++) {
    if (overwriter(v, i) && overwriter(v, i) < g->last) return true;
  }
  return false;
}

static void keep_before_updates(const vertex *v, group *g) {
  for (int i = 0; i < v->node->count; i++) {
    if (overwriter(v, i)) group_run_before(g, overwriter(v, i));
  }
}

// The strided GATHER that `v` is, or that is right under its LIMITs.
static vertex *window_under(vertex *v) {
  while (v->node->prim == PRIM_LIMIT) v = v->args[0];
  return v->node->prim == PRIM_GATHER && window_is_strided(v->node) ? v : NULL;
}

// Why a window must be copied out of its array, if it must. A row that is broadcast over a table costs next to nothing
// to copy, and then the table can be written where the row came from.
static storage_reason reason_to_copy(const vertex *v, const vertex *window) {
  enum { MUCH_LARGER = 16 };
  if (v->escapes) return STORED_RESULT;
  const vertex *update = overwriter(window, 0);
  int64_t size = node_size(v->node);
  for (reading *r = v->readings; r; r = r->next) {
    const group *g = reader(r);
    if (update && (update < g->last || (update == g->last && v->needs_place))) return STORED_OVERWRITTEN;
    if (g->device != v->node->type.device) return STORED_DEVICE;
    bool is_spread = r->frame && r->frame->repeats && shape_size(&g->space) >= MUCH_LARGER * size;
    if (is_spread && g->device == DEVICE_CPU && (size > 1 || update)) return STORED_BROADCAST;
  }
  return STORED_NONE;
}

// ---- Passing readings on to the arguments ----

static bool use_in_memory(arena *memory, const vertex *v, vertex *arg) {
  arg->needs_place = true;
  for (reading *r = v->readings; r; r = r->next) {
    if (!add_reading(memory, arg, reader(r), &IN_MEMORY)) return false;
  }
  return true;
}

static bool use_piece(arena *memory, const vertex *v, reading *r) {
  value_box box;
  window_as_box(&box, v->node);
  frame inner = frame_of(r, v->node);
  map_into_box(&inner.map, &box);
  return add_reading(memory, v->args[0], r->group, r->frame) &&
         add_framed_reading(memory, v->args[1], r->group, &inner);
}

// `r` is how a kernel that computes `v` reads it.
static bool use_arguments(arena *memory, const vertex *v, reading *r) {
  const node *n = v->node;
  group *g = reader(r);
  keep_before_updates(v, g);
  g->ops++;
  g->reductions += n->prim == PRIM_REDUCE;
  g->leaves += n->prim == PRIM_GATHER || n->prim == PRIM_IOTA;
  if (n->prim == PRIM_UPDATE) return use_piece(memory, v, r);
  for (int i = 0; i < n->count; i++) {
    bool in_memory = n->prim == PRIM_GATHER && (i == 0 || n->args[i]->type.shape.ndim == 0);
    if (!add_reading(memory, v->args[i], g, in_memory ? &IN_MEMORY : r->frame)) return false;
    if (in_memory && i == 1 && !window_is_strided(n)) g->leaves++;
  }
  return true;
}

static bool compute_in_readers(arena *memory, const vertex *v) {
  for (reading *r = v->readings; r; r = r->next) {
    count_leaf(r, -1);
    if (!use_arguments(memory, v, r)) return false;
  }
  return true;
}

// ---- Views ----

static bool can_spread(const vertex *v) {
  const vertex *below = v->args[0]->reduction_below;
  reading *r = v->readings;
  if (!below || r->next || r->frame || node_size(v->node) != shape_size(&reader(r)->space)) return false;
  return shape_equal(&below->node->type.shape, &v->node->args[0]->type.shape) &&
         shape_equal(&below->node->args[0]->type.shape, &v->node->type.shape) &&
         group_take_reduction(r->group, below, true);
}

// Whether every reading of a reshape can be followed to its source. That is no use if the source lies in order anyway.
static bool can_follow_reshape(const vertex *v) {
  const vertex *source = v->args[0];
  const shape *from = &source->node->type.shape;
  if (shape_equal_squeezed(&v->node->type.shape, from)) return true;
  if (source == v->base && (!is_formula(source) || source->needs_place || window_under(v->base))) return false;
  for (reading *r = v->readings; r; r = r->next) {
    frame f = frame_of(r, v->node);
    if (r->frame ? !map_through_view(&f.map, &f.anchor, v->node) : !group_take_shape(reader(r), from)) return false;
  }
  return true;
}

static bool can_follow(const vertex *v) {
  const node *n = v->node;
  if (view_keeps_order(n)) return can_follow_reshape(v);
  return n->prim == PRIM_PERMUTE || n->prim == PRIM_SLICE || n->prim == PRIM_BROADCAST || n->prim == PRIM_LIMIT;
}

static bool follow_view(arena *memory, const vertex *v, reading *r) {
  const node *n = v->node;
  group *g = reader(r);
  if (!r->frame && (v->spreads || view_keeps_order(n))) return add_reading(memory, v->args[0], g, NULL);
  frame f = frame_of(r, n);
  map_through_view(&f.map, &f.anchor, n);
  f.repeats |= n->prim == PRIM_BROADCAST;
  return add_framed_reading(memory, v->args[0], g, &f);
}

// Such a reshape would have the formula stored, and then copied. It is better stored in the reshape's order.
static bool reorders_a_formula(const vertex *v) {
  const vertex *base = v->base;
  if (!is_worth_cutting(v->node) || !reshape_reorders(v->node) || v->args[0]->args[0] != base) return false;
  return (base->node->prim == PRIM_APPLY || base->pieces) && base->users == 1 && !base->needs_place && !base->lengths;
}

static bool fuse_view(arena *memory, vertex *v) {
  const node *n = v->node;
  if (n->prim == PRIM_LIMIT && !use_in_memory(memory, v, v->args[1])) return false;
  if (v->needs_place || !can_follow(v)) {
    v->needs_place = true;
    v->args[0]->escapes |= v->escapes;
    v->args[0]->needs_order |= reorders_a_formula(v);
    return use_in_memory(memory, v, v->args[0]);
  }
  v->spreads = n->prim == PRIM_BROADCAST && can_spread(v);
  for (reading *r = v->readings; r; r = r->next) {
    count_leaf(r, -1);
    r->group->ops += v->spreads || n->prim == PRIM_BITCAST;
    if (!follow_view(memory, v, r)) return false;
  }
  return true;
}

// ---- Formulas ----

// No dearer to repeat than a load is.
static bool is_free(const vertex *v) {
  const node *n = v->node;
  return n->prim == PRIM_IOTA || (n->prim == PRIM_CAST && node_size(n) > 1 && v->cost < 1);
}

// A check that fails must leave an eager write's target as it was.
static bool suits_scatter(const vertex *v, const group *g) {
  return v->cost <= MOST_SERIAL_COST && !(v->node->prim == PRIM_CHECK && g->last->node->window.in_place);
}

// A bias's gradient is used only by the optimiser. Summed there, every layer's cotangent would be kept to the end.
static bool would_wait_long(const vertex *v, const group *g) {
  const node *n = v->node;
  return n->prim == PRIM_REDUCE && node_size(n->args[0]) >= WORTH_FREEING &&
         g->last->steps_before > v->steps_before + 1;
}

// `copies` is how many times the kernel would compute it.
static storage_reason reason_to_stay_out(const vertex *v, reading *r, int copies) {
  const node *n = v->node;
  const group *g = reader(r);
  if (g->device != n->type.device) return STORED_DEVICE;
  if (would_outlive_update(v, g)) return STORED_OVERWRITTEN;
  if (would_wait_long(v, g)) return STORED_EARLY;
  if (r->frame && r->frame->repeats && !is_free(v)) return STORED_BROADCAST;
  if (g->is_serial && !suits_scatter(v, g)) return STORED_SERIAL;
  if (g->ops + copies > MOST_OPS || g->leaves + copies * (n->count + 1) > MOST_LEAVES) return STORED_FULL;
  return n->prim == PRIM_REDUCE && (r->frame || g->reductions == KERNEL_MOST_REDUCTIONS) ? STORED_REDUCTION
                                                                                         : STORED_NONE;
}

// Gives the kernel the rows or the seams that the value needs.
static storage_reason make_room(arena *memory, const vertex *v, reading *r) {
  const node *n = v->node;
  if (n->prim == PRIM_REDUCE) return group_take_reduction(reader(r), v, false) ? STORED_NONE : STORED_REDUCTION;
  if (!v->pieces) return STORED_NONE;
  value_box box;
  window_as_box(&box, n);
  frame f = frame_of(r, n);
  return group_take_box(reader(r), memory, &f.anchor, &f.map, &box) ? STORED_NONE : STORED_SEAMS;
}

static storage_reason reason_to_store(arena *memory, const vertex *v) {
  if (!is_formula(v)) return STORED_ALONE;
  if (v->needs_place) return v->escapes ? STORED_RESULT : STORED_NEEDED;
  int count = 0;
  bool in_one_kernel = true;
  for (reading *r = v->readings; r; r = r->next, count++) in_one_kernel &= reader(r) == reader(v->readings);
  if (count > 1) {
    bool reads_more = !in_one_kernel && v->reads > (float)dtype_size(v->node->type.dtype) && !is_free(v);
    bool is_dear = v->is_dear || v->cost * (float)(count - 1) > MOST_REPEATED_COST;
    if (reads_more || is_dear || v->node->prim == PRIM_REDUCE) return STORED_SHARED;
  }
  storage_reason reason = STORED_NONE;
  int copies = count < NEIGHBOURS || in_one_kernel ? count : 1;
  for (reading *r = v->readings; r && !reason; r = r->next) reason = reason_to_stay_out(v, r, copies);
  for (reading *r = v->readings; r && !reason; r = r->next) reason = make_room(memory, v, r);
  return reason;
}

// ---- Stored values ----

// The reading of a kernel that can store the value as one more result: it lines up, and runs before any other reader.
static reading *reader_to_join(arena *memory, const vertex *v) {
  if (!v->readings || !is_formula(v) || v->pieces || v->node->prim == PRIM_GATHER) return NULL;
  reading *first = v->readings;
  bool is_tied = false;
  for (reading *r = first->next; r; r = r->next) {
    if (reader(r)->last <= reader(first)->last) is_tied = r->group->last == first->group->last, first = r;
  }
  const group *g = reader(first);
  if (is_tied || first->frame || g->is_closed || g->result_count == MOST_RESULTS) return NULL;
  bool fits = group_has_extents_of(g, v->node) && !reason_to_stay_out(v, first, 1) && !make_room(memory, v, first);
  return fits ? first : NULL;
}

// The values of a strided update are computed by the kernel that writes them, and so are a scatter's on the CPU.
static bool use_in_update(arena *memory, vertex *v) {
  const node *n = v->node;
  group *g = v->group;
  g->is_serial = !window_is_strided(n);
  g->leaves = 2; // the target, read and written
  for (int i = 0; i < n->count; i++) {
    bool is_computed = i == 1 || (i == 2 && n->args[i]->type.shape.ndim > 0);
    if (!add_reading(memory, v->args[i], g, is_computed ? NULL : &IN_MEMORY)) return false;
  }
  return true;
}

// Whether a step may write to this argument, or hand it back.
static bool may_keep(const node *n, int argument) {
  if (n->prim != PRIM_COND) return may_overwrite(n, argument);
  for (int b = 0; argument >= 1 && b < n->control.count; b++) {
    const program *body = n->control.bodies[b];
    const node *input = body->inputs.items[argument - 1];
    for (int i = 0; i < body->outputs.count; i++) {
      if (node_is_view_of(body->outputs.items[i], input)) return true;
    }
    for (int i = 0; i < body->nodes.count; i++) {
      const node *user = body->nodes.items[i];
      for (int k = 0; k < user->count; k++) {
        if (node_is_view_of(user->args[k], input) && may_keep(user, k)) return true;
      }
    }
  }
  return false;
}

// A branch that only reads a large window, as a checkpoint reads its layer's weights, does so where it lies.
static bool escapes_into(const vertex *v, int argument) {
  const node *n = v->node;
  vertex *base = v->args[argument]->base;
  if (n->prim == PRIM_COND && !(window_under(base) && is_worth_cutting(base->node))) return true;
  return node_has_bodies(n) && may_keep(n, argument);
}

static bool use_alone(arena *memory, const vertex *v) {
  const node *n = v->node;
  for (int i = 0; i < n->count; i++) {
    v->args[i]->escapes |= escapes_into(v, i);
    if (!add_reading(memory, v->args[i], v->group, &IN_MEMORY)) return false;
  }
  return true;
}

// Whether it stacks the columns of short rows. One kernel can write those in one pass, and its updates take one each.
static bool stacks_columns(const vertex *v) {
  const shape *whole = &v->node->type.shape;
  if (v->pieces < 2 || v->node->type.device != DEVICE_CPU || whole->dims[whole->ndim - 1] != v->pieces) return false;
  bool are_columns = !v->node->extents;
  for (; v->pieces; v = v->args[0]) {
    const node *piece = v->node->args[1];
    are_columns &= piece->type.shape.dims[whole->ndim - 1] == 1 &&
                   node_size(piece) * whole->dims[whole->ndim - 1] == node_size(v->node);
  }
  return are_columns;
}

static const vertex *points_of(const vertex *v) {
  const node *n = v->node;
  if (node_size(n) == 0) return NULL;
  if (stacks_columns(v)) return v;
  if (n->prim == PRIM_UPDATE) return window_is_strided(n) || n->type.device == DEVICE_CPU ? v->args[1] : NULL;
  family kind = node_family(n);
  return kind == FAMILY_POINTWISE || kind == FAMILY_REDUCTION || kind == FAMILY_VIEW ? v : NULL;
}

static bool start_group(arena *memory, vertex *v) {
  const node *n = v->node;
  const vertex *model = points_of(v);
  if (node_family(n) == FAMILY_LEAF) return true;
  group *g = group_new(memory, v, model);
  if (!g) return false;
  if (node_size(n) == 0 && !node_has_bodies(n) && n->prim != PRIM_PRINT) return true; // no use for the arguments
  if (!model) return use_alone(memory, v);
  if (n->prim == PRIM_UPDATE && model != v) return use_in_update(memory, v);
  if (n->prim == PRIM_REDUCE) group_take_reduction(g, v, false);
  reading own = {.group = g};
  if (n->prim == PRIM_UPDATE) make_room(memory, v, &own);
  if (n->prim == PRIM_LIMIT && !add_reading(memory, v->args[1], g, &IN_MEMORY)) return false;
  return v == v->base ? use_arguments(memory, v, &own) : follow_view(memory, v, &own);
}

static bool store(arena *memory, vertex *v, storage_reason reason) {
  v->stored = reason;
  reading *joined = node_size(v->node) > 0 ? reader_to_join(memory, v) : NULL;
  if (joined) {
    group_add_result(joined->group, v);
    count_leaf(joined, -1);
  }
  if (!(joined ? use_arguments(memory, v, joined) : start_group(memory, v))) return false;
  for (reading *r = v->readings; r && v->group; r = r->next) {
    if (r != joined) group_run_before(v->group, reader(r)->last);
  }
  return true;
}

// A window is read where it lies, as a load or as a view, unless it must be copied. One that overhangs its array can
// be copied only by a LIMIT above it.
static bool fuse_window(arena *memory, vertex *v, const vertex *window) {
  storage_reason reason = node_overhangs(v->node) ? STORED_NONE : reason_to_copy(v, window);
  if (reason) return store(memory, v, reason);
  if (v != window) return fuse_view(memory, v);
  if (!v->needs_place) return compute_in_readers(memory, v);
  v->is_window = true;
  if (overwriter(v, 0)) run_readers_before(v, overwriter(v, 0));
  group *step = group_new(memory, v, NULL);
  bool ok = step && use_in_memory(memory, v, v->args[0]);
  for (int i = 0; ok && i < v->node->count; i++) ok = add_reading(memory, v->args[i], step, &IN_MEMORY);
  return ok;
}

// A product whose only use is to be written to adjacent elements is computed there, when the update runs. Its operands
// must be able to wait: one that is overwritten meanwhile would have to be copied.
static bool is_written_directly(const vertex *v) {
  const node *n = v->node;
  if (n->prim != PRIM_MATMUL || v->needs_place || v->readings->next || v->readings->frame) return false;
  const vertex *update = reader(v->readings)->last;
  const node *write = update->node;
  if (write->prim != PRIM_UPDATE || write->op != REDUCE_LAST || update->args[1]->base != v) return false;
  if (write->type.dtype != n->type.dtype || write->window.in_place || !window_is_strided(write)) return false;
  for (int i = 0; i < n->count; i++) {
    vertex *base = v->args[i]->base;
    if (v->args[i]->lengths || base->overwritten_at || (window_under(base) && overwriter(base, 0))) return false;
  }
  return n->type.device == DEVICE_CPU && write->type.device == DEVICE_CPU && is_worth_cutting(n) &&
         !write->args[1]->extents && layout_is_row_major(&write->window.layout, &write->args[1]->type.shape);
}

static bool fuse_vertex(arena *memory, vertex *v) {
  if (node_size(v->node) == 0) return store(memory, v, STORED_ALONE);
  const vertex *window = window_under(v);
  merge_readers(v);
  if (window) return fuse_window(memory, v, window);
  if (v != v->base) return v->needs_order ? store(memory, v, STORED_NEEDED) : fuse_view(memory, v);
  v->is_written = is_written_directly(v);
  storage_reason reason = reason_to_store(memory, v);
  return reason ? store(memory, v, reason) : compute_in_readers(memory, v);
}

bool graph_fuse(graph *g, arena *memory) {
  graph_note_facts(g);
  for (int i = g->count - 1; i >= 0; i--) {
    vertex *v = &g->vertices[i];
    if (vertex_is_live(v) && !fuse_vertex(memory, v)) return false;
  }
  return !failed();
}
