// Lowers each value under the index map by which it is read, so a formula that is read at two shifts comes out twice,
// and views come out as the strides of loads. A concatenation is one of its pieces in any box that no seam crosses:
// when lowering meets a seam, it cuts the box there and starts again on each part. But if the pieces are the
// columns of short rows, each point takes a whole row, so that memory is passed over once.
#include "kernel/lower.h"

#include "base/error.h"
#include "base/settings.h"
#include "ir/extent.h"
#include "kernel/index_map.h"

#include <string.h>

enum { MOST_COLUMNS = 8 };

typedef struct {
  index_map map;
  bool per_row;
} wanted;

typedef struct lowered {
  struct lowered *next, *next_of_kernel;
  vertex *vertex;
  const wanted *wanted;
  int instruction;
} lowered;

typedef struct {
  builder *builder;
  const group *group;
  bool fastmath;
  arena scratch;
  lowered *all_lowered;
  value_box box; // of the space
  bool met_seam;
  seam seam;
} lowering;

// It recurses once for each op of a chain, so whatever needs a map or a layout of its own is kept out of its frame.
static int lower(lowering *l, vertex *v, const wanted *w);
#define OWN_FRAME __attribute__((noinline))

static int lower_under(lowering *l, vertex *v, const wanted *w) {
  const wanted *kept = arena_copy(&l->scratch, w, 1, sizeof *w);
  return kept ? lower(l, v, kept) : 0;
}

// For a value that lines up with the group's points or with its rows.
static wanted lined_up(const lowering *l, const shape *s) {
  shape level = l->group->space;
  wanted w = {.per_row = shape_size(s) != shape_size(&level)};
  uint32_t fixed = w.per_row ? l->group->row_axes : 0;
  w.map = map_identity(&level, fixed);
  for (int d = 0; d < level.ndim; d++) {
    w.map.start[d] = l->box.corner[d];
    if (fixed >> d & 1) level.dims[d] = 1;
  }
  map_reshape(&w.map, &l->box.shape, &level, s);
  return w;
}

OWN_FRAME static int lower_lined_up(lowering *l, vertex *v) {
  wanted w = lined_up(l, &v->node->type.shape);
  return lower_under(l, v, &w);
}

static layout addresses_of(const lowering *l, const wanted *w, const layout *source, const node *n) {
  return map_layout(&w->map, &l->box.shape, source, n->type.shape.ndim);
}

OWN_FRAME static int lower_stored(lowering *l, const vertex *v, const wanted *w) {
  layout addresses = addresses_of(l, w, &v->place->layout, v->node);
  return builder_load(l->builder, (binding){.source = v->place}, &addresses, w->per_row);
}

OWN_FRAME static int lower_iota(lowering *l, const node *n, const wanted *w) {
  layout addresses = addresses_of(l, w, &n->window.layout, n);
  return builder_access(l->builder, (instruction){K_INDEX, 0, n->type.dtype, .per_row = w->per_row}, (binding){0},
                        &addresses);
}

OWN_FRAME static int lower_gather(lowering *l, const vertex *v, const wanted *w) {
  const node *n = v->node;
  const place *source = v->args[0]->in_order;
  layout addresses = addresses_of(l, w, &n->window.layout, n);
  addresses.offset += source->layout.offset;
  if (window_is_strided(n)) {
    return builder_load(l->builder, (binding){source, n->count > 1 ? v->args[1]->place : NULL, .window = n}, &addresses,
                        w->per_row);
  }
  instruction i = {K_GATHER, 0, n->type.dtype, w->per_row, .args = {(uint16_t)lower(l, v->args[1], w)}};
  return builder_access(l->builder, i, (binding){.source = source}, &addresses);
}

