// What one cell of a table says. Nothing here depends on the locale.
#pragma once
#include "base/dtype.h"

// Part of a zero-terminated text.
typedef struct {
  const char *start, *end;
} span;

bool same_text(span a, span b);

typedef enum { CELL_EMPTY, CELL_MISSING, CELL_NUMBER, CELL_TEXT } cell_kind;

// The value is `leading` times ten to the power `scale + dropped`, and a little more if it is inexact.
typedef struct {
  uint64_t leading; // as many digits as fit
  int64_t dropped;  // how many more there were
  int64_t scale;    // the power of ten of the last digit
  span digits;      // all of them, with any marks between
  bool negative, inexact, infinite;
} number;

// `mark` is the decimal mark, a point or a comma. The other of the two, a space or an apostrophe may group thousands.
cell_kind number_parse(number *out, span cell, char mark);
// The same for a cell whose mark is not known yet.
cell_kind cell_classify(span cell);
// Whether text that starts with '#' is a spreadsheet's error value, such as #N/A, rather than a comment.
bool starts_with_error_value(const char *text);

double number_to_double(const number *n);
// Whether text can stand for elements of this dtype. Sets an error if not.
bool number_check_dtype(dtype t);
// Writes one element: floats correctly rounded, and NaN for a missing value. False if an integer or bool dtype cannot
// hold exactly that value.
bool number_store(void *element, const number *n, cell_kind kind, dtype t);
