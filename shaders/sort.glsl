// One pass of a stable radix sort of (key, payload) pairs, on eight bits of the key, in two dispatches. The pairs are
// cut into parts. The first dispatch counts each part's digits. In the second, each group adds up the counts that come
// before its own, which tells it where its pairs go. So that there are few to add, BAND parts also have a joint count.
// No group waits for another. engine/gl/sort.c picks tiles or walks. common.glsl describes the sections.

//: counts
WORD_INPUT(0, source_block, source, source_word)
layout(std430, binding = 1) writeonly buffer target_block { uvec2 target[]; };
layout(std430, binding = 2) buffer counts_block { int counts[]; }; // in rows of DIGITS

#define COUNT WORD(0)
#define SHIFT WORD(1)
#define MOVING (WORD(2) != 0)
#define PART_LENGTH WORD(3)
#define PARTS WORD(4)
#define BAND WORD(5)
#define BANDS WORD(6)
// The bands have two sets of rows. While a pass adds to one, it clears the other for the next.
#define BAND_ROW(set, band) (((set) * BANDS + (band)) * DIGITS)
#define PART_ROW(part) BAND_ROW(2, part)
#define SET WORD(7)
#define GROUPS WORD(8)
#define USED WORD(9) // of the digits: fewer in a last pass with under eight bits
// An invocation takes the same digits every time.
#define FOR_OWN_DIGITS(d) for (int d = LOCAL_ID; d < USED; d += GROUP)

shared int tally[DIGITS], sixteens[DIGITS / 16], starts[DIGITS];

int digit_of(uint key) { return int(key >> SHIFT) & (USED - 1); }

// Ends the count of a part, for one digit.
void publish(int part, int digit, int count) {
  counts[PART_ROW(part) + digit] = count;
  if (count > 0) atomicAdd(counts[BAND_ROW(SET, part / BAND) + digit], count);
}

int part_end(int part) { return min((part + 1) * PART_LENGTH, COUNT); }

// Comes between writing `tally` and calling tally_below.
void total_sixteens() {
  SYNC();
  for (int run = LOCAL_ID; run < DIGITS / 16; run += GROUP) {
    int total = 0;
    for (int i = 0; i < 16; i++) total += tally[run * 16 + ((i + run) & 15)]; // each in a bank of its own
    sixteens[run] = total;
  }
  SYNC();
}

int tally_below(int digit) {
  int total = 0;
  for (int i = 0; i < digit >> 4; i++) total += sixteens[i];
  for (int i = digit & ~15; i < digit; i++) total += tally[i];
  return total;
}

// Leaves in `starts` where the part's first pair with each digit goes.
void find_starts(int part) {
  int own_band = part / BAND;
  FOR_OWN_DIGITS(d) {
    int total = 0, before = 0;
    for (int band = 0; band < BANDS; band++) {
      if (band == own_band) before = total;
      total += counts[BAND_ROW(SET, band) + d];
    }
    for (int other = own_band * BAND; other < part; other++) before += counts[PART_ROW(other) + d];
    tally[d] = total;
    starts[d] = before;
  }
  total_sixteens();
  FOR_OWN_DIGITS(d) starts[d] += tally_below(d);
  SYNC();
}

//: in tiles
// For a GPU. A group takes one part, a tile at a time. It puts the tile in order in shared memory, so that neighbours
// write to neighbouring places, as they read from them.
#define TILE (ROUNDS * GROUP)
#define MARK_WORDS (GROUP / 32)

// First, for each digit, a bit for each invocation: MARK_WORDS rows of DIGITS. Then the tile's keys, or payloads.
shared uint board[TILE];
shared int places[DIGITS]; // where each digit starts in the ordered tile

void count_part() {
  FOR_OWN_DIGITS(d) tally[d] = 0;
  SYNC();
  int end = part_end(GROUP_ID);
  for (int i = GROUP_ID * PART_LENGTH + LOCAL_ID; i < end; i += GROUP) {
    atomicAdd(tally[digit_of(source_word(2 * i))], 1);
  }
  SYNC();
  FOR_OWN_DIGITS(d) publish(GROUP_ID, d, tally[d]);
}

