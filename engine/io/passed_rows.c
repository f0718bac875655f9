#include "io/passed_rows.h"

#include "base/memory.h"
#include "io/files.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

// ---- Advice ----

static PRINTF_LIKE(2) void append(advice *a, const char *format, ...) {
  size_t used = strlen(a->chars);
  va_list args;
  va_start(args, format);
  vsnprintf(a->chars + used, sizeof a->chars - used, format, args);
  va_end(args);
}

advice advise_missing(const row_reader *r, const int *columns, int count) {
  enum { MOST_NAMED = 3 };
  span named[MOST_NAMED];
  int named_count = 0;
  advice a = {""};
  append(&a, r->missing_count ? "add " : "give na_values = {");
  for (int i = 0; i < count && named_count < MOST_NAMED; i++) {
    if (columns[i] >= r->count) continue;
    span cell = r->cells[columns[i]];
    bool is_new = rows_classify(r, cell) == CELL_TEXT;
    for (int j = 0; j < named_count; j++) is_new &= !same_text(named[j], cell);
    if (!is_new) continue;
    append(&a, named_count ? ", \"" : "\"");
    excerpt shown = show_text(named[named_count++] = cell);
    for (const char *at = shown.chars; *at; at++) append(&a, strchr("\"\\", *at) ? "\\%c" : "%c", *at);
    append(&a, "\"");
  }
  append(&a, r->missing_count ? " to na_values" : "}");
  return a;
}

advice advise_skipping(const table_options *options, int64_t line) {
  advice a = {""};
  append(&a, options->skipped_count ? "add %" PRId64 " to skip_lines" : "give skip_lines = {%" PRId64 "}", line);
  return a;
}

// Only the first is kept.
static void doubt(table_format *f, position row, const char *taken_for, const char *if_data, const char *if_not) {
  if (*f->doubt) return;
  snprintf(f->doubt, sizeof f->doubt, "line %" PRId64 " ('%s') was %s; if it is data, %.250s; if not, %.80s", row.line,
           show_line(row).chars, taken_for, if_data, if_not);
}

// ---- Above the values ----

typedef struct {
  table_format *format;
  row_reader *rows;
  const table_options *options;
  span *model;     // the cells of the first row of values
  bool has_labels; // whether any of those is text
  advice skip_titles;
  position run, run_end; // the rows as wide as the table that came last
} review;

static bool is_digit_at(const char *at, span s) { return at < s.end && isdigit((uint8_t)*at); }

// Whether two cells have digits and differ in nothing else, as dates and serial numbers do.
static bool have_one_pattern(span a, span b) {
  bool has_digits = false;
  while (a.start < a.end && b.start < b.end) {
    if (is_digit_at(a.start, a) && is_digit_at(b.start, b)) {
      has_digits = true;
      while (is_digit_at(a.start, a)) a.start++;
      while (is_digit_at(b.start, b)) b.start++;
    } else if (*a.start++ != *b.start++) {
      return false;
    }
  }
  return has_digits && a.start == a.end && b.start == b.end;
}

static bool is_labelled_like_data(const review *v) {
  const row_reader *r = v->rows;
  for (int i = 0; i < v->format->width && i < r->count; i++) {
    if (have_one_pattern(r->cells[i], v->model[i]) && rows_classify(r, v->model[i]) == CELL_TEXT) return true;
  }
  return false;
}

// Names are seldom all the same, or all limits such as "<0.5".
static bool are_markers(const row_reader *r, const table_format *f) {
  bool all_same = f->kept_count > 1 && f->kept[0] != f->kept[1], all_limits = true;
  for (int i = 0; i < f->kept_count; i++) {
    span cell = r->cells[f->kept[i]];
    all_same &= same_text(cell, r->cells[f->kept[0]]);
    all_limits &= *cell.start == '<' || *cell.start == '>' || starts_with_error_value(cell.start);
  }
  return all_same || all_limits;
}

static advice advise_kept(const review *v) { return advise_missing(v->rows, v->format->kept, v->format->kept_count); }

static bool looks_like_data(const review *v, const char *if_not) {
  position row = v->rows->start;
  return bad_file(v->rows->path,
                  "line %" PRId64 " ('%s') has text for values, but looks like data; if it is, %s; if not, %s",
                  row.line, show_line(row).chars, advise_kept(v).chars, if_not);
}

static bool review_header(review *v) {
  table_format *f = v->format;
  const row_reader *r = v->rows;
  if (!row_fits(r, f->width)) return true; // its names have spaces in them
  advice skip = {""};
  append(&skip, "give skiprows = %" PRId64, r->start.line);
  if (is_labelled_like_data(v)) return looks_like_data(v, skip.chars);
  if (are_markers(r, f)) doubt(f, r->start, "taken for the header", advise_kept(v).chars, skip.chars);
  if (v->run.at && (v->has_labels || v->run_end.line == r->start.line)) {
    doubt(f, r->start, "taken for the header, and text as wide above it for titles", advise_kept(v).chars,
          v->skip_titles.chars);
  }
  return true;
}

// A lone dash is as likely to be a missing value.
static bool is_long_rule(const row_reader *r) { return row_is_rule(r) && r->cells[0].end - r->cells[0].start > 2; }

