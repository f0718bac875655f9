// Chooses the operands that go through shared memory.
#include "gl/transposing.h"

#include "gl/glsl.h"
#include "gl/tiling.h"

#include <stdlib.h>

enum {
  NEAR = 2,           // a step between neighbours, as those of a complex number's parts are
  SHORTEST_SIDE = 16, // below which most of a patch would be empty, and a few streams are as good as one
};

// Each word of an element takes 4620 bytes. Every driver has 32 KiB, or 16 KiB on GLES.
static int most_words(const abilities *can) { return can->es ? 3 : 6; }

static bool runs_along(const layout *l, int axis) { return l->strides[axis] && llabs(l->strides[axis]) <= NEAR; }

static bool stores_along(const launch *l, int axis) {
  for (const instruction *i = l->kernel->code; i < l->kernel->code + l->kernel->length; i++) {
    if (i->code == K_STORE && !runs_along(&l->operands[i->slot].layout, axis)) return false;
  }
  return true;
}

int transposed_axis(const launch *l, const shape *size, const abilities *can, uint64_t *turned) {
  int last = size->ndim - 1, axis = -1, words = 0;
  if (!can->wide || l->kernel->form != FORM_MAP || last < 1) return -1;
  if (size->dims[last] < SHORTEST_SIDE || !stores_along(l, last)) return -1;
  for (const instruction *i = l->kernel->code; i < l->kernel->code + l->kernel->length; i++) {
    const layout *moves = i->code == K_LOAD ? &l->operands[i->slot].layout : NULL;
    if (!moves || llabs(moves->strides[last]) < SHORTEST_SIDE) continue;
    for (int d = 0; d < last && axis < 0; d++) {
      if (runs_along(moves, d) && size->dims[d] >= SHORTEST_SIDE) axis = d;
    }
    if (axis < 0 || !runs_along(moves, axis) || words + dtype_words(i->dtype) > most_words(can)) continue;
    words += dtype_words(i->dtype);
    slots_add(turned, i->slot);
  }
  return axis;
}

int64_t patches_of(const shape *space, int axis, int64_t quads, const abilities *can, patch_words *words) {
  int64_t height = space->dims[axis], rows = points_between(space, 0, space->ndim - 1);
  words->along = divider_for(divide_up(quads, PATCH_QUADS));
  words->across = divider_for(divide_up(height, can->group / PATCH_QUADS));
  words->between = divider_for(points_between(space, axis + 1, space->ndim - 1));
  words->height = (int32_t)height;
  return rows / height * words->along.size * words->across.size;
}
