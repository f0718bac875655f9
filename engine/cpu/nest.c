#include "cpu/nest.h"

#include "cpu/simd.h"

#include <stdlib.h>
#include <string.h>

enum {
  SHORT_AXIS = 64,  // up to here, a last axis is worth knowing
  SMALL_STRIDE = 4, // and up to here a stride, which the compiler can then do with shuffles
  VECTOR_BYTES = 64,
  FEWEST_LANES = 8,
  SPLIT_SEGMENT = 256,
  LOOPING_SEGMENT = 32, // points that go round a loop together, until the last is done
  COLUMN_SEGMENT = 2048,
  TRANSPOSED_BYTES = 128, // along the axis where a transposed operand is adjacent
  TRANSPOSED_SEGMENT = 128,
  LIGHT_KERNEL = 10,         // with no more arithmetic than this, a kernel with lookups takes one element at a time
  ARITHMETIC_IN_A_ROOT = 32, // what gets done while the divider takes a root and a quotient
  OWN_CACHE = 1 << 20,
};

// What the choices depend on.
typedef struct {
  int narrowest, widest, arithmetic, inverse_roots;
  bool has_dear, has_library, has_lookup;
} traits;

bool can_be_estimated(const instruction *i) {
  return i->code == K_APPLY && i->op == OP_rsqrt && simd->level >= (i->dtype == VG_FLOAT32 ? 1 : 2);
}

static traits traits_of(const kernel *k) {
  traits t = {.narrowest = sizeof(double), .widest = 1};
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    bool is_computed_bool = i->dtype == VG_BOOL && !instruction_has_operand(i);
    if (i->code == K_SCALAR || i->code == K_LITERAL || i->code >= K_LOOP || is_computed_bool) continue;
    int size = dtype_size(i->dtype);
    t.narrowest = size < t.narrowest ? size : t.narrowest;
    t.widest = size > t.widest ? size : t.widest;
    t.arithmetic += i->code == K_APPLY;
    if (i->code == K_CHECK && is_float(k->code[i->args[0]].dtype)) t.arithmetic += LIGHT_KERNEL; // it converts twice
    t.inverse_roots += can_be_estimated(i);
    t.has_dear |= instruction_is_dear(i);
    t.has_library |= i->code == K_APPLY && library_loop(i->op, operand_dtype(k, i));
    t.has_lookup |= i->code == K_GATHER || i->code == K_CHECK;
  }
  return t;
}

static int64_t power_of_two_above(int64_t x) { return x <= 1 ? 1 : (int64_t)2 << (63 - __builtin_clzll(x - 1)); }

// The axis along which a loaded operand is adjacent, when that is not the last.
static int transposed_axis(const launch *l) {
  int last = l->space.ndim - 1;
  for (const instruction *i = l->kernel->code; i < l->kernel->code + l->kernel->length; i++) {
    if (i->code != K_LOAD || llabs(l->operands[i->slot].layout.strides[last]) <= SMALL_STRIDE) continue;
    for (int d = 0; d < last; d++) {
      if (l->operands[i->slot].layout.strides[d] == 1 && l->space.dims[d] >= FEWEST_LANES) return d;
    }
  }
  return NO_NEST_AXIS;
}

// Points keep their order where a failure or a repeated address would show it.
static void arrange_map(loop_nest *n, const launch *l, const traits *t) {
  const kernel *k = l->kernel;
  const int64_t *dims = l->space.dims;
  int last = n->rank - 1, longest = last;
  for (int d = 0; d < last; d++) longest = dims[d] > dims[longest] ? d : longest;
  n->segment = k->loops ? LOOPING_SEGMENT : n->splits ? SPLIT_SEGMENT : 0;
  if (last < 1 || k->scatters || (t->has_lookup && !k->loops)) return;
  bool wants_vectors = t->has_dear || k->loops || t->arithmetic > LIGHT_KERNEL;
  if (dims[last] < FEWEST_LANES && dims[longest] >= LOOPING_SEGMENT && wants_vectors) {
    n->lane_axis = longest;
    n->block_axis = last;
    n->block = (int)dims[last];
    n->segment = n->segment ? n->segment : SPLIT_SEGMENT;
  } else if (dims[last] >= FEWEST_LANES && !k->loops && (n->block_axis = transposed_axis(l)) != NO_NEST_AXIS) {
    n->block = TRANSPOSED_BYTES / (t->widest < 4 ? 4 : t->widest);
    n->segment = TRANSPOSED_SEGMENT;
  }
}

