// Builds plans: gives every stored value a slot and a step, in the graph's order.
#include "run/plan.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/settings.h"
#include "ir/build.h"
#include "ir/control.h"
#include "ir/map.h"
#include "ir/routine.h"
#include "optimise/affine.h"
#include "optimise/pipeline.h"
#include "run/devices.h"
#include "run/in_place.h"
#include "run/steps.h"
#include "transform/passes.h"
#include "transform/replay.h"

#include <stdlib.h>
#include <string.h>

static const place *take_over(plan *p, step_kind kind, const place *source, const value_type *type) {
  return plan_produce(p, (step){.kind = kind, .inputs = &source, .input_count = 1}, type);
}

static const place *in_order(plan *p, vertex *v) {
  if (v->in_order) return v->in_order;
  if (layout_is_row_major(&v->place->layout, &v->place->shape)) return v->in_order = v->place;
  if (v->lengths) return v->in_order = plan_copy(p, v, v->node->type.device); // only what exists may be read
  return v->in_order = take_over(p, STEP_CLAIM, v->place, &v->node->type);
}

static const place *place_constant(plan *p, const node *n) {
  place *where = plan_new_place(p, &n->type);
  if (!where) return NULL;
  where->layout = n->data.layout;
  where->is_known = n->type.device == DEVICE_CPU && node_is_uniform(n, &where->known);
  p->slots[where->slot] = (slot_record){{buffer_retain(n->data.buffer), 0}, .last_use = NEVER, .is_constant = true};
  return where;
}

// A strided column that is broadcast over a table is read many times, and the CPU reads it quicker from a packed copy.
static bool is_worth_packing(const vertex *v) {
  enum { MUCH_LARGER = 16 };
  const place *source = v->args[0]->place;
  int64_t size = shape_size(&source->shape), least_stride = INT64_MAX;
  if (v->node->prim != PRIM_BROADCAST || v->needs_place || v->lengths || source->device != DEVICE_CPU) return false;
  for (int d = 0; d < source->shape.ndim; d++) {
    int64_t stride = llabs(source->layout.strides[d]);
    if (source->shape.dims[d] > 1 && stride < least_stride) least_stride = stride;
  }
  return size >= MUCH_LARGER && node_size(v->node) >= MUCH_LARGER * size && least_stride > 1 &&
         !is_complex(source->dtype);
}

// A view that kernels can follow by themselves goes without a place, if it would take a copy to give it one.
static bool place_view(plan *p, vertex *v) {
  const node *n = v->node;
  vertex *source = v->args[0];
  if (dtype_size(n->type.dtype) > dtype_size(source->place->dtype)) {
    return (v->place = take_over(p, STEP_ALIGN, in_order(p, source), &n->type));
  }
  const place *viewed = is_worth_packing(v) ? plan_copy(p, source, DEVICE_CPU) : source->place;
  if (!viewed) return false;
  place view = {viewed->slot, n->type.device, n->type.dtype, .shape = n->type.shape};
  view.is_known = source->place->is_known && view.dtype == source->place->dtype;
  view.known = source->place->known;
  if (!view_layout(n, &viewed->layout, &view.layout)) {
    if (!v->needs_place) return true;
    if (!in_order(p, source)) return false;
    view.slot = source->in_order->slot;
    view_layout(n, &source->in_order->layout, &view.layout);
  }
  return (v->place = plan_copy_place(p, &view));
}

// The strided window of a GATHER or an UPDATE, in a row-major array.
static place *place_window(plan *p, const place *whole, const vertex *v) {
  const node *n = v->node, *offsets = node_offsets(n);
  const value_type *type = n->prim == PRIM_GATHER ? &n->type : &n->args[1]->type;
  const place *inputs[] = {whole, v->args[n->count - 1]->place};
  const place *start = offsets ? plan_produce(p, (step){STEP_WINDOW, .inputs = inputs, .input_count = 2}, type) : whole;
  if (!start) return NULL;
  place view = {start->slot, n->type.device, n->type.dtype, type->shape, .layout = n->window.layout};
  view.layout.offset += start->layout.offset;
  return plan_copy_place(p, &view);
}

