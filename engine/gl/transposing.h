// Maps that read an operand across its rows while they write along them. On a GPU, neighbours should touch neighbouring
// memory both times, so a work group first reads a patch of each such operand into shared memory, and turns it there.
#pragma once
#include "gl/interface.h"

// A patch has PATCH_QUADS quads along the last axis, and one invocation for each of its quads.
enum { PATCH_QUADS = 8 };

// The axis that some loads run along, if it pays to turn them in a space of that size; otherwise -1. Marks those loads.
int transposed_axis(const launch *l, const shape *size, const abilities *can, uint64_t *turned);
// Cuts a space, whose rows have at most `quads` quads, into patches. Returns how many there are.
int64_t patches_of(const shape *space, int axis, int64_t quads, const abilities *can, patch_words *words);
