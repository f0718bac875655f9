#include "io/number.h"

#include "base/error.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// ---- Spelling ----

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool same_text(span a, span b) {
  return a.end - a.start == b.end - b.start && memcmp(a.start, b.start, (size_t)(a.end - a.start)) == 0;
}

static bool take(span *s, const char *token) {
  size_t length = strlen(token);
  if ((size_t)(s->end - s->start) < length || memcmp(s->start, token, length) != 0) return false;
  s->start += length;
  return true;
}

static inline bool take_char(span *s, char c) {
  if (s->start == s->end || *s->start != c) return false;
  s->start++;
  return true;
}

// Returns whether it was a minus.
static inline bool take_sign(span *s) {
  if (take_char(s, '+')) return false;
  return take_char(s, '-') || ((signed char)*s->start < 0 && (take(s, "\u2212") || take(s, "\u2013")));
}

// Returns how many there were.
static inline int64_t take_digits(number *n, span *s) {
  const char *at = s->start;
  uint64_t leading = n->leading;
  for (; at < s->end && is_digit(*at); at++) {
    unsigned digit = (unsigned)(*at - '0');
    if (leading < UINT64_MAX / 10 || (!n->dropped && leading == UINT64_MAX / 10 && digit <= UINT64_MAX % 10)) {
      leading = leading * 10 + digit;
    } else {
      n->dropped++;
      n->inexact |= digit != 0;
    }
  }
  n->leading = leading;
  int64_t count = at - s->start;
  s->start = at;
  return count;
}

