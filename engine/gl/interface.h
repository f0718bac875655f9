// Where a fused kernel's shader finds each operand: the agreement between the emitter and the launcher.
#pragma once
#include "gl/program.h"

// Divides numbers below 2^31 by `size` with a multiplication and a shift.
typedef struct {
  int32_t size, multiplier, shift;
} divider;
divider divider_for(int64_t size);

// The first uniform words of every kernel; shaders/kernel.glsl names them.
typedef struct {
  divider rows;
  int32_t row_length;
  int32_t lane_bits, lanes_adjacent;
  int32_t part_quads, parts;
  int32_t partial_pitch;          // totals kept for each row
  int32_t partial_out;            // where the first part's goes, or -1 to finish the row
  int32_t merge_first, merge_end; // which to merge in
  int32_t first_check;
} header;

// What follows the header under WALK_RESUMING. Places in the buffer of paused points count words.
typedef struct {
  int32_t fuel;     // the work that a point may do in its loops
  int32_t resumed;  // how many points are taken from their records; 0 to start them all
  int32_t from, to; // where the records are read and written
  int32_t pitch;    // from one word of a record to the next
} round_words;

// And under WALK_PATCHES, where a group's number counts through the first three, and then the axes before them all.
typedef struct {
  divider along;   // patches along the last axis
  divider across;  // patches along the axis that the turned operands run along
  divider between; // the points of the axes between those two
  int32_t height;  // the size of that second axis
} patch_words;

enum { HEADER_WORDS = sizeof(header) / 4, DIVIDER_WORDS = sizeof(divider) / 4, CHECK_WORDS = 8, NO_BINDING = -1 };

// An operand's words are a 64-bit offset or value, and then, unless it is flat or a scalar, a stride for each kept
// axis and each row axis. Axes go from the innermost outwards, here and among the dividers.
typedef struct {
  const instruction *instruction;
  int word, binding;
  int owner; // the slot of the first operand on the same table, whose binding it shares; most often its own
} port;

typedef struct {
  port ports[KERNEL_MAX_OPERANDS];
  int walk_words;
  int kept_dividers, row_dividers; // the outermost axis of each group needs none
  int position_word;               // the words of an operand that counts along the row, for ARG reducers
  int check_words;                 // the bounds of each check, in the order of the code
  int word_count;
  // Operands that get no binding of their own are copied into one buffer, the pack.
  // Partials are a fold's unfinished totals, or the points that have paused in a loop.
  int partials_binding, checks_binding, pack_binding, binding_count;
} interface;

// Bindings do not depend on the variant.
void interface_plan(interface *io, const kernel *k, const variant *v, const abilities *can);
// Whether it sees all of its buffer, at offsets that the shader computes.
static inline bool port_is_table(const port *p) {
  return p->instruction->code == K_GATHER || p->instruction->code == K_SCATTER;
}
static inline bool port_is_owner(const port *p) { return p->owner == p->instruction->slot; }
// What the loops of one kernel may ask of a device.
map_limits interface_map_limits(const abilities *can);
static inline bool port_is_packed(const interface *io, const port *p) {
  return p->binding != NO_BINDING && p->binding == io->pack_binding;
}
