// The frame of a fused kernel, around the code from engine/gl/emit.c. common.glsl describes the sections.
//
// Points are numbered in row-major order and taken four at a time, in "quads" that start at multiples of 4, so that
// contiguous data is read as vectors whatever a row's length. A row is cut into parts, and a part's quads are dealt
// to its lanes. A work group holds as many parts as it has room for, of adjacent rows. A map is one long row.
// The sections "patches" and "points" are the other ways of `kernel_walk`, in engine/gl/program.h.

//: frame
// The uniforms that every kernel has: `header` in engine/gl/interface.h.
#define ROW_LENGTH WORD(3) // after the divider for the number of rows
#define LANE_BITS WORD(4)
#define LANES_ADJACENT (ONE_ROW || WORD(5) != 0)
#define PART_QUADS WORD(6)
#define PARTS WORD(7)
#define PARTIAL_PITCH WORD(8)
#define PARTIAL_OUT WORD(9)
#define MERGE_FIRST WORD(10)
#define MERGE_END WORD(11)
#define FIRST_CHECK WORD(12)
#define UNSEEN_ZERO uint(PARTIAL_PITCH) // in a map

// Returns rest % size and leaves rest / size, by the multiplier and shift that the host worked out for that size.
int peel(inout int rest, int size, int multiplier, int shift) {
  uint high, low;
  umulExtended(uint(rest), uint(multiplier), high, low);
  int before = rest;
  rest = int((high + uint(rest)) >> shift);
  return before - rest * size;
}
#define PEEL(rest, word) peel(rest, WORD(word), WORD(word + 1), WORD(word + 2))

//: places
#define INSIDE inside[c]
int row, row_start;

// The places along the row of a quad's points, and which of them are in it.
ivec4 places_of(int quad) { return ivec4(0, 1, 2, 3) + (4 * quad - row_start); }
bvec4 within_row(ivec4 places) { return lessThan(uvec4(places), uvec4(ROW_LENGTH)); }

//: parts
int part, lane, lanes, lane_pitch, first_quad, end_quad;
bool live; // invocations beyond the last part only keep the others company at barriers

// Adjacent invocations share a part when rows are contiguous, and take adjacent rows when columns are.
void take_place() {
  int parts_each = GROUP >> LANE_BITS;
  lanes = 1 << LANE_BITS;
  lane = LANES_ADJACENT ? LOCAL_ID & (lanes - 1) : int(uint(LOCAL_ID << LANE_BITS) / uint(GROUP));
  lane_pitch = LANES_ADJACENT ? 1 : parts_each;
  part = GROUP_ID * parts_each + (LANES_ADJACENT ? LOCAL_ID >> LANE_BITS : LOCAL_ID & (parts_each - 1));
  row = ONE_ROW ? 0 : PEEL(part, 0);
  live = part < PARTS;
  row_start = row * ROW_LENGTH;
  int start = (row_start >> 2) + part * PART_QUADS;
  first_quad = start + lane;
  end_quad = live ? min(start + PART_QUADS, (row_start + ROW_LENGTH + 3) >> 2) : first_quad;
}

//: streaming
#define EACH_QUAD for (int quad = first_quad; quad < end_quad; quad += lanes)

//: holding
// The current quad's values are always the first of each slot, and a whole loop brings them round again. So every index
// is a constant, and they stay in registers whether or not the compiler unrolls that loop.
uvec4 held[SLOTS * HELD_QUADS];
void rotate_held() {
  for (int slot = 0; slot < SLOTS * HELD_QUADS; slot += HELD_QUADS) {
    uvec4 first = held[slot];
    for (int i = 1; i < HELD_QUADS; i++) held[slot + i - 1] = held[slot + i];
    held[slot + HELD_QUADS - 1] = first;
  }
}
#define EACH_QUAD \
  for (int turn = 0, quad = first_quad; turn < HELD_QUADS; turn++, quad += lanes, rotate_held()) if (quad < end_quad)
#define HELD(slot) held[(slot) * HELD_QUADS][c]
#define HELD_1(slot) uvec2(HELD(slot), 0u)
#define HELD_2(slot) uvec2(HELD(slot), HELD((slot) + 1))
#define HOLD_1(slot, bits) HELD(slot) = (bits).x
#define HOLD_2(slot, bits) HELD(slot) = (bits).x, HELD((slot) + 1) = (bits).y

//: patches
// A map's rows are here its last axis, and the words are `patch_words`. Adjacent invocations fill a column of the patch,
// and then compute along one of its rows. As a row may start anywhere in a quad, its quads may reach 3 places further
// back. A column is padded by a word, so that the words of a row lie in different banks.
#define PATCH_ROWS (GROUP / PATCH_QUADS)
#define PATCH_COLUMNS (4 * PATCH_QUADS + 3)
shared uint turned[PATCH_WORDS * PATCH_COLUMNS * (PATCH_ROWS + 1)];
#define TURNED(word, column, across) turned[((word) * PATCH_COLUMNS + (column)) * (PATCH_ROWS + 1) + (across)]

#define ACROSS_TO_COMPUTE int(gl_LocalInvocationID.x / uint(PATCH_QUADS))
int first_row, rows_left, first_place, quad;
int row_across(int across) { return first_row + min(across, rows_left - 1) * WORD(WALK_WORDS + 6); }

