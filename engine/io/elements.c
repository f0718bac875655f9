#include "io/elements.h"

#include <string.h>

enum { DL_INT, DL_UINT, DL_FLOAT, DL_BFLOAT = 4, DL_COMPLEX, DL_BOOL };

static const struct {
  const char *codes[2];
  int dlpack;
} SPELLINGS[DTYPE_COUNT] = {
    [VG_BOOL] = {{"b1", "BOOL"}, DL_BOOL},         [VG_INT8] = {{"i1", "I8"}, DL_INT},
    [VG_INT16] = {{"i2", "I16"}, DL_INT},          [VG_INT32] = {{"i4", "I32"}, DL_INT},
    [VG_INT64] = {{"i8", "I64"}, DL_INT},          [VG_UINT8] = {{"u1", "U8"}, DL_UINT},
    [VG_UINT16] = {{"u2", "U16"}, DL_UINT},        [VG_UINT32] = {{"u4", "U32"}, DL_UINT},
    [VG_UINT64] = {{"u8", "U64"}, DL_UINT},        [VG_FLOAT16] = {{"f2", "F16"}, DL_FLOAT},
    [VG_FLOAT32] = {{"f4", "F32"}, DL_FLOAT},      [VG_FLOAT64] = {{"f8", "F64"}, DL_FLOAT},
    [VG_BFLOAT16] = {{NULL, "BF16"}, DL_BFLOAT},   [VG_COMPLEX64] = {{"c8", "C64"}, DL_COMPLEX},
    [VG_COMPLEX128] = {{"c16", NULL}, DL_COMPLEX},
};

const char *dtype_code(dtype t, code_kind kind) { return SPELLINGS[t].codes[kind]; }
int dtype_dlpack_code(dtype t) { return SPELLINGS[t].dlpack; }

bool dtype_by_code(dtype *t, const char *code, code_kind kind) {
  for (int i = 0; i < DTYPE_COUNT; i++) {
    const char *known = dtype_code(*t = (dtype)i, kind);
    if (known && strcmp(code, known) == 0) return true;
  }
  return false;
}

void make_native(const array *a, bool swapped) {
  void *data = a->buffer->host;
  size_t bytes = array_bytes(a);
  if (a->dtype == VG_BOOL) {
    for (uint8_t *at = data, *end = at + bytes; at < end; at++) *at = *at != 0;
  }
  if (!swapped) return;
  int width = dtype_size(part_dtype(a->dtype));
  if (width == 2) {
    for (uint16_t *at = data, *end = at + bytes / 2; at < end; at++) *at = __builtin_bswap16(*at);
  } else if (width == 4) {
    for (uint32_t *at = data, *end = at + bytes / 4; at < end; at++) *at = __builtin_bswap32(*at);
  } else if (width == 8) {
    for (uint64_t *at = data, *end = at + bytes / 8; at < end; at++) *at = __builtin_bswap64(*at);
  }
}
