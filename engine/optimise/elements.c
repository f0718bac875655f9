// The term for a track of a node: a rule for each primitive. optimise/points.h explains the words.
#include "optimise/points_private.h"

#include "base/settings.h"
#include "base/stack.h"
#include "ir/product.h"
#include "optimise/rewrite.h"

#include <stdlib.h>

// Terms and tracks that one attempt may make. It bounds the pass's time, and the shader compiler's.
enum { MOST_EFFORT = 6000 };
static const int64_t FAR = INT64_C(1) << 31; // beyond any table

typedef struct known_track {
  track at;
  term *term;
  struct known_track *next;
} known_track;

// ---- Terms ----

static int term_arity(const term *t) {
  if (t->kind == TERM_APPLY) return ops[t->op].arity;
  if (t->kind == TERM_READ) return !t->table->on_host;
  return t->kind == TERM_SET || t->kind == TERM_ADD ? 2 : t->kind >= TERM_CAST && t->kind <= TERM_CHECK;
}

static bool device_has(const map_limits *limits, const term *t) {
  if (t->dtype == VG_FLOAT64) return limits->float64;
  bool divides = t->kind == TERM_APPLY && ops[t->op].rule == RULE_COUNT && t->op != OP_square;
  return limits->int64_division || !divides || dtype_size(t->dtype) < 8;
}

term *term_new(splitter *s, term model) {
  for (int a = 0; a < term_arity(&model); a++) {
    if (!model.args[a]) return NULL;
  }
  bool only_moves = model.kind != TERM_APPLY && model.kind != TERM_VARIABLE;
  if (is_half(model.dtype) && !only_moves) return NULL;
  term *t = device_has(s->limits, &model) && s->effort++ < MOST_EFFORT ? scratch(term, 1) : NULL;
  if (!t) return NULL;
  *t = model;
  t->older = s->newest;
  if (t->kind == TERM_VARIABLE) return s->newest = t;
  term_list *list = t->kind <= TERM_POINT ? &s->split.before : s->here;
  *(list->first ? &list->last->next : &list->first) = t;
  return s->newest = list->last = t;
}

static term *term_constant(splitter *s, dtype t, scalar value) {
  for (term *known = s->split.before.first; known; known = known->next) {
    if (known->kind == TERM_CONSTANT && known->dtype == t && known->value.bits == value.bits) return known;
  }
  return term_new(s, (term){TERM_CONSTANT, .dtype = t, .value = value});
}

term *term_integer(splitter *s, dtype t, int64_t value) {
  return term_constant(s, t, value ? scalar_from_int(t, value) : (scalar){0});
}

// `b` is ignored by an op of one argument.
term *term_apply(splitter *s, op_code op, term *a, term *b) {
  return a ? term_new(s, (term){TERM_APPLY, op, op_result(op, a->dtype), .args = {a, b}}) : NULL;
}

term *term_where(splitter *s, term *condition, term *yes, term *no) {
  if (!condition || !yes) return NULL;
  return yes == no ? yes : term_new(s, (term){TERM_APPLY, OP_where, yes->dtype, .args = {condition, yes, no}});
}

term *term_cast(splitter *s, term *x, dtype t) {
  return !x || x->dtype == t ? x : term_new(s, (term){TERM_CAST, .dtype = t, .args = {x}});
}

static term *term_is(splitter *s, term *x, int64_t value) {
  return x ? term_apply(s, OP_equal, x, term_integer(s, x->dtype, value)) : NULL;
}

term *term_offset(splitter *s, int64_t step, term *offset) {
  if (!step) return offset ? offset : term_integer(s, VG_INT32, 0);
  if (!s->point) s->point = term_new(s, (term){TERM_POINT, .dtype = VG_INT32});
  term *start = step == 1 ? s->point : term_apply(s, OP_multiply, s->point, term_integer(s, VG_INT32, step));
  return offset ? term_apply(s, OP_add, start, offset) : start;
}

term *term_read(splitter *s, table *from, track at, term *offset) {
  if (!from) return NULL;
  offset = from->on_host ? NULL : term_offset(s, at.step, offset);
  return term_new(s, (term){TERM_READ, .dtype = from->dtype, .args = {offset}, .table = from, .first = at.first});
}

// ---- Tables ----

