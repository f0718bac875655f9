#include "io/detect.h"

#include "base/memory.h"
#include "io/files.h"
#include "io/passed_rows.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  row_reader *rows;
  table_format *format;
  int usual_count; // of cells in a row of values, padding included
} survey;

static census count_kept(const row_reader *r, const table_format *f) {
  census c = {0};
  for (int i = 0; i < f->kept_count; i++) {
    if (f->kept[i] < r->count) census_add(&c, r, r->cells[f->kept[i]]);
  }
  return c;
}

static bool is_comma(const char *delimiter) { return delimiter && strcmp(delimiter, ",") == 0; }

// ---- The delimiter and the width ----

typedef struct {
  int count, votes;
} candidate;

// Each row with a value in it votes for its number of cells, twice if it holds no text. The first to lead wins a tie.
static candidate elect_count(row_reader *r, position top, int fewest) {
  candidate seen[SAMPLE_ROWS], best = {0};
  int seen_count = 0;
  for (int taken = 0; rows_sample(r, top, taken); taken++) {
    census c = row_census(r);
    if (!c.values || r->count < fewest) continue;
    int i = 0;
    while (i < seen_count && seen[i].count != r->count) i++;
    if (i == seen_count) seen[seen_count++] = (candidate){r->count, 0};
    seen[i].votes += c.texts ? 1 : 2;
    if (seen[i].votes > best.votes) best = seen[i];
  }
  return best;
}

// One column counts as comma-separated. Otherwise "1,2" above a short row "3" would be read as 1.2 and 3.
static int elect_delimiter(row_reader *r, position top, char mark) {
  static const char *const delimiters[] = {"\t", ";", ", ", ",", "|", NULL};
  const char *winner = NULL, *of_one_column = mark == ',' ? ";" : ",";
  candidate best = {0};
  for (size_t i = 0; i < sizeof delimiters / sizeof *delimiters; i++) {
    r->delimiter = delimiters[i];
    if (r->delimiter && r->delimiter[1] && mark != ',') continue; // only beside decimal commas does the space matter
    candidate c = elect_count(r, top, r->delimiter && *r->delimiter == *of_one_column ? 1 : 2);
    // "1 234" is two columns, though it is also one number with a space for thousands.
    bool splits_thousands = !r->delimiter && best.count == 1 && c.votes == best.votes;
    if (c.votes <= best.votes && !splits_thousands) continue;
    best = c;
    winner = r->delimiter;
  }
  r->delimiter = winner;
  return best.count;
}

// Empty columns at the right are padding, which only the whole file can show.
static int filled_width(const survey *s) {
  row_reader *r = s->rows;
  int width = 0;
  for (r->next = s->format->top; width < s->usual_count && rows_next(r);) {
    if (r->count == s->usual_count && r->filled > width) width = r->filled;
  }
  return width;
}

static bool choose_columns(table_format *f, const vg_text_options *options, const char *path) {
  f->kept_count = options->columns ? options->column_count : f->width;
  f->kept = mem_new(int, (size_t)f->kept_count);
  for (int i = 0; f->kept && i < f->kept_count; i++) {
    int64_t column = options->columns ? options->columns[i] : i + 1;
    if (column == 0) return refuse("usecols has column 0, but columns start at 1");
    if (column > f->width || column < -f->width) {
      return bad_file(path, "usecols has column %" PRId64 ", but the table has %d", column, f->width);
    }
    f->kept[i] = (int)(column > 0 ? column - 1 : f->width + column);
  }
  return f->kept;
}

// ---- Titles and the header ----

typedef enum {
  ROW_RULE,    // a line of dashes
  ROW_TITLE,   // of another width, and mostly text
  ROW_MIXED,   // of another width, and mostly values
  ROW_CAPTION, // text in the first cell, padded to the table's width
  ROW_HEADER,
  ROW_SUSPECT, // must be data, unless a header follows
  ROW_VALUES,
} row_kind;

