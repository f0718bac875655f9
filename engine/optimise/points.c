// Finds the points of a loop, and follows its carries, inner loops and branches. See optimise/points.h.
#include "optimise/points_private.h"

#include "optimise/rewrite.h"

// A state of no more elements is tried at one point first.
enum { SMALL_STATE = 16 };

static bool is_loop(const scope *in) { return in->nest.control->prim == PRIM_LOOP; }
static bool never_changes(const program *body, int carry) {
  return body->outputs.items[carry] == body->inputs.items[1 + carry];
}

// ---- Variables ----

static variable *add_variable(splitter *s, scope *loop, int carry, track at, term *initial) {
  variable *v = initial ? scratch(variable, 1) : NULL, **end = &loop->variables;
  if (!v) return NULL;
  *v = (variable){loop, carry, at, .initial = initial};
  v->current = term_new(s, (term){TERM_VARIABLE, .dtype = initial->dtype});
  v->final = term_new(s, (term){TERM_VARIABLE, .dtype = initial->dtype});
  if (!v->current || !v->final) return NULL;
  while (*end) end = &(*end)->following;
  return *end = v;
}

// Where the terms go that a body needs before it starts.
static term_list *ahead_of(splitter *s, const scope *in) {
  return in->outer ? &in->outer->notes[in->nest.control->index].terms : &s->split.before;
}

static table *table_of_carry(splitter *s, int carry) {
  for (table *t = s->split.tables; t; t = t->next) {
    if (!t->source && !t->on_host && !t->is_fresh && t->carry == carry) return t;
  }
  return table_new(s, (table){.carry = carry}, &s->split.loop.body->inputs.items[1 + carry]->type);
}

static term *first_value(splitter *s, scope *loop, int carry, track at) {
  node *given = loop->nest.control->args[1 + carry];
  if (loop->outer) return element_of(s, loop->outer, given, at);
  table *state = table_of_carry(s, carry);
  if (!state || !state->written) return term_read(s, state, at, NULL);
  s->is_read[carry] = s->try_again = true;
  return NULL;
}

variable *variable_of(splitter *s, scope *loop, int carry, track at) {
  for (variable *v = loop->variables; v; v = v->following) {
    if (v->carry == carry && v->at.first == at.first && v->at.step == at.step) return v;
  }
  term_list *user = s->here;
  s->here = ahead_of(s, loop);
  variable *v = add_variable(s, loop, carry, at, first_value(s, loop, carry, at));
  s->here = user;
  if (!v) return NULL;
  v->pending = s->pending;
  return s->pending = v;
}

static bool find_next_values(splitter *s) {
  while (s->pending) {
    variable *v = s->pending;
    s->pending = v->pending;
    s->here = &v->home->closing;
    if (!(v->next = element_of(s, v->home, v->home->body->outputs.items[v->carry], v->at))) return false;
  }
  return true;
}

// ---- Bodies ----

static bool can_move(const node *n) {
  family kind = node_family(n);
  bool is_pure = kind == FAMILY_POINTWISE || kind == FAMILY_REDUCTION || kind == FAMILY_VIEW;
  return (is_pure && n->prim != PRIM_CHECK) || n->prim == PRIM_UPDATE || n->prim == PRIM_CUMULATE ||
         n->prim == PRIM_MATMUL;
}

static bool is_invariant_input(const scope *in, int position) {
  if (is_loop(in) && position < in->body->arity && (position == 0 || !never_changes(in->body, position - 1)))
    return false;
  const node *given = in->nest.control->args[control_first_input(in->nest.control) + position];
  return !in->outer || !given->owner || in->outer->notes[given->index].invariant;
}

static bool find_invariants(scope *in) {
  const program *body = in->body;
  if (!(in->notes = scratch(node_notes, body->nodes.count))) return false;
  for (int i = 0; i < body->inputs.count; i++)
    in->notes[body->inputs.items[i]->index].invariant = is_invariant_input(in, i);
  for (int i = 0; i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    if (is_ragged(n) || n->prim == PRIM_PRINT || n->prim == PRIM_ROUTINE || n->prim == PRIM_MAP) return false;
    if (!can_move(n)) continue;
    in->notes[i].invariant = true;
    for (int k = 0; k < n->count; k++)
      in->notes[i].invariant &= !n->args[k]->owner || in->notes[n->args[k]->index].invariant;
  }
  return true;
}

