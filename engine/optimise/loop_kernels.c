// Runs a loop on a GPU inside one kernel, if optimise/points.h can take it apart.
//
//   loop count: state, rows -> step(state), update rows[t]        state, rows = map: at each point,
//                                                                   read the state;  loop count;  write the state
//
// The loop may be of any length: a back end that must bound its dispatches does so for every kernel with a loop.
#include "optimise/pipeline.h"

#include "base/settings.h"
#include "base/stack.h"
#include "optimise/points.h"
#include "optimise/rewrite.h"

// A shorter loop does not repay a shader of its own.
enum { FEWEST_TURNS = 8 };

static _Thread_local map_limits_of *find_limits;

typedef struct {
  const split_loop *split;
  int device;
  int spare_operands;
  node **captured; // the loop's arguments
  node **carries;  // the first values of its carries, on the device if they change
  node *count;
  node_list arguments; // of the MAP
} kernel_maker;

// ---- Tables ----

// Computes an invariant outside the loop. `made` remembers it, since a value may be reached in many ways.
static node *before_loop(const kernel_maker *m, const scope *in, node *n) {
  if (!n->owner) return n;
  node_notes *notes = &in->notes[n->index];
  if (notes->made) return notes->made;
  if (n->prim == PRIM_INPUT) {
    int argument = control_first_input(in->nest.control) + input_position(in->body, n);
    return in->outer ? before_loop(m, in->outer, in->nest.control->args[argument]) : m->captured[argument];
  }
  node **args = stack_check() ? scratch(node *, n->count) : NULL;
  for (int k = 0; args && k < n->count; k++) args[k] = before_loop(m, in, n->args[k]);
  return notes->made = args ? node_like(n, args) : NULL;
}

static node *add_argument(kernel_maker *m, node *value, const value_type *type) {
  return node_list_add(&m->arguments, value) ? trace_input(type) : NULL;
}

// What the MAP takes for a table, which has an axis for the points to share.
static node *table_argument(const kernel_maker *m, const table *t) {
  shape flat = {2, {1, t->size}};
  if (t->is_fresh) return ir_empty(&(value_type){.dtype = t->dtype, .device = (int16_t)m->device, .shape = flat});
  if (!t->on_host) return ir_bitcast(t->source ? t->value : m->carries[t->carry], t->dtype, &flat);
  return ir_reshape(t->source ? t->value : m->count, &(shape){1, {1}});
}

static void declare_tables(kernel_maker *m, bool written) {
  for (table *t = m->split->tables; t; t = t->next) {
    if (!t->live || t->written != written) continue;
    value_type type = {.dtype = t->dtype, .is_ref = written, .shape = {!t->on_host, {t->size}}};
    t->position = m->arguments.count;
    t->input = add_argument(m, t->value, &type);
  }
}

// ---- The kernel ----

// Numbers are arguments while there is room, so that a loop with other numbers uses the same shader.
static node *make_constant(kernel_maker *m, const term *t) {
  node *number = ir_scalar(t->dtype, t->value);
  bool is_plain_count = !is_inexact(t->dtype) && (t->value.bits <= 1 || t->value.bits == (uint32_t)MAP_NOWHERE);
  if (!number || is_plain_count || m->spare_operands-- <= 0) return number ? ir_traced_copy(number) : NULL;
  return add_argument(m, ir_reshape(number, &(shape){1, {1}}), &number->type);
}

static node *make_term(kernel_maker *m, const term *t) {
  node *args[3];
  for (int a = 0; a < 3; a++) args[a] = t->args[a] ? t->args[a]->made : NULL;
  value_type type = {.dtype = t->dtype};
  selection element = {.layout.offset = t->first, .offsets = args[t->kind != TERM_READ]};
  switch (t->kind) {
  case TERM_CONSTANT: return make_constant(m, t);
  case TERM_POINT: return node_new(PRIM_LANE, &type, 0, NULL);
  case TERM_APPLY: return ir_apply(t->op, args[0], args[1], args[2]);
  case TERM_CAST: return ir_cast(args[0], t->dtype);
  case TERM_BITCAST: return ir_bitcast(args[0], t->dtype, &type.shape);
  case TERM_CHECK: return ir_check(args[0], t->dtype, t->check);
  case TERM_READ: return t->table->on_host ? t->table->input : ir_gather(t->table->input, &element);
  default:
    return node_with_window(t->kind == TERM_SET ? PRIM_SET : PRIM_ADDUPDATE, &type, t->table->input, args[0], &element);
  }
}

