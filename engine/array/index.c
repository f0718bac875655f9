#include "array/index.h"

#include "array/ops.h"
#include "array/promote.h"
#include "array/range.h"
#include "base/error.h"
#include "base/settings.h"
#include "ir/extent.h"
#include "transform/replay.h"

#include <inttypes.h>
#include <math.h>

// What an index does to one axis, with everything counted from 0.
typedef struct {
  enum { PICK_ONE, PICK_RANGE, PICK_POSITIONS, PICK_NEW_AXIS } kind;
  int64_t start, count, step;
  node *moving; // a PICK_POSITIONS' tensor, or a run-time start that adds to a range's
  node *length; // a range's run-time length
} pick;

typedef struct {
  pick picks[MAX_DIMS + MAX_INDEX_ENTRIES];
  int count;
  int axis;        // how many of the source's axes are picked so far
  int result_ndim; // not counting those of the position tensors
  bool dynamic, repeats, overhangs, limited;
  shape positions;  // what the position tensors broadcast to
  int positions_at; // where that shape goes among the result's axes, or -1

  const selection *source;
  dtype offset_type;
  bool keep_mask; // take a mask's axes whole, and note where they are
  int mask_at;
} picker;

static void add_pick(picker *p, pick chosen) {
  p->picks[p->count++] = chosen;
  p->axis += chosen.kind != PICK_NEW_AXIS;
  p->result_ndim += chosen.kind == PICK_RANGE || chosen.kind == PICK_NEW_AXIS;
  p->dynamic |= chosen.moving != NULL;
  p->limited |= chosen.length != NULL;
}

static int64_t axis_size(const picker *p) { return p->source->shape.dims[p->axis]; }
static node *axis_length(const picker *p, int axis) { return p->source->lengths ? p->source->lengths[axis] : NULL; }

static void pick_whole(picker *p) {
  add_pick(p, (pick){PICK_RANGE, .count = axis_size(p), .step = 1, .length = axis_length(p, p->axis)});
}

static range_check position_check(const picker *p, check_purpose purpose) {
  return (range_check){
      .wrap = axis_size(p) + 1, .low = 1, .high = axis_size(p), .origin = 1, .purpose = purpose, .axis = p->axis};
}

static bool check_now(const range_check *check, double position, int64_t *result) {
  double v = position < 0 ? position + (double)check->wrap : position;
  if (position != floor(position) || v < (double)check->low || v > (double)check->high) {
    return range_check_fail(check, position);
  }
  *result = (int64_t)v - check->origin;
  return true;
}

static bool pick_one(picker *p, double position) {
  range_check check = position_check(p, CHECK_POSITION);
  pick one = {PICK_ONE, .count = 1, .step = 1};
  if (!check_now(&check, position, &one.start)) return false;
  add_pick(p, one);
  return true;
}

static bool pick_range(picker *p, const index_entry *e) {
  axis_range r;
  range_end first = {e->first, e->traced_first}, last = {e->last, e->traced_last};
  if (!resolve_range(&r, axis_size(p), first, last, e->step)) return false;
  p->overhangs |= r.shift != NULL;
  add_pick(p,
           (pick){PICK_RANGE, r.start, r.count, r.step, r.shift ? ir_cast(r.shift, p->offset_type) : NULL, r.length});
  return !r.length || !failed();
}

static bool pick_window(picker *p, const index_entry *e) {
  pick range = {.kind = PICK_RANGE};
  if (!read_whole_number(e->last, "the size", &range.count) || !read_step(e->step, &range.step)) return false;
  if (range.count <= 1) range.step = 1;
  range_check check = position_check(p, CHECK_WINDOW);
  double reach = (double)(range.count - 1) * (double)range.step;
  if (range.count < 0 || (range.count > 0 && fabs(reach) >= (double)check.high)) {
    return fail(VG_OUT_OF_RANGE, "a window of %" PRId64 " items is out of range for axis %d of size %" PRId64,
                range.count, p->axis + 1, check.high);
  }
  *(range.step > 0 ? &check.high : &check.low) -= (int64_t)reach;
  if (e->value) check.origin = check.low; // so that an offset of 0 is in bounds, whichever way the window runs
  range.start = check.origin - 1;
  if (e->value && (node_size(e->value) != 1 || e->value->type.dtype == VG_BOOL)) {
    return refuse("a window's start must be one number");
  }
  if (!e->value && !check_now(&check, e->first, &range.start)) return false;
  if (e->value && !(range.moving = ir_check(ir_reshape(e->value, &(shape){0}), p->offset_type, &check))) return false;
  add_pick(p, range);
  return true;
}

