// Reads the values of a table once its format is known, and explains the first row or cell that does not fit it.
#include "base/memory.h"
#include "io/detect.h"
#include "io/files.h"
#include "io/io.h"
#include "io/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
  row_reader rows;
  table_format format;
  dtype dtype;
  byte_list values;
  int64_t row_count;
} table;

static bool check_options(const vg_text_options *options) {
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
  return number_check_dtype(options->dtype);
}

// ---- Explanations ----

typedef struct {
  char chars[160];
} advice;

// What to do about a row that may be no data at all.
static advice about_row(const table *t) {
  advice a = {"correct the line, or put '#' before it"};
  if (t->row_count == 0 && !t->format.has_header) {
    snprintf(a.chars, sizeof a.chars, "if the line is a title or a header, give skiprows = %" PRId64,
             t->rows.start.line);
  }
  return a;
}

static bool ragged(const table *t) {
  const row_reader *r = &t->rows;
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

// Names the columns of this row that would load, where they are few enough to type.
static void suggest_columns(text *fix, const table *t) {
  enum { MOST_SUGGESTED = 16 };
  int suggested = 0;
  for (int i = 0; t->format.kept_count <= MOST_SUGGESTED && i < t->format.kept_count; i++) {
    int column = t->format.kept[i];
    if (cell_classify(t->rows.cells[column]) == CELL_TEXT) continue;
    text_format(fix, "%s%d", suggested++ ? ", " : "to leave out the text, give usecols = {", column + 1);
  }
  text_add(fix, suggested ? "}; or " : "leave the column out with usecols; or ");
}

static bool not_a_number(const table *t, int column) {
  if (cell_classify(t->rows.cells[column]) != CELL_TEXT) {
    return bad_cell(t, column,
                    t->format.mark == '.' ? "has a decimal comma, but the table's decimal mark is a point"
                                          : "has a decimal point, but the table's decimal mark is a comma",
                    "use one mark throughout");
  }
  text fix = {0};
  suggest_columns(&fix, t);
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

static inline bool read_cell(const table *t, int column, void *into) {
  number n;
  cell_kind kind = number_parse(&n, t->rows.cells[column], t->format.mark);
  if (kind == CELL_TEXT) return not_a_number(t, column);
  return number_store(into, &n, kind, t->dtype) || does_not_fit(t, column, kind);
}

static bool read_values(table *t, int64_t most_rows) {
  size_t size = (size_t)dtype_size(t->dtype);
  for (; (most_rows <= 0 || t->row_count < most_rows) && rows_next(&t->rows); t->row_count++) {
    if (!row_fits(&t->rows, t->format.width)) return ragged(t);
    if (!bytes_reserve(&t->values, size * (size_t)t->format.kept_count)) return false;
    for (int i = 0; i < t->format.kept_count; i++, t->values.count += size) {
      if (!read_cell(t, t->format.kept[i], t->values.start + t->values.count)) return false;
    }
  }
  return !failed();
}

bool table_load(array *out, text *names, const char *path, const vg_text_options *options) {
  byte_list source = {0};
  table t = {.rows = {.path = path}, .dtype = options->dtype};
  bool loaded = check_options(options) && source_read(&source, path);
  if (loaded) {
    position *top = &t.rows.next;
    for (*top = (position){source.start, 1}; *top->at && top->line <= options->skip_rows;) *top = next_line(*top);
    loaded = detect_format(&t.format, names, &t.rows, options) && read_values(&t, options->most_rows);
  }
  bytes_free(&source);
  loaded = loaded && bytes_to_array(out, &t.values, t.dtype, 2, (int64_t[]){t.row_count, t.format.kept_count});
  bytes_free(&t.values);
  mem_free(t.format.kept);
  rows_free(&t.rows);
  return loaded;
}