static void make_terms(kernel_maker *m, const term_list *list) {
  for (term *t = list->first; t && !failed(); t = t->next) {
    if (t->live) t->made = make_term(m, t);
  }
}

static void make_loop(kernel_maker *m, const scope *in);

static void make_body(kernel_maker *m, const scope *in) {
  for (int i = 0; i < in->body->nodes.count && !failed(); i++) {
    const node *n = in->body->nodes.items[i];
    make_terms(m, &in->notes[i].terms);
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++)
      (n->prim == PRIM_LOOP ? make_loop : make_body)(m, &in->notes[i].bodies[b]);
  }
}

// An end that the host knows is the closest bound, and keeps the count out of the shader's text.
static node *bound_of(const scope *loop) {
  const term *end = loop->end;
  bool is_on_host = end->kind == TERM_CONSTANT || (end->kind == TERM_READ && end->table->on_host);
  return is_on_host && end->live ? end->made : ir_integer(VG_INT64, loop->most_turns);
}

// Neighbouring points go round together, so one that is done keeps its values.
static void make_loop(kernel_maker *m, const scope *in) {
  loop_builder loop;
  if (!loop_begin(&loop)) return;
  for (const variable *v = in->variables; v; v = v->following)
    v->current->made = loop_carry(&loop, v->initial->made, NULL);
  make_body(m, in);
  make_terms(m, &in->closing);
  for (const variable *v = in->variables; v && !failed(); v = v->following)
    loop_next(&loop, ir_apply(OP_where, in->active->made, v->next->made, v->current->made));
  node **last = loop_end(&loop, bound_of(in));
  for (const variable *v = in->variables; last && v; v = v->following) v->final->made = *last++;
}

static node *make_map(kernel_maker *m) {
  const split_loop *split = m->split;
  for (table *t = split->tables; t; t = t->next) {
    if (t->live) t->value = table_argument(m, t);
  }
  if (failed() || !trace_begin(TRACE_FUNCTION)) return NULL;
  declare_tables(m, true);
  declare_tables(m, false);
  make_terms(m, &split->before);
  make_loop(m, &split->loop);
  make_terms(m, &split->after);
  program *body = trace_end(0, NULL);
  value_type type = {.dtype = VG_BOOL, .device = (int16_t)m->device, .shape = {1, {split->points}}};
  node model = {.prim = PRIM_MAP, .count = m->arguments.count, .type = type, .mapped = body};
  node *map = body ? node_like(&model, m->arguments.items) : NULL;
  program_release(body);
  node_list_free(&m->arguments);
  return map;
}

// ---- The loop's results ----

static node *written_carry(const kernel_maker *m, node *map, int carry) {
  const table *t = m->split->results[carry];
  value_type type = {.dtype = t->dtype, .device = (int16_t)m->device, .shape = {2, {1, t->size}}};
  node *result = node_new(PRIM_RESULT, &type, 1, &map);
  if (result) result->position = t->position;
  return ir_bitcast(result, m->carries[carry]->type.dtype, &m->carries[carry]->type.shape);
}

static node *last_carry(const kernel_maker *m, node *map, int carry) {
  if (m->split->results[carry]) return written_carry(m, map, carry);
  if (carry > 0 || !m->split->lane_flags) return m->carries[carry];
  node *any = ir_reshape(ir_reduce(written_carry(m, map, m->split->lane_flags), ~0U, REDUCE_MAX), &(shape){0});
  return ir_binary(OP_logical_and, m->carries[0], any);
}