static bool review_units(review *v) {
  const row_reader *r = v->rows;
  if (is_long_rule(r)) return true;
  advice skip = advise_skipping(v->options, r->start.line);
  if (is_labelled_like_data(v)) return looks_like_data(v, skip.chars);
  doubt(v->format, r->start, "passed over as units", advise_kept(v).chars, skip.chars);
  return true;
}

static void review_title(review *v) {
  table_format *f = v->format;
  const row_reader *r = v->rows;
  census c = row_census(r);
  bool is_as_wide = row_fits(r, f->width) && (r->filled > 1 || f->width == 1) && !is_long_rule(r);
  v->run = is_as_wide ? r->start : (position){0};
  v->run_end = r->next;
  bool touches_data = !f->has_header && r->next.line == f->data.line && !is_long_rule(r);
  bool starts_like_data = v->has_labels ? r->filled > 1 : rows_classify(r, r->cells[0]) != CELL_TEXT || row_is_rule(r);
  if ((c.values > 1 && c.texts <= 1) || (touches_data && starts_like_data)) {
    doubt(f, r->start, "passed over as a title", is_as_wide ? advise_kept(v).chars : "give it the table's columns",
          v->skip_titles.chars);
  }
}

// "Wavelength,1,2" is a header, if the column that usecols leaves out has only numbers further down.
static bool check_first_row(const review *v) {
  const table_format *f = v->format;
  row_reader *r = v->rows;
  if (f->has_header || rows_classify(r, v->model[0]) != CELL_TEXT) return true;
  for (int i = 0; i < f->kept_count; i++) {
    if (f->kept[i] == 0) return true;
  }
  int taken = 0;
  for (; rows_sample(r, f->data, taken) && row_fits(r, f->width); taken++) {
    if (taken && rows_classify(r, r->cells[0]) != CELL_NUMBER) return true;
  }
  if (taken < 2 || !rows_sample(r, f->data, 0)) return true;
  return bad_file(r->path,
                  "line %" PRId64 " ('%s') could be a header or data; give skiprows = %" PRId64
                  " to pass over it; if it is data, %s",
                  f->data.line, show_line(f->data).chars, f->data.line, advise_missing(r, &(int){0}, 1).chars);
}

static bool review_rows(review *v) {
  table_format *f = v->format;
  row_reader *r = v->rows;
  append(&v->skip_titles, "give skiprows = %" PRId64, (f->header.at ? f->header : f->data).line - 1);
  for (r->next = f->top; !failed() && rows_next(r) && r->start.at < f->data.at;) {
    if (!f->header.at || r->start.at < f->header.at) {
      review_title(v);
    } else {
      r->start.at == f->header.at ? review_header(v) : review_units(v);
    }
  }
  return !failed() && check_first_row(v);
}

bool check_rows_above(table_format *format, row_reader *r, const table_options *options) {
  review v = {.format = format, .rows = r, .options = options};
  r->next = format->data;
  if (!rows_next(r) || !row_fits(r, format->width)) return !failed(); // reading it will say so
  if (!(v.model = mem_new(span, format->width))) return false;
  memcpy(v.model, r->cells, sizeof(span) * (size_t)format->width);
  v.has_labels = row_census(r).texts > 0;
  format->starts_with_digits = rows_classify(r, r->cells[0]) != CELL_TEXT || isdigit((uint8_t)*r->cells[0].start);
  bool passed = review_rows(&v);
  mem_free(v.model);
  return passed;
}

// ---- Below them ----

static bool says_end(span line) {
  while (line.start < line.end && !isalpha((uint8_t)*line.start)) line.start++;
  return strncasecmp(line.start, "end", 3) == 0 || strncasecmp(line.start, "eof", 3) == 0;
}

bool is_closing_line(table_format *format, row_reader *r) {
  position row = r->start, next = r->next;
  span line = {row.at, r->cells[r->count - 1].end};
  for (const char *at = line.start; at < line.end; at++) {
    if (isdigit((uint8_t)*at)) return false;
  }
  if (row_census(r).values) return false;
  bool is_marked = strncmp(r->cells[0].start, ">>", 2) == 0 || is_long_rule(r);
  // Where rows start with a label, any word may be one.
  bool is_misfit = format->starts_with_digits && r->filled != format->width;
  if (!is_misfit && !(is_marked && (*r->cells[0].start == '>' || r->filled != format->width))) return false;
  if (rows_next(r)) {
    r->next = row;
    rows_next(r);
    r->next = next;
    return false;
  }
  if (!is_marked && !says_end(line)) {
    advice skip = {""};
    append(&skip, "give skip_footer = %" PRId64, footer_from(format, row));
    doubt(format, row, "passed over as a closing line", "give it the table's columns", skip.chars);
  }
  return true;
}

void doubt_total(table_format *format, position row, int64_t row_count) {
  static const char *const words[] = {"total", "totals", "grand total", "sum"};
  const char *label = row.at + strspn(row.at, " \"");
  for (size_t i = 0; row_count > 1 && i < sizeof words / sizeof *words; i++) {
    if (strncasecmp(label, words[i], strlen(words[i])) != 0 || isalnum((uint8_t)label[strlen(words[i])])) continue;
    advice keep = {""}, skip = {""};
    append(&keep, "give max_rows = %" PRId64, row_count);
    append(&skip, "give skip_footer = %" PRId64, footer_from(format, row));
    doubt(format, row, "read, though it looks like a total", keep.chars, skip.chars);
  }
}
