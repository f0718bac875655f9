// Works out how a table was saved: its delimiter, its width, its header, where its values start and their decimal mark.
// A row that could be data is never passed over: the values start there, so that reading them reports it.
#pragma once
#include "io/io.h"
#include "io/rows.h"

typedef struct {
  int width;
  int *kept, kept_count; // the columns to read, counted from 0; to be freed with mem_free
  bool has_header;
  char mark;
  position top, header, data; // header.at is NULL if there is none, or if it is a comment
  bool starts_with_digits;    // a row does, and not with a name
  int64_t footer_lines;       // how many were cut off
  char doubt[640];            // a warning, for when the table has been read
} table_format;

// Sets the reader's delimiter, leaves it at the first row of values and appends the kept columns' names to `names`.
bool detect_format(table_format *format, text *names, row_reader *r, const table_options *options);

// Fails, and says so, if the likely cause of trouble is that the table starts beyond the sample.
bool check_preamble(const table_format *format, const char *path);
// The skip_footer that would leave out this row and all after it.
int64_t footer_from(const table_format *format, position row);

// Whether the row that was read last has the table's columns. Spreadsheets may pad it with empty cells.
static inline bool row_fits(const row_reader *r, int width) { return r->count >= width && r->filled <= width; }
