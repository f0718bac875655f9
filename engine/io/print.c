// Writes numbers as text, by formats in Python's % style. A user's format is taken apart and checked here: printf only
// sees conversions that this file has put together.
#include "base/memory.h"
#include "io/files.h"
#include "io/io.h"
#include "io/output.h"
#include "io/rows.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { MOST_DIGITS = 3, LINE_BYTES = 64 << 10 };

typedef struct {
  span before; // the text that leads up to it
  char flags[8], letter;
  int width, precision; // negative if there is none
} conversion;

typedef struct {
  conversion *conversions;
  int count, capacity;
  span after;
  dtype dtype;
  text pending;
  output file;
  z_stream *zipper;
} printer;

// ---- Formats ----

static bool take_digits(int *value, const char **at) {
  size_t count = strspn(*at, "0123456789");
  *value = count && count <= MOST_DIGITS ? (int)strtol(*at, NULL, 10) : 0;
  *at += count;
  return count <= MOST_DIGITS;
}

static const char *take_conversion(conversion *c, const char *at) {
  for (; *at && strchr("-+ #0", *at); at++) {
    if (!strchr(c->flags, *at)) c->flags[strlen(c->flags)] = *at;
  }
  c->precision = -1;
  if (!take_digits(&c->width, &at) || (*at == '.' && (at++, !take_digits(&c->precision, &at)))) return NULL;
  at += strspn(at, "hlL");
  c->letter = *at;
  return *at && strchr("diuoxXeEfFgGs", *at) ? at + 1 : NULL;
}

static bool parse_format(printer *p, const char *format) {
  const char *start = format;
  for (const char *at = format; (at = strchr(at, '%'));) {
    if (at[1] == '%') {
      at += 2;
      continue;
    }
    conversion c = {.before = {start, at}};
    if (!(start = at = take_conversion(&c, at + 1))) {
      return refuse("the format '%s' is not valid: use one such as %%d, %%8.3f, %%g or %%s, with widths under 1000",
                    show_text((span){format, format + strlen(format)}).chars);
    }
    if (!list_reserve(p->conversions, p->capacity, p->count + 1)) return false;
    p->conversions[p->count++] = c;
  }
  p->after = (span){start, start + strlen(start)};
  return true;
}

// ---- Numbers ----

static void add_literal(text *t, span s) {
  for (const char *at = s.start; at < s.end; at += *at == '%' ? 2 : 1) text_add_bytes(t, at, 1);
}

static void add_word(text *t, const conversion *c, const char *word) {
  text_format(t, "%*s", strchr(c->flags, '-') ? -c->width : c->width, word);
}

// As Python shows it: the fewest digits that read back the same, and never a bare integer.
static void add_shortest(text *t, const conversion *c, double value, dtype type) {
  char digits[48];
  int count = type == VG_FLOAT64 && isnormal(value) ? 15 : 1;
  for (; snprintf(digits, sizeof digits, "%+.*g", count, value) && isfinite(value) && count < 17; count++) {
    if (scalar_to_double(type, scalar_from_double(type, strtod(digits, NULL))) == value) break;
  }
  if (fabs(value) < 1e16 && value == floor(value)) snprintf(digits, sizeof digits, "%+.1f", strtod(digits, NULL));
  add_word(t, c, digits + (*digits == '+' && !strchr(c->flags, '+')));
}

// Python puts a sign before the digits in every base, where C would show two's complement.
static void add_integer(text *t, const conversion *c, bool negative, uint64_t size) {
  char format[16], digits[1024];
  bool hex = c->letter == 'x' || c->letter == 'X', marked = strchr(c->flags, '#') && (hex || c->letter == 'o');
  const char *sign = negative ? "-" : strchr(c->flags, '+') ? "+" : strchr(c->flags, ' ') ? " " : "";
  int used = snprintf(digits, sizeof digits, marked ? "%s0%c" : "%s", sign, c->letter);
  int least = c->precision > 0 && c->letter != 's' ? c->precision : 1;
  if (strchr(c->flags, '0') && !strchr(c->flags, '-') && c->width - used > least) least = c->width - used;
  snprintf(format, sizeof format, "%%.*ll%c", hex || c->letter == 'o' ? c->letter : 'u');
  snprintf(digits + used, sizeof digits - (size_t)used, format, least, (unsigned long long)size);
  add_word(t, c, digits);
}

