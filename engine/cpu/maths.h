// The m_ functions of ir/ops.def for the CPU, generic over the operands' type, with NumPy's special values.
// This text is also the prelude of generated C, so it includes no system header. Results do not depend on the
// instruction set.
#ifndef VGPU_MATHS_H
#define VGPU_MATHS_H

#define M_INLINE static inline __attribute__((always_inline, unused))

// out[i] = f(a[i], b[i]). A function of one operand ignores b. `out` may be one of the inputs.
typedef void (*maths_loop)(int count, void *out, const void *a, const void *b);

// X(name): the functions that are too long to inline. A single value goes through the same loop as an array.
// clang-format off
#define M_UNARY_CALLS(X)                                                                                               \
  X(cbrt) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(asinh) X(acosh) X(atanh) X(erf) X(erfc)       \
  X(exp10) X(logb) X(tgamma) X(lgamma) X(digamma)
// clang-format on
#define M_BINARY_CALLS(X) X(power) X(atan2) X(fmod) X(remainder) X(floor_divide) X(polygamma)

// exp is inline as well, but its loop can skip the care that most arrays do not need.
#define M_LOOPS(X) M_UNARY_CALLS(X) M_BINARY_CALLS(X) X(exp)

#define M_MEMBERS(name) maths_loop name##_float, name##_double;
typedef struct maths_table {
  M_LOOPS(M_MEMBERS)
  const struct maths_table *single; // for one value, which gains from AVX2's instructions but loses on wider vectors
} maths_table;

// Generated C defines its own, which its loader sets to the engine's.
extern const maths_table *maths_library;

#define M_UNARY_CALL(name, type)                                                                                       \
  M_INLINE type m_##name##_##type(type a) {                                                                            \
    maths_library->single->name##_##type(1, &a, &a, &a);                                                               \
    return a;                                                                                                          \
  }
#define M_BINARY_CALL(name, type)                                                                                      \
  M_INLINE type m_##name##_##type(type a, type b) {                                                                    \
    maths_library->single->name##_##type(1, &a, &a, &b);                                                               \
    return a;                                                                                                          \
  }
#define M_UNARY_PAIR(name) M_UNARY_CALL(name, float) M_UNARY_CALL(name, double)
#define M_BINARY_PAIR(name) M_BINARY_CALL(name, float) M_BINARY_CALL(name, double)
M_UNARY_CALLS(M_UNARY_PAIR)
M_BINARY_CALLS(M_BINARY_PAIR)

// Dividing by 0 gives 0, the lowest value over -1 wraps, and a shift by a negative or oversized count shifts all out.
// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-signed-char-misuse, cert-str34-c): types, and int8 as a number
#define M_INTEGER_FUNCTIONS(name, type, bits, is_signed)                                                               \
  M_INLINE type m_fmod_##name(type a, type b) { return b == 0 || (is_signed && b == (type)-1) ? 0 : a % b; }           \
  M_INLINE int m_rounded_up_##name(type rest, type b) { return is_signed && rest != 0 && (rest > 0) != (b > 0); }      \
  M_INLINE type m_remainder_##name(type a, type b) {                                                                   \
    type rest = m_fmod_##name(a, b);                                                                                   \
    return m_rounded_up_##name(rest, b) ? rest + b : rest;                                                             \
  }                                                                                                                    \
  M_INLINE type m_floor_divide_##name(type a, type b) {                                                                \
    if (is_signed && b == (type)-1) return (type)(0 - (unsigned long long)a);                                          \
    return b == 0 ? 0 : a / b - m_rounded_up_##name(a % b, b);                                                         \
  }                                                                                                                    \
  M_INLINE type m_power_##name(type a, type b) {                                                                       \
    unsigned long long result = 1, base = a;                                                                           \
    for (; b > 0; b >>= 1, base *= base) result *= b & 1 ? base : 1;                                                   \
    return (type)result;                                                                                               \
  }                                                                                                                    \
  M_INLINE type m_left_shift_##name(type a, type b) { return (bits)b < 8 * sizeof a ? (type)((bits)a << b) : 0; }      \
  M_INLINE type m_right_shift_##name(type a, type b) {                                                                 \
    return (bits)b < 8 * sizeof a ? a >> b : is_signed ? a >> (8 * sizeof a - 1) : 0;                                  \
  }