// The carry whose elements say which lanes go on, if the loop's flag is whether any does; otherwise 0.
static int find_lane_flags(const splitter *s) {
  const node_list *outputs = &s->split.loop.body->outputs;
  const node *any = outputs->items[0];
  while (any->prim == PRIM_RESHAPE || any->prim == PRIM_MOVE) any = any->args[0];
  if (s->split.points == 1 || any->prim != PRIM_REDUCE || any->op != REDUCE_MAX || node_size(any) > 1) return 0;
  for (int carry = 1; node_size(any->args[0]) == s->split.points && carry < outputs->count; carry++) {
    if (outputs->items[carry] == any->args[0]) return carry;
  }
  return 0;
}

// A point is active in a loop while the loop's flag holds and its index is short of the end.
static bool open_loop(splitter *s, scope *loop) {
  split_loop *split = &s->split;
  const node *control = loop->nest.control;
  int lane_flags = loop->outer ? 0 : split->lane_flags;
  s->here = ahead_of(s, loop);
  term *first = term_integer(s, VG_INT64, 0);
  if (loop->outer) loop->most_turns = interval_of(&loop->outer->nest, control->args[0]).high;
  loop->end = loop->outer ? element_of(s, loop->outer, control->args[0], (track){0})
                          : term_read(s, split->count, (track){0}, NULL);
  term *going = term_apply(s, OP_less, first, loop->end);
  variable *active = add_variable(s, loop, -1, (track){0}, going);
  if (!active || !(loop->index = add_variable(s, loop, -1, (track){0}, first))) return false;
  loop->active = active->current;
  if (loop->outer) going = term_apply(s, OP_logical_and, going, loop->outer->active);
  if (loop->outer || !loop_is_counted(control)) {
    const variable *flag = variable_of(s, loop, lane_flags, (track){0, lane_flags > 0});
    going = flag ? term_apply(s, OP_logical_and, going, flag->initial) : NULL;
  }
  return (active->initial = going);
}

static bool close_loop(splitter *s, scope *loop) {
  s->here = &loop->closing;
  loop->index->next = term_apply(s, OP_add, loop->index->current, term_integer(s, VG_INT64, 1));
  term *going = term_apply(s, OP_less, loop->index->next, loop->end);
  if (loop->outer || !loop_is_counted(loop->nest.control))
    going = term_apply(s, OP_logical_and, going, loop->index->following->next);
  return (loop->variables->next = going);
}

static bool open_branch(splitter *s, scope *branch, int number) {
  s->here = ahead_of(s, branch);
  term *chosen = element_of(s, branch->outer, branch->nest.control->args[0], (track){0});
  term *is_chosen = term_apply(s, OP_equal, chosen, term_integer(s, VG_INT32, number));
  return (branch->active = term_apply(s, OP_logical_and, is_chosen, branch->outer->active));
}

// A check must see every element, whether or not anything uses that one.
static bool ask_for_check(splitter *s, scope *in, node *check) {
  int64_t count = s->split.points == 1 || node_size(check) == 1 ? node_size(check) : 0;
  for (int64_t i = 0; i < count; i++) {
    if (!element_of(s, in, check, (track){i, 0})) return false;
  }
  return true;
}

static bool open_scope(splitter *s, scope *in, int number) {
  if (!find_invariants(in) || !(is_loop(in) ? open_loop(s, in) : open_branch(s, in, number))) return false;
  for (int i = 0; i < in->body->nodes.count; i++) {
    node *n = in->body->nodes.items[i];
    if (n->prim == PRIM_CHECK && !ask_for_check(s, in, n)) return false;
    if (!node_has_bodies(n)) continue;
    scope *bodies = in->notes[i].bodies = scratch(scope, n->control.count);
    for (int b = 0; b < n->control.count; b++) {
      if (!bodies) return false;
      bodies[b] = (scope){{n, &in->nest, NULL}, in, .body = n->control.bodies[b]};
      if (!open_scope(s, &bodies[b], b)) return false;
    }
  }
  return true;
}

