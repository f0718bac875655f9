// Takes out of a table's text, in place, what is not to be read. The lines that stay keep their numbers.
#pragma once
#include "io/source.h"

// Blank lines at the very end do not count. Zero bytes there go too, unless they may have cut a number short.
void cut_footer(byte_list *source, int64_t lines);
// Instruments pad their titles with zero bytes. Gives the last, or NULL.
const char *blank_zeros(byte_list *source);
// The text must hold no zero bytes. Lines are counted from 1.
bool blank_lines(byte_list *source, const int64_t *lines, int count);

// How many lines are not empty, in text that a zero byte follows.
int64_t count_lines(const char *start, size_t size);
