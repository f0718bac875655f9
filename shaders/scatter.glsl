// Applies updates, given as (address, index of the value) pairs. The first update of each address applies all that
// address's updates in order, so there are no races, and the result is the same on every run.
// engine/gl/scatter.c defines COMBINE. common.glsl describes the sections.

//: main
WORD_INPUT(0, updates_block, updates, update_word)
WORD_INPUT(1, values_block, values, value_word)
layout(std430, binding = 2) buffer runs_block { uvec2 runs[]; };
WORD_OUTPUT(3, target_block, target, target_word)

#define COUNT WORD(0)
#define RUN WORD(1)
#define STEP WORD(2)
#define WINDOW_START WORD(3) // the addresses that `target` holds
#define WINDOW_SIZE WORD(4)
const int APPLY_FEW = 0, TOTAL_RUNS = 1, APPLY_SORTED = 2;

int address_of(int i) { return int(update_word(2 * i)); }

ELEMENT value_of(int i) {
  int index = int(update_word(2 * i + 1));
  return to_$D(READ(value_word, index));
}

// Whether the RUN sorted updates from i on share an address.
bool is_run(int i) { return i + RUN <= COUNT && address_of(i) == address_of(min(i + RUN, COUNT) - 1); }

// Lets one address have any number of updates without one invocation walking them all.
void total_run(int run) {
  if (run >= COUNT / RUN || !is_run(run * RUN)) return;
  ELEMENT total = value_of(run * RUN);
  for (int i = run * RUN + 1; i < (run + 1) * RUN; i++) total = COMBINE(total, value_of(i));
  runs[run] = from_$D(total);
}

// A few updates are not worth sorting: each looks at all the others.
void apply(int first, bool sorted) {
  if (first >= COUNT) return;
  int address = address_of(first), at = address - WINDOW_START;
  if (at < 0 || at >= WINDOW_SIZE) return;
  for (int i = sorted ? max(first - 1, 0) : 0; i < first; i++) {
    if (address_of(i) == address) return;
  }
  ELEMENT total = to_$D(READ(target_word, at));
  for (int i = first; i < COUNT; i++) {
    if (address_of(i) != address) {
      if (sorted) break;
    } else if (sorted && (i & (RUN - 1)) == 0 && is_run(i)) {
      total = COMBINE(total, to_$D(runs[i >> findMSB(RUN)]));
      i += RUN - 1;
    } else {
      total = COMBINE(total, value_of(i));
    }
  }
  WRITE(target, at, from_$D(total))
}

void main() {
  int id = GROUP_ID * GROUP + LOCAL_ID;
  if (STEP == TOTAL_RUNS) {
    total_run(id);
  } else {
    apply(id, STEP == APPLY_SORTED);
  }
}
