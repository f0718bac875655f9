// Splits text into rows of cells, passing over comments and blank rows. It never changes the text.
#pragma once
#include "base/text.h"
#include "io/number.h"

enum { MOST_COLUMNS = 1 << 22 };
// The sample is the first SAMPLE_ROWS rows, or fewer when they are long.
enum { SAMPLE_ROWS = 1000, SAMPLE_BYTES = 128 << 10 };

typedef struct {
  const char *at; // in zero-terminated text
  int64_t line;   // counted from 1
} position;

typedef struct {
  const char *path;
  const char *delimiter;      // NULL for any run of blanks
  const char *const *missing; // the user's own spellings of a missing value
  int missing_count;
  position next;

  // The row that was read last. Its cells are trimmed, and without their outer quotes.
  position start;
  span *cells;
  int count, capacity;
  int filled; // the count without empty cells at the end
} row_reader;

// False at the end of the text, and on failure.
bool rows_next(row_reader *r);
// The next row of the sample that starts at `top`, of which so many were `taken`.
bool rows_sample(row_reader *r, position top, int taken);
void rows_free(row_reader *r);
position next_line(position p);
// Appends a cell's text, in which a doubled quote stands for one.
void cell_text(text *out, span cell);

bool rows_is_missing(const row_reader *r, span cell);
cell_kind rows_classify(const row_reader *r, span cell);

// How many cells there are of each kind.
typedef struct {
  int values, texts;
} census;
void census_add(census *c, const row_reader *r, span cell);
// These two are about the row that was read last. A rule is a line of dashes or the like.
census row_census(const row_reader *r);
bool row_is_rule(const row_reader *r);

// The start of a cell or line, for messages: show_text(s).chars
typedef struct {
  char chars[64];
} excerpt;
excerpt show_text(span s);
excerpt show_line(position p);
