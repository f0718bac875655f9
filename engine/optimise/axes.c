// How an axis runs through each primitive, and through the bodies of loops and branches.
//
// In a body, every axis of every value has a slot, and slots that must be cut together are joined in a union-find
// forest: an argument's axis with the result's that it becomes, and a carry's with its next value's. An axis that a
// node sums, shifts, scans or checks is joined to MIXED. A set is a cut if it holds neither MIXED nor two axes of one
// value. Whole captures, formulas and windows on them have no slots, since any block of those can be read where it
// lies.
//
// A carry is either cut, so that each block has a small one of its own, or stays in place, shared by all the blocks.
// The second suits windows that leave out a margin. Such a carry has no slots, but each window on it must be cut.
//
// Invariant: no value outside a cut depends on one inside it, so every block computes the same uncut values, takes the
// same turns and branches, and raises the same errors.
#include "optimise/axes.h"

#include "base/memory.h"
#include "base/settings.h"
#include "optimise/rewrite.h"

#include <stdlib.h>

int64_t axis_span(const shape *s, int axis) {
  int64_t span = 1;
  for (int d = axis; d < s->ndim; d++) span *= s->dims[d];
  return span;
}

const node *view_base(const node *n) {
  while (node_family(n) == FAMILY_VIEW) n = n->args[0];
  return n;
}

// ---- One node ----

int window_axis_along(const node *n, int array_axis) {
  selection part = selection_of(n);
  int64_t span = axis_span(&n->args[0]->type.shape, array_axis);
  for (int d = 0; d < part.shape.ndim; d++) {
    if (part.shape.dims[d] > 1 && part.layout.strides[d] * part.shape.dims[d] == span) return d;
  }
  return UNCUT;
}

// The axis of `s` that has `before` elements in the axes ahead of it.
static int axis_after(const shape *s, int64_t before) {
  int64_t product = 1;
  for (int d = 0; d < s->ndim; product *= s->dims[d++]) {
    if (product == before && s->dims[d] > 1) return d;
  }
  return UNCUT;
}

static bool find_sources(const node *n, int axis, int from[3]) {
  const shape *to = &n->type.shape, *source = n->count ? &n->args[0]->type.shape : to;
  from[0] = from[1] = from[2] = axis;
  switch (n->prim) {
  case PRIM_EMPTY:
  case PRIM_IOTA:
  case PRIM_APPLY:
  case PRIM_CAST:
  case PRIM_COMPLEX:
  case PRIM_PART:
  case PRIM_REDUCE: return true;
  case PRIM_CUMULATE: return axis != n->axis;
  case PRIM_SLICE: return to->dims[axis] == source->dims[axis] && n->slice.step[axis] == 1;
  case PRIM_PERMUTE: from[0] = n->order[axis]; return true;
  case PRIM_BROADCAST: from[0] = source->dims[axis] == 1 ? UNCUT : axis; return true;
  case PRIM_RESHAPE:
  case PRIM_BITCAST: from[0] = axis_after(source, node_size(n) / axis_span(to, axis)); return from[0] != UNCUT;
  case PRIM_MATMUL:
    if (axis >= to->ndim - 2) from[axis == to->ndim - 2] = UNCUT;
    return true;
  case PRIM_GATHER:
    from[0] = UNCUT;
    for (int a = 0; a < source->ndim; a++) {
      if (source->dims[a] > 1 && window_axis_along(n, a) == axis) from[0] = a;
    }
    if (n->count > 1 && n->args[1]->type.shape.ndim == 0) from[1] = UNCUT;
    return true;
  case PRIM_UPDATE:
    from[1] = window_axis_along(n, axis);
    from[2] = n->count > 2 && n->args[2]->type.shape.ndim > 0 ? from[1] : UNCUT;
    return from[1] != UNCUT && !n->window.in_place;
  default: return false;
  }
}

void axis_sources(const node *n, int axis, int from[3]) { find_sources(n, axis, from); }

static bool widen(interval *range, int64_t stride, interval times) {
  int64_t first, last;
  return !__builtin_mul_overflow(stride, times.low, &first) && !__builtin_mul_overflow(stride, times.high, &last) &&
         !__builtin_add_overflow(range->low, stride < 0 ? last : first, &range->low) &&
         !__builtin_add_overflow(range->high, stride < 0 ? first : last, &range->high);
}