static double sure_turns(const node *n) {
  scalar count;
  const program *body = n->control.bodies[0];
  bool runs_to_its_count = n->prim == PRIM_LOOP && body->outputs.items[0] == body->inputs.items[1];
  return runs_to_its_count && node_is_uniform(n->args[0], &count) && count.int64 > 0 ? (double)count.int64 : 1;
}

bool control_gathers_from(const node *control, int argument) {
  for (int b = 0; b < control->control.count; b++) {
    const program *body = control->control.bodies[b];
    const node *input = body->inputs.items[argument - control_first_input(control)];
    for (int i = 0; i < body->nodes.count; i++) {
      const node *n = body->nodes.items[i];
      if (n->prim == PRIM_GATHER && n->args[0] == input) return true;
      for (int k = 1; node_has_bodies(n) && k < n->count; k++) {
        if (n->args[k] == input && control_gathers_from(n, k)) return true;
      }
    }
  }
  return false;
}

// Carries are row-major, since what one turn gives the next takes. Captures keep the strides they come with, unless
// every turn would have to put them in order.
static const place *control_input(plan *p, const vertex *v, int argument) {
  const place *where = v->args[argument]->place;
  if (v->node->prim != PRIM_LOOP || layout_is_row_major(&where->layout, &where->shape)) return where;
  bool is_carry = argument <= control_results(v->node);
  return is_carry || control_gathers_from(v->node, argument) ? in_order(p, v->args[argument]) : where;
}

static plan *plan_within(const nest *where, const program *source, const place *inputs, int ordered_from,
                         bool fastmath);

static bool plan_control(plan *p, vertex *v) {
  const node *n = v->node;
  int first = control_first_input(n), results = control_results(n);
  const place **inputs = arena_new(&p->memory, const place *, n->count);
  place *given = scratch(place, n->count);
  v->results = arena_new(&p->memory, const place *, results);
  plan **bodies = arena_new(&p->memory, plan *, n->control.count);
  slot *values = arena_new(&p->memory, slot, 2 * n->count + results);
  if (!inputs || !given || !v->results || !bodies || !values) return false;
  for (int i = 0; i < n->count; i++) {
    inputs[i] = control_input(p, v, i);
    if (!inputs[i]) return false;
    given[i] = *inputs[i];
    given[i].is_known &= n->prim == PRIM_COND || i > results;
  }
  for (int i = 0; i < results; i++) {
    value_type type = control_result_type(n, i);
    v->results[i] = plan_new_place(p, &type);
  }
  step model = {n->prim == PRIM_LOOP ? STEP_LOOP : STEP_COND,
                .inputs = inputs,
                .input_count = n->count,
                .results = v->results,
                .result_count = results,
                .control = {bodies, n->control.count, values, sure_turns(n), n->control.independent,
                            p->fastmath && n->prim == PRIM_LOOP && loop_has_running_sum(n)}};
  step *added = plan_add_step(p, model);
  bool ok = added;
  for (int i = 0; ok && i < n->count && added->device == DEVICE_CPU; i++) added->device = inputs[i]->device;
  for (int b = 0; ok && b < n->control.count; b++) {
    ok = (bodies[b] = plan_within(&(nest){n, .outer = p->where}, n->control.bodies[b], given + first, 0, p->fastmath));
  }
  return ok;
}

static bool plan_print(plan *p, const vertex *v) {
  const place **inputs = arena_new(&p->memory, const place *, v->node->count);
  for (int i = 0; inputs && i < v->node->count; i++) inputs[i] = v->args[i]->place;
  return inputs &&
         plan_add_step(p, (step){STEP_PRINT, .inputs = inputs, .input_count = v->node->count, .tag = v->node->tag});
}

static const place *place_routine(plan *p, const vertex *v) {
  const node *n = v->node;
  const place *inputs[ROUTINE_MOST_OPERANDS];
  for (int i = 0; i < n->count; i++)
    inputs[i] = n->call.routine->takes_strides ? v->args[i]->place : in_order(p, v->args[i]);
  step model = {STEP_ROUTINE, .inputs = inputs, .input_count = n->count, .allocates = true, .call = &n->call};
  return plan_produce(p, model, &n->type);
}

