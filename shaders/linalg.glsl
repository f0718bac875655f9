// Elimination in small matrices: an invocation factors one matrix, or solves for one column, in the result's own
// memory. The pivots, tests and layouts are those of engine/routines/linalg_solve.c. common.glsl describes the sections.

//: real
#define NUMBER T
#define PARTS 1
#define GET(get, start, i) to_$D(READ(get, (start) + (i)))
#define PUT(start, i, x) WRITE(target, (start) + (i), from_$D(x))

T real_part(T x) { return x; }
T from_real(T x) { return x; }
T conjugate(T x) { return x; }
T size_of(T x) { return abs(x); }
bool is_finite(T x) { return m_isfinite(x); }
T times(T a, T b) { return m_keep(a * b); }
T over(T a, T b) { return m_divide(a, b); }
T over_real(T a, T b) { return m_divide(a, b); }

//: complex
#define NUMBER PAIR
#define PARTS 2
#define GET(get, start, i) PAIR(to_$D(READ(get, (start) + 2 * (i))), to_$D(READ(get, (start) + 2 * (i) + 1)))
#define PUT(start, i, z) { \
  WRITE(target, (start) + 2 * (i), from_$D(z.x)) \
  WRITE(target, (start) + 2 * (i) + 1, from_$D(z.y)) \
}

T real_part(PAIR z) { return z.x; }
PAIR from_real(T x) { return PAIR(x, 0.0); }
PAIR conjugate(PAIR z) { return PAIR(z.x, -z.y); }
T size_of(PAIR z) { return abs(z.x) + abs(z.y); }
bool is_finite(PAIR z) { return m_isfinite(2.0 * z.x) && m_isfinite(2.0 * z.y); }
PAIR times(PAIR a, PAIR b) { return PAIR(m_keep(a.x * b.x - a.y * b.y), m_keep(a.x * b.y + a.y * b.x)); }
PAIR over_real(PAIR a, T b) { return PAIR(m_divide(a.x, b), m_divide(a.y, b)); }

// Smith's way, which squares nothing.
PAIR over(PAIR a, PAIR b) {
  if (abs(b.x) < abs(b.y)) a = PAIR(a.y, -a.x), b = PAIR(b.y, -b.x);
  T ratio = m_divide(b.y, b.x);
  return over_real(PAIR(a.x + a.y * ratio, a.y - a.x * ratio), b.x + b.y * ratio);
}

//: batch
#define COUNT WORD(0)
#define SIDE WORD(1)
#define COLUMNS WORD(2)
#define OPTION WORD(3)
#define FIRST_MATRIX WORD(4)
#define CHECK_SLOT WORD(5)
#define SOURCE_START WORD(6)
#define TARGET_START WORD(7)
#define FACTORS_START WORD(8)
#define FAILURE_DTYPE WORD(9)
#define LANES WORD(10) // that have work, in each group

// As in engine/ir/matrices.h.
const int DONE = 0, NOT_FINITE = 1, SINGULAR = 2, NOT_POSITIVE = 3, OUT_OF_RANGE = 4, VERDICT_COUNT = 8;
const int ADJOINT = 1, TRIANGULAR = 2, LOWER = 4, UNIT_DIAGONAL = 8, ALLOW_NON_FINITE = 16, ALLOW_SINGULAR = 32;

WORD_INPUT(0, source_block, source, source_word)
WORD_OUTPUT(1, target_block, target, target_word)
layout(std430, binding = 2) buffer checks_block { uint checks[]; };

int source_start, target_start, pitch = 1; // of this invocation's elements

NUMBER given(int i) { return GET(source_word, source_start, i * pitch); }
NUMBER own(int i) { return GET(target_word, target_start, i * pitch); }
void put(int i, NUMBER x) { PUT(target_start, i * pitch, x) }

void swap(int i, int k) {
  NUMBER held = own(i);
  put(i, own(k));
  put(k, held);
}

int run(int matrix, int column);

void main() {
  int id = GROUP_ID * LANES + LOCAL_ID;
  if (LOCAL_ID >= LANES || id >= COUNT) return;
  int matrix = id / COLUMNS, found = run(matrix, id - matrix * COLUMNS);
  if (found == DONE) return;
  atomicMax(checks[3 * CHECK_SLOT], uint(FAILURE_DTYPE + 1));
  atomicMax(checks[3 * CHECK_SLOT + 1], ~uint((FIRST_MATRIX + matrix) * VERDICT_COUNT + found));
}

//: lu
// Whether pivot j is smaller than the rounding of the terms that cancelled to leave it.
bool is_noise(int j) {
  T unit = m_two_to(0.0, WIDE ? -52 : -23), terms = 0.0;
  for (int i = 0; i < j; i++) terms += m_keep(unit * size_of(own(j * SIDE + i))) * size_of(own(i * SIDE + j));
  return size_of(own(j * SIDE + j)) < terms;
}

void eliminate_column(int j) {
  int n = SIDE, best = j;
  NUMBER pivot = own(j * n + j);
  for (int i = j + 1; i < n; i++) {
    NUMBER x = own(j * n + i);
    if (size_of(x) > size_of(pivot)) best = i, pivot = x;
  }
  put(n * n + j, from_real(T(best + 1)));
  for (int k = 0; k < n; k++) swap(k * n + j, k * n + best);
  if (size_of(pivot) == 0.0) return;
  for (int i = j + 1; i < n; i++) put(j * n + i, over(own(j * n + i), pivot));
  for (int k = j + 1; k < n; k++) {
    NUMBER top = own(k * n + j);
    for (int i = j + 1; i < n; i++) put(k * n + i, own(k * n + i) - times(own(j * n + i), top));
  }
}