// Elements that are taken one after another can still be vectors, across the rows.
static void arrange_rows(loop_nest *n, const launch *l, const reduction_order *order) {
  enum { STRIP = 32 };
  bool is_long = launch_row_length(l) > SHORT_AXIS;
  bool across = !order->lanes && n->kept > 0 && l->space.dims[n->kept - 1] >= FEWEST_ADJACENT_ROWS &&
                (order->interleaved || (!is_long && launch_rows(l) >= STRIP / 2));
  bool whole_rows = l->kernel->form == FORM_ROWS;
  if (across) {
    n->lane_axis = n->kept - 1;
    n->segment = !order->interleaved || whole_rows ? STRIP : n->splits ? SPLIT_SEGMENT : COLUMN_SEGMENT;
  } else if (!whole_rows) {
    n->segment = order->lanes ? order->segment : n->splits ? SPLIT_SEGMENT : 0;
  }
}

static int choose_width(const loop_nest *n, const launch *l, const traits *t, bool knows_all) {
  if (n->lanes) return n->lanes;
  // The next kernel of a loop reads a short result at once, and a load that spans two overlapping stores must wait.
  if (knows_all && n->rank == 1 && l->space.dims[0] <= SHORT_AXIS && !t->has_dear && !n->splits) return 0;
  bool accumulates = l->kernel->form != FORM_MAP;
  if (l->in_place || l->kernel->scatters || n->limited || (t->has_lookup && !n->splits)) return 0;
  if (accumulates && (!nest_is_across(n) || n->segment > SHORT_AXIS)) return 0; // no element may be taken twice
  int width = l->kernel->loops || accumulates ? (int)n->segment : 2 * VECTOR_BYTES / t->narrowest;
  if (width > SHORT_AXIS) width = SHORT_AXIS;
  int64_t length = l->space.dims[n->lane_axis];
  if (length < (int64_t)8 * width && width * t->narrowest > VECTOR_BYTES && !l->kernel->loops)
    width /= 2; // overlap less
  while (width > length) width /= 2;
  return width < FEWEST_LANES ? 0 : width;
}

static bool checks_are_narrow(const launch *l) {
  enum { LARGEST = 2000000000 };
  for (const instruction *i = l->kernel->code; i < l->kernel->code + l->kernel->length; i++) {
    if (i->code != K_CHECK || i->dtype != VG_INT32) continue;
    const range_check *c = &l->checks[i->slot];
    if (c->low < -LARGEST || c->high >= LARGEST || c->wrap >= LARGEST) return false;
  }
  return true;
}

// Whether the operand and those that lag it leave no gaps between the lanes. The compiler turns such a group into
// shuffles; told of a small stride with gaps, it would take the last lanes one by one.
static bool fills_its_stride(const launch *l, int slot, int64_t stride) {
  int leader = l->operands[slot].lag ? l->operands[slot].leader : slot;
  int64_t members = 1;
  for (const operand *o = l->operands; o < l->operands + l->kernel->operand_count; o++) {
    members += o->lag && o->leader == leader;
  }
  return members >= llabs(stride);
}

static void note_numbers(loop_nest *n, const launch *l, const reduction_order *order, bool knows_all) {
  for (int d = 0; d < n->rank; d++) {
    bool is_inner = d > 0 && (d == n->rank - 1 || d >= n->kept) && !(order->chunk && d == order->chunk_axis);
    bool is_known = !l->limits[d] && (knows_all || (is_inner && l->space.dims[d] <= SHORT_AXIS));
    n->dims[d] = is_known ? l->space.dims[d] : ANY_NUMBER;
  }
  int64_t *numbers = n->strides;
  for (int slot = 0; slot < l->kernel->operand_count; slot++) {
    const operand *o = &l->operands[slot];
    for (int d = 0; d < n->rank; d++) {
      int64_t stride = o->layout.strides[d];
      bool is_lone = d == n->lane_axis && n->width && !fills_its_stride(l, slot, stride);
      bool is_known = llabs(stride) <= SMALL_STRIDE ? !is_lone : knows_all && !(is_lone && llabs(stride) <= SHORT_AXIS);
      *numbers++ = is_known ? stride : ANY_NUMBER;
    }
    *numbers++ = o->leader;
    *numbers++ = o->lag;
  }
}

