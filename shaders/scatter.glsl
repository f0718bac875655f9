// Applies a list of updates, in one of two ways. In both the result is the same on every run.
// common.glsl describes the sections.

//: lists
WORD_INPUT(0, updates_block, updates, update_word)
WORD_INPUT(1, values_block, values, value_word)

#define COUNT WORD(0)
#define RUN WORD(1)
#define STEP WORD(2)
#define WINDOW_START WORD(3) // the addresses that `target` holds
#define WINDOW_SIZE WORD(4)

//: in any order
// For integers, whose sums, maxima and minima do not depend on the order. `updates` holds addresses, and each
// invocation takes RUN of them. engine/gl/scatter.c defines ATOMIC, the type that it works on, and IDENTITY.
layout(std430, binding = 2) buffer target_block { ATOM target[]; };
const int APPLY_BINNED = 4;

// Updates of a small target would queue up for its few elements, so each group first combines its own here.
shared ATOM bins[BIN_WORDS];

#if $B == 64
// Whichever addition wraps the low word carries into the high one.
#define APPLY(atoms, i, bits) { \
  uint before = atomicAdd(atoms[2 * (i)], bits.x), high = bits.y + uint(before + bits.x < before); \
  if (high != 0u) atomicAdd(atoms[2 * (i) + 1], high); \
}
#else
#define APPLY(atoms, i, bits) { ATOMIC(atoms[i], ATOM(bits.x)); }
#endif

uint bin_word(int i) { return uint(bins[i]); }

void main() {
  bool binned = STEP == APPLY_BINNED;
  if (binned) {
    for (int i = LOCAL_ID; i < WINDOW_SIZE * ($B / 32); i += GROUP) bins[i] = ATOM(IDENTITY.x);
    SYNC();
  }
  int end = min((GROUP_ID + 1) * RUN * GROUP, COUNT);
  for (int i = GROUP_ID * RUN * GROUP + LOCAL_ID; i < end; i += GROUP) {
    int at = int(update_word(i)) - WINDOW_START;
    uvec2 bits = READ(value_word, i);
    if (at < 0 || at >= WINDOW_SIZE) continue;
    if (binned) APPLY(bins, at, bits) else APPLY(target, at, bits)
  }
  if (binned) {
    SYNC();
    for (int at = LOCAL_ID; at < WINDOW_SIZE; at += GROUP) {
      uvec2 bits = READ(bin_word, at);
      if (bits != IDENTITY.xy) APPLY(target, at, bits)
    }
  }
}

//: in order
// `updates` holds (address, index of the value) pairs. The first update of each address applies all that address's
// updates in order, so there are no races. engine/gl/scatter.c defines COMBINE.
WORD_OUTPUT(2, target_block, target, target_word)
layout(std430, binding = 3) buffer runs_block { uvec2 runs[]; };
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
