// Reads the values of a table once its format is known, and explains the first row or cell that does not fit it.
#include "base/memory.h"
#include "io/detect.h"
#include "io/files.h"
#include "io/lines.h"
#include "io/passed_rows.h"
#include "io/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
  row_reader rows;
  table_format format;
  const table_options *options;
  dtype dtype;
  double *sentinels; // the spellings of a missing value that are numbers
  int sentinel_count;
  int64_t row_count;
} table;

static bool check_options(const table_options *all) {
  const vg_text_options *options = &all->basic;
  const char *delimiter = options->delimiter;
  if (delimiter && (!*delimiter || strpbrk(delimiter, "\r\n\"#.+-0123456789"))) {
    return refuse(
        "'%s' cannot be the delimiter: it must not be empty, or hold a line end, a quote, '#' or part of a number",
        show_text((span){delimiter, delimiter + strlen(delimiter)}).chars);
  }
  if (options->decimal && options->decimal != '.' && options->decimal != ',') {
    return refuse("decimal must be \".\" or \",\"");
  }
  if (options->skip_rows < 0) return refuse("skiprows must not be negative, got %" PRId64, options->skip_rows);
  if (options->columns && options->column_count < 1) return refuse("usecols must name at least one column");
  for (int i = 0; i < all->skipped_count; i++) {
    if (all->skipped[i] < 1) return refuse("skip_lines has line %" PRId64 ", but lines start at 1", all->skipped[i]);
  }
  return number_check_dtype(options->dtype);
}

// ---- Explanations ----

// Reads on with a reader of its own, so that the row in hand is kept.
static row_reader second_reader(const table *t, position from) {
  const row_reader *r = &t->rows;
  return (row_reader){r->path, r->delimiter, r->missing, r->missing_count, .next = from};
}

static bool do_values_follow(const table *t) {
  row_reader r = second_reader(t, t->rows.next);
  bool found = false;
  while (!found && rows_next(&r)) {
    census c = {0};
    for (int i = 0; row_fits(&r, t->format.width) && i < t->format.kept_count; i++) {
      census_add(&c, &r, r.cells[t->format.kept[i]]);
    }
    found = c.values > c.texts;
  }
  rows_free(&r);
  return found;
}

// What to do about a row that may be no data at all.
static advice about_row(const table *t) {
  advice a;
  position row = t->rows.start;
  if (t->row_count == 0 && !t->format.has_header) {
    snprintf(a.chars, sizeof a.chars, "if the line is a title or a header, give skiprows = %" PRId64, row.line);
  } else if (t->row_count > 0 && !do_values_follow(t)) {
    snprintf(a.chars, sizeof a.chars, "if the table ends above this line, give skip_footer = %" PRId64,
             footer_from(&t->format, row));
  } else {
    snprintf(a.chars, sizeof a.chars, "if the line is no data, %.60s", advise_skipping(t->options, row.line).chars);
  }
  return a;
}

static bool ragged(const table *t) {
  const row_reader *r = &t->rows;
  if (t->row_count == 0 && !check_preamble(&t->format, r->path)) return false;
  bool narrow = r->count + t->format.width == 3 && r->delimiter && *r->delimiter == ',';
  return bad_file(r->path, "line %" PRId64 " ('%s') has %d column%s, but the table has %d; %s%s", r->start.line,
                  show_line(r->start).chars, r->count, r->count == 1 ? "" : "s", t->format.width, about_row(t).chars,
                  narrow ? "; for one column with decimal commas, give decimal = \",\"" : "");
}

static bool bad_cell(const table *t, int column, const char *cause, const char *fix) {
  const row_reader *r = &t->rows;
  return bad_file(r->path, "line %" PRId64 ", column %d: '%s' %s; %s", r->start.line, column + 1,
                  show_text(r->cells[column]).chars, cause, fix);
}

