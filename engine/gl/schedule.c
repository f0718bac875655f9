// A GPU wants many invocations with little work each, and neighbours on neighbouring memory. A software renderer pays
// for each invocation and each barrier, and wants few with long loops.
#include "gl/schedule.h"

#include "gl/storage.h"

#include <stdlib.h>

// Longer runs would let the error of a compensated sum's own sum show.
enum { MOST_QUADS_EACH = 1024, WARP = 32, SIMD_LANES = 8 };

// The largest operand decides.
bool runs_along_rows(const launch *l) {
  if (l->kept == 0 || l->kept == l->space.ndim) return true;
  int64_t largest = 0;
  bool along = true;
  for (const operand *o = l->operands; o < l->operands + l->kernel->operand_count; o++) {
    int64_t across_step = llabs(o->layout.strides[l->kept - 1]),
            along_step = llabs(o->layout.strides[l->space.ndim - 1]);
    if (!o->buffer || !along_step) continue;
    int64_t size = 1;
    for (int d = 0; d < l->space.ndim; d++) size *= o->layout.strides[d] ? l->space.dims[d] : 1;
    if (size <= largest) continue;
    largest = size;
    along = !across_step || along_step <= across_step;
  }
  return along;
}

int bits_for(int64_t count) {
  int bits = 0;
  while ((int64_t)1 << bits < count) bits++;
  return bits;
}

static int64_t lanes_wanted(const abilities *can, int64_t rows, int64_t quads, int64_t allowed, bool along) {
  int64_t least_each = can->wide ? 4 : 32;
  int64_t lanes = smaller(busy_invocations(can) / rows, quads / least_each);
  if (can->wide && along) lanes = larger(lanes, smaller(quads, WARP));
  return larger(lanes, divide_up(quads, allowed));
}

// A software renderer runs SIMD_LANES invocations to their end before the next, so those should walk memory in order.
static int64_t most_lanes(const abilities *can, int64_t rows, bool along) {
  if (!can->wide) return along ? SIMD_LANES : 1;
  return along ? can->group : can->group >> bits_for(smaller(rows, WARP)); // leaves a warp adjacent rows
}

schedule schedule_for(const abilities *can, kernel_form form, int64_t rows, int64_t quads, int64_t allowed,
                      bool along) {
  allowed = smaller(allowed, MOST_QUADS_EACH);
  along |= form == FORM_MAP;
  int64_t wanted = form == FORM_MAP && can->wide ? quads : lanes_wanted(can, rows, quads, allowed, along);
  int64_t most = most_lanes(can, rows, along);
  if (form == FORM_ROWS) most = larger(most, smaller(can->group, divide_up(quads, allowed)));
  schedule s = {.lane_bits = bits_for(smaller(wanted, most)), .lanes_adjacent = along};
  int64_t lanes = (int64_t)1 << s.lane_bits, parts = form == FORM_ROWS ? 1 : divide_up(wanted, lanes);
  s.part_quads = round_up(divide_up(quads, parts), lanes);
  s.parts = divide_up(quads, s.part_quads);
  return s;
}

int64_t schedule_apply(const schedule *s, const abilities *can, header *h) {
  h->lane_bits = s->lane_bits;
  h->lanes_adjacent = s->lanes_adjacent;
  h->part_quads = (int32_t)s->part_quads;
  h->parts = (int32_t)s->parts;
  return divide_up(h->rows.size * s->parts, can->group >> s->lane_bits);
}