// Bounds on 0-d offsets, less some multiple of `span` that puts the lower one below it.
static bool offsets_modulo(interval *rest, const nest *where, const node *offsets, int64_t span) {
  affine form = {0};
  if (offsets && (!affine_of(&form, where, offsets) || form.wraps)) return false;
  *rest = (interval){form.constant, form.constant};
  bool has_multiples = false;
  for (int i = 0; i < form.count; i++) {
    const affine_term *t = &form.terms[i];
    has_multiples |= t->factor % span == 0;
    if (t->factor % span && !widen(rest, t->factor, t->range)) return false;
  }
  if (!has_multiples) *rest = form.range;
  int64_t spans = rest->low / span - (rest->low % span < 0);
  return widen(rest, -span, (interval){spans, spans}) && rest->high < span;
}

// Adds to `rest` the addresses, modulo `span`, of the elements that are first along one axis of a window.
static bool add_first_step(interval *rest, const selection *part, int axis, int64_t span) {
  bool ok = widen(rest, part->layout.offset % span, (interval){1, 1});
  for (int d = 0; ok && d < part->shape.ndim; d++) {
    if (d == axis || part->layout.strides[d] % span == 0) continue;
    ok = widen(rest, part->layout.strides[d], (interval){0, part->shape.dims[d] - 1});
  }
  return ok;
}

// Whether step i along the window's axis always lands in the i-th part of the array's.
static bool window_keeps_step(const nest *where, const node *n, int array_axis, int window_axis) {
  selection part = selection_of(n);
  int64_t span = axis_span(&n->args[0]->type.shape, array_axis);
  bool is_single = !part.offsets || part.offsets->type.shape.ndim == 0;
  // A window that is as long as its array, and in bounds, has no room to stray unless its steps move one by one.
  if (span == node_size(n->args[0])) {
    return is_single ||
           (part.offsets->prim == PRIM_BROADCAST && part.offsets->args[0]->type.shape.dims[window_axis] == 1);
  }
  interval rest;
  if (!offsets_modulo(&rest, where, part.offsets, span)) return false;
  rest.low = 0; // an offset of 0 must stay in bounds too
  return add_first_step(&rest, &part, window_axis, span) &&
         interval_within(rest, 0, part.layout.strides[window_axis] - 1);
}

bool value_is_ordinary(const node *n) { return n->type.device == DEVICE_CPU && node_size(n) > 0 && !is_ragged(n); }

bool axis_passes(const nest *where, const node *n, int axis, int from[3]) {
  bool passes = value_is_ordinary(n) && n->type.shape.dims[axis] > 1;
  for (int i = 0; i < n->count; i++) passes &= value_is_ordinary(n->args[i]);
  if (!passes || !find_sources(n, axis, from)) return false;
  if (n->prim == PRIM_GATHER && from[0] != UNCUT && !window_keeps_step(where, n, from[0], axis)) from[0] = UNCUT;
  return n->prim != PRIM_UPDATE || window_keeps_step(where, n, axis, from[1]);
}

// ---- Costs ----

enum {
  LARGEST_FACTOR = 512 << 10, // bytes of a product's operand that each block reads whole
  PRODUCTS_PER_OP = 4,        // a matmul does this many multiplications in the time of one elementwise operation
  UNKNOWN_TURNS = 4,
};

static bool is_thin(const node *product) {
  const shape *s = &product->type.shape;
  return s->dims[s->ndim - 1] == 1 || s->dims[s->ndim - 2] == 1;
}

static double work_of(const node *n) {
  if (node_family(n) == FAMILY_VIEW || n->prim == PRIM_INPUT || n->prim == PRIM_RESULT) return 0;
  if (n->prim == PRIM_MATMUL) {
    const shape *a = &n->args[0]->type.shape;
    return (double)node_size(n) * (double)a->dims[a->ndim - 1] / (is_thin(n) ? 1 : PRODUCTS_PER_OP);
  }
  int64_t size = node_size(n->prim == PRIM_UPDATE ? n->args[1] : n);
  for (int i = 0; n->prim != PRIM_UPDATE && n->prim != PRIM_GATHER && i < n->count; i++) {
    if (node_size(n->args[i]) > size) size = node_size(n->args[i]);
  }
  return (double)size;
}

static double fewer_rows(double a, double b) { return !a || (b && b < a) ? b : a; }