static row_kind classify_row(const row_reader *r, const table_format *f) {
  census all = row_census(r), kept = count_kept(r, f);
  if (row_is_rule(r)) return ROW_RULE;
  if (!row_fits(r, f->width)) return !all.texts ? ROW_SUSPECT : all.values > all.texts ? ROW_MIXED : ROW_TITLE;
  if (!kept.texts && (kept.values || !all.texts)) return ROW_VALUES;
  if (!all.values && r->filled == 1 && f->width > 1) return ROW_CAPTION;
  return !all.values && kept.texts ? ROW_HEADER : ROW_SUSPECT;
}

// The first row since the header that may be data, for each way in which it may be.
typedef struct {
  position suspect, caption, mixed;
  int64_t units_line; // where a second row of names would be the first one's units
} doubts;

static bool is_prose(const row_reader *r) {
  return !r->delimiter || (is_comma(r->delimiter) && r->count > 1 && r->cells[1].start[-1] == ' ');
}

// Settings such as "rate,100" may come before a header, but a longer row with values, or one led by a value, is data.
static bool is_flawed_data(const row_reader *r, const table_format *f) {
  if (is_prose(r) || !row_fits(r, f->width) || !row_census(r).values) return false;
  return r->filled > 2 || rows_classify(r, r->cells[0]) == CELL_NUMBER;
}

// Such as "5%", "about 3" and "#VALUE!", but not "co2".
static bool resembles_number(span cell) {
  static const char FULL_WIDTH[] = "\xef\xbc"; // how East Asian digits and marks start
  for (const char *at = cell.start; at < cell.end; at++) {
    if (isdigit((uint8_t)*at)) return at == cell.start || !isalpha((uint8_t)at[-1]);
  }
  return starts_with_error_value(cell.start) || strncmp(cell.start, FULL_WIDTH, strlen(FULL_WIDTH)) == 0;
}

static bool all_resemble_numbers(const row_reader *r) {
  int i = 0;
  while (i < r->filled && resembles_number(r->cells[i])) i++;
  return i == r->filled;
}

static void note_row(survey *s, doubts *d, row_kind kind) {
  const row_reader *r = s->rows;
  if (kind == ROW_HEADER && s->format->header.at && all_resemble_numbers(r)) kind = ROW_SUSPECT;
  if (r->start.line == d->units_line && kind == ROW_HEADER) return;
  if (kind == ROW_HEADER) {
    s->format->header = r->start;
    *d = (doubts){.units_line =
                      r->count > 1 && row_census(r).texts == s->format->width && !is_prose(r) ? r->next.line : 0};
    return;
  }
  // Split at blanks, prose often has the table's width by chance; it is no header if more prose follows.
  if (!r->delimiter && kind == ROW_TITLE && !row_census(r).values) s->format->header = (position){0};
  if (!d->suspect.at && (kind == ROW_SUSPECT || (s->format->header.at && r->delimiter))) d->suspect = r->start;
  if (!d->caption.at && kind == ROW_CAPTION) d->caption = r->start;
  d->mixed = kind == ROW_MIXED || s->format->header.at ? r->start : (position){0};
}

// The header is the last row of names, bar units, above the first row of values. Returns the row above the data.
static position find_data(survey *s) {
  row_reader *r = s->rows;
  doubts d = {0};
  position above = {0};
  for (r->next = s->format->top; !s->format->data.at && rows_next(r);) {
    row_kind kind = classify_row(r, s->format);
    if (kind == ROW_VALUES || is_flawed_data(r, s->format)) {
      // Where the first column holds labels, a label alone is a row of empty cells.
      if (!d.suspect.at && rows_classify(r, r->cells[0]) == CELL_TEXT) d.suspect = d.caption;
      s->format->data = r->start;
    } else if (kind != ROW_RULE) {
      note_row(s, &d, kind);
      above = r->start;
    }
  }
  if (!d.suspect.at && !d.mixed.at) return above;
  s->format->data = d.suspect.at ? d.suspect : d.mixed;
  return (position){0};
}

