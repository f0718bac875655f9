// Works out how a table was saved: its delimiter, its width, its header, where its values start and their decimal mark.
// A row that could be data is never passed over: the values start there, so that reading them reports it.
#pragma once
#include "io/rows.h"

typedef struct {
  int width;
  int *kept, kept_count; // the columns to read, counted from 0; to be freed with mem_free
  bool has_header;
  char mark;
} table_format;

// Sets the reader's delimiter, leaves it at the first row of values and appends the kept columns' names to `names`.
bool detect_format(table_format *format, text *names, row_reader *r, const vg_text_options *options);

// Whether the row that was read last has the table's columns. Spreadsheets may pad it with empty cells.
static inline bool row_fits(const row_reader *r, int width) { return r->count >= width && r->filled <= width; }