static bool changes(const split_loop *split, int carry) {
  return split->results[carry] || (!carry && split->lane_flags);
}

// Lanes that stop by their own flags do not look at the loop's, so a false one must leave them no turns.
static node *count_on_host(const kernel_maker *m) {
  node *count = ir_move(m->captured[0], DEVICE_CPU);
  if (!m->split->lane_flags) return count;
  return ir_apply(OP_where, ir_move(m->captured[1], DEVICE_CPU), count, ir_integer(VG_INT64, 0));
}

static node **loop_as_map(kernel_maker *m, int carries) {
  m->count = count_on_host(m);
  for (table *t = m->split->tables; t; t = t->next) {
    if (t->live && t->source) t->value = before_loop(m, t->home, t->source);
  }
  node **last = scratch(node *, carries);
  m->carries = scratch(node *, carries);
  for (int i = 0; i < carries && !failed(); i++)
    m->carries[i] = changes(m->split, i) ? ir_move(m->captured[1 + i], m->device) : m->captured[1 + i];
  node *map = failed() ? NULL : make_map(m);
  for (int i = 0; map && i < carries; i++) last[i] = last_carry(m, map, i);
  return map && !failed() ? last : NULL;
}

// What was on the host goes back to it, as a copy, so that it has memory there.
static node *as_result(node *last, const value_type *type) {
  if (!last || last->type.device == type->device) return last;
  last = ir_move(last, type->device);
  if (is_complex(type->dtype)) return ir_copy(last);
  return node_new(PRIM_CAST, type, 1, &last);
}

// The one GPU that a program works on: DEVICE_CPU if there is none, and -1 if there are several.
static int gpu_of(const program *p, int device) {
  for (int i = 0; i < p->nodes.count && device >= 0; i++) {
    const node *n = p->nodes.items[i];
    if (n->type.device != DEVICE_CPU) device = device == DEVICE_CPU || device == n->type.device ? n->type.device : -1;
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) device = gpu_of(n->control.bodies[b], device);
  }
  return device;
}

static bool is_on_one_gpu(const node *loop) { return gpu_of(loop->control.bodies[0], DEVICE_CPU) > DEVICE_CPU; }

static bool fuse_loop(rewriter *r, node *n) {
  if (n->prim != PRIM_LOOP || !is_on_one_gpu(n)) return false;
  if (!n->control.bodies[0]->levels && interval_of(&r->nest, n->args[0]).high < FEWEST_TURNS) return false;
  kernel_maker m = {.device = gpu_of(n->control.bodies[0], DEVICE_CPU)};
  map_limits limits;
  if (!find_limits(m.device, &limits) || !(m.split = split_into_points(&r->nest, n, &limits))) return false;
  bool writes = false;
  for (int i = 0; i < control_results(n); i++) writes |= m.split->results[i] != NULL;
  if (!writes) return false;
  m.spare_operands = limits.operands - m.split->operands;
  node **last = (m.captured = replayed_args(&r->replay, n)) ? loop_as_map(&m, control_results(n)) : NULL;
  if (last && m.split->must_report)
    ir_check(ir_move(last[0], DEVICE_CPU), VG_INT32, &(range_check){.high = 1, .purpose = CHECK_PARAMETER});
  for (int i = 0; last && i < control_results(n); i++) {
    value_type type = control_result_type(n, i);
    last[i] = as_result(last[i], &type);
  }
  r->replay.results[n->index] = last;
  return true;
}

program *program_fuse_loops(program *p, map_limits_of *limits_of) {
  if (!p || !has_room_to_nest(p)) return p;
  find_limits = limits_of;
  int held = scope_begin();
  program *fused = rewrite_if_any_loop(p, is_on_one_gpu, fuse_loop);
  // The copy of a loop on the CPU has lost its mark.
  program *marked = fused && fused != p ? mark_independent_loops(fused) : fused;
  if (fused != p) program_release(fused);
  scope_end(held);
  program_release(p);
  return marked;
}
