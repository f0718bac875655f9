// Splits text into rows of cells, passing over comments and blank rows. It never changes the text.
#pragma once
#include "base/text.h"
#include "io/number.h"

enum { MOST_COLUMNS = 1 << 22 };

typedef struct {
  const char *at; // in zero-terminated text
  int64_t line;   // counted from 1
} position;

typedef struct {
  const char *path;
  const char *delimiter; // NULL for any run of blanks
  position next;

  // The row that was read last. Its cells are trimmed, and without their outer quotes.
  position start;
  span *cells;
  int count, capacity;
  int filled; // the count without empty cells at the end
} row_reader;

// False at the end of the text, and on failure.
bool rows_next(row_reader *r);
void rows_free(row_reader *r);
position next_line(position p);
// Appends a cell's text, in which a doubled quote stands for one.
void cell_text(text *out, span cell);

// The start of a cell or line, for messages: show_text(s).chars
typedef struct {
  char chars[64];
} excerpt;
excerpt show_text(span s);
excerpt show_line(position p);