M_INTEGER_FUNCTIONS(int8, signed char, unsigned, 1)
M_INTEGER_FUNCTIONS(int16, short, unsigned, 1)
M_INTEGER_FUNCTIONS(int32, int, unsigned, 1)
M_INTEGER_FUNCTIONS(int64, long long, unsigned long long, 1)
M_INTEGER_FUNCTIONS(uint8, unsigned char, unsigned, 0)
M_INTEGER_FUNCTIONS(uint16, unsigned short, unsigned, 0)
M_INTEGER_FUNCTIONS(uint32, unsigned, unsigned, 0)
M_INTEGER_FUNCTIONS(uint64, unsigned long long, unsigned long long, 0)
// NOLINTEND(bugprone-macro-parentheses, bugprone-signed-char-misuse, cert-str34-c)

// clang-format off
#define M_FLOATS(name) float: m_##name##_float, double: m_##name##_double
#define M_INTEGERS(name) \
  signed char: m_##name##_int8, short: m_##name##_int16, int: m_##name##_int32, long: m_##name##_int64, \
  long long: m_##name##_int64, unsigned char: m_##name##_uint8, unsigned short: m_##name##_uint16, \
  unsigned: m_##name##_uint32, unsigned long: m_##name##_uint64, unsigned long long: m_##name##_uint64
// clang-format on
#define M_FLOAT(name, a) _Generic((a), M_FLOATS(name))
#define M_INTEGER(name, a) _Generic((a), M_INTEGERS(name))
#define M_NUMBER(name, a) _Generic((a), M_FLOATS(name), M_INTEGERS(name))