static bool add_element(printer *p, const conversion *c, const char *element) {
  scalar stored = scalar_load(p->dtype, element);
  double value = scalar_to_double(p->dtype, stored);
  if (isnan(value)) value = NAN; // with no sign
  if (strchr("eEfFgG", c->letter)) {
    char format[16];
    snprintf(format, sizeof format, "%%%s*.*%c", c->flags, c->letter);
    text_format(&p->pending, format, c->width, c->precision, value);
  } else if (c->letter == 's' && p->dtype == VG_BOOL) {
    add_word(&p->pending, c, value ? "True" : "False");
  } else if (!is_inexact(p->dtype)) {
    uint64_t bits = (uint64_t)scalar_to_int(p->dtype, stored);
    add_integer(&p->pending, c, value < 0, value < 0 ? -bits : bits);
  } else if (c->letter == 's') {
    add_shortest(&p->pending, c, value, p->dtype);
  } else if (fabs(value) < 0x1p64) {
    add_integer(&p->pending, c, value <= -1, (uint64_t)fabs(value));
  } else {
    return refuse("%%%c cannot show %s: use a format for floats, such as %%g", c->letter, show_number(value).chars);
  }
  return true;
}

// ---- The file ----

static bool send_pending(printer *p, bool is_last) {
  size_t count = (size_t)p->pending.length;
  p->pending.length = 0;
  if (!p->zipper) return output_write(&p->file, p->pending.chars, count);
  uint8_t packed[LINE_BYTES / 4];
  p->zipper->next_in = (uint8_t *)p->pending.chars;
  p->zipper->avail_in = (unsigned)count;
  do {
    p->zipper->next_out = packed;
    p->zipper->avail_out = sizeof packed;
    deflate(p->zipper, is_last ? Z_FINISH : Z_NO_FLUSH);
  } while (output_write(&p->file, packed, sizeof packed - p->zipper->avail_out) && !p->zipper->avail_out);
  return !failed();
}

// A format with fewer conversions than the row has numbers is repeated, with the delimiter between.
static bool print_row(printer *p, const char *row, int64_t columns, const char *delimiter) {
  for (int64_t column = 0; column < columns; column++) {
    const conversion *c = &p->conversions[column % p->count];
    if (column && c == p->conversions) text_add(&p->pending, delimiter);
    add_literal(&p->pending, c->before);
    if (!add_element(p, c, row + column * dtype_size(p->dtype))) return false;
    if (c == p->conversions + p->count - 1) add_literal(&p->pending, p->after);
    if (p->pending.length > LINE_BYTES && !send_pending(p, false)) return false;
  }
  return !failed();
}

static void print_table(printer *p, const array *x, const print_options *o) {
  const char *data = array_host(x);
  int64_t columns = x->shape.dims[1];
  text_add(&p->pending, o->header);
  for (int64_t r = 0; r < x->shape.dims[0]; r++) {
    if (!print_row(p, data + r * columns * dtype_size(x->dtype), columns, o->delimiter)) return;
    text_add(&p->pending, o->newline);
  }
  text_add(&p->pending, o->footer);
  send_pending(p, true);
}

bool table_save(const char *path, const array *x, const print_options *options) {
  enum { GZIP_WINDOW = 16 + MAX_WBITS, USUAL_MEMORY = 8 };
  printer p = {.dtype = x->dtype};
  z_stream zipper = {0};
  if (x->shape.ndim != 2) return refuse("a table has 2 dimensions, not %d", x->shape.ndim);
  if (number_check_dtype(x->dtype) && parse_format(&p, options->format) && (!p.count || x->shape.dims[1] % p.count)) {
    refuse("the format has %d conversions, for rows of %lld numbers", p.count, (long long)x->shape.dims[1]);
  }
  if (options->gzip) {
    p.zipper = &zipper;
    if (deflateInit2(&zipper, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, USUAL_MEMORY, Z_DEFAULT_STRATEGY)) {
      out_of_memory(LINE_BYTES);
    }
  }
  locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
  if (!plain) out_of_memory(sizeof(void *));
  if (output_open(&p.file, path) && p.count) {
    locale_t usual = uselocale(plain);
    print_table(&p, x, options);
    uselocale(usual);
  }
  if (plain) freelocale(plain);
  if (p.zipper) deflateEnd(&zipper);
  text_free(&p.pending);
  mem_free(p.conversions);
  return output_close(&p.file);
}