// The factors by columns, and then the row swaps.
int run(int matrix, int column) {
  int n = SIDE, found = DONE;
  source_start = SOURCE_START + matrix * n * n * PARTS;
  target_start = TARGET_START + matrix * (n * n + n) * PARTS;
  for (int i = 0; i < n * n; i++) {
    NUMBER x = given(i);
    if (!is_finite(x)) found = NOT_FINITE;
    put(i % n * n + i / n, x);
  }
  for (int j = 0; j < n; j++) eliminate_column(j);
  for (int i = 0; i < n * n; i++) found = found == DONE && !is_finite(own(i)) ? OUT_OF_RANGE : found;
  for (int j = 1; j < n; j++) {
    if (is_noise(j)) put(j * n + j, from_real(0.0));
  }
  return found;
}

//: solve
WORD_INPUT(3, factors_block, factors, factors_word)
int factors_start;

bool has(int form, int flags) { return (form & flags) != 0; }
NUMBER factor(int i) { return GET(factors_word, factors_start, i); }

// Of the matrix or its adjoint. A triangle lies by rows, and LU factors by columns.
NUMBER entry(int i, int j, bool adjoint) {
  NUMBER x = factor(has(OPTION, TRIANGULAR) != adjoint ? i * SIDE + j : j * SIDE + i);
  return adjoint ? conjugate(x) : x;
}

void substitute(int form) {
  bool adjoint = has(form, ADJOINT), downward = has(form, LOWER) != adjoint;
  for (int done = 0; done < SIDE; done++) {
    int i = downward ? done : SIDE - 1 - done, first = downward ? 0 : i + 1;
    NUMBER rest = own(i);
    for (int j = first; j < first + done; j++) rest -= times(entry(i, j, adjoint), own(j));
    put(i, has(form, UNIT_DIAGONAL) ? rest : over(rest, entry(i, i, adjoint)));
  }
}

void swap_rows(bool backwards) {
  for (int done = 0; done < SIDE; done++) {
    int i = backwards ? SIDE - 1 - done : done;
    swap(i, clamp(int(real_part(factor(SIDE * SIDE + i))) - 1, i, SIDE - 1)); // a branch may never have made them
  }
}

int run(int matrix, int column) {
  int n = SIDE, start = (matrix * n * COLUMNS + column) * PARTS;
  bool is_triangular = has(OPTION, TRIANGULAR), adjoint = has(OPTION, ADJOINT), is_strict = !has(OPTION, ALLOW_NON_FINITE);
  source_start = SOURCE_START + start, target_start = TARGET_START + start, pitch = COLUMNS;
  factors_start = FACTORS_START + matrix * (is_triangular ? n * n : n * n + n) * PARTS;
  bool finite = true, singular = false, overflows = false;
  for (int i = 0; is_triangular && column == 0 && i < n * n; i++) finite = finite && is_finite(factor(i));
  for (int i = 0; i < n; i++) {
    NUMBER x = given(i), pivot = factor(i * n + i);
    finite = finite && (!is_strict || is_finite(x));
    singular = singular || size_of(pivot) == 0.0;
    put(i, x);
  }
  if (!is_triangular && !adjoint) swap_rows(false);
  for (int turn = 0; turn < (is_triangular ? 1 : 2); turn++) {
    substitute(is_triangular ? OPTION : (OPTION & ADJOINT) | ((turn == 1) == adjoint ? LOWER | UNIT_DIAGONAL : 0));
  }
  if (!is_triangular && adjoint) swap_rows(true);
  for (int i = 0; is_strict && i < n; i++) overflows = overflows || !is_finite(own(i));
  singular = singular && !has(OPTION, UNIT_DIAGONAL) && (is_triangular || !has(OPTION, ALLOW_SINGULAR));
  return !finite ? NOT_FINITE : singular ? SINGULAR : overflows ? OUT_OF_RANGE : DONE;
}

//: cholesky
// The lower factor, a row at a time, from the lower triangle.
int run(int matrix, int column) {
  int n = SIDE;
  source_start = SOURCE_START + matrix * n * n * PARTS;
  target_start = TARGET_START + matrix * n * n * PARTS;
  bool finite = true, positive = true;
  for (int i = 0; i < n; i++) {
    for (int j = 0; j <= i; j++) {
      NUMBER rest = given(i * n + j);
      finite = finite && is_finite(rest);
      for (int k = 0; k < j; k++) rest -= times(own(i * n + k), conjugate(own(j * n + k)));
      if (j < i) {
        put(i * n + j, over_real(rest, real_part(own(j * n + j))));
        put(j * n + i, from_real(0.0));
      } else {
        positive = positive && m_isfinite(real_part(rest)) && real_part(rest) > 0.0;
        put(i * n + i, from_real(m_sqrt(real_part(rest))));
      }
    }
  }
  return !finite ? NOT_FINITE : positive ? DONE : NOT_POSITIVE;
}