// "value" above "1,5" is a name and a decimal comma, or else a title and two columns.
static bool could_be_one_column(const survey *s) {
  row_reader *r = s->rows;
  if (!is_comma(r->delimiter) || s->usual_count != 2) return false;
  for (int taken = 0; rows_sample(r, s->format->data, taken); taken++) {
    number ignored;
    span line = {r->cells[0].start, r->cells[r->count - 1].end};
    if (memchr(line.start, '.', (size_t)(line.end - line.start))) return false;
    if (number_parse(&ignored, line, ',') == CELL_TEXT) return false;
  }
  return true;
}

// A row of text that touches the data, yet is not its header, may show that the data was split wrongly.
static bool check_title(const survey *s, position above, const vg_text_options *options) {
  row_reader *r = s->rows;
  if (!above.at || s->format->header.at || !r->delimiter || above.line + 1 != s->format->data.line) return true;
  r->next = above;
  if (!rows_next(r)) return false;
  if (r->filled > 1 && !row_census(r).values) {
    return bad_file(r->path,
                    "line %" PRId64 " ('%s') has %d names, but the rows below have %d columns; "
                    "to pass over it, give skiprows = %" PRId64,
                    above.line, show_line(above).chars, r->filled, s->format->width, above.line);
  }
  if (r->count > 1 || options->delimiter || options->decimal || !could_be_one_column(s)) return true;
  return bad_file(r->path,
                  "line %" PRId64 ": '%s' could be two columns, or one with a decimal comma; "
                  "give delimiter = \",\" or decimal = \",\"",
                  s->format->data.line, show_line(s->format->data).chars);
}

// "count" above "12 000" is a name and thousands, or else a title and two columns.
static bool check_spaced_thousands(const survey *s, position above, const vg_text_options *options) {
  row_reader *r = s->rows;
  if (r->delimiter || options->delimiter || s->format->header.at || !above.at || above.line + 1 != s->format->data.line)
    return true;
  for (int taken = 0; rows_sample(r, s->format->data, taken); taken++) {
    if (cell_classify((span){r->cells[0].start, r->cells[r->count - 1].end}) == CELL_TEXT) return true;
  }
  return bad_file(r->path,
                  "line %" PRId64 ": '%s' could be several columns, or one with spaces between thousands; "
                  "give delimiter = \" \" or delimiter = \";\"",
                  s->format->data.line, show_line(s->format->data).chars);
}

// pandas heads unnamed columns with their numbers, after an empty cell above the rows' numbers.
static bool check_numbered_header(const survey *s, const vg_text_options *options) {
  row_reader *r = s->rows;
  r->next = s->format->data;
  if (s->format->header.at || options->delimiter || strncmp(s->format->data.at, ",0,1", strlen(",0,1")) != 0 ||
      !rows_next(r))
    return true;
  for (int i = 1; i < r->count; i++) {
    char *end;
    if (strtol(r->cells[i].start, &end, 10) != i - 1 || end != r->cells[i].end) return true;
  }
  return bad_file(r->path,
                  "line %" PRId64 " ('%s') could be a header or data; give skiprows = %" PRId64
                  " to pass over it, or delimiter = \",\" to read it",
                  s->format->data.line, show_line(s->format->data).chars, s->format->data.line);
}

static bool is_header(const survey *s, position p) {
  s->rows->next = p;
  return rows_next(s->rows) && s->rows->start.line == p.line && classify_row(s->rows, s->format) == ROW_HEADER;
}

// In a table aligned with spaces, names such as "time (s)" are told apart by wider gaps.
static bool is_aligned_header(const survey *s, position p) {
  row_reader *r = s->rows;
  r->next = p;
  if (r->delimiter || !rows_next(r)) return false;
  int joined = 0;
  for (int i = 1; i < r->count; i++) {
    if (r->cells[i].start - r->cells[joined].end == 1 && *r->cells[joined].end == ' ') {
      r->cells[joined].end = r->cells[i].end;
    } else {
      r->cells[++joined] = r->cells[i];
    }
  }
  r->count = r->filled = joined + 1;
  return classify_row(r, s->format) == ROW_HEADER;
}

