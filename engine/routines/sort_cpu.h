// Sorting and searching on the CPU, along the last axis of row-major arrays whose elements have 4 or 8 bytes.
#pragma once
#include "base/buffer.h"
#include "ir/sorting.h"

bool sort_on_cpu(const array *result, const array *x, sort_request request);
bool search_on_cpu(const array *result, const array *sorted, const array *values, bool after_equals);
