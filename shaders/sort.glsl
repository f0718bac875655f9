// One pass of a stable radix sort of (key, payload) pairs, on four bits of the key. Each invocation walks a chunk,
// twice: first to count its digits, and then, once the counts have become running totals, to move its pairs.

//: main
WORD_INPUT(0, source_block, source, source_word)
layout(std430, binding = 1) writeonly buffer target_block { uvec2 target[]; };
layout(std430, binding = 2) buffer counts_block { int counts[]; }; // by digit, then by chunk

#define COUNT WORD(0)
#define CHUNK WORD(1) // under 256
#define SHIFT WORD(2)
#define MOVING (WORD(3) != 0)

// Sixteen counters of one byte, which stay in registers.
uvec4 seen = uvec4(0u);
int times_seen(int digit) { return int(seen[digit >> 2] >> (digit & 3) * 8 & 0xffu); }
void see(int digit) { seen += uvec4(equal(ivec4(digit >> 2), ivec4(0, 1, 2, 3))) << (digit & 3) * 8; }

void main() {
  int chunk = GROUP_ID * GROUP + LOCAL_ID, chunks = (COUNT + CHUNK - 1) / CHUNK;
  if (chunk >= chunks) return;
  int first = chunk * CHUNK, end = min(first + CHUNK, COUNT);
  if (MOVING) {
    for (int i = first; i < end; i++) {
      uvec2 pair = READ_8(source_word, i);
      int digit = int(pair.x >> SHIFT) & 15, before = digit * chunks + chunk - 1;
      target[(before < 0 ? 0 : counts[max(before, 0)]) + times_seen(digit)] = pair;
      see(digit);
    }
  } else {
    for (int i = first; i < end; i++) see(int(source_word(2 * i) >> SHIFT) & 15);
    for (int digit = 0; digit < 16; digit++) counts[digit * chunks + chunk] = times_seen(digit);
  }
}