OWN_FRAME static int lower_piece(lowering *l, const vertex *v, const wanted *w) {
  value_box piece;
  window_as_box(&piece, v->node);
  seam seams[MOST_SEAMS_OF_A_BOX];
  int count;
  box_relation relation = map_meets_box(&w->map, &l->box.shape, &piece, seams, &count);
  if (relation == BOX_OUTSIDE) return lower(l, v->args[0], w);
  if (relation != BOX_INSIDE) {
    l->met_seam = true;
    l->seam = seams[0];
    return 0;
  }
  wanted inner = *w;
  map_into_box(&inner.map, &piece);
  int value = lower_under(l, v->args[1], &inner);
  if (v->node->op == REDUCE_LAST) return value;
  instruction sum = {K_APPLY, OP_add, v->node->type.dtype, w->per_row, .args = {lower(l, v->args[0], w), value}};
  return l->met_seam || failed() ? 0 : builder_add_once(l->builder, sum);
}

// The CPU divides and shifts several times faster by a number that its compiler can see.
static bool wants_literal(const lowering *l, const node *n, int argument) {
  if (n->prim != PRIM_APPLY || argument != 1 || l->group->device != DEVICE_CPU || is_float(n->type.dtype)) return false;
  return ops[n->op].rule == RULE_SHIFT || ops[n->op].rule == RULE_COUNT;
}

static int lower_argument(lowering *l, const vertex *v, int argument, const wanted *w) {
  vertex *arg = v->args[argument];
  const place *stored = arg->base->place;
  if (wants_literal(l, v->node, argument) && stored && stored->is_known && stored->dtype == arg->node->type.dtype) {
    return builder_add_once(l->builder, instruction_literal(stored->dtype, stored->known));
  }
  return v->node->prim == PRIM_REDUCE ? lower_lined_up(l, arg) : lower(l, arg, w);
}

static int compute(lowering *l, const vertex *v, const wanted *w) {
  const node *n = v->node;
  if (n->prim == PRIM_GATHER) return lower_gather(l, v, w);
  if (n->prim == PRIM_IOTA) return lower_iota(l, n, w);
  if (n->prim == PRIM_UPDATE) return lower_piece(l, v, w);
  instruction i = {K_APPLY, n->op, n->type.dtype, .per_row = w->per_row};
  for (int k = 0; k < n->count; k++) i.args[k] = (uint16_t)lower_argument(l, v, k, w);
  if (l->met_seam || failed()) return 0;
  if (n->prim == PRIM_CHECK) return builder_check(l->builder, i, &n->check);
  if (n->prim == PRIM_CAST && n->type.dtype == n->args[0]->type.dtype) return i.args[0];
  if (n->prim != PRIM_APPLY) i.code = n->prim == PRIM_CAST ? K_CAST : K_REDUCE;
  bool may_be_quick = l->fastmath && l->group->device == DEVICE_CPU && is_float(n->type.dtype);
  if (i.code == K_REDUCE && i.op == REDUCE_SUM && may_be_quick) i.op = REDUCE_QUICK_SUM;
  return builder_add_once(l->builder, i);
}

OWN_FRAME static int lower_view(lowering *l, vertex *v, const wanted *w) {
  wanted inner = *w;
  dtype t = v->node->type.dtype;
  do {
    map_through_view(&inner.map, &l->box.shape, v->node);
    inner.per_row |= v->spreads;
    v = v->args[0];
  } while (v != v->base && !v->place);
  instruction i = {K_BITCAST, 0, t, inner.per_row, .args = {(uint16_t)lower_under(l, v, &inner)}};
  if (l->met_seam || failed()) return 0;
  if (t != v->node->type.dtype) i.args[0] = (uint16_t)builder_add_once(l->builder, i);
  if (inner.per_row == w->per_row || builder_at(l->builder, i.args[0])->code == K_SCALAR) return i.args[0];
  return builder_add_once(l->builder, (instruction){K_SPREAD, .dtype = t, .args = {i.args[0]}});
}

