// Sorts and searches rows of 4- or 8-byte elements by their bits, so that one program serves every dtype. Long rows go
// through sort.glsl as (key, element's number) pairs, once for each word of the key.
// common.glsl describes the sections.

//: main
WORD_INPUT(0, elements_block, elements, element_word)
WORD_INPUT(1, values_block, values, value_word)
layout(std430, binding = 2) buffer pairs_block { uvec2 pairs[]; };
layout(std430, binding = 3) writeonly buffer target_block { uint target[]; };

#define STEP WORD(0)
#define COUNT WORD(1)  // of invocations
#define LENGTH WORD(2) // of a row of elements
#define WIDTH WORD(3)  // of a row of the target
#define FIRST WORD(4)  // the first rank that the target keeps
#define ELEMENTS_AT WORD(5)
#define VALUES_AT WORD(6)
#define TARGET_AT WORD(7)
#define HAS(flag) ((WORD(8) & (flag)) != 0)
const int LIST_LOW_WORDS = 0, LIST_HIGH_WORDS = 1, LIST_ROWS = 2, COLLECT = 3, RANK = 4, SEARCH = 5;
const int LONG = 1, SIGNED = 2, FLOAT = 4, DESCENDING = 8, NAN_FIRST = 16, POSITIONS = 32, AFTER_EQUALS = 64;
const uint SIGN = 0x80000000u;

// A 4-byte element is the high word, and the low one is 0.
#define BITS(get, i) (HAS(LONG) ? READ_8(get, i) : uvec2(0u, get(i)))
uvec2 element(int i) { return BITS(element_word, ELEMENTS_AT + i); }

bool is_below(uvec2 a, uvec2 b) { return a.y < b.y || (a.y == b.y && a.x < b.x); }

// An unsigned number in the order that is wanted.
uvec2 key_of(uvec2 bits) {
  if (HAS(FLOAT)) {
    uvec2 magnitude = uvec2(bits.x, bits.y & ~SIGN);
    if (is_below(uvec2(0u, HAS(LONG) ? 0x7ff00000u : 0x7f800000u), magnitude)) return uvec2(HAS(NAN_FIRST) ? 0u : ~0u);
    bits = bits.y >= SIGN ? pair_negate(magnitude) : magnitude;
  }
  if (HAS(FLOAT | SIGNED)) bits.y ^= SIGN;
  return HAS(DESCENDING) ? ~bits : bits;
}

void write_long(int at, uvec2 bits) WRITE_8(target, TARGET_AT + at, bits)

// Writes element i, or its position, to the target.
void put(int at, int i) {
  if (HAS(POSITIONS)) {
    write_long(at, uvec2(i % LENGTH + 1, 0u));
  } else if (HAS(LONG)) {
    write_long(at, element(i));
  } else {
    target[TARGET_AT + at] = element(i).y;
  }
}

// In a short row, each element counts those that come before it.
void rank(int i) {
  int row = i / LENGTH, place = -FIRST;
  uvec2 key = key_of(element(i));
  for (int other = row * LENGTH; other < (row + 1) * LENGTH; other++) {
    uvec2 other_key = key_of(element(other));
    place += int(is_below(other_key, key) || (other_key == key && other < i));
  }
  if (place >= 0 && place < WIDTH) put(row * WIDTH + place, i);
}

void search(int i) {
  int start = i / WIDTH * LENGTH, low = 0, high = LENGTH;
  uvec2 key = key_of(BITS(value_word, VALUES_AT + i));
  while (low < high) {
    int middle = low + (high - low) / 2;
    uvec2 found = key_of(element(start + middle));
    if (is_below(found, key) || (HAS(AFTER_EQUALS) && found == key)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  write_long(i, uvec2(low + 1, 0u));
}

void main() {
  int id = GROUP_ID * GROUP + LOCAL_ID;
  if (id >= COUNT) return;
  if (STEP == LIST_LOW_WORDS) {
    uvec2 key = key_of(element(id));
    pairs[id] = uvec2(HAS(LONG) ? key.x : key.y, id);
  } else if (STEP == LIST_HIGH_WORDS) {
    pairs[id].x = key_of(element(int(pairs[id].y))).y;
  } else if (STEP == LIST_ROWS) {
    pairs[id].x = pairs[id].y / uint(LENGTH);
  } else if (STEP == COLLECT) {
    put(id, int(pairs[id / WIDTH * LENGTH + FIRST + id % WIDTH].y));
  } else if (STEP == RANK) {
    rank(id);
  } else {
    search(id);
  }
}
