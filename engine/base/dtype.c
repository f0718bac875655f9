#include "base/dtype.h"

#include "base/half.h"

#include <math.h>
#include <string.h>

const dtype_info dtypes[DTYPE_COUNT] = {
#define X(id, name, type, kind) [id] = {#name, #type, sizeof(type), kind},
    DTYPES(X)
#undef X
        [VG_FLOAT16] = {"float16", "uint16_t", 2, KIND_HALF},
    [VG_BFLOAT16] = {"bfloat16", "uint16_t", 2, KIND_HALF},
    [VG_COMPLEX64] = {"complex64", "float _Complex", 8, KIND_COMPLEX},
    [VG_COMPLEX128] = {"complex128", "double _Complex", 16, KIND_COMPLEX},
};

int64_t dtype_lowest(dtype t) { return is_signed(t) ? -(int64_t)dtype_highest(t) - 1 : 0; }

uint64_t dtype_highest(dtype t) { return t == VG_BOOL ? 1 : UINT64_MAX >> (64 - 8 * dtype_size(t) + is_signed(t)); }

scalar scalar_load(dtype t, const void *element) {
  scalar value = {0};
  switch (dtype_size(t)) { // constant sizes make each copy one move
  case 1: memcpy(&value, element, 1); break;
  case 2: memcpy(&value, element, 2); break;
  case 4: memcpy(&value, element, 4); break;
  default: memcpy(&value, element, 8); break;
  }
  return value;
}

int64_t scalar_to_int(dtype t, scalar value) {
  int unused = 64 - 8 * dtype_size(t);
  return is_signed(t) ? (int64_t)(value.bits << unused) >> unused : value.int64;
}

double scalar_to_double(dtype t, scalar value) {
  if (is_float(t)) return t == VG_FLOAT32 ? value.float32 : value.float64;
  if (is_half(t)) return t == VG_FLOAT16 ? widen_float16((uint16_t)value.bits) : widen_bfloat16((uint16_t)value.bits);
  return t == VG_UINT64 ? (double)value.bits : (double)scalar_to_int(t, value);
}

// Towards zero, with the last bit set if anything was lost, so that rounding it again is as good as rounding once.
static float rounded_to_odd(double value) {
  float32_word word = {(float)value};
  word.bits = (word.bits - (fabsf(word.value) > fabs(value))) | (word.value != value);
  return word.value;
}

scalar scalar_from_double(dtype t, double value) {
  scalar result = {0};
  switch (t) {
  case VG_FLOAT64: result.float64 = value; break;
  case VG_FLOAT32: result.float32 = (float)value; break;
  case VG_FLOAT16: result.bits = round_to_float16(rounded_to_odd(value)); break;
  case VG_BFLOAT16: result.bits = round_to_bfloat16(rounded_to_odd(value)); break;
  case VG_UINT64: result.bits = (uint64_t)value; break;
  case VG_BOOL: result.bits = value != 0; break;
  default: result = scalar_from_int(t, (int64_t)value); break;
  }
  return result;
}

scalar scalar_from_int(dtype t, int64_t value) {
  if (is_inexact(t) || t == VG_BOOL) return scalar_from_double(t, (double)value);
  return scalar_load(t, &value);
}
