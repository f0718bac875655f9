// Judges the rows around the values: those above them that detection would pass over, and the last line.
// One that looks like data is an error, and one that only could be earns a warning; both name the option that settles
// it.
#pragma once
#include "io/detect.h"

// Leaves any warning in the format's `doubt`, and the reader anywhere.
bool check_rows_above(table_format *format, row_reader *r, const table_options *options);
// Whether the row that was read last only closes the table, as ">>>End<<<" does. If so, the reader is at the end.
bool is_closing_line(table_format *format, row_reader *r);
// Leaves a warning if the last row of values, which is kept, is labelled as their total.
void doubt_total(table_format *format, position row, int64_t row_count);

typedef struct {
  char chars[320];
} advice;
// The option that makes the kept text of the row that was read last missing, and the one that passes over a line.
advice advise_missing(const row_reader *r, const int *columns, int count);
advice advise_skipping(const table_options *options, int64_t line);
