// What the formats call each dtype, and the repair of elements that come from outside.
#pragma once
#include "base/buffer.h"

typedef enum { CODE_NPY, CODE_SAFETENSORS } code_kind;
enum { LITTLE_ENDIAN_HOST = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ };

// NULL if the format has no such dtype.
const char *dtype_code(dtype t, code_kind kind);
// False, with no error set, if there is none.
bool dtype_by_code(dtype *t, const char *code, code_kind kind);
int dtype_dlpack_code(dtype t);

// Makes every bool of a contiguous array 0 or 1 and, if they are `swapped`, reverses the bytes of each number.
void make_native(const array *a, bool swapped);
