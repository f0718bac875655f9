// Adds slots and steps to a plan that is being built, noting each slot's last use so far.
// Whatever fails returns NULL or false with the error set, and a NULL place makes the step that uses it fail.
#pragma once
#include "kernel/lower.h"
#include "run/plan.h"

#include <limits.h>

enum { NEVER = INT_MAX };

place *plan_copy_place(plan *p, const place *model);
// A row-major value in a new slot.
place *plan_new_place(plan *p, const value_type *type);

// The step stays where it is only until the next is added.
step *plan_add_step(plan *p, step model);
// Adds a step with one result, of the given type, and returns that.
const place *plan_produce(plan *p, step model, const value_type *type);

static inline fused *plan_lower(plan *p, const group *g, int count, const kernel_store *stores) {
  return lower_group(&p->memory, g, count, stores, p->fastmath);
}
// Adds a step for each of the kernel's boxes.
bool plan_add_kernel(plan *p, fused *f, int count, const place **targets, bool allocates);
// Adds the kernel that stores all of a group's results, and gives them their places.
bool plan_results(plan *p, const group *g);
// Adds a kernel that stores `value`, which lines up with the group's points, in a new slot.
const place *plan_compute(plan *p, const group *g, vertex *value);
// The same for a value that has a place already.
const place *plan_copy(plan *p, vertex *value, int device);
