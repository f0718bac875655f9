// Cuts a kernel into the pieces that its C is made of.
//
// A value's phase is how many reductions, one after another, it waits for. Each phase has a section of per-row work and
// a section for the elements. In a section, a value that is the same in every lane is a plain variable, and the rest
// form stretches: loops over a segment of the lane axis, which the compiler turns into vectors. A stretch ends at a
// library call, a table lookup or a K_LOOP, and a value that outlives its stretch gets an array.
#pragma once
#include "cpu/nest.h"

typedef struct {
  bool varies;   // from lane to lane
  bool is_apart; // it works from array to array, between two stretches
  bool escapes;  // it has an array
  bool crosses;  // and that holds a whole row, for a later phase
  int section;   // 2 * phase for per-row work, and one more for elements; CONSTANT_SECTION if it needs only scalars
  int stretch;   // in which it is computed, from 1; 0 if it is not computed in one
  int taken_in;  // for a K_REDUCE, the stretch that adds to its total
  int row_span;  // for a gather of a dense row, how many elements that covers; its first instruction is `row`
  int row;
  int last_use; // the last stretch that reads its array
} value_note;

enum { CONSTANT_SECTION = -1 };

// One thing to write. A K_REDUCE is two: it takes elements in one section, and is finished in the next.
typedef struct {
  int instruction, section, stretch;
  bool takes;
} kernel_item;

typedef struct {
  value_note *notes;
  kernel_item *items; // in the order of their sections
  int item_count, section_count;
} stretches;

// False with the error set.
bool stretches_make(stretches *s, const kernel *k, const loop_nest *n);
void stretches_free(stretches *s);
// Whether a stretch fetches the value afresh, rather than keeping it in an array.
static inline bool is_fetched(const instruction *i) {
  return i->code == K_LOAD || i->code == K_INDEX || i->code == K_SPREAD;
}
// Whether a library function can take the value straight from its operand.
bool lies_in_a_run(const loop_nest *n, const instruction *i);
