// Fourier transforms, by Stockham's algorithm: each dispatch is one stage, which reads one buffer and writes another,
// and the results come out in order. engine/gl/fft.c plans the stages, and common.glsl describes the sections.

//: words
#define STEP WORD(0)
#define COUNT WORD(1)
#define LENGTH WORD(2) // of the transform that the stages make up
#define ITEMS WORD(3)  // of the one that was asked for, which is less under Bluestein's algorithm
#define RADIX WORD(4)
#define SPAN WORD(5)   // the product of the earlier stages' radices
#define INNER WORD(6)  // lines that lie side by side
#define SOURCE_START WORD(7)
#define SOURCE_ITEMS WORD(8)
#define SOURCE_FORM WORD(9)
#define TARGET_START WORD(10)
#define TARGET_ITEMS WORD(11)
#define TARGET_FORM WORD(12)
#define SCALE to_$D(WORD_PAIR(13))

const int ROOTS = 0, CHIRP = 1, WRAPPED_CHIRP = 2;
// What a form says of a buffer: its numbers are real; it is the spectrum of reals; its two parts change places; it is
// multiplied by the factors; the stages see its conjugate. To swap or conjugate at both ends reverses a transform.
const int REAL = 1, HALF = 2, SWAPPED = 4, WEIGHED = 8, CONJUGATED = 16;

WORD_OUTPUT(0, target_block, target, target_word)

void put(int at, T x) { WRITE(target, at, from_$D(x)) }
void put_pair(int at, PAIR z) { put(at, z.x); put(at + 1, z.y); }

//: tables
// exp(-2 pi i k / n), for k up to n. Whole quarter turns come off exactly, and the rest is rounded once.
PAIR root_of_unity(int k, int n) {
  int quarters = (8 * k + n) / (2 * n), rest = 4 * k - quarters * n;
  T above = T(rest), below = T(n), part = m_keep(above / below);
  T lost = m_shortfall(above, part, below) + T(rest - int(above)) - part * T(n - int(below));
  PAIR product = m_product(part, 1.5707963267948966);
  T angle = product.x + m_keep(product.y + m_half_pi_rest(part) + lost / below * 1.5707963267948966);
  return PAIR(m_sin_from(angle, quarters + 1), m_sin_from(angle, quarters + 2));
}

// j * j % period, for j below 2^26 and a period up to 2^27.
int square_within(int j, int period) {
  uint rest = 0u;
  for (int shift = 24; shift >= 0; shift -= 4) rest = (rest * 16u + uint(j * (j >> shift & 15))) % uint(period);
  return int(rest);
}

void main() {
  int id = GROUP_ID * GROUP + LOCAL_ID;
  if (id >= COUNT) return;
  int j = STEP == WRAPPED_CHIRP ? min(id, LENGTH - id) : id;
  PAIR z = root_of_unity(STEP == ROOTS ? j : square_within(j, 2 * ITEMS), STEP == ROOTS ? LENGTH : 2 * ITEMS);
  if (STEP == WRAPPED_CHIRP) z = j < ITEMS ? PAIR(z.x, -z.y) : PAIR(0.0);
  put_pair(2 * id, z);
}

//: stage
WORD_INPUT(1, source_block, source, source_word)
WORD_INPUT(2, roots_block, roots, roots_word)
WORD_INPUT(3, factors_block, factors, factors_word)

#define NUMBER(get, at) to_$D(READ(get, at))
#define PAIR_AT(get, at) PAIR(NUMBER(get, at), NUMBER(get, (at) + 1))

int outer, column; // of this invocation's line