// a * b + c. Float rounds once on every CPU, which makes exp and tanh a quarter faster where the hardware can do it.
// Double rounds twice on every CPU, as there is no cheap way to do otherwise without that hardware.
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMAF)
M_INLINE float m_multiply_add_float(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
#else
// For finite operands. The product is exact in double. An inexact sum goes to its odd neighbour, from which rounding
// again does no harm.
M_INLINE float m_multiply_add_float(float a, float b, float c) {
  double ab = (double)a * b, sum = ab + c, c_part = sum - ab;
  union {
    double real;
    unsigned long long bits;
  } odd = {sum}, lost = {(ab - (sum - c_part)) + (c - c_part)};
  unsigned long long is_inexact = (0 - (lost.bits << 1 >> 1)) >> 63, went_past = (odd.bits ^ lost.bits) >> 63;
  odd.bits = (odd.bits - (is_inexact & went_past)) | is_inexact;
  return (float)odd.real;
}
#endif
M_INLINE double m_multiply_add_double(double a, double b, double c) { return a * b + c; }
#define M_FMA M_NAME(multiply_add)

// c0 + c1 * x + ..., by Horner's rule. The long ones take two terms at a step, which halves their latency.
#define M_POLY2(x, c0, c1) M_FMA(x, c1, c0)
#define M_POLY3(x, c0, ...) M_FMA(x, M_POLY2(x, __VA_ARGS__), c0)
#define M_POLY4(x, c0, ...) M_FMA(x, M_POLY3(x, __VA_ARGS__), c0)
#define M_POLY5(x, c0, ...) M_FMA(x, M_POLY4(x, __VA_ARGS__), c0)
#define M_POLY6(x, c0, c1, ...) M_FMA((x) * (x), M_POLY4(x, __VA_ARGS__), M_POLY2(x, c0, c1))
#define M_POLY7(x, c0, c1, ...) M_FMA((x) * (x), M_POLY5(x, __VA_ARGS__), M_POLY2(x, c0, c1))
#define M_POLY8(x, c0, c1, ...) M_FMA((x) * (x), M_POLY6(x, __VA_ARGS__), M_POLY2(x, c0, c1))
#define M_POLY10(x, c0, c1, ...) M_FMA((x) * (x), M_POLY8(x, __VA_ARGS__), M_POLY2(x, c0, c1))

// For code that is written once and included twice, each time with its own M_PICK.
#define M_REAL M_PICK(float, double)
#define M_BITS M_PICK(unsigned, unsigned long long)
#define M_SIGNED M_PICK(int, long long)
#define M_NAME(name) M_PICK(m_##name##_float, m_##name##_double)

#define M_PICK(for_float, for_double) for_float
#include "cpu/maths_inline.h"
#undef M_PICK
#define M_PICK(for_float, for_double) for_double
#include "cpu/maths_inline.h"
#undef M_PICK
#include "cpu/maths_angles.h"

#define m_divide(a, b) ((a) / (b))
#define m_negate(a) (-(a))
#define m_isnan(a) __builtin_isnan(a)
#define m_isinf(a) (m_abs(a) == __builtin_inff())
#define m_signbit(a) (m_copysign((__typeof__(a))1, a) < 0)
#define m_pow(a, b) M_NUMBER(power, a)(a, b)
#define m_fmod(a, b) M_NUMBER(fmod, a)(a, b)
#define m_remainder(a, b) M_NUMBER(remainder, a)(a, b)
#define m_floor_divide(a, b) M_NUMBER(floor_divide, a)(a, b)
#define m_left_shift(a, b) M_INTEGER(left_shift, a)(a, b)
#define m_right_shift(a, b) M_INTEGER(right_shift, a)(a, b)
#define m_copysign(a, b) M_FLOAT(copysign, a)(a, b)
#define m_atan2(a, b) M_FLOAT(atan2, a)(a, b)
#define m_hypot(a, b) M_FLOAT(hypot, a)(a, b)
#define m_abs(a) M_FLOAT(abs, a)(a)
#define m_floor(a) M_FLOAT(floor, a)(a)
#define m_ceil(a) M_FLOAT(ceil, a)(a)
#define m_trunc(a) M_FLOAT(trunc, a)(a)
#define m_rint(a) M_FLOAT(rint, a)(a)
#define m_sqrt(a) M_FLOAT(sqrt, a)(a)
#define m_cbrt(a) M_FLOAT(cbrt, a)(a)
#define m_exp(a) M_FLOAT(exp, a)(a)
#define m_exp2(a) M_FLOAT(exp2, a)(a)
#define m_expm1(a) M_FLOAT(expm1, a)(a)
#define m_log(a) M_FLOAT(log, a)(a)
#define m_log2(a) M_FLOAT(log2, a)(a)
#define m_log10(a) M_FLOAT(log10, a)(a)
#define m_log1p(a) M_FLOAT(log1p, a)(a)
#define m_sin(a) M_FLOAT(single_sin, a)(a)
#define m_cos(a) M_FLOAT(single_cos, a)(a)
#define m_tan(a) M_FLOAT(tan, a)(a)
#define m_asin(a) M_FLOAT(asin, a)(a)
#define m_acos(a) M_FLOAT(acos, a)(a)
#define m_atan(a) M_FLOAT(atan, a)(a)
#define m_sinh(a) M_FLOAT(sinh, a)(a)
#define m_cosh(a) M_FLOAT(cosh, a)(a)
#define m_tanh(a) M_FLOAT(tanh, a)(a)
#define m_asinh(a) M_FLOAT(asinh, a)(a)
#define m_acosh(a) M_FLOAT(acosh, a)(a)
#define m_atanh(a) M_FLOAT(atanh, a)(a)
#define m_erf(a) M_FLOAT(erf, a)(a)
#define m_erfc(a) M_FLOAT(erfc, a)(a)
#define m_exp10(a) M_FLOAT(exp10, a)(a)
#define m_logb(a) M_FLOAT(logb, a)(a)
#define m_tgamma(a) M_FLOAT(tgamma, a)(a)
#define m_lgamma(a) M_FLOAT(lgamma, a)(a)
#define m_digamma(a) M_FLOAT(digamma, a)(a)
#define m_polygamma(a, b) M_FLOAT(polygamma, a)(a, b)
#define m_fma(a, b, c) M_FLOAT(fma, a)(a, b, c)
#define m_muladd m_fma

#endif