static bool same_wanted(const wanted *a, const wanted *b) {
  return a == b || (a->per_row == b->per_row && memcmp(&a->map, &b->map, sizeof a->map) == 0);
}

static int lower(lowering *l, vertex *v, const wanted *w) {
  if (l->met_seam) return 0;
  if (v->place) return lower_stored(l, v, w);
  if (v != v->base) return lower_view(l, v, w);
  for (const lowered *earlier = v->lowered; earlier; earlier = earlier->next) {
    if (same_wanted(earlier->wanted, w)) return earlier->instruction;
  }
  int result = compute(l, v, w);
  lowered *note = arena_new(&l->scratch, lowered, 1);
  if (!note) return 0;
  *note = (lowered){v->lowered, l->all_lowered, v, w, result};
  v->lowered = l->all_lowered = note;
  return result;
}

// A store, once its value has been lowered.
typedef struct {
  instruction i;
  binding bound;
  layout addresses;
} pending_store;

OWN_FRAME static void prepare_store(lowering *l, pending_store *pending, vertex *value, const kernel_store *s) {
  wanted w = lined_up(l, &value->node->type.shape);
  uint16_t stored = (uint16_t)lower_under(l, value, &w);
  pending->addresses = addresses_of(l, &w, &s->layout, value->node);
  pending->bound = (binding){.source = s->target, .shift = s->shift};
  pending->i = (instruction){K_STORE, 0, s->target->dtype, w.per_row, .args = {stored}};
  if (s->offsets) {
    pending->i = (instruction){K_SCATTER, s->how, s->target->dtype, .args = {lower_lined_up(l, s->offsets), stored}};
  } else if (s->how != REDUCE_LAST && !l->met_seam) {
    int old = builder_load(l->builder, pending->bound, &pending->addresses, false);
    instruction combine = {K_APPLY, reducer_op(s->how), s->target->dtype, .args = {(uint16_t)old, stored}};
    pending->i.args[0] = (uint16_t)builder_add(l->builder, combine);
  }
}

// A complex value is two stores, so that the parts share whatever work they have in common.
OWN_FRAME static bool prepare_parts(lowering *l, arena *memory, pending_store *pending, const kernel_store *s) {
  place *parts = arena_copy(memory, s->target, 1, sizeof *parts);
  if (!parts) return false;
  parts->dtype = part_dtype(parts->dtype);
  kernel_store each = {.target = parts, .layout.offset = 2 * s->layout.offset, .how = REDUCE_LAST};
  for (int d = 0; d < parts->shape.ndim; d++) each.layout.strides[d] = 2 * s->layout.strides[d];
  for (int part = 0; part < 2; part++, each.layout.offset++) {
    prepare_store(l, &pending[part], s->value->args[part], &each);
    pending[part].i.op = STORE_REAL + part;
  }
  return true;
}

// Returns the new end of the list.
static pending_store *prepare_stores(lowering *l, arena *memory, pending_store *end, int count,
                                     const kernel_store *stores) {
  for (const kernel_store *s = stores; s < stores + count; s++) {
    if (s->value->node->prim != PRIM_COMPLEX || s->value->place) {
      prepare_store(l, end++, s->value, s);
    } else if (prepare_parts(l, memory, end, s)) {
      end += 2;
    }
  }
  for (; l->all_lowered; l->all_lowered = l->all_lowered->next_of_kernel) l->all_lowered->vertex->lowered = NULL;
  return end;
}