PAIR times(PAIR a, PAIR b) { return PAIR(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
PAIR times_minus_i(PAIR z) { return PAIR(z.y, -z.x); }
PAIR root(int k) { return PAIR_AT(roots_word, 2 * k); }
bool is_own_mirror(int j) { return j == 0 || 2 * j == ITEMS; }

PAIR load(int j) {
  bool is_half = (SOURCE_FORM & HALF) != 0, is_mirrored = is_half && 2 * j > ITEMS;
  if (j >= (is_half ? ITEMS : SOURCE_ITEMS)) return PAIR(0.0);
  int item = (outer * SOURCE_ITEMS + (is_mirrored ? ITEMS - j : j)) * INNER + column;
  bool is_real = (SOURCE_FORM & REAL) != 0;
  int at = SOURCE_START + (is_real ? item : 2 * item);
  PAIR z = PAIR(NUMBER(source_word, at), 0.0);
  if (!is_real && !(is_half && is_own_mirror(j))) z.y = NUMBER(source_word, at + 1);
  if (is_mirrored) z.y = -z.y;
  if ((SOURCE_FORM & SWAPPED) != 0) z = z.yx;
  if ((SOURCE_FORM & WEIGHED) != 0) z = times(z, PAIR_AT(factors_word, 2 * j));
  return (SOURCE_FORM & CONJUGATED) != 0 ? PAIR(z.x, -z.y) : z;
}

void store(int j, PAIR z) {
  bool is_half = (TARGET_FORM & HALF) != 0;
  if (j >= (is_half ? ITEMS / 2 + 1 : TARGET_ITEMS)) return;
  if ((TARGET_FORM & CONJUGATED) != 0) z.y = -z.y;
  if ((TARGET_FORM & WEIGHED) != 0) z = times(z, PAIR_AT(factors_word, 2 * j));
  if ((TARGET_FORM & SWAPPED) != 0) z = z.yx;
  z *= SCALE;
  if (is_half && is_own_mirror(j)) z.y = 0.0;
  int item = (outer * TARGET_ITEMS + j) * INNER + column;
  bool is_real = (TARGET_FORM & REAL) != 0;
  int at = TARGET_START + (is_real ? item : 2 * item);
  put(at, z.x);
  if (!is_real) put(at + 1, z.y);
  if (is_half && TARGET_ITEMS == ITEMS && !is_own_mirror(j)) put_pair(at + 2 * (ITEMS - 2 * j), PAIR(z.x, -z.y));
}

PAIR twiddled(int j, int k) {
  PAIR z = load(j);
  return k == 0 ? z : times(z, root(k));
}

// One result of a butterfly of any radix. A single root serves as both a term's twiddle and its factor in the sum.
void sum_terms(int result) {
  int apart = LENGTH / RADIX, block = result / (SPAN * RADIX), within = result - block * SPAN * RADIX;
  int j = block * SPAN + within % SPAN, turn = within * (apart / SPAN), k = 0;
  PAIR sum = PAIR(0.0);
  for (int r = 0; r < RADIX; r++) {
    sum += twiddled(j + r * apart, k);
    k += k + turn < LENGTH ? turn : turn - LENGTH;
  }
  store(result, sum);
}

// All the results of a butterfly whose radix is from 2 to 5.
void butterfly(int j) {
  int apart = LENGTH / RADIX, within = j % SPAN, turn = within * (apart / SPAN);
  PAIR a = load(j), b = twiddled(j + apart, turn), c = PAIR(0.0), d = PAIR(0.0), e = PAIR(0.0);
  if (RADIX > 2) c = twiddled(j + 2 * apart, 2 * turn);
  if (RADIX > 3) d = twiddled(j + 3 * apart, 3 * turn);
  if (RADIX > 4) e = twiddled(j + 4 * apart, 4 * turn);
  if (RADIX == 2) {
    PAIR gap = a - b;
    a += b, b = gap;
  } else if (RADIX == 3) {
    PAIR sum = b + c, middle = a - 0.5 * sum, side = times_minus_i(b - c) * 0.8660254037844386;
    a += sum, b = middle + side, c = middle - side;
  } else if (RADIX == 4) {
    PAIR even = a + c, odd = b + d, gap = a - c, side = times_minus_i(b - d);
    a = even + odd, b = gap + side, c = even - odd, d = gap - side;
  } else {
    PAIR outers = b + e, inners = c + d, wide = times_minus_i(b - e), narrow = times_minus_i(c - d);
    PAIR middle = a - 0.25 * (outers + inners), shift = (outers - inners) * 0.5590169943749475;
    PAIR first = wide * 0.9510565162951535 + narrow * 0.5877852522924731;
    PAIR second = wide * 0.5877852522924731 - narrow * 0.9510565162951535;
    a += outers + inners;
    b = middle + shift + first, e = middle + shift - first, c = middle - shift + second, d = middle - shift - second;
  }
  int result = (j - within) * RADIX + within;
  store(result, a);
  store(result + SPAN, b);
  if (RADIX > 2) store(result + 2 * SPAN, c);
  if (RADIX > 3) store(result + 3 * SPAN, d);
  if (RADIX > 4) store(result + 4 * SPAN, e);
}

void main() {
  int id = GROUP_ID * GROUP + LOCAL_ID;
  if (id >= COUNT) return;
  bool is_whole = RADIX >= 2 && RADIX <= 5;
  int each = is_whole ? LENGTH / RADIX : LENGTH, place = id / INNER;
  column = id - place * INNER;
  outer = place / each;
  if (is_whole) {
    butterfly(place - outer * each);
  } else {
    sum_terms(place - outer * each);
  }
}
