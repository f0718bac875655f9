#include "cpu/order.h"

#include "cpu/combine.h"

#include <stdlib.h>

enum {
  BARE_SEGMENT = KERNEL_LONGEST_ROW,
  USUAL_SEGMENT = 2048,
  DEAR_SEGMENT = 512, // generated code keeps a segment of each long formula's operands in the nearest cache
  POINTS_OF_A_CHUNK = 32 << 10,
  POINTS_OF_A_DEAR_CHUNK = 4 << 10, // enough work for a thread, from this cost on
  COST_OF_A_LONG_FORMULA = 24,
  MOST_CHUNKS = 128,     // over all the rows
  ROWS_OF_A_BAND = 4096, // that advance together, when they are interleaved
};

static int64_t clamp(int64_t x, int64_t high) { return x < 1 ? 1 : x > high ? high : x; }

bool is_bare_fold(const kernel *k) {
  int elements = 0;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (!i->per_row && i->code != K_SCALAR) elements += i->code == K_LOAD ? 1 : 2;
  }
  return k->form == FORM_FOLD && elements == 1 && k->reduction_count == 1;
}

static bool rows_interleave(const launch *l) {
  if (l->kept == 0) return false;
  int votes = 0;
  for (const instruction *i = l->kernel->code; i < l->kernel->code + l->kernel->length; i++) {
    if (i->code != K_LOAD && i->code != K_STORE) continue;
    const int64_t *strides = l->operands[i->slot].layout.strides;
    int64_t down = llabs(strides[l->kept - 1]), along = llabs(strides[l->space.ndim - 1]);
    if (down && along) votes += down < along ? 1 : -1;
  }
  return votes > 0;
}

// Whether interleaved rows advance together, as the lanes of vectors.
static bool goes_across(const reduction_order *order, const launch *l) {
  return order->interleaved && launch_rows(l) >= FEWEST_ROWS_ACROSS &&
         l->space.dims[l->kept - 1] >= FEWEST_ADJACENT_ROWS;
}

static int64_t count_chunks(const launch *l, bool across) {
  // With fewer positions in a chunk, merging the totals would rival making them. It pays to stay well clear of that
  // once there are a few chunks.
  enum { FEWEST_POSITIONS = 32, AMPLE_POSITIONS = 128, FEW_CHUNKS = 8, FEW_ROWS = 8 };
  int64_t rows = launch_rows(l), length = launch_row_length(l);
  int64_t bands = across ? (rows - 1) / ROWS_OF_A_BAND + 1 : rows < FEW_ROWS ? 1 : rows;
  if (bands > MOST_CHUNKS / 2) return 1;
  int64_t most = clamp(length / FEWEST_POSITIONS, FEW_CHUNKS);
  most = clamp(length / AMPLE_POSITIONS > most ? length / AMPLE_POSITIONS : most, MOST_CHUNKS / bands);
  int64_t points = l->kernel->cost < COST_OF_A_LONG_FORMULA ? POINTS_OF_A_CHUNK : POINTS_OF_A_DEAR_CHUNK;
  return clamp(rows * length / bands / points, most);
}

static void cut_into_chunks(reduction_order *order, const launch *l, bool finds_position) {
  int64_t count = count_chunks(l, goes_across(order, l));
  if (count == 1) return;
  int last = l->space.ndim - 1, axis = l->kept;
  for (int d = l->kept + 1; d <= last && !finds_position; d++) {
    if (l->space.dims[axis] < count && l->space.dims[d] > l->space.dims[axis]) axis = d;
  }
  int64_t chunk = axis == last && order->lanes ? order->segment : 1;
  while (2 * chunk * count <= l->space.dims[axis]) chunk *= 2;
  order->chunk_axis = axis;
  order->chunk = 2 * chunk <= l->space.dims[axis] ? chunk : 0;
}

reduction_order order_for(const launch *l) {
  const kernel *k = l->kernel;
  reduction_order order = {.segment = k->form == FORM_ROWS || is_bare_fold(k) ? BARE_SEGMENT : USUAL_SEGMENT};
  if (k->form == FORM_MAP) return order;
  bool in_turn = false, finds_position = false;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (instruction_is_dear(i) && !i->per_row && k->form == FORM_FOLD) order.segment = DEAR_SEGMENT;
    if (i->code != K_REDUCE) continue;
    order.lanes = LANES_FOR(operand_dtype(k, i) == VG_FLOAT64);
    in_turn |= i->op == REDUCE_PROD && is_float(i->dtype); // a lane that overflowed would turn an earlier 0 into NaN
    finds_position |= reducer_finds_position(i->op);
  }
  order.interleaved = rows_interleave(l);
  if (in_turn || goes_across(&order, l) || l->space.dims[l->space.ndim - 1] < order.lanes) order.lanes = 0;
  if (!in_turn && k->form == FORM_FOLD && k->reduction_count) cut_into_chunks(&order, l, finds_position);
  return order;
}
