#include "io/rows.h"

#include "base/memory.h"
#include "io/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char NO_BREAK_SPACE[] = "\u00a0";

static inline bool is_blank(char c) { return c == ' ' || c == '\t'; }
static inline bool ends_line(char c) { return c == '\n' || c == '\r' || !c; }

static inline bool at_delimiter(const row_reader *r, const char *at) {
  const char *d = r->delimiter;
  if (!d) return is_blank(*at);
  return *at == d[0] && (!d[1] || strncmp(at, d, strlen(d)) == 0);
}

static inline bool starts_comment(const row_reader *r, const char *at) {
  if (*at != '#' || starts_with_error_value(at)) return false;
  span cell = {at, at};
  while (r->missing_count && !ends_line(*cell.end) && !at_delimiter(r, cell.end)) cell.end++;
  return !rows_is_missing(r, cell);
}

static inline const char *skip_blanks(const row_reader *r, const char *at) {
  while (is_blank(*at) && !(r->delimiter && at_delimiter(r, at))) at++;
  return at;
}

position next_line(position p) {
  const char *end = ends_line(*p.at) ? p.at : p.at + strcspn(p.at, "\r\n");
  if (end[0] == '\r' && end[1] == '\r' && end[2] == '\n') end++; // CRLF that went through Windows' text mode
  if (end[0] == '\r' && end[1] == '\n') end++;
  return (position){*end ? end + 1 : end, p.line + 1};
}

static inline span trimmed(span s) {
  while (s.start < s.end) {
    bool wide = s.end - s.start >= 2;
    if (is_blank(*s.start)) {
      s.start++;
    } else if (is_blank(s.end[-1])) {
      s.end--;
    } else if (wide && memcmp(s.start, NO_BREAK_SPACE, 2) == 0) {
      s.start += 2;
    } else if (wide && memcmp(s.end - 2, NO_BREAK_SPACE, 2) == 0) {
      s.end -= 2;
    } else {
      break;
    }
  }
  return s;
}

// A quoted cell may hold delimiters and line ends. A quote that is not closed at the end of a cell is ordinary text.
static bool take_quoted(row_reader *r, span *cell) {
  const char *open = r->next.at, *close = strchr(open + 1, '"');
  while (close && close[1] == '"') close = strchr(close + 2, '"');
  if (!close) return false;
  const char *after = r->delimiter ? skip_blanks(r, close + 1) : close + 1;
  if (!ends_line(*after) && !at_delimiter(r, after) && !starts_comment(r, after)) return false;
  for (const char *at = open; at < close; at++) r->next.line += *at == '\n' || (*at == '\r' && at[1] != '\n');
  *cell = (span){open + 1, close};
  r->next.at = after;
  return true;
}

// Within a row a '#' starts a comment only after a value, since it may also be part of a name, or of 1.#INF.
static inline span take_bare(row_reader *r) {
  const char *start = r->next.at, *at = start;
  for (bool may_be_value = true; !ends_line(*at) && !at_delimiter(r, at); at++) {
    if (*at != '#' || at == start || !may_be_value) continue;
    bool is_windows_word = at - start > 1 && at[-2] == '1' && strchr(".,", at[-1]) && at[1] >= 'A' && at[1] <= 'Z';
    if (!is_windows_word && rows_classify(r, trimmed((span){start, at})) != CELL_TEXT) break;
    may_be_value = false;
  }
  r->next.at = at;
  return (span){start, at};
}

static inline bool add_cell(row_reader *r, span cell) {
  if (r->count == MOST_COLUMNS) {
    return bad_file(
        r->path,
        "line %" PRId64
        " has more than %d columns, which is the limit; for a flat run of numbers, use vg.fromfile with sep",
        r->start.line, r->count);
  }
  if (r->count == r->capacity && !list_reserve(r->cells, r->capacity, r->count + 1)) return false;
  r->cells[r->count++] = cell;
  if (cell.start < cell.end) r->filled = r->count;
  return true;
}

static bool split_row(row_reader *r) {
  size_t delimiter_length = r->delimiter ? strlen(r->delimiter) : 1;
  r->start = r->next;
  r->count = r->filled = 0;
  for (;; r->next.at += delimiter_length) {
    const char *at = r->next.at = skip_blanks(r, r->next.at);
    if ((!r->count || !r->delimiter) && (ends_line(*at) || starts_comment(r, at))) break;
    span cell;
    if (*at != '"' || !take_quoted(r, &cell)) cell = take_bare(r);
    if (!add_cell(r, trimmed(cell))) return false;
    if (!at_delimiter(r, r->next.at)) break;
  }
  r->next = next_line(r->next);
  return true;
}

// Spreadsheets save a blank row as a run of delimiters. A lone "" is how a missing value in one column is saved.
bool rows_next(row_reader *r) {
  while (*r->next.at && split_row(r)) {
    if (r->filled || (r->count == 1 && *r->start.at == '"')) return true;
  }
  return false;
}

bool rows_sample(row_reader *r, position top, int taken) {
  enum { FEWEST_ROWS = 8 };
  if (!taken) r->next = top;
  return taken < SAMPLE_ROWS && (taken < FEWEST_ROWS || r->next.at - top.at < SAMPLE_BYTES) && rows_next(r);
}

void rows_free(row_reader *r) { mem_free(r->cells); }

void cell_text(text *out, span cell) {
  for (const char *at = cell.start; at < cell.end; at++) {
    text_add_bytes(out, at, 1);
    at += at[0] == '"' && at[1] == '"';
  }
}

bool rows_is_missing(const row_reader *r, span cell) {
  for (int i = 0; i < r->missing_count; i++) {
    if (same_text(cell, (span){r->missing[i], r->missing[i] + strlen(r->missing[i])})) return true;
  }
  return false;
}

cell_kind rows_classify(const row_reader *r, span cell) {
  cell_kind kind = cell_classify(cell);
  return kind == CELL_TEXT && rows_is_missing(r, cell) ? CELL_MISSING : kind;
}

void census_add(census *c, const row_reader *r, span cell) {
  cell_kind kind = rows_classify(r, cell);
  c->values += kind == CELL_NUMBER || kind == CELL_MISSING;
  c->texts += kind == CELL_TEXT;
}

census row_census(const row_reader *r) {
  census c = {0};
  for (int i = 0; i < r->filled; i++) census_add(&c, r, r->cells[i]);
  return c;
}

bool row_is_rule(const row_reader *r) {
  return r->start.at + strspn(r->start.at, "-=_+|*,; \t") >= r->cells[r->count - 1].end && row_census(r).texts;
}

excerpt show_text(span s) {
  excerpt shown;
  int length = (int)(sizeof shown.chars - sizeof "...");
  bool cut = s.end - s.start > length;
  if (!cut) length = (int)(s.end - s.start);
  while (cut && length && (s.start[length] & 0xc0) == 0x80) length--; // not within a character
  snprintf(shown.chars, sizeof shown.chars, "%.*s%s", length, s.start, cut ? "..." : "");
  for (char *at = shown.chars; *at; at++) {
    if ((uint8_t)*at < ' ') *at = ' ';
  }
  return shown;
}

excerpt show_line(position p) { return show_text((span){p.at, p.at + strcspn(p.at, "\r\n")}); }