static bool close_scope(splitter *s, scope *in) {
  for (int i = 0; i < in->body->nodes.count; i++) {
    const node *n = in->body->nodes.items[i];
    if (n->prim == PRIM_CHECK && elements_found(s, &in->notes[i]) != node_size(n)) return false;
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
      if (!close_scope(s, &in->notes[i].bodies[b])) return false;
    }
  }
  return !is_loop(in) || close_loop(s, in);
}

// ---- Writes ----

// The step of the first run of axes that has as many elements as there are points; 0 if they share the value.
static int64_t step_of_points(const splitter *s, const shape *of) {
  for (int first = 0; s->split.points > 1 && first < of->ndim; first++) {
    int64_t count = 1, inner = 1;
    int d = first;
    while (d < of->ndim && count < s->split.points) count *= of->dims[d++];
    while (d < of->ndim) inner *= of->dims[d++];
    if (count == s->split.points) return inner;
  }
  return 0;
}

// What the points share is written by the first.
static bool add_write(splitter *s, term model, track at, term *offset, term *active) {
  term *nowhere = term_integer(s, VG_INT32, MAP_NOWHERE);
  offset = term_offset(s, at.step, offset);
  if (!at.step && s->split.points > 1)
    offset =
        term_where(s, term_apply(s, OP_equal, term_offset(s, 1, NULL), term_integer(s, VG_INT32, 0)), offset, nowhere);
  model.args[1] = active ? term_where(s, active, offset, nowhere) : offset;
  model.dtype = model.table->dtype;
  model.first = at.first;
  return term_new(s, model);
}

// Element x of a table belongs to point x / step % points, whatever the offsets turn out to be.
static bool stays_with_its_point(const splitter *s, const node *update, track at) {
  const node *offsets = node_offsets(update);
  int64_t period = at.step * s->split.points;
  if (at.step <= 0 || at.first / at.step % s->split.points) return at.step == 0;
  if (!offsets || offsets_divisor(offsets) % period == 0) return true;
  if (period != node_size(update)) return false;
  return offsets->type.shape.ndim == 0 || interval_within(offsets_bounds(offsets), -at.first, at.step - 1 - at.first);
}

static bool write_window(splitter *s, scope *in, const node *update, table *to) {
  const shape *window = &update->args[1]->type.shape;
  int64_t step = step_of_points(s, window), count = track_count(s, shape_size(window), step);
  if (count > MOST_ELEMENTS || (update->op != REDUCE_LAST && update->op != REDUCE_SUM)) return false;
  for (int64_t number = 0; number < count; number++) {
    track own = track_number(s, number, step), at = own;
    if (!follow_track(s, &at, window, &update->window.layout) || !stays_with_its_point(s, update, at)) return false;
    if ((step && !at.step) || (to->step >= 0 && to->step != at.step)) return false;
    to->step = at.step;
    s->here = &in->notes[update->index].terms;
    term *offset = node_offsets(update) ? offset_of(s, in, update, own) : NULL;
    term write = {update->op == REDUCE_LAST ? TERM_SET : TERM_ADD, .table = to};
    write.args[0] = element_of(s, in, update->args[1], own);
    if ((node_offsets(update) && !offset) || !add_write(s, write, at, offset, in->active)) return false;
  }
  return true;
}

// The position of the input that a value is, but for updates; -1 if there is none. With a table, those become writes.
static int follow_updates(splitter *s, scope *in, const node *n, table *to) {
  while (n->owner && n->prim != PRIM_INPUT) {
    int argument = 0;
    if (n->prim == PRIM_RESULT) {
      const node *control = n->args[0];
      for (int b = 0; b < control->control.count; b++) {
        scope *inner = to ? &in->notes[control->index].bodies[b] : NULL;
        int input = follow_updates(s, inner, control->control.bodies[b]->outputs.items[n->position], to);
        bool is_same = control->prim == PRIM_LOOP ? input == 1 + n->position : b == 0 || 1 + input == argument;
        if (input < 0 || !is_same) return -1;
        argument = control_first_input(control) + input;
      }
      n = control;
    } else if (n->prim == PRIM_UPDATE) {
      if (to && !write_window(s, in, n, to)) return -1;
    } else if (n->prim != PRIM_RESHAPE && n->prim != PRIM_MOVE &&
               !(n->prim == PRIM_BITCAST && bitcast_keeps_numbers(n))) {
      return -1;
    }
    n = n->args[argument];
  }
  return n->owner ? input_position(n->owner, n) : -1;
}

