// What running programs asked to print. The engine only keeps the values, in order, for this thread's host to format.
#pragma once
#include "ir/node.h"

bool printout_begin(int64_t tag, int count);
// Keeps a copy of the next value.
bool printout_add(const array *value, int device);

// How many values the oldest complete printout has, or -1 if there is none.
int printout_peek(int64_t *tag);
// Removes the oldest, and gives its values to the caller.
node_list printout_take(void);