static bool take_thousands(number *n, span *s, char mark) {
  const char *const separators[] = {mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2009", "\u2019"};
  for (size_t i = 0; i < sizeof separators / sizeof *separators; i++) {
    if (!take(s, separators[i])) continue;
    do {
      if (take_digits(n, s) != 3) return false;
    } while (take(s, separators[i]));
    break;
  }
  return true;
}

// Fortran writes the exponent of a double with a D.
static bool take_exponent(number *n, span *s) {
  static const int64_t BEYOND_ANY_FILE = (int64_t)1 << 50;
  if (!take_char(s, 'e') && !take_char(s, 'E') && !take_char(s, 'D') && !take_char(s, 'd')) return false;
  bool negative = take_sign(s);
  number power = {0};
  if (!take_digits(&power, s)) return false;
  int64_t size = power.leading < (uint64_t)BEYOND_ANY_FILE ? (int64_t)power.leading : BEYOND_ANY_FILE;
  n->scale += negative ? -size : size;
  return true;
}

static inline bool parse_decimal(number *n, span s, char mark) {
  n->digits.start = s.start;
  int64_t whole = take_digits(n, &s);
  bool may_be_grouped = s.start < s.end && *s.start != mark && whole >= 1 && whole <= 3 && *n->digits.start != '0';
  if (may_be_grouped && !take_thousands(n, &s, mark)) return false;
  if (take_char(&s, mark)) n->scale = -take_digits(n, &s);
  n->digits.end = s.start;
  if (!whole && !n->scale) return false;
  return s.start == s.end || (take_exponent(n, &s) && s.start == s.end);
}

static bool parse_hexadecimal(number *n, span s) {
  enum { MOST_DIGITS = 16 };
  if ((!take(&s, "0x") && !take(&s, "0X")) || s.start == s.end || s.end - s.start > MOST_DIGITS) return false;
  for (const char *at = s.start; at < s.end; at++) {
    int letter = (*at | ' ') - 'a';
    if (!is_digit(*at) && (letter < 0 || letter > 5)) return false;
    n->leading = n->leading << 4 | (uint64_t)(is_digit(*at) ? *at - '0' : letter + 10);
  }
  return true;
}

// `words` has a space after each word.
static bool is_one_of(span s, const char *words) {
  for (const char *end; (end = strchr(words, ' ')); words = end + 1) {
    if (same_text((span){words, end}, s)) return true;
  }
  return false;
}

// Microsoft's C library wrote 1.#INF and -1.#IND, and filled them out to the format's width, as in 1.#INF00e+000.
static cell_kind parse_windows_word(number *n, span s) {
  n->infinite = take(&s, "INF");
  if (!n->infinite && !take(&s, "IND") && !take(&s, "QNAN") && !take(&s, "SNAN")) return CELL_TEXT;
  while (s.start < s.end && strchr("0eE+", *s.start)) s.start++;
  return s.start < s.end ? CELL_TEXT : n->infinite ? CELL_NUMBER : CELL_MISSING;
}

// Case matters: a column headed "Na" is sodium. A dash is left as text, since accounts use it for zero.
static cell_kind parse_word(number *n, span cell, span unsigned_part) {
  *n = (number){.negative = n->negative};
  if (take(&unsigned_part, "1.#") || take(&unsigned_part, "1,#")) return parse_windows_word(n, unsigned_part);
  if (is_one_of(unsigned_part, "nan NaN NAN Nan nan(ind) nan(snan) ")) return CELL_MISSING;
  if (is_one_of(cell, "NA na N/A n/a N.A. n.a. #N/A #NV <NA> null NULL Null None none nil \\N ? . ")) {
    return CELL_MISSING;
  }
  n->infinite = is_one_of(unsigned_part, "inf Inf INF infinity Infinity INFINITY \u221e ");
  if (n->infinite || is_one_of(cell, "false False FALSE ")) return CELL_NUMBER;
  n->leading = is_one_of(cell, "true True TRUE ");
  return n->leading || parse_hexadecimal(n, unsigned_part) ? CELL_NUMBER : CELL_TEXT;
}

cell_kind number_parse(number *out, span cell, char mark) {
  if (cell.start == cell.end) return CELL_EMPTY;
  span rest = cell;
  *out = (number){.negative = take_sign(&rest)};
  return parse_decimal(out, rest, mark) ? CELL_NUMBER : parse_word(out, cell, rest);
}

cell_kind cell_classify(span cell) {
  number ignored;
  cell_kind kind = number_parse(&ignored, cell, '.');
  return kind == CELL_TEXT ? number_parse(&ignored, cell, ',') : kind;
}

bool starts_with_error_value(const char *text) {
  span word = {text, text + strspn(text, "#ABCDEFGHIJKLMNOPQRSTUVWXYZ/0!?")};
  return is_one_of(word, "#N/A #NV #DIV/0! #VALUE! #REF! #NUM! #NAME? #NULL! ");
}

// ---- Values ----

// Halfway between two doubles is a number of at most 768 digits, so of those after it only "any but 0" matters.
enum { DECIDING_DIGITS = 770 };
typedef struct {
  char chars[DECIDING_DIGITS + 32];
} plain_text;

// Digits and an exponent but no point, which the C library reads alike in every locale.
static plain_text without_marks(const number *n) {
  plain_text plain;
  int64_t scale = n->scale;
  size_t used = 0;
  if (!n->dropped) {
    snprintf(plain.chars, sizeof plain.chars, "%" PRIu64 "e%" PRId64, n->leading, scale);
    return plain;
  }
  for (const char *at = n->digits.start; at < n->digits.end; at++) {
    if (!is_digit(*at) || (!used && *at == '0')) continue;
    if (used < DECIDING_DIGITS) {
      plain.chars[used++] = *at;
    } else {
      scale++;
      if (*at != '0') plain.chars[used - 1] = '1';
    }
  }
  snprintf(plain.chars + used, sizeof plain.chars - used, "e%" PRId64, scale);
  return plain;
}

// A long double has enough spare bits to settle the rounding of all but a few numbers in a hundred. The margin covers
// fifteen roundings to 64 bits and the dropped digits.
static bool round_by_estimate(double *out, uint64_t digits, int64_t power) {
#if LDBL_MANT_DIG >= 64 && LDBL_MAX_10_EXP >= 1024
  static const long double squares[] = {1e1L, 1e2L, 1e4L, 1e8L, 1e16L, 1e32L, 1e64L, 1e128L, 1e256L}, margin = 2e-18L;
  int64_t left = llabs(power);
  if (left >> (sizeof squares / sizeof *squares)) return false;
  long double scale = 1;
  for (; left; left &= left - 1) scale *= squares[__builtin_ctzll((uint64_t)left)];
  long double estimate = power < 0 ? digits / scale : digits * scale;
  *out = (double)(estimate * (1 - margin));
  return *out == (double)(estimate * (1 + margin));
#else
  (void)out, (void)digits, (void)power;
  return false;
#endif
}

static double magnitude(const number *n) {
  static const double exact_powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                        1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  if (!n->leading) return n->infinite ? INFINITY : 0;
  int64_t power = n->scale + n->dropped;
  // With both operands exact, the one operation rounds correctly.
  if (n->leading >> DBL_MANT_DIG == 0 && llabs(power) < (int64_t)(sizeof exact_powers / sizeof *exact_powers)) {
    return power < 0 ? (double)n->leading / exact_powers[-power] : (double)n->leading * exact_powers[power];
  }
  double value;
  return round_by_estimate(&value, n->leading, power) ? value : strtod(without_marks(n).chars, NULL);
}

double number_to_double(const number *n) { return n->negative ? -magnitude(n) : magnitude(n); }

// Rounding twice goes wrong only when the first lands halfway between two floats.
static float number_to_float(const number *n) {
  enum { EXTRA_BITS = DBL_MANT_DIG - FLT_MANT_DIG };
  scalar wide = {.float64 = magnitude(n)};
  bool halfway = (wide.bits & ((1U << EXTRA_BITS) - 1)) == 1U << (EXTRA_BITS - 1);
  bool denormal = wide.float64 > 0 && wide.float64 < FLT_MIN;
  float value = halfway || denormal ? strtof(without_marks(n).chars, NULL) : (float)wide.float64;
  return n->negative ? -value : value;
}

static bool number_to_integer(int64_t *out, const number *n, dtype t) {
  if (n->inexact || n->infinite) return false;
  uint64_t size = n->leading;
  int64_t power = size ? n->scale + n->dropped : 0;
  for (; power < 0; power++, size /= 10) {
    if (size % 10) return false;
  }
  for (; power > 0; power--) {
    if (__builtin_mul_overflow(size, 10, &size)) return false;
  }
  *out = (int64_t)(n->negative ? -size : size);
  return size <= (n->negative ? -(uint64_t)dtype_lowest(t) : dtype_highest(t));
}

bool number_check_dtype(dtype t) {
  return !is_complex(t) || refuse("text holds real numbers, not %s: use a column for each part", dtype_name(t));
}

bool number_store(void *element, const number *n, cell_kind kind, dtype t) {
  if (t == VG_FLOAT64) {
    *(double *)element = kind == CELL_NUMBER ? number_to_double(n) : NAN;
  } else if (t == VG_FLOAT32) {
    *(float *)element = kind == CELL_NUMBER ? number_to_float(n) : NAN;
  } else if (is_half(t)) {
    *(uint16_t *)element = (uint16_t)scalar_from_double(t, kind == CELL_NUMBER ? number_to_double(n) : NAN).bits;
  } else {
    int64_t whole;
    if (kind != CELL_NUMBER || !number_to_integer(&whole, n, t)) return false;
    scalar value = scalar_from_int(t, whole);
    memcpy(element, &value, (size_t)dtype_size(t));
  }
  return true;
}
