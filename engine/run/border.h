// An update of a shared array copies it first. If the update replaces nearly all of it, as a stencil's does, only the
// border around its window needs copying.
#pragma once
#include "device/plan.h"

// Whether the window's runs are long, lie in rising order, and leave little of a row-major array of `size` elements.
bool leaves_only_border(const place *window, int64_t size);
// A new array on the CPU, like the row-major `from` outside such a window, and with anything inside it.
bool duplicate_border(array *copy, const array *from, const place *window);
