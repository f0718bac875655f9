// A loop that only ever touches single elements, as one C function: its scalars live in variables and its updates
// are stores. Loops and branches inside it are part of the same function.
#pragma once
#include "base/text.h"
#include "run/plan.h"

typedef struct scalar_loop scalar_loop;

// Writes the source for a LOOP step, and leaves in the step what running it needs. False if the loop is not scalar.
bool scalar_loop_write(text *source, step *loop);
// Runs the turns from `first` on. `values` holds the count, the carries and the captures, and the carries are updated.
bool scalar_loop_run(const step *loop, slot *values, int64_t first, int64_t count);
void scalar_loop_free(scalar_loop *loop);
