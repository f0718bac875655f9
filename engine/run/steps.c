#include "run/steps.h"

#include "base/memory.h"

place *plan_copy_place(plan *p, const place *model) { return arena_copy(&p->memory, model, 1, sizeof *model); }

place *plan_new_place(plan *p, const value_type *type) {
  if (!list_reserve(p->slots, p->slot_capacity, p->slot_count + 1)) return NULL;
  p->slots[p->slot_count] = (slot_record){.last_use = -1};
  return plan_copy_place(
      p, &(place){p->slot_count++, type->device, type->dtype, type->shape, layout_row_major(&type->shape)});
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

bool plan_add_kernel(plan *p, fused *f, const place *target, bool allocates) {
  step model = {STEP_KERNEL, .results = &target, .result_count = 1, .allocates = allocates, .kernel = {f, NO_SLOT}};
  if (!f || !plan_add_step(p, model)) return false;
  for (int i = 0; i < f->kernel.operand_count; i++) {
    note_use(p, f->bindings[i].source);
    note_use(p, f->bindings[i].shift);
  }
  return true;
}

const place *plan_compute(plan *p, const vertex *root, vertex *value) {
  value_type type = value->node->type;
  type.device = root->node->type.device;
  const place *result = plan_new_place(p, &type);
  if (!result) return NULL;
  destination to = {.target = result, .layout = result->layout, .how = REDUCE_LAST};
  return plan_add_kernel(p, lower_kernel(&p->memory, root, value, &to), result, true) ? result : NULL;
}