static const place **map_arguments(plan *p, const vertex *v) {
  const node *n = v->node;
  const place **args = arena_new(&p->memory, const place *, n->count);
  for (int i = 0; args && i < n->count; i++)
    args[i] = is_table(n->mapped->inputs.items[i]) ? in_order(p, v->args[i]) : v->args[i]->place;
  return args;
}

// Gives the siblings their places too.
static const place *place_map(plan *p, vertex *v) {
  const node *n = v->node;
  const place **args = map_arguments(p, v), *results[MAP_MOST_OUTPUTS];
  bool *wanted = scratch(bool, n->mapped->outputs.count);
  if (failed()) return NULL;
  int count = 0;
  for (vertex *s = v; s; s = s->sibling) {
    results[count++] = s->place = plan_new_place(p, &s->node->type);
    if (n->output) wanted[s->node->output - 1] = true;
  }
  node lean = *n;
  bool takes_all = !n->output || count == n->mapped->outputs.count;
  lean.mapped = takes_all ? program_retain(n->mapped) : program_keep_outputs(n->mapped, wanted, true);
  fused *f = failed() ? NULL : lower_map(&p->memory, &lean, args, results, p->fastmath);
  program_release(lean.mapped);
  return plan_add_kernel(p, f, count, results, true) ? v->place : NULL;
}

// Each chain is in the order of the outputs.
static void link_siblings(const graph *g) {
  for (int i = 0; i < g->count; i++) g->vertices[i].reached = false;
  for (vertex *v = g->vertices, *end = v + g->count; v < end; v++) {
    const node *n = v->node;
    if (n->prim != PRIM_MAP || !n->output || !vertex_is_live(v) || v->reached || node_size(n) == 0) continue;
    int count = 1;
    for (vertex *other = v + 1, *last = v; other < end && count < MAP_MOST_OUTPUTS; other++) {
      const node *m = other->node;
      if (m->prim != PRIM_MAP || m->mapped != n->mapped || m->output <= last->node->output || other->reached) continue;
      if (!vertex_is_live(other) || memcmp(m->args, n->args, (size_t)n->count * sizeof(node *)) != 0) continue;
      last = last->sibling = other;
      other->reached = true;
      count++;
    }
  }
}

static bool plan_writing_map(plan *p, vertex *v) {
  const node *n = v->node;
  int written = map_tables_written(n);
  const place **args = v->results = map_arguments(p, v);
  if (!args) return false;
  for (int i = 0; i < written && !failed(); i++) args[i] = take_over(p, STEP_CLAIM, args[i], &n->args[i]->type);
  return !failed() && plan_add_kernel(p, lower_map(&p->memory, n, args, NULL, p->fastmath), written, args, false);
}

static const place *place_product(plan *p, const vertex *v) {
  int ndim = v->node->type.shape.ndim;
  vertex **left = v->args[0]->lengths, **right = v->args[1]->lengths;
  const vertex *terms = left && left[ndim - 1] ? left[ndim - 1] : right ? right[ndim - 2] : NULL;
  const place *inputs[MAX_DIMS + 3] = {v->args[0]->place, v->args[1]->place};
  step model = {STEP_MATMUL, .inputs = inputs, .input_count = 2, .allocates = true};
  for (int d = 0; d <= ndim; d++) {
    const vertex *length = d == ndim ? terms : v->lengths ? v->lengths[d] : NULL;
    model.product_lengths[d] = length ? (uint8_t)model.input_count : 0;
    if (length) inputs[model.input_count++] = length->place;
  }
  return plan_produce(p, model, &v->node->type);
}