// Position tensors with run-time lengths may all have to be cut to meet.
static bool match_positions(picker *p, node **latest) {
  node *all[MAX_DIMS + 1] = {*latest};
  int count = 1;
  for (int i = 0; i < p->count; i++) {
    if (p->picks[i].kind == PICK_POSITIONS) all[count++] = p->picks[i].moving;
  }
  if (!ir_match_lengths(count, all, 0)) return false;
  *latest = all[0];
  p->positions.ndim = 0;
  for (int i = 0, next = 1; i < p->count; i++) {
    if (p->picks[i].kind != PICK_POSITIONS) continue;
    p->picks[i].moving = all[next++];
    shape_broadcast(&p->positions, &p->positions, &p->picks[i].moving->type.shape);
  }
  return true;
}

static bool add_positions(picker *p, node *positions) {
  if (!positions) return false;
  p->limited |= positions->extents != NULL;
  if (p->limited && !match_positions(p, &positions)) return false;
  if (!shape_broadcast(&p->positions, &p->positions, &positions->type.shape)) {
    return refuse("position tensors of shapes %s and %s do not broadcast together", show_shape(&p->positions).chars,
                  show_shape(&positions->type.shape).chars);
  }
  add_pick(p, (pick){PICK_POSITIONS, .moving = positions});
  return true;
}

static bool pick_positions(picker *p, node *positions) {
  range_check check = position_check(p, CHECK_POSITION);
  if (check.high == 0 && node_size(positions) > 0) {
    return fail(VG_OUT_OF_RANGE, "every position is out of range for axis %d of size 0", p->axis + 1);
  }
  p->repeats |= node_size(positions) > 1;
  return add_positions(p, ir_check(positions, p->offset_type, &check));
}

static bool pick_mask(picker *p, node *mask) {
  const shape *s = &mask->type.shape;
  shape covered = {.ndim = s->ndim};
  layout strides = {0}, merged;
  for (int d = 0; d < s->ndim; d++) {
    covered.dims[d] = p->source->shape.dims[p->axis + d];
    strides.strides[d] = p->source->layout.strides[p->axis + d];
  }
  if (s->ndim == 0) return refuse("a mask needs at least one dimension");
  if (mask->extents) return refuse_limited("used as a mask in an index");
  if (!shape_equal(s, &covered)) {
    return refuse("a mask of shape %s does not match the axes it covers, %s", show_shape(s).chars,
                  show_shape(&covered).chars);
  }
  if (p->keep_mask) {
    p->mask_at = p->result_ndim;
    for (int d = 0; d < s->ndim; d++) pick_whole(p);
    return true;
  }
  // Evenly spaced axes take the flat positions as they are, along the last of them.
  int64_t inner = node_size(mask);
  bool is_even =
      !p->source->offsets && s->dims[s->ndim - 1] > 1 && layout_reshape(&merged, &(shape){1, {inner}}, &strides, s);
  node *flat = array_true_positions(mask, offset_dtype(inner));
  flat = ir_cast(flat, p->offset_type);
  for (int d = 0; d < s->ndim - 1; d++) {
    inner = inner ? inner / s->dims[d] : 0;
    if (is_even) add_pick(p, (pick){.kind = PICK_ONE});
    if (is_even) continue;
    if (!add_positions(p, ir_with_number(OP_floor_divide, flat, (double)inner))) return false;
    flat = ir_with_number(OP_remainder, flat, (double)inner);
  }
  return add_positions(p, flat);
}

static bool is_mask(const index_entry *e) { return e->kind == VG_POSITIONS && e->value->type.dtype == VG_BOOL; }

// Not counting an ellipsis's.
static int axes_covered(const index_entry *e) {
  return is_mask(e) ? e->value->type.shape.ndim : e->kind != VG_ELLIPSIS && e->kind != VG_NEW_AXIS;
}

// How many axes an ellipsis stands for.
static bool count_spare_axes(const index_list *index, const shape *s, int *spare) {
  int used = 0, ellipses = 0;
  for (int i = 0; i < index->count; i++) {
    const index_entry *e = &index->entries[i];
    used += axes_covered(e);
    ellipses += e->kind == VG_ELLIPSIS;
  }
  *spare = s->ndim - used;
  if (ellipses > 1) return refuse("an index can have only one \"...\"");
  return *spare >= 0 || refuse("too many indices: %d for the shape %s", used, show_shape(s).chars);
}

