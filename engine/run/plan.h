// Making and running plans: see device/plan.h.
#pragma once
#include "device/plan.h"

// Computes some of the vertices of a graph that has no inputs. Takes over `memory`, which holds the graph.
plan *plan_graph(arena *memory, graph *g, int count, vertex *const *outputs);
// Plans a simplified program, which must outlive the plan, for inputs with these strides and known values.
// Its outputs from `ordered_from` on are made row-major.
plan *plan_program(const program *source, const place *inputs, int ordered_from, bool fastmath);
void plan_free(plan *p);

// Whether a body of this loop or branch gathers from one of its arguments.
bool control_gathers_from(const node *control, int argument);

// Takes over the inputs' references, and gives one for each output. `inputs` and `outputs` may be the same array.
// A plan serves one run at a time.
bool plan_run(plan *p, slot *inputs, slot *outputs);
