// Finds, orders and specialises the sections of the maths prelude. It keeps no state: each section that it writes is
// headed by a comment, by which later calls see that it is there.
#include "gl/prelude.h"

#include "maths_glsl.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *start, *end;
} span;

static const char *const float_files[] = {maths_glsl,
                                          maths_exact_glsl,
                                          maths_arithmetic_glsl,
                                          maths_exponential_glsl,
                                          maths_circular_glsl,
                                          maths_gamma_glsl,
                                          maths_series_glsl,
                                          maths_fma_glsl,
                                          NULL};
static const char *const integer_files[] = {maths_integer_glsl, NULL};

static int span_length(span s) { return (int)(s.end - s.start); }
static bool span_is(span s, const char *word) {
  return strlen(word) == (size_t)span_length(s) && !memcmp(s.start, word, strlen(word));
}
static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool in_word(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// The comment, word, number or single character that starts at `at`.
static span token_at(const char *at) {
  if (at[0] == '/' && at[1] == '/') return (span){at, at + strcspn(at, "\n")};
  const char *end = at;
  while (in_word(*end)) end++;
  if (is_digit(*at) && *end == '.') {
    for (end++; in_word(*end) || (*end == '-' && end[-1] == 'e');) end++;
  }
  return (span){at, end > at ? end : at + 1};
}

static bool is_wide(dtype t) { return dtype_size(t) == 8; }
static const char *unsigned_type(dtype t) { return is_wide(t) ? "uint64_t" : "uint"; }

const char *prelude_type(dtype t) {
  if (is_float(t)) return is_wide(t) ? "double" : "float";
  if (is_signed(t)) return is_wide(t) ? "int64_t" : "int";
  return unsigned_type(t);
}

// The host may have set a locale whose decimal point is a comma.
static double read_number(span token) {
  char digits[48];
  snprintf(digits, sizeof digits, "%.*s", span_length(token), token.start);
  char *point = strchr(digits, '.');
  if (point) *point = *localeconv()->decimal_point;
  return strtod(digits, NULL);
}

// GLSL compilers round decimals in different ways, so only those that need no rounding stay decimal.
static void spell_number(text *out, span token, dtype t) {
  double value = read_number(token);
  uint64_t bits = scalar_from_double(t, value).bits;
  if (value < 4096 && value * 16 == floor(value * 16)) {
    text_format(out, "%.*s%s", span_length(token), token.start, is_wide(t) ? "LF" : "");
  } else if (is_wide(t)) {
    text_format(out, "packDouble2x32(uvec2(0x%" PRIx32 "u, 0x%" PRIx32 "u))", (uint32_t)bits, (uint32_t)(bits >> 32));
  } else {
    text_format(out, "uintBitsToFloat(0x%" PRIx32 "u)", (uint32_t)bits);
  }
}

static bool is_float_literal(span token) {
  if (span_is(token, "INFINITY") || span_is(token, "NAN")) return true;
  return is_digit(*token.start) && memchr(token.start, '.', (size_t)span_length(token));
}

static const char *meaning_of(span word, dtype t) {
  if (span_is(word, "T")) return prelude_type(t);
  if (span_is(word, "PAIR")) return is_wide(t) ? "dvec2" : "vec2";
  if (span_is(word, "UNSIGNED")) return unsigned_type(t);
  if (span_is(word, "WIDE")) return is_wide(t) ? "true" : "false";
  return NULL;
}

static void spell(text *out, span code, dtype t) {
  for (span token; code.start < code.end; code.start = token.end) {
    token = token_at(code.start);
    const char *meaning = meaning_of(token, t);
    if (meaning) {
      text_add(out, meaning);
    } else if (is_float(t) && is_float_literal(token)) {
      spell_number(out, token, t);
    } else if (strncmp(token.start, "//", 2) != 0) {
      text_add_bytes(out, token.start, (size_t)span_length(token));
    }
  }
}

// The text under the heading "//: NAME[ TAG]", or a null span.
static span find_section(span name, const char *tag, dtype t) {
  char heading[96];
  int length =
      snprintf(heading, sizeof heading, "\n//: %.*s%s%s\n", span_length(name), name.start, *tag ? " " : "", tag);
  for (const char *const *file = is_float(t) ? float_files : integer_files; *file; file++) {
    const char *start = strstr(*file, heading);
    if (!start) continue;
    start += length;
    const char *end = strstr(start, "\n//: ");
    return (span){start, end ? end : start + strlen(start)};
  }
  return (span){0};
}

static void add_sections(text *out, span code, span self, dtype t);

// A name that has no section is left for the GLSL compiler to report.
static void add_section(text *out, span name, dtype t) {
  span body = find_section(name, "shared", t);
  char label[96];
  snprintf(label, sizeof label, "// %.*s %s\n", span_length(name), name.start, body.start ? "shared" : prelude_type(t));
  const char *so_far = text_string(out);
  if (!so_far || strstr(so_far, label)) return;
  if (!body.start) body = find_section(name, prelude_type(t), t);
  if (!body.start) body = find_section(name, "", t);
  if (!body.start) return;
  add_sections(out, body, name, t);
  text_add(out, label);
  spell(out, body, t);
}

// GLSL forbids recursion, so a section's own name is the only cycle.
static void add_sections(text *out, span code, span self, dtype t) {
  for (span token; code.start < code.end; code.start = token.end) {
    token = token_at(code.start);
    if (strncmp(token.start, "m_", 2) != 0) continue;
    bool own = span_length(token) == span_length(self) && !memcmp(token.start, self.start, (size_t)span_length(self));
    if (!own) add_section(out, token, t);
  }
}

void prelude_spell(text *out, const char *code, dtype t) { spell(out, (span){code, code + strlen(code)}, t); }

void prelude_add(text *out, const char *code, dtype t) {
  add_sections(out, (span){code, code + strlen(code)}, (span){code, code}, t);
}