static bool pick_entry(picker *p, const index_entry *e, int spare) {
  for (int d = 0; p->source->lengths && e->kind != VG_WHOLE && d < axes_covered(e); d++) {
    if (axis_length(p, p->axis + d)) return refuse_limited("indexed along that axis, other than by {}");
  }
  switch (e->kind) {
  case VG_AT: return pick_one(p, e->first);
  case VG_RANGE: return pick_range(p, e);
  case VG_WINDOW: return pick_window(p, e);
  case VG_POSITIONS: return is_mask(e) ? pick_mask(p, e->value) : pick_positions(p, e->value);
  case VG_NEW_AXIS: add_pick(p, (pick){PICK_NEW_AXIS, .count = 1}); return true;
  default:
    for (int i = 0; i < (e->kind == VG_ELLIPSIS ? spare : 1); i++) pick_whole(p);
    return true;
  }
}

// As in NumPy, the position tensors' axes go where those entries stand if they stand together, single positions
// counting among them, and otherwise first.
static bool pick_all(picker *p, const selection *source, const index_list *index, dtype t, bool keep_mask) {
  p->count = p->axis = p->result_ndim = p->positions.ndim = 0;
  p->dynamic = p->repeats = p->overhangs = p->limited = false;
  p->positions_at = -1;
  p->source = source;
  p->offset_type = t;
  p->keep_mask = keep_mask;
  int spare, last_positions = 0;
  if (!count_spare_axes(index, &source->shape, &spare)) return false;
  for (int i = 0; i < index->count; i++) {
    const index_entry *e = &index->entries[i];
    if (e->kind == VG_AT || e->kind == VG_POSITIONS) {
      if (p->positions_at < 0 || last_positions != i - 1) p->positions_at = p->positions_at < 0 ? p->result_ndim : 0;
      last_positions = i;
    }
    if (!pick_entry(p, e, spare)) return false;
  }
  while (p->axis < source->shape.ndim) pick_whole(p);
  int ndim = p->result_ndim + p->positions.ndim;
  return ndim <= MAX_DIMS || refuse("the result would have %d dimensions; the limit is %d", ndim, MAX_DIMS);
}

static node *add_offsets(node *sum, node *more) { return sum ? ir_binary(OP_add, sum, more) : more; }

// Lays out the result's axes, and returns the run-time part of each address, in the positions' shape.
static node *lay_out(selection *result, const picker *p, const layout *source) {
  node *moved = NULL;
  node **lengths = p->limited ? scratch(node *, MAX_DIMS) : NULL;
  *result = (selection){.shape.ndim = p->result_ndim + p->positions.ndim, .layout.offset = source->offset};
  result->overhangs = p->overhangs;
  result->lengths = lengths;
  for (int d = 0; d < p->positions.ndim; d++) result->shape.dims[p->positions_at + d] = p->positions.dims[d];
  for (int i = 0, axis = 0, kept = 0; i < p->count; i++) {
    const pick *chosen = &p->picks[i];
    int64_t stride = chosen->kind == PICK_NEW_AXIS ? 0 : source->strides[axis++];
    result->layout.offset += chosen->start * stride;
    node *term = chosen->moving;
    if (term) moved = add_offsets(moved, stride == 1 ? term : ir_with_number(OP_multiply, term, (double)stride));
    if (chosen->kind != PICK_RANGE && chosen->kind != PICK_NEW_AXIS) continue;
    int d = kept + (kept >= p->positions_at ? p->positions.ndim : 0);
    result->shape.dims[d] = chosen->count;
    result->layout.strides[d] = stride * chosen->step;
    if (lengths) lengths[d] = chosen->length;
    kept++;
  }
  for (int d = 0; lengths && moved && d < moved->type.shape.ndim; d++)
    lengths[p->positions_at + d] = node_extent(moved, d);
  return moved;
}

static bool apply_picks(selection *result, const picker *p, const layout *source, node *old_offsets) {
  node *moved = lay_out(result, p, source);
  if (failed() || !shape_valid(&result->shape)) return false;
  if (moved && node_size(moved) == 1) moved = ir_reshape(moved, &(shape){0});
  if (old_offsets && old_offsets->type.shape.ndim == 0) moved = add_offsets(moved, old_offsets);
  if (moved && moved->type.shape.ndim > 0) {
    shape aligned = p->positions;
    while (aligned.ndim < result->shape.ndim - p->positions_at) aligned.dims[aligned.ndim++] = 1;
    moved = ir_broadcast(ir_reshape(moved, &aligned), &result->shape);
  }
  if (old_offsets && old_offsets->type.shape.ndim > 0) { // the same index picks from the offsets there already are
    selection among;
    layout in_order = layout_row_major(&old_offsets->type.shape);
    if (!apply_picks(&among, p, &in_order, NULL)) return false;
    moved = add_offsets(moved, ir_gather(ir_padded(old_offsets), &among));
  }
  result->offsets = moved;
  return !failed();
}