// Two overlapping halves of an AVX-512 vector are twice the arithmetic of one vector under a mask.
static bool wants_mask(const loop_nest *n, const launch *l, const traits *t) {
  bool fits = simd->level == 2 && t->narrowest == t->widest && 2 * n->width * t->widest == VECTOR_BYTES &&
              n->dims[n->lane_axis] > n->width && n->dims[n->lane_axis] < (int64_t)2 * n->width;
  for (int slot = 0; slot < l->kernel->operand_count; slot++) {
    int64_t stride = nest_stride(n, slot, n->lane_axis);
    fits &= stride == 0 || stride == 1;
  }
  return fits && l->kernel->form == FORM_MAP && t->has_dear && !t->has_lookup && !l->kernel->loops &&
         n->block_axis == NO_NEST_AXIS;
}

void nest_make(loop_nest *n, const launch *l, const reduction_order *order, bool knows_all) {
  const kernel *k = l->kernel;
  traits t = traits_of(k);
  memset(n, 0, sizeof *n);
  n->bytes = nest_bytes(l);
  n->rank = l->space.ndim;
  n->kept = l->kept;
  n->lane_axis = n->rank - 1;
  n->block_axis = NO_NEST_AXIS;
  n->lanes = order->lanes;
  n->chunked = order->chunk;
  n->fastmath = l->fastmath;
  n->narrow_checks = checks_are_narrow(l);
  bool wants_vectors = t.arithmetic > LIGHT_KERNEL || (n->lanes && !l->limits[n->lane_axis]); // often short
  n->estimates_roots = l->fastmath && t.inverse_roots && t.arithmetic <= ARITHMETIC_IN_A_ROOT * t.inverse_roots &&
                       n->rank > 0 && l->space.dims[n->lane_axis] >= LOOPING_SEGMENT;
  n->splits = !k->scatters && (k->loops || t.has_library || n->estimates_roots || (t.has_lookup && wants_vectors));
  if (n->rank > 0) {
    if (k->form == FORM_MAP) arrange_map(n, l, &t);
    if (k->form != FORM_MAP) arrange_rows(n, l, order);
    n->limited = l->limits[n->lane_axis];
    n->width = choose_width(n, l, &t, knows_all);
    n->is_even = n->lanes && !n->limited && l->space.dims[n->lane_axis] % n->lanes == 0;
  }
  note_numbers(n, l, order, knows_all);
  if (n->rank == 0) return;
  n->masked = wants_mask(n, l, &t);
  bool has_long_runs = k->form == FORM_MAP && n->width && !n->segment && l->space.dims[n->lane_axis] > SHORT_AXIS;
  n->streams = (has_long_runs || n->masked) && shape_size(&l->space) * t.widest > OWN_CACHE;
  if (n->width && (k->loops || nest_is_across(n))) n->segment = n->width;
  n->capacity = n->segment;
  if (n->dims[n->lane_axis] != ANY_NUMBER && n->dims[n->lane_axis] < n->segment) n->capacity = n->dims[n->lane_axis];
  if (k->form == FORM_ROWS) n->capacity = power_of_two_above(launch_row_length(l));
}

int64_t nest_grain(const loop_nest *n, int axis) {
  if (n->dims[axis] != ANY_NUMBER) return n->dims[axis];
  if (axis == n->block_axis) return n->block;
  if (axis != n->lane_axis) return 1;
  return n->segment && n->segment < SHORT_AXIS ? n->segment : nest_is_across(n) ? SPLIT_SEGMENT : SHORT_AXIS;
}

void nest_numbers(int64_t *numbers, const launch *l, const shape *space) {
  const kernel *k = l->kernel;
  for (const operand *o = l->operands; o < l->operands + k->operand_count; o++) {
    for (int d = 0; d < space->ndim; d++) *numbers++ = o->layout.strides[d];
    *numbers++ = o->layout.offset;
  }
  for (int d = 0; d < space->ndim; d++) *numbers++ = space->dims[d];
  for (const range_check *c = l->checks; c < l->checks + k->check_count; c++, numbers += 4) {
    memcpy(numbers, (int64_t[]){c->wrap, c->low, c->high, c->origin}, 4 * sizeof *numbers);
  }
}