void take_place() {
  int outer = GROUP_ID;
  int first_quad = PEEL(outer, WALK_WORDS) * PATCH_QUADS;
  int across = PEEL(outer, WALK_WORDS + 3) * PATCH_ROWS;
  int between = PEEL(outer, WALK_WORDS + 6);
  first_row = (outer * WORD(WALK_WORDS + 9) + across) * WORD(WALK_WORDS + 6) + between;
  rows_left = WORD(WALK_WORDS + 9) - across;
  first_place = 4 * first_quad - 3;
  row = row_across(ACROSS_TO_COMPUTE);
  row_start = row * ROW_LENGTH;
  quad = (row_start >> 2) + first_quad + (LOCAL_ID & (PATCH_QUADS - 1));
}

// Past an edge, an invocation fills in the element at the edge.
#define ACROSS_TO_FILL (LOCAL_ID & (PATCH_ROWS - 1))
#define COLUMN_TO_FILL (int(gl_LocalInvocationID.x / uint(PATCH_ROWS)) + (turn < 4 ? 3 + turn * PATCH_QUADS : 0))
#define EACH_COLUMN_TO_FILL \
  for (int turn = 0; turn < 5; turn++) if (turn < 4 || (COLUMN_TO_FILL < 3 && (ROW_LENGTH & 3) != 0))
#define ROW_TO_FILL row_across(ACROSS_TO_FILL)
#define PLACE_TO_FILL clamp(first_place + COLUMN_TO_FILL, 0, ROW_LENGTH - 1)
#define FILL_1(word, bits) TURNED(word, COLUMN_TO_FILL, ACROSS_TO_FILL) = (bits).x
#define FILL_2(word, bits) FILL_1(word, bits), FILL_1((word) + 1, (bits).yx)

#define EACH_QUAD if (ACROSS_TO_COMPUTE < rows_left && 4 * quad < row_start + ROW_LENGTH)
#define TURNED_1(word, place) uvec2(TURNED(word, (place) - first_place, ACROSS_TO_COMPUTE), 0u)
#define TURNED_2(word, place) uvec2(TURNED_1(word, place).x, TURNED_1((word) + 1, place).x)

//: rows
// Merges the totals of a part's lanes in a tree, and gives each lane the result.
shared uvec4 totals[GROUP];
#define ACROSS_LANES(total, merge) \
  for (int gap = lanes >> 1; gap > 0; gap >>= 1) { \
    totals[LOCAL_ID] = total; \
    SYNC(); \
    uvec4 other = totals[LOCAL_ID ^ gap * lane_pitch]; \
    SYNC(); \
    total = merge((lane & gap) == 0 ? total : other, (lane & gap) == 0 ? other : total); \
  }

//: fold
// A long row takes two dispatches of one program: the first leaves totals for each part, and the second merges them.
layout(std430, binding = PARTIALS_BINDING) buffer partials_block { uvec4 partials[]; };
#define MERGE_PARTIALS(total, which, merge) \
  for (int i = MERGE_FIRST + lane; live && i < MERGE_END; i += lanes) { \
    total = merge(total, partials[(row * PARTIAL_PITCH + i) * REDUCTIONS + which]); \
  }
#define SAVE_PARTIAL(total, which) \
  if (live && lane == 0 && PARTIAL_OUT >= 0) \
    partials[(row * PARTIAL_PITCH + PARTIAL_OUT + part) * REDUCTIONS + which] = total

//: check
// The table that engine/gl/checks.c reads: for each slot, 1 + the dtype of a value that failed, then its bits.
layout(std430, binding = CHECKS_BINDING) buffer checks_block { uint checks[]; };
int failed_slot = -1;
uvec3 failure = uvec3(0u);

// x as range_check in engine/ir/op.h has it. `culprit` is what the table gets if it fails.
uvec2 check(uvec2 x, bool whole, uvec2 wrap, uvec2 low, uvec2 high, uvec2 origin, bool counts, int slot,
            uvec3 culprit) {
  uvec2 v = int(x.y) < 0 ? pair_add(x, wrap) : x;
  bool good = whole && !pair_less(v, low, true) && !pair_less(high, v, true);
  if (!good && counts && failed_slot < 0) {
    failed_slot = FIRST_CHECK + slot;
    failure = culprit;
  }
  return pair_add(good ? v : low, pair_negate(origin));
}
#define BOUNDS(word) WORD_PAIR(word), WORD_PAIR(word + 2), WORD_PAIR(word + 4), WORD_PAIR(word + 6)

void report_failure() {
  if (failed_slot < 0) return;
  if (atomicCompSwap(checks[3 * failed_slot], 0u, failure.x) != 0u) return;
  checks[3 * failed_slot + 1] = failure.y;
  checks[3 * failed_slot + 2] = failure.z;
}

//: points
// A kernel with loops gives each invocation one point.
#define INSIDE true
#define OWN_NUMBER (GROUP_ID * GROUP + LOCAL_ID)

//: resuming
// engine/gl/loops.h has the scheme, and these words are its `round_words`. Word 0 of the block counts the records.
// A record holds a point's number, the number of the loop that it paused in, and its variables.
layout(std430, binding = PARTIALS_BINDING) buffer paused_block { uint paused[]; };
#define FUEL WORD(WALK_WORDS)
#define RESUMED WORD(WALK_WORDS + 1)
#define OLD_RECORD(i) paused[WORD(WALK_WORDS + 2) + (i) * WORD(WALK_WORDS + 4) + OWN_NUMBER]
#define NEW_RECORD(i) paused[WORD(WALK_WORDS + 3) + (i) * WORD(WALK_WORDS + 4) + record]
#define RECALL_1(i) uvec2(OLD_RECORD(i), 0u)
#define RECALL_2(i) uvec2(OLD_RECORD(i), OLD_RECORD((i) + 1))
#define SAVE_1(i, bits) NEW_RECORD(i) = (bits).x
#define SAVE_2(i, bits) NEW_RECORD(i) = (bits).x, NEW_RECORD((i) + 1) = (bits).y