// A column of labels has text in the sample, and no number. `labels` has a flag for each kept.
static void find_labels(const table *t, bool *labels) {
  enum { HAS_TEXT = 1, HAS_NUMBER = 2 };
  const table_format *f = &t->format;
  row_reader r = second_reader(t, f->data);
  uint8_t *seen = mem_new(uint8_t, f->kept_count);
  for (int taken = 0; seen && rows_sample(&r, f->data, taken); taken++) {
    for (int i = 0; row_fits(&r, f->width) && i < f->kept_count; i++) {
      cell_kind kind = rows_classify(&r, r.cells[f->kept[i]]);
      seen[i] |= kind == CELL_TEXT ? HAS_TEXT : kind == CELL_NUMBER ? HAS_NUMBER : 0;
    }
  }
  for (int i = 0; seen && i < f->kept_count; i++) labels[i] = seen[i] == HAS_TEXT;
  mem_free(seen);
  rows_free(&r);
}

// Text among numbers is likely to mark a missing value. For labels, it names the other columns, if they are few.
static void suggest_for_text(text *fix, const table *t, int column) {
  enum { MOST_SUGGESTED = 16 };
  const table_format *f = &t->format;
  bool *labels = mem_new(bool, f->kept_count), is_label = false;
  if (!labels) return;
  find_labels(t, labels);
  int suggested = 0;
  for (int i = 0; i < f->kept_count; i++) is_label |= labels[i] && f->kept[i] == column;
  for (int i = 0; is_label && f->kept_count <= MOST_SUGGESTED && i < f->kept_count; i++) {
    if (!labels[i])
      text_format(fix, "%s%d", suggested++ ? ", " : "to leave out the text, give usecols = {", f->kept[i] + 1);
  }
  if (is_label) text_add(fix, suggested ? "}; " : "leave the column out with usecols; ");
  text_format(fix, "if it marks a missing value, %s; ", advise_missing(&t->rows, &column, 1).chars);
  mem_free(labels);
}

static bool not_a_number(const table *t, int column) {
  if (t->row_count == 0 && !check_preamble(&t->format, t->rows.path)) return false;
  if (cell_classify(t->rows.cells[column]) != CELL_TEXT) {
    return bad_cell(t, column,
                    t->format.mark == '.' ? "has a decimal comma, but the table's decimal mark is a point"
                                          : "has a decimal point, but the table's decimal mark is a comma",
                    "use one mark throughout");
  }
  text fix = {0};
  suggest_for_text(&fix, t, column);
  text_add(&fix, about_row(t).chars);
  if (text_string(&fix)) bad_cell(t, column, "is not a number", fix.chars);
  text_free(&fix);
  return false;
}

static bool does_not_fit(const table *t, int column, cell_kind kind) {
  advice cause;
  snprintf(cause.chars, sizeof cause.chars, "is a %s that %s cannot hold",
           kind == CELL_NUMBER ? "number" : "missing value", dtype_name(t->dtype));
  return bad_cell(t, column, cause.chars,
                  kind == CELL_NUMBER ? "choose another dtype" : "a float dtype reads it as NaN");
}

// ---- Values ----

// So that -999 stands for -999.0 too.
static bool find_sentinels(table *t) {
  if (!(t->sentinels = mem_new(double, t->rows.missing_count))) return false;
  for (int i = 0; i < t->rows.missing_count; i++) {
    const char *spelling = t->rows.missing[i];
    number n;
    if (memchr(spelling, ',', strlen(spelling))) continue;
    if (number_parse(&n, (span){spelling, spelling + strlen(spelling)}, '.') != CELL_NUMBER) continue;
    t->sentinels[t->sentinel_count++] = number_to_double(&n);
  }
  return true;
}

static bool is_missing(const table *t, span cell, const number *n, cell_kind kind) {
  for (int i = 0; kind == CELL_NUMBER && i < t->sentinel_count; i++) {
    if (number_to_double(n) == t->sentinels[i]) return true;
  }
  return rows_is_missing(&t->rows, cell);
}

static bool closes(table *t) { return t->row_count > 0 && is_closing_line(&t->format, &t->rows); }