// The elements of a window, if each lies in a line of the cache by itself.
static int64_t lone_elements(const node *n) {
  enum { CACHE_LINE = 64 };
  if (n->prim != PRIM_GATHER && n->prim != PRIM_UPDATE) return 0;
  selection part = selection_of(n);
  for (int d = 0; d < part.shape.ndim; d++) {
    if (part.shape.dims[d] > 1 && llabs(part.layout.strides[d]) * dtype_size(n->type.dtype) < CACHE_LINE) return 0;
  }
  return shape_size(&part.shape);
}

bool cost_add(block_cost *cost, const node *n, const int *from, double turns) {
  if (turns > 1) cost->lines += (double)lone_elements(n);
  double work = work_of(n);
  cost->work += work * turns;
  cost->steps += work ? turns : 0;
  if (n->prim != PRIM_MATMUL || is_thin(n)) return true;
  int last = n->type.shape.ndim - 1, tall = from[0] == UNCUT;
  const shape *other = &n->args[!tall]->type.shape;
  int64_t rows = node_size(n->args[tall]) / other->dims[last - !tall];
  if (from[0] == last) { // the blocks' products are summed, and it is the total that they share
    rows = other->dims[last - 1];
    other = &n->type.shape;
  }
  cost->rows = fewer_rows(cost->rows, (double)rows);
  return other->dims[last] * other->dims[last - 1] * dtype_size(n->type.dtype) <= LARGEST_FACTOR;
}

static void note_largest(block_cost *cost, int64_t size, int64_t run) {
  if (size <= cost->largest) return;
  cost->largest = size;
  cost->run = run;
}

void cost_keep(block_cost *cost, const node *n, int axis) {
  int64_t span = axis_span(&n->type.shape, axis);
  cost->bytes += (double)node_size(n) * dtype_size(n->type.dtype);
  note_largest(cost, node_size(n), span == node_size(n) ? 0 : span);
}

void cost_merge(block_cost *cost, const block_cost *more) {
  cost->work += more->work;
  cost->steps += more->steps;
  cost->repeated += more->repeated;
  cost->bytes = cost->bytes > more->bytes ? cost->bytes : more->bytes; // one loop's carries are often the next one's
  cost->lines = cost->lines > more->lines ? cost->lines : more->lines;
  cost->rows = fewer_rows(cost->rows, more->rows);
  cost->may_fail |= more->may_fail;
  note_largest(cost, more->largest, more->run);
}

bool node_may_fail(const node *n) {
  bool fails = n->prim == PRIM_CHECK || n->prim == PRIM_ROUTINE || n->prim == PRIM_MAP;
  for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
    const program *body = n->control.bodies[b];
    for (int i = 0; !fails && i < body->nodes.count; i++) fails = node_may_fail(body->nodes.items[i]);
  }
  return fails;
}

static double turns_of(const nest *where, const node *control) {
  if (control->prim == PRIM_COND) return 1.0 / control->control.count;
  enum { PLAUSIBLE_TURNS = 1 << 24 };
  interval count = interval_of(where, control->args[0]);
  if (count.low < 0) count.low = 0;
  if (count.high >= MOST_TURNS || (count.low < count.high && count.high > PLAUSIBLE_TURNS)) return UNKNOWN_TURNS;
  double turns = ((double)count.low + (double)count.high) / 2;
  return loop_is_counted(control) || turns < UNKNOWN_TURNS ? turns : UNKNOWN_TURNS;
}

// ---- Bodies ----

enum { NO_SLOTS = 0, MIXED = 0 };

typedef struct {
  int *parents;
  int count, capacity;
} forest;

static int new_slots(forest *f, int ndim) {
  int first = f->count;
  if (!list_reserve(f->parents, f->capacity, first + ndim)) return NO_SLOTS;
  for (; f->count < first + ndim; f->count++) f->parents[f->count] = f->count;
  return first;
}

static int root_of(forest *f, int slot) {
  while (f->parents[slot] != slot) slot = f->parents[slot] = f->parents[f->parents[slot]];
  return slot;
}

static void join(forest *f, int a, int b) {
  a = root_of(f, a);
  b = root_of(f, b);
  f->parents[a > b ? a : b] = a > b ? b : a;
}

// The number of the carry that `n` is a version of or a window on, if that stays in place; or 0, which is the flag's.
static int carry_in_place(const body_cut *body, const node *n) {
  if (n->prim == PRIM_GATHER) n = n->args[0];
  return stays_in_place(body, n) ? body->versions[n->index] : 0;
}

