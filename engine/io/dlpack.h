// DLPack: arrays that pass between libraries in one process. The engine never calls another library's deleter.
#pragma once
#include "base/buffer.h"

// A DLManagedTensor or DLManagedTensorVersioned on the host copy of `a`. Its deleter lets go of the elements, and
// the record itself lasts until dlpack_forget has been called too.
void *dlpack_export(const array *a, bool versioned);
void dlpack_forget(void *managed);

// Without `copy`, the result is on the same memory, and `*loan` is a further reference to its buffer. So the buffer
// counts as shared, and nothing writes to it; once that reference is the last, the owner may have its memory back.
// `*loan` is NULL if it may have it back at once.
bool dlpack_import(array *out, buffer **loan, const void *managed, bool versioned, bool copy);