table *table_new(splitter *s, table model, const value_type *type) {
  model.dtype = part_dtype(type->dtype);
  model.size = shape_size(&type->shape) * (is_complex(type->dtype) ? 2 : 1);
  bool fits = model.size > 0 && model.size <= s->limits->table_bytes / dtype_size(model.dtype);
  table *t = fits ? scratch(table, 1) : NULL;
  if (!t) return NULL;
  *t = model;
  t->next = s->split.tables;
  return s->split.tables = t;
}

static bool is_invariant(const scope *in, const node *n) { return !n->owner || in->notes[n->index].invariant; }

static table *table_of(splitter *s, const scope *in, node *n) {
  while (n->prim == PRIM_RESHAPE || (n->prim == PRIM_INPUT && in->outer)) {
    bool leaves = n->prim == PRIM_INPUT;
    n = leaves ? in->nest.control->args[control_first_input(in->nest.control) + input_position(in->body, n)]
               : n->args[0];
    if (leaves) in = in->outer;
  }
  for (table *t = s->split.tables; t; t = t->next) {
    if (t->source == n) return t;
  }
  bool on_host = n->type.device == DEVICE_CPU && node_size(n) == 1 && !is_complex(n->type.dtype);
  return table_new(s, (table){in, n, .on_host = on_host}, &n->type);
}

// ---- Tracks ----

// In each run of axes that lie in order, the step moves by a fixed amount, and must not carry into the next.
bool follow_track(const splitter *s, track *at, const shape *of, const layout *addresses) {
  track moved = {addresses->offset, 0};
  int64_t inner = 1;
  for (int d = of->ndim - 1; d >= 0; d--) {
    int64_t size = of->dims[d], stride = addresses->strides[d];
    if (size == 0) return false;
    while (size > 1 && d > 0 && (of->dims[d - 1] == 1 || addresses->strides[d - 1] == stride * size))
      size *= of->dims[--d];
    int64_t first = at->first / inner % size, step = at->step / inner % size;
    int64_t last = first + (s->split.points - 1) * step;
    if (last < 0 || last >= size) return false;
    moved.first += first * stride;
    moved.step += step * stride;
    inner *= size;
  }
  *at = moved;
  return true;
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : llabs(a); }

static const node *under_views(const node *n) {
  while ((node_family(n) == FAMILY_VIEW && n->prim != PRIM_BITCAST && n->prim != PRIM_PART) ||
         (n->prim == PRIM_CAST && n->type.dtype == VG_INT32 && n->args[0]->type.dtype == VG_INT64) ||
         (n->prim == PRIM_CAST && n->type.dtype == VG_INT64 && n->args[0]->type.dtype == VG_INT32))
    n = n->args[0];
  return n;
}

typedef struct {
  int64_t divisor;
  interval bounds;
} offset_facts;

// Offsets are sums of checked positions times strides, and stay within their tensor, so that none of this wraps.
static offset_facts facts_of(const node *n, int depth) {
  const offset_facts unknown = {1, {-FAR, FAR}};
  scalar value;
  n = under_views(n);
  if (!is_signed(n->type.dtype) || dtype_size(n->type.dtype) < 4 || depth == 0) return unknown;
  offset_facts facts = unknown;
  if (node_is_uniform(n, &value)) {
    int64_t number = scalar_to_int(n->type.dtype, value);
    if (number > -FAR && number < FAR) facts = (offset_facts){llabs(number), {number, number}};
  } else if (n->prim == PRIM_CHECK && n->check.low > -FAR && n->check.high < FAR) {
    facts.bounds = (interval){n->check.low - n->check.origin, n->check.high - n->check.origin};
  } else if (n->prim == PRIM_APPLY && (n->op == OP_add || n->op == OP_multiply || n->op == OP_where)) {
    offset_facts a = facts_of(n->args[n->count - 2], depth - 1), b = facts_of(n->args[n->count - 1], depth - 1);
    interval x = a.bounds, y = b.bounds;
    facts.divisor = n->op == OP_multiply ? a.divisor * b.divisor : common_divisor(a.divisor, b.divisor);
    if (n->op == OP_add) facts.bounds = (interval){x.low + y.low, x.high + y.high};
    if (n->op == OP_multiply && x.low >= 0 && y.low >= 0) facts.bounds = (interval){x.low * y.low, x.high * y.high};
    if (n->op == OP_where) facts.bounds = (interval){x.low < y.low ? x.low : y.low, x.high > y.high ? x.high : y.high};
    if (!interval_within(x, 1 - FAR, FAR - 1) || !interval_within(y, 1 - FAR, FAR - 1)) facts.bounds = unknown.bounds;
  }
  if (!interval_within(facts.bounds, 1 - FAR, FAR - 1)) facts.bounds = unknown.bounds;
  return facts.divisor < FAR ? facts : unknown;
}