static bool narrow(selection *part, const picker *p) {
  selection result;
  if (!apply_picks(&result, p, &part->layout, part->offsets)) return false;
  result.repeats = part->repeats || p->repeats;
  result.overhangs |= part->overhangs;
  *part = result;
  return true;
}

bool select_index(selection *part, const index_list *index, dtype t) {
  picker p;
  return pick_all(&p, part, index, t, false) && narrow(part, &p);
}

// NumPy lets the values have extra leading axes of size 1.
static node *without_spare_axes(node *values, int ndim) {
  if (!values) return NULL;
  shape s = values->type.shape;
  while (s.ndim > ndim && s.dims[0] == 1) {
    for (int d = 1; d < s.ndim; d++) s.dims[d - 1] = s.dims[d];
    s.ndim--;
  }
  return ir_reshape(values, &s);
}

static node *fit_values(node *values, const shape *to) {
  return array_broadcast(without_spare_axes(values, to->ndim), to);
}

// The same where either side has run-time lengths. They must be equal, and the larger window is cut to the smaller.
static node *fit_limited_values(node *values, selection *part) {
  node **lengths = scratch(node *, MAX_DIMS);
  shape *to = &part->shape, raised = *to;
  if (!(values = without_spare_axes(values, to->ndim)) || !lengths) return NULL;
  int added = to->ndim - values->type.shape.ndim;
  if (added < 0) return array_broadcast(values, to);
  for (int d = 0; d < to->ndim; d++) raised.dims[d] = d < added ? 1 : values->type.shape.dims[d - added];
  values = ir_reshape(values, &raised);
  for (int d = 0; values && d < to->ndim; d++) {
    lengths[d] = part->lengths ? part->lengths[d] : NULL;
    if (!node_extent(values, d) && (raised.dims[d] == 1 || !lengths[d])) {
      if (raised.dims[d] == 1 || raised.dims[d] == to->dims[d]) continue;
      return refuse("cannot broadcast %" PRId64 " values to the %" PRId64 " of axis %d", raised.dims[d], to->dims[d],
                    d + 1);
    }
    lengths[d] = ir_common_length(lengths[d] ? lengths[d] : ir_integer(VG_INT64, to->dims[d]), ir_length(values, d));
    if (raised.dims[d] < to->dims[d]) to->dims[d] = raised.dims[d];
    values = ir_shorten(values, d, to->dims[d], lengths[d]);
    if (part->offsets && part->offsets->type.shape.ndim > 0) {
      part->offsets = ir_shorten(part->offsets, d, to->dims[d], lengths[d]);
    }
  }
  part->lengths = lengths;
  return failed() ? NULL : ir_broadcast(values, to);
}

// The mask, if it is the only tensor of more than one position in the index.
static node *lone_mask(const index_list *index) {
  node *mask = NULL;
  for (int i = 0; i < index->count; i++) {
    const index_entry *e = &index->entries[i];
    if (e->kind != VG_POSITIONS || (!is_mask(e) && e->value->type.shape.ndim == 0)) continue;
    if (mask || !is_mask(e)) return NULL;
    mask = e->value;
  }
  return mask;
}

// With the mask's axes taken whole, the values must be the same for every true element. Returns false, setting no
// error, if they are not.
static bool align_with_mask(const picker *p, const shape *whole, node **values, node **mask) {
  int covered = (*mask)->type.shape.ndim;
  shape seen = {0}, spread = *whole, mask_shape = (*mask)->type.shape;
  for (int d = 0; d < whole->ndim; d++) {
    bool in_mask = d >= p->mask_at && d < p->mask_at + covered;
    if (d == p->positions_at) seen.dims[seen.ndim++] = 1;
    if (!in_mask) seen.dims[seen.ndim++] = whole->dims[d];
    if (in_mask) spread.dims[d] = 1;
    if (d >= p->mask_at + covered) mask_shape.dims[mask_shape.ndim++] = 1;
  }
  const shape *given = &(*values)->type.shape;
  int along_mask = given->ndim - (seen.ndim - p->positions_at);
  if (along_mask >= 0 && given->dims[along_mask] != 1) return false;
  *values =
      node_size(*values) == 1 ? ir_reshape(*values, &(shape){0}) : ir_reshape(fit_values(*values, &seen), &spread);
  *mask = ir_reshape(*mask, &mask_shape);
  return true;
}