static bool is_only_written(const splitter *s, int carry) {
  const program *body = s->split.loop.body;
  return carry > 0 && !s->is_read[carry] && !never_changes(body, carry) &&
         follow_updates(NULL, NULL, body->outputs.items[carry], NULL) == 1 + carry;
}

static bool store_last_value(splitter *s, int carry) {
  const value_type *type = &s->split.loop.body->inputs.items[1 + carry]->type;
  table *to = s->split.results[carry] = table_new(s, (table){.carry = carry, .is_fresh = true, .written = true}, type);
  int64_t step = step_of_points(s, &type->shape) * (is_complex(type->dtype) ? 2 : 1);
  if (!to || track_count(s, to->size, step) > MOST_ELEMENTS) return false;
  for (int64_t number = 0; number < track_count(s, to->size, step); number++) {
    track at = track_number(s, number, step);
    const variable *v = variable_of(s, &s->split.loop, carry, at);
    s->here = &s->split.after;
    if (!v || !add_write(s, (term){TERM_SET, .args = {v->final}, .table = to}, at, NULL, NULL)) return false;
  }
  return true;
}

static bool follow_carries(splitter *s) {
  split_loop *split = &s->split;
  const program *body = split->loop.body;
  for (int carry = 0; carry < body->outputs.count; carry++) {
    if (!is_only_written(s, carry)) continue;
    if (split->lane_flags || !(split->results[carry] = table_of_carry(s, carry))) return false;
    split->results[carry]->written = true;
    split->results[carry]->step = -1;
  }
  if (!open_scope(s, &split->loop, 0)) return false;
  for (int carry = split->lane_flags > 0; carry < body->outputs.count; carry++) {
    table *written = split->results[carry];
    if (never_changes(body, carry)) continue;
    if (written ? follow_updates(s, &split->loop, body->outputs.items[carry], written) < 0
                : !store_last_value(s, carry))
      return false;
  }
  if (!find_next_values(s) || !close_scope(s, &split->loop)) return false;
  if (!split->must_report || split->results[0] || split->lane_flags) return true;
  // The host learns of a failure by reading the flag, so even one that never changes must come from the kernel.
  split->results[0] = table_new(s, (table){.is_fresh = true, .written = true}, &body->inputs.items[1]->type);
  s->here = &split->after;
  term write = {TERM_SET, .args = {term_integer(s, VG_BOOL, 1)}, .table = split->results[0]};
  return write.table && add_write(s, write, (track){0}, NULL, NULL);
}

// ---- Lanes that stop by themselves ----

static bool is_false_without(const term *t, const term *flag, int depth) {
  if (t == flag || depth == 0 || t->kind != TERM_APPLY) return t == flag;
  if (t->op == OP_where)
    return is_false_without(t->args[0], flag, depth - 1) && is_false_without(t->args[2], flag, depth - 1);
  return t->op == OP_logical_and &&
         (is_false_without(t->args[0], flag, depth - 1) || is_false_without(t->args[1], flag, depth - 1));
}

enum { FLAG_DEPTH = 6 };

// What a term comes to where the flag is false.
static const term *value_without(const term *t, const term *flag) {
  while (t->kind == TERM_APPLY && t->op == OP_where && is_false_without(t->args[0], flag, FLAG_DEPTH)) t = t->args[2];
  return t;
}

static bool passes_without(const term *check, const term *flag) {
  const term *x = value_without(check->args[0]->kind == TERM_CONSTANT ? check->args[0] : check->args[0]->args[1], flag);
  int64_t passing = check->check->low > 0 ? check->check->low : 0;
  return x->kind == TERM_CONSTANT && scalar_to_double(x->dtype, x->value) == (double)passing;
}

// A point may stop before the others only if the turns that it misses would have changed nothing.
static bool idle_lanes_rest(const splitter *s) {
  const variable *flag = s->split.loop.index->following;
  for (const variable *v = flag->following; v; v = v->following) {
    if (value_without(v->next, flag->current) != v->current) return false;
  }
  for (const term *t = s->newest; t; t = t->older) {
    if (t->kind == TERM_CHECK && !passes_without(t, flag->current)) return false;
  }
  return is_false_without(flag->next, flag->current, FLAG_DEPTH);
}