enum { OFFSETS_DEPTH = 8 };
int64_t offsets_divisor(const node *offsets) { return facts_of(offsets, OFFSETS_DEPTH).divisor; }
interval offsets_bounds(const node *offsets) { return facts_of(offsets, OFFSETS_DEPTH).bounds; }

term *offset_of(splitter *s, scope *in, const node *window, track at) {
  node *offsets = node_offsets(window);
  return term_cast(s, element_of(s, in, offsets, offsets->type.shape.ndim ? at : (track){0}), VG_INT32);
}

// The offsets that a window's addresses can be moved by: low, low + step, ... up to high.
typedef struct {
  int64_t low, high, step;
} choices;

// False if they are many, or if one might suit some points and be out of bounds for others.
static bool find_choices(const splitter *s, const node *window, track addresses, choices *found) {
  const node *offsets = node_offsets(window);
  *found = (choices){.step = 1};
  if (!offsets) return true;
  int64_t reach = (s->split.points - 1) * addresses.step;
  int64_t low = -addresses.first - (reach < 0 ? reach : 0);
  int64_t high = node_size(window->args[0]) - 1 - addresses.first - (reach > 0 ? reach : 0);
  offset_facts facts = facts_of(offsets, OFFSETS_DEPTH);
  if (reach && offsets->type.shape.ndim > 0 && !interval_within(facts.bounds, low, high)) return false;
  if (facts.bounds.low > low) low = facts.bounds.low;
  if (facts.bounds.high < high) high = facts.bounds.high;
  int64_t step = facts.divisor ? facts.divisor : 1;
  *found = (choices){low + (step - low % step) % step, high, step};
  return found->low <= high && (high - found->low) / step < MOST_ELEMENTS;
}

// ---- Rules ----

static term *element_of_view(splitter *s, scope *in, const node *n, track at) {
  layout whole = layout_row_major(&n->args[0]->type.shape), addresses;
  int parts = is_complex(n->type.dtype) ? 2 : 1;
  track inner = {at.first / parts, at.step / parts};
  view_layout(n, &whole, &addresses);
  if (at.step % parts || !follow_track(s, &inner, &n->type.shape, &addresses)) return NULL;
  return element_of(s, in, n->args[0], (track){inner.first * parts + at.first % parts, inner.step * parts});
}

static term *element_of_bitcast(splitter *s, scope *in, const node *n, track at) {
  dtype from = part_dtype(n->args[0]->type.dtype), to = part_dtype(n->type.dtype);
  term *bits = dtype_size(from) == dtype_size(to) ? element_of(s, in, n->args[0], at) : NULL;
  return from == to ? bits : term_new(s, (term){TERM_BITCAST, .dtype = to, .args = {bits}});
}

// An idle point's offset may be anything, and 0 is always in bounds.
static term *element_of_gather(splitter *s, scope *in, const node *n, track at) {
  track addresses = at;
  if (!follow_track(s, &addresses, &n->type.shape, &n->window.layout)) return NULL;
  if (!node_offsets(n)) return element_of(s, in, n->args[0], addresses);
  term *offset = offset_of(s, in, n, at), *chosen = NULL;
  if (offset && is_invariant(in, n->args[0])) {
    offset = term_where(s, in->active, offset, term_integer(s, VG_INT32, 0));
    return offset ? term_read(s, table_of(s, in, n->args[0]), addresses, offset) : NULL;
  }
  choices c;
  if (!offset || !find_choices(s, n, addresses, &c)) return NULL;
  for (int64_t by = c.low; by <= c.high; by += c.step) {
    term *one = element_of(s, in, n->args[0], (track){addresses.first + by, addresses.step});
    if (!(chosen = chosen ? term_where(s, term_is(s, offset, by), one, chosen) : one)) return NULL;
  }
  return chosen;
}

// The step in a window that moves its addresses by `step`, if tracks of it cover the window; otherwise -1.
static int64_t step_in_window(const splitter *s, const node *update, int64_t step) {
  const shape *window = &update->args[1]->type.shape;
  int64_t inner = 1;
  for (int d = window->ndim - 1; step && d >= 0; inner *= window->dims[d--]) {
    int64_t stride = update->window.layout.strides[d], along = stride ? step / stride : 0;
    if (along < 1 || along >= window->dims[d] || along * stride != step) continue;
    if (shape_size(window) % (along * inner * s->split.points) == 0) return along * inner;
  }
  return step ? -1 : 0;
}