static int slots_of(const body_cut *body, const node *n) {
  return n->owner && (n->prim == PRIM_GATHER || !carry_in_place(body, n)) ? body->slots[n->index] : NO_SLOTS;
}

static void join_axes(forest *f, int a, int b, int ndim) {
  for (int d = 0; a != NO_SLOTS && b != NO_SLOTS && d < ndim; d++) join(f, a + d, b + d);
}

// Finds the carries that the body only reads and updates through windows, each with one offset.
static void find_carries_in_place(body_cut *body, const program *p) {
  int *versions = body->versions;
  for (int i = 1; i < p->outputs.count; i++) {
    versions[p->inputs.items[1 + i]->index] = i;
    body->in_place[i] = p->outputs.items[i]->prim == PRIM_UPDATE;
  }
  for (int i = 0; i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    bool is_window = (n->prim == PRIM_GATHER || n->prim == PRIM_UPDATE) && value_is_ordinary(n);
    is_window = is_window && (!node_offsets(n) || node_offsets(n)->type.shape.ndim == 0);
    if (n->prim == PRIM_UPDATE) is_window = is_window && value_is_ordinary(n->args[1]);
    if (n->prim == PRIM_UPDATE && n->args[0]->owner) versions[i] = versions[n->args[0]->index];
    for (int k = is_window; k < n->count; k++) {
      if (n->args[k]->owner) body->in_place[versions[n->args[k]->index]] = false;
    }
  }
  for (int i = 0; i < p->outputs.count; i++) {
    int carry = p->outputs.items[i]->owner ? versions[p->outputs.items[i]->index] : 0;
    if (carry != i) body->in_place[i] = body->in_place[carry] = false;
  }
}

static bool only_reads(const body_cut *body, const node *n) {
  bool is_window = n->prim == PRIM_GATHER && (n->count == 1 || n->args[1]->type.shape.ndim == 0);
  bool is_view = n->prim == PRIM_RESHAPE || n->prim == PRIM_PERMUTE || n->prim == PRIM_BROADCAST ||
                 n->prim == PRIM_SLICE || n->prim == PRIM_BITCAST || n->prim == PRIM_PART;
  return (is_window || is_view) && value_is_ordinary(n) && slots_of(body, n->args[0]) == NO_SLOTS &&
         !carry_in_place(body, n);
}

static void link_node(forest *f, body_cut *body, const nest *where, const node *n) {
  if (only_reads(body, n)) return;
  if (n->prim == PRIM_UPDATE && carry_in_place(body, n)) { // its slots are those of its window
    body->slots[n->index] = new_slots(f, n->args[1]->type.shape.ndim);
    join_axes(f, body->slots[n->index], slots_of(body, n->args[1]), n->args[1]->type.shape.ndim);
    return;
  }
  int own = body->slots[n->index] = new_slots(f, n->type.shape.ndim), from[3];
  uint32_t passed[3] = {0};
  for (int d = 0; own != NO_SLOTS && d < n->type.shape.ndim; d++) {
    bool passes = axis_passes(where, n, d, from);
    if (!passes) join(f, own + d, MIXED);
    for (int i = 0; passes && i < n->count; i++) {
      if (from[i] == UNCUT || slots_of(body, n->args[i]) == NO_SLOTS) continue;
      join(f, own + d, slots_of(body, n->args[i]) + from[i]);
      passed[i] |= 1U << from[i];
    }
  }
  for (int i = 0; i < n->count; i++) {
    int theirs = slots_of(body, n->args[i]);
    for (int d = 0; theirs != NO_SLOTS && d < n->args[i]->type.shape.ndim; d++) {
      if (i >= 3 || !(passed[i] >> d & 1)) join(f, theirs + d, MIXED);
    }
  }
}

static body_cut *link_control(forest *f, const nest *where, const node *n, const int *argument_slots, bool in_place);

static void link_body(forest *f, body_cut *body, const nest *where, const program *p) {
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    if (n->prim == PRIM_RESULT) {
      body->slots[i] = body->bodies[n->args[0]->index]->result_slots[n->position];
    } else if (node_has_bodies(n)) {
      int *slots = scratch(int, n->count);
      for (int k = 0; slots && k < n->count; k++) slots[k] = slots_of(body, n->args[k]);
      body->bodies[i] = slots ? link_control(f, where, n, slots, false) : NULL;
    } else if (n->prim != PRIM_INPUT) {
      link_node(f, body, where, n);
    }
  }
}

