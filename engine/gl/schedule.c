// A GPU wants many invocations with little work each, and neighbours on neighbouring memory. A software renderer pays
// for each invocation and each barrier, and wants few with long loops.
#include "gl/schedule.h"

#include "gl/storage.h"

#include <stdlib.h>

// Longer runs would let the error of a compensated sum's own sum show.
enum { MOST_QUADS_EACH = 1024, WARP = 32 };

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

static int bits_for(int64_t count) {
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

schedule schedule_for(const abilities *can, kernel_form form, int64_t rows, int64_t quads, int64_t allowed,
                      bool along) {
  allowed = smaller(allowed, MOST_QUADS_EACH);
  schedule s = {.lane_bits = bits_for(can->group), .lanes_adjacent = along};
  if (form == FORM_MAP) {
    int64_t each = can->wide ? 1 : smaller(smaller(allowed, 16), divide_up(quads, busy_invocations(can)));
    s.part_quads = each * can->group;
    s.parts = divide_up(quads, s.part_quads);
    return s;
  }
  int64_t wanted = lanes_wanted(can, rows, quads, allowed, along);
  int room_bits = s.lane_bits - (along ? 0 : bits_for(smaller(rows, WARP))); // leaves a warp adjacent rows
  if (form == FORM_ROWS) room_bits = (int)larger(room_bits, smaller(s.lane_bits, bits_for(divide_up(quads, allowed))));
  s.lane_bits = (int)smaller(bits_for(wanted), larger(room_bits, 0));
  int64_t lanes = (int64_t)1 << s.lane_bits, parts = form == FORM_ROWS ? 1 : divide_up(wanted, lanes);
  s.part_quads = round_up(divide_up(quads, parts), lanes);
  s.parts = divide_up(quads, s.part_quads);
  return s;
}

int64_t schedule_apply(const schedule *s, const abilities *can, header *h) {
  h->lane_bits = s->lane_bits;
  h->lanes_adjacent = s->lanes_adjacent;
  h->part_quads = (int32_t)s->part_quads;
  h->parts = divider_for(s->parts);
  return divide_up(h->rows, can->group >> s->lane_bits) * s->parts;
}
