#include "run/steps.h"

#include "base/memory.h"
#include "kernel/group.h"

place *plan_copy_place(plan *p, const place *model) { return arena_copy(&p->memory, model, 1, sizeof *model); }

place *plan_new_place(plan *p, const value_type *type) {
  if (!list_reserve(p->slots, p->slot_capacity, p->slot_count + 1)) return NULL;
  p->slots[p->slot_count] = (slot_record){.last_use = -1};
  return plan_copy_place(
      p, &(place){p->slot_count++, type->device, type->dtype, type->shape, .layout = layout_row_major(&type->shape)});
}

static void note_use(plan *p, const place *where) {
  if (where && !p->slots[where->slot].is_constant) p->slots[where->slot].last_use = p->step_count - 1;
}

static const place **note_places(plan *p, int count, const place *const *places) {
  for (int i = 0; i < count; i++) {
    if (!places[i]) return NULL;
    note_use(p, places[i]);
  }
  return arena_copy(&p->memory, places, (size_t)count, sizeof(const place *));
}

step *plan_add_step(plan *p, step model) {
  if (!list_reserve(p->steps, p->step_capacity, p->step_count + 1)) return NULL;
  step *s = &p->steps[p->step_count++];
  *s = model;
  s->source = p->planning;
  s->first_dying = NO_SLOT;
  s->inputs = note_places(p, model.input_count, model.inputs);
  s->results = note_places(p, model.result_count, model.results);
  if (!s->inputs || !s->results) return NULL;
  if (s->result_count) s->device = s->results[0]->device;
  return s;
}

const place *plan_produce(plan *p, step model, const value_type *type) {
  const place *result = plan_new_place(p, type);
  model.results = &result;
  model.result_count = 1;
  return plan_add_step(p, model) ? result : NULL;
}

bool plan_add_kernel(plan *p, fused *f, int count, const place **targets, bool allocates) {
  if (!f) return false;
  for (; f; f = f->next, allocates = false) {
    step model = {STEP_KERNEL, .results = targets, .result_count = count, .allocates = allocates, .kernel.fused = f};
    if (!plan_add_step(p, model)) return false;
    for (int i = 0; i < f->kernel.operand_count; i++) {
      note_use(p, f->bindings[i].source);
      note_use(p, f->bindings[i].shift);
    }
    for (int i = 0; i < f->length_count; i++) note_use(p, f->lengths[i]);
  }
  return true;
}

static bool store_all(plan *p, const group *g, int count, vertex *const *values, const place **targets) {
  kernel_store stores[MOST_RESULTS];
  for (int i = 0; i < count; i++) {
    value_type type = values[i]->node->type;
    type.device = (int16_t)g->device;
    if (!(targets[i] = plan_new_place(p, &type))) return false;
    stores[i] = (kernel_store){values[i], .target = targets[i], .layout = targets[i]->layout, .how = REDUCE_LAST};
  }
  return plan_add_kernel(p, plan_lower(p, g, count, stores), count, targets, true);
}

bool plan_results(plan *p, const group *g) {
  vertex *values[MOST_RESULTS] = {0};
  const place *targets[MOST_RESULTS];
  int count = 0;
  for (vertex *v = g->results; v; v = v->next_result) values[count++] = v;
  if (!store_all(p, g, count, values, targets)) return false;
  for (int i = 0; i < count; i++) values[i]->place = targets[i];
  const node *n = g->last->base->node;
  bool is_part = count == 1 && n->prim == PRIM_GATHER && window_is_strided(n) && node_size(n) > 1;
  p->steps[p->step_count - 1].kernel.copies = is_part && g->last->stored == STORED_OVERWRITTEN;
  return true;
}

const place *plan_compute(plan *p, const group *g, vertex *value) {
  const place *target;
  return store_all(p, g, 1, &value, &target) ? target : NULL;
}

const place *plan_copy(plan *p, vertex *value, int device) {
  return plan_compute(p, &(group){.device = device, .model = value, .space = value->node->type.shape}, value);
}