// Lowers the box, and then `columns - 1` more like it, side by side. False if that meets a seam, or grows too long.
static bool lower_stores(lowering *l, arena *memory, int count, const kernel_store *stores, int columns) {
  enum { MOST_BEFORE_A_COLUMN = 160, MOST_OPERANDS_BEFORE = 40 };
  pending_store *pending = arena_new(&l->scratch, pending_store, 2 * count * columns), *end = pending;
  builder_reset(l->builder);
  l->met_seam = false;
  for (int column = 0; pending && column < columns && !l->met_seam; column++) {
    if (l->builder->length > MOST_BEFORE_A_COLUMN || l->builder->operand_count > MOST_OPERANDS_BEFORE) return false;
    if (column > 0) l->box.corner[l->box.shape.ndim - 1]++;
    end = prepare_stores(l, memory, end, count, stores);
  }
  for (; pending < end && !l->met_seam && !failed(); pending++) {
    builder_access(l->builder, pending->i, pending->bound, &pending->addresses);
  }
  return !l->met_seam && (columns == 1 || l->builder->length <= KERNEL_MAX_LENGTH);
}

static fused *finish_box(const lowering *l, arena *memory) {
  const group *g = l->group;
  launch model = {.space = l->box.shape, .fastmath = l->fastmath};
  const place *lengths[MAX_DIMS];
  int count = 0;
  for (int d = 0; g->model->lengths && d < g->space.ndim; d++) {
    if (!g->model->lengths[d]) continue;
    lengths[count++] = g->model->lengths[d]->place;
    model.limits[d] = (uint8_t)count;
  }
  fused *f = builder_finish(l->builder, memory, &model, g->row_axes);
  if (!f || (count && !(f->lengths = arena_copy(memory, lengths, (size_t)count, sizeof(const place *))))) return NULL;
  f->length_count = count;
  if (g->device == DEVICE_CPU) launch_lengthen_runs(&f->launch);
  return f;
}

// Whether the seam that was met parts the columns of a single result whose rows are short and lie in order.
static bool parts_short_rows(const lowering *l, int count, const kernel_store *s) {
  const group *g = l->group;
  int last = g->space.ndim - 1;
  if (g->device != DEVICE_CPU || g->row_axes || g->model->lengths || l->seam.axis != last) return false;
  if (count > 1 || s->offsets || is_complex(s->target->dtype) || l->box.shape.dims[last] > MOST_COLUMNS) return false;
  wanted w = lined_up(l, &s->value->node->type.shape);
  return l->box.shape.dims[last] == g->space.dims[last] &&
         addresses_of(l, &w, &s->layout, s->value->node).strides[last] == 1;
}

// One kernel for the box, with a point for each row. If there can be none, gives NULL and leaves a seam to cut at.
static fused *lower_by_rows(lowering *l, arena *memory, const kernel_store *store) {
  value_box whole = l->box;
  seam first = l->seam;
  l->box.shape.dims[first.axis] = 1;
  fused *f = lower_stores(l, memory, 1, store, (int)whole.shape.dims[first.axis]) ? finish_box(l, memory) : NULL;
  l->box = whole;
  if (!l->met_seam) l->seam = first;
  return f;
}

// Gives the kernels of the current box, followed by `rest`.
static fused *lower_box(lowering *l, arena *memory, int count, const kernel_store *stores, fused *rest) {
  fused *f = lower_stores(l, memory, count, stores, 1) ? finish_box(l, memory) : NULL;
  if (!f && !failed() && parts_short_rows(l, count, stores)) f = lower_by_rows(l, memory, stores);
  if (f) f->next = rest;
  if (f || failed()) return f;
  value_box before = l->box;
  before.shape.dims[l->seam.axis] = l->seam.position;
  l->box.corner[l->seam.axis] += l->seam.position;
  l->box.shape.dims[l->seam.axis] -= l->seam.position;
  rest = lower_box(l, memory, count, stores, rest);
  l->box = before;
  return rest ? lower_box(l, memory, count, stores, rest) : NULL;
}

fused *lower_group(arena *memory, const group *g, int count, const kernel_store *stores, bool fastmath) {
  lowering l = {builder_new(), g, fastmath, .box.shape = g->space};
  fused *f = l.builder ? lower_box(&l, memory, count, stores, NULL) : NULL;
  builder_free(l.builder);
  arena_free(&l.scratch);
  return f;
}
