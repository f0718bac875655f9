// What running programs asked to print. The engine only keeps the values, in order, for this thread's host to format.
#pragma once
#include "ir/node.h"

bool printout_begin(int64_t tag, int count);
// Keeps a copy of the next value.
bool printout_add(const array *value, int device);

// Takes the oldest complete printout: its values are appended to `values`. False when there is none.
bool printout_next(int64_t *tag, node_list *values);