static const place *write_product(plan *p, const vertex *update) {
  const node *n = update->node;
  const vertex *product = update->args[1]->base;
  const place *target = take_over(p, STEP_CLAIM, update->args[0]->place, &n->type);
  place *window = place_window(p, target, update);
  if (!window) return NULL;
  window->shape = product->node->type.shape;
  int64_t offset = window->layout.offset;
  window->layout = layout_row_major(&window->shape);
  window->layout.offset = offset;
  const place *inputs[] = {product->args[0]->place, product->args[1]->place};
  p->planning = product;
  step model = {STEP_MATMUL, .inputs = inputs, .input_count = 2, .results = (const place *[]){window},
                .result_count = 1};
  return plan_add_step(p, model) ? target : NULL;
}

static const place *place_stored(plan *p, vertex *v) {
  const node *n = v->node;
  if (node_size(n) == 0 || n->prim == PRIM_EMPTY)
    return plan_produce(p, (step){STEP_ALLOCATE, .allocates = true}, &n->type);
  switch (n->prim) {
  case PRIM_CONST: return place_constant(p, n);
  case PRIM_RESULT: return v->args[0]->results[n->position];
  case PRIM_UPDATE:
    if (v->group->model == v) return plan_results(p, vertex_group(v)) ? v->place : NULL; // a stack of columns
    return v->args[1]->base->is_written ? write_product(p, v) : plan_update(p, v);
  case PRIM_MAP: return place_map(p, v);
  case PRIM_ROUTINE: return place_routine(p, v);
  case PRIM_MATMUL: return place_product(p, v);
  case PRIM_CUMULATE: {
    const place *input = in_order(p, v->args[0]);
    step model = {STEP_CUMULATE, .inputs = &input, .input_count = 1, .allocates = true, .combine = {n->op, n->axis}};
    return plan_produce(p, model, &n->type);
  }
  default: return plan_results(p, vertex_group(v)) ? v->place : NULL;
  }
}

// Gives a view its place, and a GATHER what it reads. If that is a result of a kernel which has yet to run, this waits.
static bool place_reader(plan *p, vertex *v) {
  bool is_gather = v->node->prim == PRIM_GATHER && node_size(v->node) > 0;
  if (!is_gather && (v == v->base || v->stored)) return true;
  const vertex *base = v->args[0]->base;
  if (base->stored && !base->place) {
    v->next_waiting = vertex_group(base)->waiting;
    vertex_group(base)->waiting = v;
    return true;
  }
  if (is_gather)
    return in_order(p, v->args[0]) && (!v->is_window || (v->place = place_window(p, v->args[0]->in_order, v)));
  return !v->args[0]->place || place_view(p, v);
}

static bool place_waiting(plan *p, group *g) {
  vertex *in_turn = NULL;
  while (g->waiting) {
    vertex *v = g->waiting;
    g->waiting = v->next_waiting;
    v->next_waiting = in_turn;
    in_turn = v;
  }
  for (; in_turn; in_turn = in_turn->next_waiting) {
    if (!place_reader(p, in_turn)) return false;
  }
  return true;
}

static bool plan_vertex(plan *p, vertex *v) {
  const node *n = v->node;
  if (v->place || v->base->is_written) return true; // an input, a sibling, or the work of a later update
  p->planning = v;
  if (node_has_bodies(n)) return plan_control(p, v);
  if (n->prim == PRIM_MAP && map_tables_written(n)) return plan_writing_map(p, v);
  if (n->prim == PRIM_PRINT) return plan_print(p, v);
  if (!place_reader(p, v)) return false;
  group *g = vertex_group(v);
  if (!v->stored || (g && g->last != v)) return true;
  return (v->place = place_stored(p, v)) && (!g || place_waiting(p, g));
}

static bool note_lifetimes(plan *p) {
  for (int i = 0; i < p->output_count; i++) p->slots[p->outputs[i]->slot].last_use = NEVER;
  for (int i = 0; i < p->slot_count; i++) {
    slot_record *record = &p->slots[i];
    if (record->last_use < 0 || record->last_use == NEVER) continue;
    record->next_dying = p->steps[record->last_use].first_dying;
    p->steps[record->last_use].first_dying = i;
  }
  for (int i = 0; i < p->step_count; i++) {
    if (p->steps[i].kind == STEP_KERNEL && !plan_find_spares(p, &p->steps[i])) return false;
  }
  return true;
}

