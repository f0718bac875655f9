// Fetching for the blocked product. Its operands have usually left the core's caches, and a tile reads short runs that
// lie far apart, which the hardware does not foresee. So each tile fetches some of what later ones will need.
#pragma once
#include "cpu/matmul_kernels.h"

// One run for so many terms is about what a core can take from memory.
enum { RUN_BYTES = 256, TERMS_PER_RUN = 8 };

// Evenly spaced runs. An address past an operand's end does no harm, since it is only prefetched.
typedef struct {
  uintptr_t next;
  int64_t step; // 0 if there are none
} runs;

// Some lines of a matrix, which are fetched a column of runs at a time. All is in bytes.
typedef struct wanted_lines {
  uintptr_t column;
  int64_t lines, pitch, length;
  int64_t done; // lines of this column
} wanted_lines;

// What lies in neither rows nor columns is not worth fetching.
static inline wanted_lines lines_of(const void *first, dtype t, int64_t rows, int64_t row_step, int64_t columns,
                                    int64_t column_step) {
  int64_t size = dtype_size(t), lines = column_step == 1 ? rows : row_step == 1 ? columns : 0;
  int64_t pitch = (column_step == 1 ? row_step : column_step) * size;
  int64_t length = (column_step == 1 ? columns : rows) * size;
  if (pitch != length) return (wanted_lines){(uintptr_t)first, lines, pitch, .length = lines ? length : 0};
  return (wanted_lines){(uintptr_t)first, (lines * length + RUN_BYTES - 1) / RUN_BYTES, RUN_BYTES, .length = 1};
}

// The runs for a tile with this many terms, from the first of `count` that has any left.
static inline runs take_runs(wanted_lines *w, int count, int64_t terms) {
  for (; count > 0; count--, w++) {
    if (w->length <= 0) continue;
    runs taken = {w->column + (uintptr_t)(w->done * w->pitch), w->pitch};
    w->done += (terms + TERMS_PER_RUN - 1) / TERMS_PER_RUN;
    if (w->done >= w->lines)
      *w = (wanted_lines){w->column + RUN_BYTES, w->lines, w->pitch, .length = w->length - RUN_BYTES};
    return taken;
  }
  return (runs){0};
}

static inline void fetch_run(runs *r) {
  enum { CACHE_LINE = 64 };
  if (!r->step) return;
#pragma GCC unroll 4
  for (int at = 0; at < RUN_BYTES; at += CACHE_LINE)
    __builtin_prefetch((const void *)(r->next + (uintptr_t)at), 0, 2); // NOLINT(performance-no-int-to-ptr)
  r->next += (uintptr_t)r->step;
}
