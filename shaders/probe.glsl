// Arithmetic and nothing else, by which engine/gl/probe.c learns what a dtype costs. STEP is one multiply-add.

//: size
// It is tiny, so that it compiles quickly even where the dtype is emulated.
layout(std430, binding = 0) buffer Numbers { REAL first, factor, term; };

void main() {
  REAL x = first;
  STEP(x)
  first = x;
}

//: speed
layout(std430, binding = 0) writeonly buffer Sink { uint sink; };

void main() {
  REAL factor = REAL(WORD(1)) * REAL(0.000998), term = REAL(WORD(1)) * REAL(0.0000013);
  REALS x = REALS(LOCAL_ID) + REALS(0.1, 0.2, 0.3, 0.4), y = x + REAL(GROUP_ID);
  for (int turn = 0; turn < WORD(0); turn++) { STEP(x) STEP(y) }
  if (any(lessThan(x + y, REALS(0)))) sink = 1u; // never, but the compiler cannot know
}
