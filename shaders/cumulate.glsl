// One step of running totals along lines. Each invocation walks one chunk of one line, and neighbours take
// neighbouring lines. The chunks' totals form a shorter line, a level up, which is dealt with in the same way: first
// totals go up, then each chunk's starting value comes down. engine/gl/cumulate.c defines IDENTITY.

//: main
WORD_INPUT(0, source_block, source, source_word)
layout(std430, binding = 1) buffer target_block { uint target[]; };
layout(std430, binding = 2) buffer levels_block { uvec4 levels[]; };

#define OUTER WORD(0)
#define INNER WORD(1)
#define LENGTH WORD(2)
#define CHUNK WORD(3)
#define LEVEL WORD(4)       // where the line's totals start in `levels`; negative for the elements themselves
#define LEVEL_ABOVE WORD(5) // and where the chunks' do; negative if nothing needs them
#define SCANNING (WORD(6) != 0)
#define SEEDED (WORD(7) != 0)
#define OFFSETS words[2].xy // in source and target
#define STRIDES words[2].zw // of the outer axis, and along a line

void main() {
  int id = GROUP_ID * GROUP + LOCAL_ID, chunks = (LENGTH + CHUNK - 1) / CHUNK;
  int inner = id % INNER, first = id / INNER % chunks * CHUNK, outer = id / INNER / chunks;
  if (outer >= OUTER) return;
  int end = min(first + CHUNK, LENGTH);
  uvec4 total = IDENTITY;
  if (SEEDED) total = levels[LEVEL_ABOVE + id];

  if (LEVEL < 0) {
    for (int i = first; i < end; i++) {
      ivec2 at = OFFSETS + (outer * STRIDES.x + i * STRIDES.y + inner);
      total = merge_$O_$D(total, uvec4(from_$D(to_$D(READ(source_word, at.x))), 0u, 0u));
      if (SCANNING) WRITE(target, at.y, result_$O_$D(total))
    }
  } else {
    for (int i = first; i < end; i++) {
      int at = LEVEL + (outer * LENGTH + i) * INNER + inner;
      uvec4 next = levels[at];
      if (SCANNING) levels[at] = total;
      total = merge_$O_$D(total, next);
    }
  }
  if (LEVEL_ABOVE >= 0) levels[LEVEL_ABOVE + id] = total;
}