// NumPy's savetxt writes the header as a comment.
static bool is_commented_header(const survey *s) {
  position p = s->format->top;
  while (p.line + 1 < s->format->data.line) p = next_line(p);
  if (p.line == s->format->data.line || *p.at != '#' || s->format->width == 1) return false;
  p.at++;
  return is_header(s, p);
}

// Spreadsheets and savetxt put an apostrophe before text that would pass for a formula or a value.
static span without_guard(span name) {
  if (name.end - name.start < 2 || *name.start != '\'') return name;
  span rest = {name.start + 1, name.end};
  return strchr("=+-@", *rest.start) || cell_classify(rest) != CELL_TEXT ? rest : name;
}

// savetxt also guards each part of a name that a spreadsheet would split off, if it expected another delimiter.
static void add_name(text *names, span name) {
  name = without_guard(name);
  for (const char *at = name.start + 1; at + 1 < name.end; at++) {
    if (*at != '\'' || !strchr(",;|\t\r\n", at[-1]) || !strchr("=+-@", at[1 + strspn(at + 1, " \"")])) continue;
    cell_text(names, (span){name.start, at});
    name.start = at + 1;
  }
  cell_text(names, name);
  text_add_bytes(names, "", 1);
}

static void take_names(const survey *s, position above, text *names) {
  table_format *f = s->format;
  f->has_header = s->format->header.at ? is_header(s, s->format->header)
                                       : (above.at && is_aligned_header(s, above)) || is_commented_header(s);
  if (f->has_header && !f->header.at && above.line == s->rows->start.line) f->header = above;
  for (int i = 0; f->has_header && i < f->kept_count; i++) add_name(names, s->rows->cells[f->kept[i]]);
}

// ---- The decimal mark ----

// The mark with which alone the cell is a number, or 0.
static char only_mark(span cell, bool *either) {
  number ignored;
  bool with_point = number_parse(&ignored, cell, '.') == CELL_NUMBER;
  bool with_comma = number_parse(&ignored, cell, ',') == CELL_NUMBER;
  *either = with_point && with_comma;
  return (char)(with_point == with_comma ? 0 : with_point ? '.' : ',');
}

static bool holds(span cell, char c) { return memchr(cell.start, c, (size_t)(cell.end - cell.start)); }

// The first cell that can be read in only one way decides. "1,234" and "1.234" can be read in two.
static bool find_mark(const survey *s) {
  row_reader *r = s->rows;
  table_format *f = s->format;
  f->mark = '.';
  if (!strchr(s->format->data.at, is_comma(r->delimiter) ? '"' : ',')) return true;
  span doubtful = {0};
  int64_t doubtful_line = 0;
  bool has_points = false, either;
  for (r->next = s->format->data; rows_next(r);) {
    for (int i = 0; i < f->kept_count && row_fits(r, f->width); i++) {
      span cell = r->cells[f->kept[i]];
      if (!holds(cell, ',') && !holds(cell, '.')) continue;
      f->mark = only_mark(cell, &either);
      if (f->mark) return true;
      has_points |= either && holds(cell, '.');
      if (doubtful_line || !either || !holds(cell, ',')) continue;
      doubtful = cell;
      doubtful_line = r->start.line;
    }
  }
  f->mark = doubtful_line ? ',' : '.';
  // Semicolons are used where the comma is taken.
  if (!doubtful_line || (r->delimiter && *r->delimiter == ';' && !has_points)) return true;
  return bad_file(r->path,
                  "line %" PRId64 ": the comma in '%s' could mark decimals or thousands; "
                  "give decimal = \",\" or decimal = \".\"",
                  doubtful_line, show_text(doubtful).chars);
}

// "400,25, 1,5" is four columns, or two with decimal commas.
static bool has_paired_commas(const survey *s) {
  row_reader *r = s->rows;
  for (int taken = 0; rows_sample(r, s->format->data, taken); taken++) {
    if (r->filled < 4 || r->filled % 2) return false;
    for (int i = 1; i < r->filled; i += 2) {
      span pair = {r->cells[i - 1].start, r->cells[i].end};
      number ignored;
      if (holds(pair, '.') || number_parse(&ignored, pair, ',') != CELL_NUMBER) return false;
      if (i > 1 && pair.start[-1] != ' ') return false;
    }
  }
  return true;
}

