// Element types, and single values of them.
#pragma once
#include "vgpu.h"

typedef vg_dtype dtype;
typedef enum { KIND_BOOL, KIND_UNSIGNED, KIND_SIGNED, KIND_HALF, KIND_FLOAT, KIND_COMPLEX } dtype_kind;

// X(enum value, name, C type, kind), for the plain dtypes: those that back ends compute in (see ir/expand.h).
// A bool is a byte that holds 0 or 1.
#define INTEGER_DTYPES(X)                                                                                              \
  X(VG_INT8, int8, int8_t, KIND_SIGNED)                                                                                \
  X(VG_INT16, int16, int16_t, KIND_SIGNED)                                                                             \
  X(VG_INT32, int32, int32_t, KIND_SIGNED)                                                                             \
  X(VG_INT64, int64, int64_t, KIND_SIGNED)                                                                             \
  X(VG_UINT8, uint8, uint8_t, KIND_UNSIGNED)                                                                           \
  X(VG_UINT16, uint16, uint16_t, KIND_UNSIGNED)                                                                        \
  X(VG_UINT32, uint32, uint32_t, KIND_UNSIGNED)                                                                        \
  X(VG_UINT64, uint64, uint64_t, KIND_UNSIGNED)
#define FLOAT_DTYPES(X) X(VG_FLOAT32, float32, float, KIND_FLOAT) X(VG_FLOAT64, float64, double, KIND_FLOAT)
#define DTYPES(X) X(VG_BOOL, bool, uint8_t, KIND_BOOL) INTEGER_DTYPES(X) FLOAT_DTYPES(X)

enum { DTYPE_COUNT = VG_COMPLEX128 + 1 };

typedef struct {
  const char *name, *c_type;
  int size;
  dtype_kind kind;
} dtype_info;
extern const dtype_info dtypes[DTYPE_COUNT];

static inline const char *dtype_name(dtype t) { return dtypes[t].name; }
static inline int dtype_size(dtype t) { return dtypes[t].size; }
static inline bool is_plain(dtype t) { return t <= VG_FLOAT64; }
// Only float32 and float64.
static inline bool is_float(dtype t) { return dtypes[t].kind == KIND_FLOAT; }
static inline bool is_half(dtype t) { return t == VG_FLOAT16 || t == VG_BFLOAT16; }
static inline bool is_complex(dtype t) { return t >= VG_COMPLEX64; }
// A float of any width, or complex.
static inline bool is_inexact(dtype t) { return t >= VG_FLOAT32; }
// The dtype of a complex one's parts; any other is its own.
static inline dtype part_dtype(dtype t) { return t == VG_COMPLEX64 ? VG_FLOAT32 : t == VG_COMPLEX128 ? VG_FLOAT64 : t; }
// The narrowest complex dtype that holds an inexact one.
static inline dtype complex_dtype(dtype t) { return part_dtype(t) == VG_FLOAT64 ? VG_COMPLEX128 : VG_COMPLEX64; }
static inline bool is_signed(dtype t) { return dtypes[t].kind == KIND_SIGNED; }
static inline bool is_integer(dtype t) { return dtypes[t].kind == KIND_SIGNED || dtypes[t].kind == KIND_UNSIGNED; }
// The range of an integer or bool dtype.
int64_t dtype_lowest(dtype t);
uint64_t dtype_highest(dtype t);

// One real element, stored as it is in memory. The bytes after it are zero.
typedef union {
  uint64_t bits;
  int64_t int64;
  int32_t int32;
  double float64;
  float float32;
} scalar;

scalar scalar_load(dtype t, const void *element);
double scalar_to_double(dtype t, scalar value);
// For integer and bool dtypes.
int64_t scalar_to_int(dtype t, scalar value);
// An integer dtype must be able to hold the value.
scalar scalar_from_double(dtype t, double value);
// Wraps around.
scalar scalar_from_int(dtype t, int64_t value);