bool select_for_write(selection *part, node **values, node **mask, const index_list *index, dtype t) {
  if (!*values) return false;
  if (mask) *mask = part->repeats ? NULL : lone_mask(index);
  if (mask && *mask) {
    picker p;
    selection whole = *part;
    if (!pick_all(&p, part, index, t, true) || !narrow(&whole, &p)) return false;
    bool pays = (*mask)->owner || (*mask)->type.device != DEVICE_CPU || node_size(*mask) == shape_size(&whole.shape);
    bool lengths_meet = (*values)->extents || (whole.lengths && node_size(*values) != 1);
    if (pays && !lengths_meet && align_with_mask(&p, &whole.shape, values, mask)) {
      *part = whole;
      return !failed();
    }
    *mask = NULL;
  }
  if (!select_index(part, index, t)) return false;
  bool limited = part->lengths || (*values)->extents;
  return (*values = limited ? fit_limited_values(*values, part) : fit_values(*values, &part->shape));
}

node *blend_masked(node *mask, node *values, node *old, reducer *how) {
  if (*how == REDUCE_SUM) return ir_apply(OP_where, mask, values, ir_number(values->type.dtype, -0.0));
  if (*how != REDUCE_LAST) values = ir_binary(reducer_op(*how), old, values);
  *how = REDUCE_LAST;
  return ir_apply(OP_where, mask, values, old);
}

static node *slice_by(node *x, const picker *p) {
  shape sliced = x->type.shape, result = {0};
  int64_t start[MAX_DIMS], step[MAX_DIMS];
  node *lengths[MAX_DIMS];
  for (int i = 0, axis = 0; i < p->count; i++) {
    const pick *chosen = &p->picks[i];
    if (chosen->kind != PICK_ONE) lengths[result.ndim] = chosen->length;
    if (chosen->kind != PICK_ONE) result.dims[result.ndim++] = chosen->count;
    if (chosen->kind == PICK_NEW_AXIS) continue;
    start[axis] = chosen->start;
    step[axis] = chosen->step;
    sliced.dims[axis++] = chosen->count;
  }
  return ir_limit_all(ir_reshape(ir_slice(x, &sliced, start, step), &result), p->limited ? lengths : NULL);
}

node *array_index(node *x, const index_list *index) {
  if (!x) return NULL;
  selection part = selection_whole(&x->type.shape);
  part.lengths = node_extents(x);
  shape flat = {1, {node_size(x)}};
  // A constant is read where it lies, so that picking from a transposed one does not copy it first.
  bool in_place = x->prim == PRIM_CONST && !layout_is_row_major(&x->data.layout, &x->type.shape);
  if (in_place) {
    part.layout = x->data.layout;
    flat.dims[0] = (int64_t)x->data.buffer->bytes / dtype_size(x->type.dtype);
  }
  picker p;
  if (!pick_all(&p, &part, index, offset_dtype(flat.dims[0] > node_size(x) ? flat.dims[0] : node_size(x)), false))
    return NULL;
  if (!p.dynamic) return ir_widened(slice_by(x, &p));
  if (in_place) x = ir_constant(&(array){x->data.buffer, x->type.dtype, flat, {.strides = {1}}}, x->type.device);
  return narrow(&part, &p) ? ir_widened(ir_gather(ir_padded(x), &part)) : NULL;
}

node *array_update(node *x, const index_list *index, node *values, reducer how) {
  if (!x) return NULL;
  selection part = selection_whole(&x->type.shape);
  node *mask, *const *lengths = part.lengths = node_extents(x);
  if (!(x = ir_padded(x))) return NULL;
  values = convert_for_storing(values, x->type.dtype);
  if (!select_for_write(&part, &values, &mask, index, offset_dtype(node_size(x)))) return NULL;
  if (mask) values = blend_masked(mask, values, ir_gather(x, &part), &how);
  if (!values) return NULL;
  if (x->type.device == DEVICE_CPU) {
    x = ir_move(x, values->type.device == DEVICE_CPU && part.offsets ? part.offsets->type.device : values->type.device);
  }
  return ir_limit_all(ir_update(x, &part, values, how), lengths);
}