// Each track of the window must be the wanted one, or miss it at every point.
static term *element_of_update(splitter *s, scope *in, const node *n, track at) {
  int64_t step = step_in_window(s, n, at.step), count = track_count(s, node_size(n->args[1]), step);
  if (step < 0 || count > MOST_ELEMENTS) return NULL;
  term *value = NULL;
  for (int64_t number = 0; number < count; number++) {
    track own = track_number(s, number, step), addresses = own;
    choices c;
    if (!follow_track(s, &addresses, &n->args[1]->type.shape, &n->window.layout)) return NULL;
    if (addresses.step != at.step || !find_choices(s, n, addresses, &c)) return NULL;
    for (int64_t by = c.low; by <= c.high; by += c.step) {
      int64_t gap = addresses.first + by - at.first;
      if (gap && at.step && gap % at.step == 0 && llabs(gap / at.step) < s->split.points) return NULL;
      if (gap) continue;
      bool replaces = n->op == REDUCE_LAST && !node_offsets(n);
      term *old = replaces || value ? value : element_of(s, in, n->args[0], at);
      value = element_of(s, in, n->args[1], own);
      if (n->op != REDUCE_LAST) value = term_apply(s, reducer_op(n->op), old, value);
      if (node_offsets(n)) value = term_where(s, term_is(s, offset_of(s, in, n, own), by), value, old);
      if (!value) return NULL;
    }
  }
  return value ? value : element_of(s, in, n->args[0], at);
}

// As in shaders/reduce.glsl, what each rounding loses is found exactly, and added at the end.
static term *compensated_sum(splitter *s, int64_t count, term *const *items) {
  term *sum = items[0], *lost = NULL;
  for (int64_t i = 1; i < count; i++) {
    term *next = term_apply(s, OP_add, sum, items[i]), *taken = term_apply(s, OP_subtract, next, sum);
    term *of_sum = term_apply(s, OP_subtract, sum, term_apply(s, OP_subtract, next, taken));
    term *own = term_apply(s, OP_add, of_sum, term_apply(s, OP_subtract, items[i], taken));
    lost = i > 1 ? term_apply(s, OP_add, lost, own) : own;
    sum = next;
  }
  term *is_finite = term_apply(s, OP_isfinite, lost, NULL);
  return term_where(s, is_finite, term_apply(s, OP_add, sum, lost), sum);
}

static term *position_of_best(splitter *s, reducer how, int64_t count, term *const *items) {
  term *best = items[0], *position = term_integer(s, VG_INT64, 0);
  for (int64_t i = 1; i < count; i++) {
    term *beats = term_apply(s, how == REDUCE_ARGMAX ? OP_greater : OP_less, items[i], best);
    term *is_nan = term_apply(s, OP_isnan, items[i], NULL);
    term *is_first_nan = term_apply(s, OP_greater, is_nan, term_apply(s, OP_isnan, best, NULL));
    beats = term_apply(s, OP_logical_or, beats, is_first_nan);
    best = term_where(s, beats, items[i], best);
    position = term_where(s, beats, term_integer(s, VG_INT64, i), position);
  }
  return position;
}

// A longer product of floats keeps its exponent apart, which only a reduction's own shader does.
static term *combine(splitter *s, reducer how, int64_t count, term **items) {
  if (count < 1 || !items[0]) return NULL;
  if (reducer_finds_position(how)) return position_of_best(s, how, count, items);
  dtype t = items[0]->dtype;
  if (how == REDUCE_PROD && is_float(t) && count > 2) return NULL;
  if (how == REDUCE_QUICK_SUM || (how == REDUCE_SUM && is_float(t))) {
    items[0] = term_apply(s, OP_add, term_constant(s, t, reducer_identity(REDUCE_SUM, t)), items[0]);
    if (how == REDUCE_SUM && count > 2) return compensated_sum(s, count, items);
    how = REDUCE_SUM;
  }
  term *total = items[0];
  for (int64_t i = 1; i < count; i++) total = term_apply(s, reducer_op(how), total, items[i]);
  return total;
}