static plan *finish_plan(plan *p, graph *g, vertex *const *outputs, int ordered_from) {
  for (int i = 0; i < p->output_count; i++) outputs[i]->needs_place = outputs[i]->escapes = true;
  bool ok = graph_fuse(g, &p->memory) && (p->outputs = arena_new(&p->memory, const place *, p->output_count));
  if (ok) link_siblings(g);
  for (int i = 0; ok && i < g->count; i++) ok = !vertex_is_live(&g->vertices[i]) || plan_vertex(p, &g->vertices[i]);
  for (int i = 0; ok && i < p->output_count; i++) {
    p->planning = outputs[i];
    ok = (p->outputs[i] = i >= ordered_from ? in_order(p, outputs[i]) : outputs[i]->place);
  }
  if (ok && note_lifetimes(p)) return p;
  plan_free(p);
  return NULL;
}

plan *plan_graph(arena *memory, graph *g, int count, vertex *const *outputs) {
  plan *p = mem_new(plan, 1);
  if (!p) {
    arena_free(memory);
    return NULL;
  }
  p->memory = *memory;
  p->output_count = count;
  return finish_plan(p, g, outputs, count);
}

static bool collect_program(plan *p, graph *g, const program *source) {
  node_list roots = {0};
  bool ok = true;
  for (int i = 0; ok && i < source->outputs.count; i++) ok = node_list_add(&roots, source->outputs.items[i]);
  for (int i = 0; ok && source->must_run && i < source->nodes.count; i++) {
    if (node_must_run(source->nodes.items[i])) ok = node_list_add(&roots, source->nodes.items[i]);
  }
  ok = ok && graph_collect(g, &p->memory, roots.count, roots.items);
  for (int i = 0; ok && i < roots.count; i++) graph_find(g, roots.items[i])->needs_place = true;
  node_list_free(&roots);
  return ok;
}

static plan *plan_within(const nest *where, const program *source, const place *inputs, int ordered_from,
                         bool fastmath) {
  plan *p = mem_new(plan, 1);
  if (!p) return NULL;
  p->fastmath = fastmath;
  p->where = where;
  p->input_count = source->inputs.count;
  p->output_count = source->outputs.count;
  graph g;
  vertex **outputs = arena_new(&p->memory, vertex *, p->output_count);
  p->inputs = arena_new(&p->memory, const place *, p->input_count);
  p->exchange = arena_new(&p->memory, slot, p->input_count + p->output_count);
  bool ok = outputs && p->inputs && p->exchange && collect_program(p, &g, source);
  for (int i = 0; ok && i < p->input_count; i++) {
    place *input = plan_new_place(p, &source->inputs.items[i]->type);
    vertex *v = graph_find(&g, source->inputs.items[i]);
    ok = (p->inputs[i] = input);
    if (!ok) break;
    memcpy(input->layout.strides, inputs[i].layout.strides, (size_t)input->shape.ndim * sizeof(int64_t));
    input->is_known = inputs[i].is_known;
    input->known = inputs[i].known;
    if (v) v->place = input;
  }
  for (int i = 0; ok && i < p->output_count; i++) outputs[i] = graph_find(&g, source->outputs.items[i]);
  if (ok) return finish_plan(p, &g, outputs, ordered_from);
  plan_free(p);
  return NULL;
}

plan *plan_program(const program *source, const place *inputs, int ordered_from, bool fastmath) {
  return plan_within(&(nest){0}, source, inputs, ordered_from, fastmath);
}

void plan_free(plan *p) {
  if (!p) return;
  for (int i = 0; i < p->slot_count; i++) buffer_release(p->slots[i].value.buffer);
  for (int i = 0; i < p->step_count; i++) {
    step *s = &p->steps[i];
    devices_release(s);
    for (int b = 0; step_has_bodies(s) && b < s->control.count; b++) {
      plan_free(s->control.bodies[b]);
    }
  }
  mem_free(p->steps);
  mem_free(p->slots);
  arena_free(&p->memory);
  mem_free(p);
}