static body_cut *link_control(forest *f, const nest *where, const node *n, const int *argument_slots, bool in_place) {
  int results = control_results(n), *result_slots = scratch(int, results), *result_axis = scratch(int, results);
  body_cut *bodies = scratch(body_cut, n->control.count);
  for (int i = 0; i < results && !failed(); i++) {
    int ndim = control_result_type(n, i).shape.ndim;
    result_slots[i] = new_slots(f, ndim);
    if (n->prim == PRIM_LOOP) join_axes(f, result_slots[i], argument_slots[1 + i], ndim);
  }
  for (int b = 0; b < n->control.count && !failed(); b++) {
    const program *p = n->control.bodies[b];
    int count = p->nodes.count;
    body_cut *body = &bodies[b];
    *body = (body_cut){scratch(int, count), scratch(int, count), scratch(body_cut *, count),
                       .result_slots = result_slots, .result_axis = result_axis};
    body->versions = in_place ? scratch(int, count) : NULL;
    body->in_place = scratch(bool, results);
    if (failed()) break;
    if (in_place) find_carries_in_place(body, p);
    for (int i = 1; i < n->count; i++) {
      bool is_carry = n->prim == PRIM_LOOP && i <= results;
      body->slots[p->inputs.items[i - control_first_input(n)]->index] =
          is_carry ? result_slots[i - 1] : argument_slots[i];
    }
    link_body(f, body, &(nest){n, where, NULL}, p);
    for (int i = 0; i < results && !failed(); i++) {
      join_axes(f, result_slots[i], slots_of(body, p->outputs.items[i]), p->outputs.items[i]->type.shape.ndim);
    }
  }
  return failed() ? NULL : bodies;
}

// Where the windows on a carry that stays in place lie. If the first steps of them all are within one step, modulo the
// span, then no two units share an address.
typedef struct {
  int64_t step, steps;
  interval first;
} band;

typedef struct {
  forest forest;
  int root;
  control_cut *cut;
  band *bands; // by carry
} cutter;

// The span of the array's axis that a window's axis runs along, or 0 if it does not run forward.
static int64_t span_along(const node *n, int axis) {
  const shape *s = &n->args[0]->type.shape;
  for (int d = s->ndim - 1; d >= 0 && n->window.layout.strides[axis] > 0; d--) {
    if (axis_span(s, d) > n->window.layout.strides[axis]) return axis_span(s, d);
  }
  return 0;
}