// The elements of `source` at a track, moved to each place of `run` in turn. Returns whether all were found.
static bool elements_along(splitter *s, scope *in, node *source, track at, const shape *run, term **items) {
  layout whole = layout_row_major(&source->type.shape);
  for (int64_t i = 0; i < shape_size(run); i++) {
    track place = {i, 0};
    follow_track(s, &place, run, &whole);
    if (!(items[i] = element_of(s, in, source, (track){at.first + place.first, at.step}))) return false;
  }
  return true;
}

static term *element_of_total(splitter *s, scope *in, const node *n, track at) {
  shape run = n->args[0]->type.shape;
  layout whole = layout_row_major(&run);
  uint32_t axes = n->prim == PRIM_REDUCE ? n->axes : 1U << n->axis;
  if (n->prim == PRIM_CUMULATE) {
    track place = at;
    layout along = {0};
    along.strides[n->axis] = 1;
    if (!follow_track(s, &place, &run, &along) || place.step) return NULL;
    run.dims[n->axis] = place.first + 1;
    whole.strides[n->axis] = 0;
  }
  for (int d = 0; d < run.ndim; d++) run.dims[d] = axes >> d & 1 ? run.dims[d] : 1;
  term **items = shape_size(&run) <= MOST_ELEMENTS ? scratch(term *, shape_size(&run)) : NULL;
  if (!items || !follow_track(s, &at, &n->type.shape, &whole)) return NULL;
  return elements_along(s, in, n->args[0], at, &run, items) ? combine(s, n->op, shape_size(&run), items) : NULL;
}

// As on its own, a product with a vector is compensated, and one of matrices is not.
static term *element_of_product(splitter *s, scope *in, const node *n, track at) {
  int last = n->type.shape.ndim - 1;
  int64_t count = n->args[0]->type.shape.dims[last];
  term **sides[2];
  for (int side = 0; side < 2; side++) {
    shape run = {.ndim = last + 1};
    for (int d = 0; d <= last; d++) run.dims[d] = d == last - side ? count : 1;
    layout starts = layout_row_major(&n->args[side]->type.shape);
    starts.strides[last - side] = 0;
    track start = at;
    sides[side] = count <= MOST_ELEMENTS ? scratch(term *, count) : NULL;
    if (!sides[side] || !follow_track(s, &start, &n->type.shape, &starts)) return NULL;
    if (!elements_along(s, in, n->args[side], start, &run, sides[side])) return NULL;
    for (int64_t k = 0; n->args[side]->type.dtype != n->type.dtype && k < count; k++)
      sides[side][k] = term_cast(s, term_cast(s, sides[side][k], VG_FLOAT32), n->type.dtype);
  }
  for (int64_t k = 0; k < count; k++) sides[0][k] = term_apply(s, OP_multiply, sides[0][k], sides[1][k]);
  return combine(s, product_is_thin(&n->type.shape) ? REDUCE_SUM : REDUCE_QUICK_SUM, count, sides[0]);
}

// A GPU's elementary functions differ from the host's in their last bits, so the host keeps those that it had.
static term *element_of_apply(splitter *s, scope *in, const node *n, track at) {
  bool is_exact = !is_slow_op(n) || !is_float(n->type.dtype) || n->op == OP_divide || n->op == OP_sqrt;
  if (n->type.device == DEVICE_CPU && !is_exact) return NULL;
  term made = {TERM_APPLY, n->op, .dtype = n->type.dtype};
  for (int k = 0; k < n->count; k++) {
    if (!(made.args[k] = element_of(s, in, n->args[k], at))) return NULL;
  }
  return term_new(s, made);
}

static term *element_of_check(splitter *s, scope *in, const node *n, track at) {
  term *x = element_of(s, in, n->args[0], at);
  if (!x || !is_plain(x->dtype)) return NULL;
  s->split.must_report |= node_must_run(n);
  x = term_where(s, in->active, x, term_integer(s, x->dtype, n->check.low > 0 ? n->check.low : 0));
  return term_new(s, (term){TERM_CHECK, .dtype = n->type.dtype, .args = {x}, .check = &n->check});
}

static term *element_of_result(splitter *s, scope *in, const node *n, track at) {
  const node *control = n->args[0];
  scope *bodies = in->notes[control->index].bodies;
  if (control->prim == PRIM_LOOP) {
    const variable *v = variable_of(s, bodies, n->position, at);
    return v ? v->final : NULL;
  }
  term *chosen = NULL;
  for (scope *branch = bodies; branch < bodies + control->control.count; branch++) {
    term *own = element_of(s, branch, branch->body->outputs.items[n->position], at);
    if (!(chosen = chosen ? term_where(s, branch->active, own, chosen) : own)) return NULL;
  }
  return chosen;
}

