// The part of planning that writes over old values. Whether a buffer really is free is settled at run time; what is
// settled here is that no kernel reads an element after another of its points has written it.
#pragma once
#include "run/plan.h"

// Plans an UPDATE, and returns the place of its result.
const place *plan_update(plan *p, vertex *v);
// A map that is the last to read a value of the same layout can write over it, which spares the cache a second buffer.
// Call it for a KERNEL step, once every slot's last use is known.
bool plan_find_spares(plan *p, step *s);