static void doubt_commas(const survey *s, const vg_text_options *options) {
  table_format *f = s->format;
  if (options->delimiter || !is_comma(s->rows->delimiter) || options->decimal == '.' || f->width == 1) return;
  if (options->decimal ? strchr(f->data.at, '"') != NULL : !has_paired_commas(s)) return;
  snprintf(f->doubt, sizeof f->doubt,
           "line %" PRId64
           " ('%s') was split at every comma; if some mark decimals, %s; if not, give delimiter = \",\"",
           f->data.line, show_line(f->data).chars,
           options->decimal ? "save the table with another delimiter" : "give decimal = \",\"");
}

// ---- Where the table lies ----

static bool is_blank_line(position p) { return strchr("\r\n", p.at[strspn(p.at, " \t")]); }

int64_t footer_from(const table_format *format, position row) {
  int64_t last = row.line;
  for (position p = row; *p.at; p = next_line(p)) last = format->footer_lines || !is_blank_line(p) ? p.line : last;
  return format->footer_lines + last - row.line + 1;
}

bool check_preamble(const table_format *format, const char *path) {
  position p = format->top;
  for (; *p.at; p = next_line(p)) {
    size_t length = strspn(p.at, "0123456789.,;|+-eE \t");
    if (strchr("\r\n", p.at[length]) && strcspn(p.at, "0123456789\r\n") < length) break;
  }
  if (!*p.at || (p.line - format->top.line < SAMPLE_ROWS && p.at - format->top.at < SAMPLE_BYTES)) return true;
  return bad_file(path,
                  "found no table in its first %d rows or %d KiB, which is the limit; if it starts with the numbers at "
                  "line %" PRId64 " ('%s'), give skiprows = %" PRId64 ", or less to keep a header",
                  SAMPLE_ROWS, SAMPLE_BYTES >> 10, p.line, show_line(p).chars, p.line - 1);
}

static bool no_numbers(const survey *s) {
  row_reader *r = s->rows;
  if (!check_preamble(s->format, r->path)) return false;
  r->next = s->format->top;
  if (!rows_next(r))
    return bad_file(r->path, "it has no rows%s", s->format->top.line > 1 ? " after those skipped" : "");
  if (r->next.at[0]) rows_next(r); // a header would tell the user little
  position shown = r->filled ? r->start : s->format->top;
  return bad_file(
      r->path,
      "found no numbers: line %" PRId64
      " is '%s'; check the delimiter, usecols and na_values, and give skiprows if over %d lines of titles come first",
      shown.line, show_line(shown).chars, SAMPLE_ROWS);
}

bool detect_format(table_format *format, text *names, row_reader *r, const table_options *all) {
  const vg_text_options *options = &all->basic;
  if (strncmp(r->next.at, "sep=", strlen("sep=")) == 0) r->next = next_line(r->next); // a hint for Excel
  survey s = {.rows = r, .format = format};
  format->top = r->next;
  if (options->delimiter) {
    r->delimiter = strcmp(options->delimiter, " ") == 0 ? NULL : options->delimiter;
    s.usual_count = elect_count(r, format->top, 1).count;
  } else {
    s.usual_count = elect_delimiter(r, format->top, options->decimal);
  }
  if (!s.usual_count) return no_numbers(&s);
  format->width = filled_width(&s);
  if (!choose_columns(format, options, r->path)) return false;
  position above = find_data(&s);
  if (!format->data.at) return no_numbers(&s);
  if (!check_title(&s, above, options) || !check_numbered_header(&s, options)) return false;
  if (!check_spaced_thousands(&s, above, options)) return false;
  take_names(&s, above, names);
  format->mark = options->decimal;
  if (!format->mark && !find_mark(&s)) return false;
  doubt_commas(&s, options);
  if (!check_rows_above(format, r, all)) return false;
  r->next = format->data;
  return !failed();
}