// How many pairs of the tile have this digit and come before this one, if every invocation brings the next in turn.
// An invocation changes only its own bit, so clearing it needs no barrier before the next round.
int rank_among_equals(int digit) {
  int own_word = LOCAL_ID >> 5, before = 0, equals = 0;
  uint own_bit = 1u << (LOCAL_ID & 31);
  atomicXor(board[own_word * DIGITS + digit], own_bit);
  SYNC();
  for (int word = 0; word < MARK_WORDS; word++) {
    uint marks = board[word * DIGITS + digit];
    if (word == own_word) before = equals + bitCount(marks & (own_bit - 1u));
    equals += bitCount(marks);
  }
  int earlier_rounds = tally[digit];
  SYNC();
  atomicXor(board[own_word * DIGITS + digit], own_bit);
  if (before == 0) tally[digit] = earlier_rounds + equals;
  return earlier_rounds + before;
}

void move_tile(int first, int count) {
  uvec2 pairs[ROUNDS];
  int ranks[ROUNDS];
  for (int r = 0; r < ROUNDS; r++) {
    int slot = r * GROUP + LOCAL_ID;
    pairs[r] = READ_8(source_word, first + min(slot, count - 1));
    if (slot >= count) pairs[r].x = ~0u; // which keeps it after all the real ones
    board[slot] = 0u;
  }
  FOR_OWN_DIGITS(d) tally[d] = 0;
  SYNC();
  for (int r = 0; r < ROUNDS; r++) ranks[r] = rank_among_equals(digit_of(pairs[r].x));
  total_sixteens();
  FOR_OWN_DIGITS(d) places[d] = tally_below(d);
  SYNC();
  for (int r = 0; r < ROUNDS; r++) {
    ranks[r] += places[digit_of(pairs[r].x)];
    board[ranks[r]] = pairs[r].x;
  }
  SYNC();
  for (int r = 0; r < ROUNDS; r++) pairs[r].x = board[r * GROUP + LOCAL_ID];
  SYNC();
  for (int r = 0; r < ROUNDS; r++) board[ranks[r]] = pairs[r].y;
  SYNC();
  for (int r = 0; r < ROUNDS; r++) {
    int slot = r * GROUP + LOCAL_ID, digit = digit_of(pairs[r].x);
    if (slot < count) target[starts[digit] + slot - places[digit]] = uvec2(pairs[r].x, board[slot]);
  }
  SYNC();
  FOR_OWN_DIGITS(d) starts[d] += tally[d];
}

void move_part() {
  find_starts(GROUP_ID);
  int end = part_end(GROUP_ID);
  for (int first = GROUP_ID * PART_LENGTH; first < end; first += TILE) move_tile(first, min(end - first, TILE));
}

//: by walking
// For a software renderer, where barriers and shared memory are slow. A group is as small as the renderer's vectors,
// and each invocation walks a part of its own.
int own[DIGITS];

void count_part() {
  int part = GROUP_ID * GROUP + LOCAL_ID, end = part_end(part);
  if (part >= PARTS) return;
  for (int d = 0; d < USED; d++) own[d] = 0;
  for (int i = part * PART_LENGTH; i < end; i++) own[digit_of(source_word(2 * i))]++;
  for (int d = 0; d < USED; d++) publish(part, d, own[d]);
}

shared int places[GROUP * DIGITS]; // `starts`, for each of the group's parts

void move_part() {
  int first_part = GROUP_ID * GROUP, part = first_part + LOCAL_ID, end = part_end(part);
  find_starts(first_part);
  FOR_OWN_DIGITS(d) {
    for (int i = 0, place = starts[d]; i < min(PARTS - first_part, GROUP); i++) {
      places[i * DIGITS + d] = place;
      place += counts[PART_ROW(first_part + i) + d];
    }
  }
  SYNC();
  for (int d = 0; d < USED; d++) own[d] = places[LOCAL_ID * DIGITS + d];
  for (int i = part * PART_LENGTH; i < end; i++) {
    uvec2 pair = READ_8(source_word, i);
    target[own[digit_of(pair.x)]++] = pair;
  }
}

//: main
void main() {
  if (MOVING) {
    move_part();
  } else {
    count_part();
    for (int i = GROUP_ID * GROUP + LOCAL_ID; i < BANDS * DIGITS; i += GROUPS * GROUP) {
      counts[BAND_ROW(1 - SET, 0) + i] = 0;
    }
  }
}
