// How the rows of a launch are shared among invocations and work groups.
#pragma once
#include "gl/interface.h"

typedef struct {
  int lane_bits;
  bool lanes_adjacent;
  int64_t parts, part_quads;
} schedule;

// About how many invocations it takes to keep the device busy.
static inline int64_t busy_invocations(const abilities *can) { return can->wide ? 1 << 18 : 1 << 11; }

// How many bits can number that many things.
int bits_for(int64_t count);

// Whether a launch's memory runs along its rows, rather than across them.
bool runs_along_rows(const launch *l);
// For `rows` rows of `quads` steps, of which one invocation may take `allowed`. FORM_ROWS keeps each row whole.
schedule schedule_for(const abilities *can, kernel_form form, int64_t rows, int64_t quads, int64_t allowed, bool along);
// Fills in the schedule's part of a header whose `rows` is set, and returns the number of work groups.
int64_t schedule_apply(const schedule *s, const abilities *can, header *h);