static bool lies_in_band(band *b, const nest *where, const node *n, int axis) {
  selection part = selection_of(n);
  int64_t span = span_along(n, axis), step = part.layout.strides[axis], steps = part.shape.dims[axis];
  interval first;
  if (!span || !offsets_modulo(&first, where, part.offsets, span) || !add_first_step(&first, &part, axis, span))
    return false;
  if (!b->step) *b = (band){step, steps, first};
  if (first.low < b->first.low) b->first.low = first.low;
  if (first.high > b->first.high) b->first.high = first.high;
  return step == b->step && steps == b->steps && b->first.high - b->first.low < step && step * steps <= span;
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

// False if two of a value's axes are in the cut.
static bool choose_axis(cutter *c, int *axis, int slots, const shape *s) {
  *axis = UNCUT;
  for (int d = 0; slots != NO_SLOTS && d < s->ndim; d++) {
    if (root_of(&c->forest, slots + d) != c->root) continue;
    if (*axis != UNCUT) return false;
    *axis = d;
    c->cut->length = common_divisor(c->cut->length, s->dims[d]);
  }
  return true;
}

static bool choose_in_control(cutter *c, const nest *where, const node *n, body_cut *bodies, double turns);

static bool choose_in_node(cutter *c, body_cut *body, const nest *where, const node *n, double turns) {
  block_cost *cost = &c->cut->cost;
  int *axis = &body->axis[n->index], from[3];
  int carry = carry_in_place(body, n);
  const shape *s = &(carry && n->prim == PRIM_UPDATE ? n->args[1] : n)->type.shape;
  int slots = carry && n->prim == PRIM_INPUT ? NO_SLOTS : body->slots[n->index];
  if (!choose_axis(c, axis, slots, s) || n->type.device != DEVICE_CPU) return false;
  if (carry && n->prim != PRIM_INPUT) {
    return *axis != UNCUT && lies_in_band(&c->bands[carry], where, n, *axis) && cost_add(cost, n, NULL, turns);
  }
  if (node_has_bodies(n)) return choose_in_control(c, where, n, body->bodies[n->index], turns);
  cost->may_fail |= node_may_fail(n);
  if (*axis == UNCUT && body->slots[n->index] != NO_SLOTS) cost->repeated += work_of(n) * turns;
  if (*axis == UNCUT || n->prim == PRIM_INPUT || n->prim == PRIM_RESULT) return true;
  axis_sources(n, *axis, from);
  if (n->prim == PRIM_MATMUL) cost_keep(cost, n, *axis);
  for (int i = 0; n->prim != PRIM_GATHER && i < n->count; i++) {
    if (from[i] != UNCUT) c->cut->length = common_divisor(c->cut->length, n->args[i]->type.shape.dims[from[i]]);
  }
  return cost_add(cost, n, from, turns);
}

static bool choose_in_control(cutter *c, const nest *where, const node *n, body_cut *bodies, double turns) {
  turns *= turns_of(where, n);
  for (int b = 0; b < n->control.count; b++) {
    const program *p = n->control.bodies[b];
    for (int i = 0; i < p->outputs.count; i++) {
      const shape *s = &p->outputs.items[i]->type.shape;
      if (!choose_axis(c, &bodies->result_axis[i], bodies->result_slots[i], s)) return false;
    }
    for (int i = 0; i < p->nodes.count; i++) {
      if (!choose_in_node(c, &bodies[b], &(nest){n, where, NULL}, p->nodes.items[i], turns)) return false;
    }
  }
  return true;
}

static void require(cutter *c, int slots, int axis) {
  if (axis == UNCUT) return;
  if (c->root < 0) c->root = slots + axis;
  join(&c->forest, c->root, slots + axis);
}

// Requires the cut to run along `axis` of a carry that stays in place.
static void require_windows(cutter *c, const body_cut *body, const program *p, int carry, int axis) {
  for (int i = 0; axis != UNCUT && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    if (n->prim == PRIM_INPUT || carry_in_place(body, n) != carry) continue;
    shape s = selection_of(n).shape;
    for (int d = 0; d < s.ndim; d++) {
      if (s.dims[d] > 1 && span_along(n, d) == axis_span(&n->args[0]->type.shape, axis)) require(c, body->slots[i], d);
    }
  }
}

static bool find_cut(cutter *c, const nest *where, const node *n, const int *arguments, const int *results,
                     bool in_place) {
  const program *p = n->control.bodies[0];
  int *slots = scratch(int, n->count);
  new_slots(&c->forest, 1); // MIXED
  for (int i = 0; i < n->count && !failed(); i++) {
    if (arguments[i] != UNCUT) slots[i] = new_slots(&c->forest, n->args[i]->type.shape.ndim);
  }
  body_cut *bodies = c->cut->bodies = failed() ? NULL : link_control(&c->forest, where, n, slots, in_place);
  if (!bodies) return false;
  for (int i = 0; i < n->count; i++) require(c, slots[i], arguments[i]);
  for (int i = 0; i < control_results(n); i++) {
    if (bodies->in_place[i]) require_windows(c, bodies, p, i, results[i]);
    if (!bodies->in_place[i]) require(c, bodies->result_slots[i], results[i]);
  }
  if (c->root < 0 || (c->root = root_of(&c->forest, c->root)) == MIXED) return false;
  if (!choose_in_control(c, where, n, bodies, 1)) return false;
  block_cost *cost = &c->cut->cost;
  for (int i = 0; i < control_results(n); i++) {
    const node *output = p->outputs.items[i];
    const band *b = &c->bands[i];
    if (bodies->in_place[i]) {
      cost->bytes += (double)node_size(output) * dtype_size(output->type.dtype);
      note_largest(cost, node_size(output), b->step < axis_span(&output->type.shape, 1) ? b->step * b->steps : 0);
    } else if (bodies->result_axis[i] == UNCUT) {
      cost->repeated += (double)node_size(output);
    } else {
      cost_keep(cost, output, bodies->result_axis[i]);
      cost->copied += (double)node_size(output);
    }
  }
  return true;
}

control_cut *cut_control(const nest *where, const node *n, const int *arguments, const int *results, bool in_place) {
  cutter c = {.root = -1, .cut = scratch(control_cut, 1), .bands = scratch(band, control_results(n))};
  bool found = !failed() && !node_must_run(n) && find_cut(&c, where, n, arguments, results, in_place);
  mem_free(c.forest.parents);
  return found ? c.cut : NULL;
}