// ---- Limits ----

static void mark_variables(const scope *in) {
  for (const variable *v = in->variables; v; v = v->following) v->initial->live = v->next->live = true;
  for (int i = 0; i < in->body->nodes.count; i++) {
    const node *n = in->body->nodes.items[i];
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) mark_variables(&in->notes[i].bodies[b]);
  }
}

// Only live terms count: an invariant's rule may have made others before it declined.
static bool fits_device(splitter *s) {
  const map_limits *limits = s->limits;
  int checks = 0, buffers = 0;
  bool has_point = false;
  int64_t bytes = 0;
  mark_variables(&s->split.loop);
  for (term *t = s->newest; t; t = t->older) {
    t->live |= t->kind == TERM_CHECK || t->kind == TERM_SET || t->kind == TERM_ADD;
    for (int a = 0; t->live && a < 3; a++) {
      if (t->args[a]) t->args[a]->live = true;
    }
    if (t->live && t->table) t->table->live = true;
    checks += t->kind == TERM_CHECK;
    has_point |= t->live && t->kind == TERM_POINT;
    s->split.operands += t->live && t->table;
  }
  s->split.operands += has_point;
  for (table *t = s->split.tables; t; t = t->next) {
    enum { PADDING = 64 };
    t->live |= t->written;
    buffers += t->live && !t->on_host;
    if (t->live && !t->on_host) bytes += t->size * dtype_size(t->dtype) + PADDING;
  }
  if (buffers > limits->tables && bytes > limits->table_bytes / 2) return false;
  return checks <= limits->checks && s->split.operands <= limits->operands;
}

// ---- Choosing the points ----

static split_loop *split_at(const nest *where, const node *loop, const map_limits *limits, int64_t points,
                            bool *is_read) {
  static const value_type turn = {.dtype = VG_INT64};
  splitter *s = points < INT32_MAX ? scratch(splitter, 1) : NULL;
  for (bool again = s; again; again = s->try_again) {
    *s = (splitter){.split.points = points, .limits = limits, .is_read = is_read};
    split_loop *split = &s->split;
    split->loop = (scope){{loop, where, NULL}, .body = loop->control.bodies[0]};
    split->count = table_new(s, (table){.on_host = true}, &turn);
    split->lane_flags = find_lane_flags(s);
    if (!(split->results = scratch(table *, control_results(loop))) || !follow_carries(s)) continue;
    bool suits = (!split->lane_flags || idle_lanes_rest(s)) && fits_device(s);
    return suits ? split : NULL;
  }
  return NULL;
}

// The points are some neighbouring axes of the largest carry, and as many as will do.
split_loop *split_into_points(const nest *where, const node *loop, const map_limits *limits) {
  const program *body = loop->control.bodies[0];
  bool *is_read = scratch(bool, body->outputs.count);
  const node *largest = body->outputs.items[0];
  for (int carry = 1; carry < body->outputs.count; carry++) {
    const node *next = body->outputs.items[carry];
    if (next->prim == PRIM_UPDATE && node_offsets(next) && follow_updates(NULL, NULL, next, NULL) == 1 + carry)
      next = next->args[1];
    if (!never_changes(body, carry) && node_size(next) > node_size(largest)) largest = next;
  }
  const shape *of = &largest->type.shape;
  bool is_small = node_size(largest) <= SMALL_STATE;
  split_loop *found = is_read && is_small ? split_at(where, loop, limits, 1, is_read) : NULL;
  for (int axes = of->ndim; axes > 0; axes--) {
    for (int first = 0; first + axes <= of->ndim && !found && !failed(); first++) {
      int64_t points = 1;
      for (int d = first; d < first + axes; d++) points *= of->dims[d];
      if (points > 0 && of->dims[first] > 1 && of->dims[first + axes - 1] > 1)
        found = split_at(where, loop, limits, points, is_read);
    }
  }
  return found || is_small || failed() ? found : split_at(where, loop, limits, 1, is_read);
}