static term *element_of_input(splitter *s, scope *in, node *n, track at) {
  const node *control = in->nest.control;
  int position = input_position(in->body, n);
  if (control->prim == PRIM_LOOP && position == 0) return in->index->current;
  if (control->prim == PRIM_LOOP && position < in->body->arity && !is_invariant(in, n)) {
    const variable *v = variable_of(s, in, position - 1, at);
    return v ? v->current : NULL;
  }
  node *given = control->args[control_first_input(control) + position];
  if (in->outer) return element_of(s, in->outer, given, at);
  return !given->owner && given->formula ? element_of(s, in, given, at) : NULL;
}

static term *apply_rule(splitter *s, scope *in, node *n, track at) {
  scalar value;
  switch (n->prim) {
  case PRIM_CONST: return node_is_uniform(n, &value) ? term_constant(s, n->type.dtype, value) : NULL;
  case PRIM_EMPTY: return term_integer(s, part_dtype(n->type.dtype), 0);
  case PRIM_IOTA:
    if (n->type.dtype != VG_INT32 && n->type.dtype != VG_INT64) return NULL;
    if (!follow_track(s, &at, &n->type.shape, &n->window.layout)) return NULL;
    if (llabs(at.first) >= FAR / 2 || llabs(at.step) >= FAR / 2 / s->split.points) return NULL;
    return term_cast(s, term_offset(s, at.step, term_integer(s, VG_INT32, at.first)), n->type.dtype);
  case PRIM_INPUT: return element_of_input(s, in, n, at);
  case PRIM_APPLY: return element_of_apply(s, in, n, at);
  case PRIM_CAST: return term_cast(s, element_of(s, in, n->args[0], at), n->type.dtype);
  case PRIM_CHECK: return element_of_check(s, in, n, at);
  case PRIM_COMPLEX:
    return at.step % 2 ? NULL : element_of(s, in, n->args[at.first % 2], (track){at.first / 2, at.step / 2});
  case PRIM_PART: return element_of(s, in, n->args[0], (track){2 * at.first + n->op, 2 * at.step});
  case PRIM_RESHAPE:
  case PRIM_MOVE: return element_of(s, in, n->args[0], at);
  case PRIM_PERMUTE:
  case PRIM_BROADCAST:
  case PRIM_SLICE: return element_of_view(s, in, n, at);
  case PRIM_BITCAST: return element_of_bitcast(s, in, n, at);
  case PRIM_GATHER: return element_of_gather(s, in, n, at);
  case PRIM_UPDATE: return element_of_update(s, in, n, at);
  case PRIM_REDUCE:
  case PRIM_CUMULATE: return is_invariant(in, n) ? NULL : element_of_total(s, in, n, at);
  case PRIM_MATMUL: return is_invariant(in, n) ? NULL : element_of_product(s, in, n, at);
  case PRIM_RESULT: return element_of_result(s, in, n, at);
  default: return NULL;
  }
}

// An invariant that its rule declines is computed before the loop, and read.
term *element_of(splitter *s, scope *in, node *n, track at) {
  node_notes *notes = n->owner ? &in->notes[n->index] : NULL;
  for (const known_track *known = notes ? notes->known : NULL; known; known = known->next) {
    if (known->at.first == at.first && known->at.step == at.step) return known->term;
  }
  if (failed() || s->effort++ >= MOST_EFFORT) return NULL;
  if (!stack_check()) return error_clear(), NULL;
  term_list *user = s->here;
  if (notes) s->here = &notes->terms;
  term *found = notes || n->formula || n->prim == PRIM_CONST ? apply_rule(s, in, n, at) : NULL;
  if (!found && is_invariant(in, n)) found = term_read(s, table_of(s, in, n), at, NULL);
  s->here = user;
  known_track *known = notes && found ? scratch(known_track, 1) : NULL;
  if (known) *known = (known_track){at, found, notes->known};
  if (known) notes->known = known;
  return found;
}

// Tracks that might overlap those of the newest one's step do not count.
int64_t elements_found(const splitter *s, const node_notes *notes) {
  int64_t count = 0, points = s->split.points;
  for (const known_track *known = notes->known; known; known = known->next) {
    int64_t step = known->at.step, lowest = known->at.first + (step < 0 ? (points - 1) * step : 0);
    if (step == notes->known->at.step) count += !step ? 1 : lowest / step % points == 0 ? points : 0;
  }
  return count;
}