// False at a closing line, and on failure.
static inline bool read_row(table *t, char *into, size_t size) {
  row_reader *r = &t->rows;
  if (!row_fits(r, t->format.width)) return !closes(t) && ragged(t);
  for (int i = 0; i < t->format.kept_count; i++, into += size) {
    int column = t->format.kept[i];
    number n;
    cell_kind kind = number_parse(&n, r->cells[column], t->format.mark);
    if (r->missing_count && is_missing(t, r->cells[column], &n, kind)) kind = CELL_MISSING;
    if (kind == CELL_TEXT) return !closes(t) && not_a_number(t, column);
    if (!number_store(into, &n, kind, t->dtype)) return does_not_fit(t, column, kind);
  }
  return true;
}

// Each row takes a line that is not empty, and a byte for each column; the last may lack one, or be the one at fault.
static int64_t most_rows(const table *t) {
  size_t size = strlen(t->format.data.at);
  int64_t count = count_lines(t->format.data.at, size), wanted = t->options->basic.most_rows;
  if (wanted > 0 && wanted < count) count = wanted;
  int64_t by_size = (int64_t)size / t->format.width + 2;
  return count < by_size ? count : by_size;
}

// The values go straight into the result, which moves only if comments have left much of it empty.
static bool read_values(array *out, table *t) {
  size_t size = (size_t)dtype_size(t->dtype), row_size = size * (size_t)t->format.kept_count;
  int64_t room = most_rows(t);
  shape s;
  if (!shape_make(&s, 2, (int64_t[]){room, t->format.kept_count}) || !array_new(out, t->dtype, &s)) return false;
  char *values = array_host(out);
  position last = t->format.data;
  while (values && t->row_count < room && rows_next(&t->rows)) {
    if (!read_row(t, values + (size_t)t->row_count * row_size, size)) break;
    last = t->rows.start;
    t->row_count++;
  }
  if (failed()) return false;
  if (t->options->basic.most_rows <= 0) doubt_total(&t->format, last, t->row_count);
  out->shape.dims[0] = t->row_count;
  out->layout = layout_row_major(&out->shape);
  if (t->row_count >= room - room / 8) return true;
  array roomy = *out;
  *out = (array){0};
  bytes_to_array(out, &(byte_list){.start = values, .count = array_bytes(&roomy)}, t->dtype, 2, roomy.shape.dims);
  array_release(&roomy);
  return !failed();
}

// Among the values, zero bytes are what a crash leaves in place of rows.
static bool check_zeros(const table *t, const char *last_zero) {
  position p = t->format.data;
  if (!last_zero || last_zero < p.at) return true;
  while (next_line(p).at <= last_zero) p = next_line(p);
  return bad_file(
      t->rows.path,
      "not a text file, or damaged: line %" PRId64
      " holds zero bytes, where values may have been lost; correct it, or leave it out with skiprows or skip_footer",
      p.line);
}

static bool read_table(array *out, text *names, table *t, byte_list *source) {
  const table_options *options = t->options;
  cut_footer(source, t->format.footer_lines = options->footer_lines);
  const char *last_zero = blank_zeros(source);
  if (!blank_lines(source, options->skipped, options->skipped_count) || !find_sentinels(t)) return false;
  position *top = &t->rows.next;
  for (*top = (position){source->start, 1}; *top->at && top->line <= options->basic.skip_rows;) *top = next_line(*top);
  return detect_format(&t->format, names, &t->rows, options) && check_zeros(t, last_zero) && read_values(out, t);
}

bool table_load(array *out, text *names, const char *path, const table_options *options) {
  byte_list source = {0};
  table t = {.rows = {.path = path, .missing = options->missing, .missing_count = options->missing_count},
             .options = options,
             .dtype = options->basic.dtype};
  *out = (array){0};
  bool loaded = check_options(options) && source_read(&source, path, true) && read_table(out, names, &t, &source);
  if (!loaded) array_release(out);
  if (loaded && *t.format.doubt) warn_about(path, "%s", t.format.doubt);
  bytes_free(&source);
  mem_free(t.sentinels);
  mem_free(t.format.kept);
  rows_free(&t.rows);
  return loaded;
}
