// Adds slots and steps to a plan that is being built, noting each slot's last use so far.
// Whatever fails returns NULL or false with the error set, and a NULL place makes the step that uses it fail.
#pragma once
#include "run/plan.h"

#include <limits.h>

enum { NEVER = INT_MAX, NO_SLOT = -1 };

place *plan_copy_place(plan *p, const place *model);
// A row-major value in a new slot.
place *plan_new_place(plan *p, const value_type *type);

// The step stays where it is only until the next is added.
step *plan_add_step(plan *p, step model);
// Adds a step with one result, of the given type, and returns that.
const place *plan_produce(plan *p, step model, const value_type *type);
bool plan_add_kernel(plan *p, fused *f, const place *target, bool allocates);
// Adds a kernel that stores `value` in a new slot. `root` is as for lower_kernel.
const place *plan_compute(plan *p, const vertex *root, vertex *value);
