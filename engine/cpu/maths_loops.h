// The array loops, written once: maths_level.c includes this for float and again for double.
// An element's result never depends on its neighbours: a fast path gives the bits of the general one.

#if LANES > 1
typedef M_REAL M_NAME(vector) __attribute__((vector_size(LANES * sizeof(M_REAL)), aligned(1), may_alias));
#else
typedef M_REAL M_NAME(vector);
#endif
#define VECTOR M_NAME(vector)
#define LOOP(name) static void M_NAME(name##_loop)(int count, void *out, const void *a, const void *b)

typedef VECTOR (*M_NAME(vector_function))(VECTOR a, VECTOR b);
// Gives an element's final value from its operands and what the vector function made of them.
typedef M_REAL (*M_NAME(finisher))(M_REAL a, M_REAL b, M_REAL result);

M_INLINE void M_NAME(map_vector)(int lanes, M_REAL *out, const M_REAL *a, const M_REAL *b, M_NAME(vector_function) f,
                                 M_NAME(finisher) finish) {
  M_REAL results[LANES];
  *(VECTOR *)results = f(*(const VECTOR *)a, *(const VECTOR *)b);
  if (!finish && lanes == LANES)
    *(VECTOR *)out = *(VECTOR *)results;
  else
    for (int i = 0; i < lanes; i++) out[i] = finish ? finish(a[i], b[i], results[i]) : results[i];
}

M_INLINE void M_NAME(map)(int count, M_REAL *out, const M_REAL *a, const M_REAL *b, M_NAME(vector_function) f,
                          M_NAME(finisher) finish) {
  if (count == 1) { // spread in a register: a vector read of values just stored one by one would stall
    VECTOR result = f(*a - (VECTOR){0}, *b - (VECTOR){0});
    *out = finish ? finish(*a, *b, *(M_REAL *)&result) : *(M_REAL *)&result;
    return;
  }
  for (; count >= LANES; count -= LANES, out += LANES, a += LANES, b += LANES)
    M_NAME(map_vector)(LANES, out, a, b, f, finish);
  if (count == 0) return;
  M_REAL last_a[LANES], last_b[LANES];
  for (int i = 0; i < LANES; i++) last_a[i] = a[i < count ? i : 0], last_b[i] = b[i < count ? i : 0];
  M_NAME(map_vector)(count, out, last_a, last_b, f, finish);
}

M_INLINE bool M_NAME(all_within)(int count, const M_REAL *a, M_REAL limit) {
  M_BITS room = 0;
#pragma GCC unroll 4
  for (int i = 0; i < count; i++) room |= M_NAME(bits)(limit) - M_NAME(bits)(m_abs(a[i]));
  return (M_SIGNED)room >= 0;
}

// Unrolled, so that the compiler can interleave the long chains of dependent operations.
#define EACH(f) _Pragma("GCC unroll 4") for (int i = 0; i < count; i++)((M_REAL *)out)[i] = f(((const M_REAL *)a)[i]);

#define UNARY_AS(name, function, accuracy, finish)                                                                     \
  VECTOR SLEEF(function, accuracy)(VECTOR a);                                                                          \
  M_INLINE VECTOR M_NAME(name##_vector)(VECTOR a, VECTOR b) { return (void)b, SLEEF(function, accuracy)(a); }          \
  LOOP(name) { (void)b, M_NAME(map)(count, out, a, a, M_NAME(name##_vector), finish); }
#define UNARY(name, accuracy, finish) UNARY_AS(name, name, accuracy, finish)
#define BINARY(name, function, accuracy, finish)                                                                       \
  VECTOR SLEEF(function, accuracy)(VECTOR a, VECTOR b);                                                                \
  LOOP(name) { M_NAME(map)(count, out, a, b, SLEEF(function, accuracy), finish); }
// For the functions that overflow too soon in SLEEF 3.5: the C library decides every result that is not finite.
#define UNARY_CHECKED(name)                                                                                            \
  M_INLINE M_REAL M_NAME(name##_finish)(M_REAL a, M_REAL b, M_REAL result) {                                           \
    return (void)b, isfinite(result) ? result : (M_REAL)name((double)a);                                               \
  }                                                                                                                    \
  UNARY(name, _u10, M_NAME(name##_finish))

UNARY(cbrt, _u10, NULL)
UNARY(tan, _u10, NULL)
UNARY(asin, _u10, NULL)
UNARY(acos, _u10, NULL)
UNARY(atan, _u10, NULL)
UNARY(atanh, _u10, NULL)
UNARY(erfc, _u15, NULL)
UNARY_CHECKED(sinh)
UNARY_CHECKED(cosh)
UNARY_CHECKED(asinh)
UNARY_CHECKED(acosh)
BINARY(atan2, atan2, _u10, NULL)

// SLEEF misses some whole powers of 10, which pow rounds correctly.
M_INLINE M_REAL M_NAME(exp10_finish)(M_REAL a, M_REAL b, M_REAL result) {
  return (void)b, isnormal(result) && m_rint(a) != a ? result : (M_REAL)pow(10, (double)a);
}
UNARY(exp10, _u10, M_NAME(exp10_finish))

// SLEEF's tgamma goes wrong as it nears underflow.
M_INLINE M_REAL M_NAME(tgamma_finish)(M_REAL a, M_REAL b, M_REAL result) {
  return (void)b, isfinite(result) && a > M_PICK(-30, -160) ? result : (M_REAL)tgamma((double)a);
}
UNARY(tgamma, _u10, M_NAME(tgamma_finish))

// One element at a time, in double. SLEEF has an lgamma, but it is no faster, and loses digits near the negative zeros.
#define ONE_BY_ONE(name, value)                                                                                        \
  LOOP(name) {                                                                                                         \
    const M_REAL *x = a, *y = b;                                                                                       \
    (void)y;                                                                                                           \
    for (int i = 0; i < count; i++) ((M_REAL *)out)[i] = (M_REAL)(value);                                              \
  }
ONE_BY_ONE(logb, logb((double)x[i]))
ONE_BY_ONE(lgamma, lgamma_r(x[i], &(int){0})) // plain lgamma writes a sign to a global
ONE_BY_ONE(digamma, polygamma(0, x[i]))
ONE_BY_ONE(polygamma, polygamma(x[i], y[i]))

// SLEEF's fmod is undefined for huge quotients.
M_INLINE M_REAL M_NAME(fmod_finish)(M_REAL a, M_REAL b, M_REAL rest) {
  return m_abs(a) * (M_REAL)0x1p-60 < m_abs(b) ? rest : (M_REAL)fmod((double)a, (double)b);
}

M_INLINE bool M_NAME(rounded_up)(M_REAL rest, M_REAL b) { return (rest != 0) & ((rest < 0) != (b < 0)); }

M_INLINE M_REAL M_NAME(remainder_finish)(M_REAL a, M_REAL b, M_REAL rest) {
  rest = M_NAME(fmod_finish)(a, b, rest);
  return m_copysign(M_NAME(rounded_up)(rest, b) ? rest + b : rest, b);
}

// a - rest is all but a multiple of b, so the nearest whole number to their quotient is the right one.
M_INLINE M_REAL M_NAME(floor_divide_finish)(M_REAL a, M_REAL b, M_REAL rest) {
  if (b == 0) return a / b;
  rest = M_NAME(fmod_finish)(a, b, rest);
  M_REAL quotient = (a - rest) / b - (M_REAL)M_NAME(rounded_up)(rest, b), below = m_floor(quotient);
  return m_copysign(quotient - below > (M_REAL)0.5 ? below + 1 : below, a / b);
}

BINARY(fmod, fmod, _, M_NAME(fmod_finish))
BINARY(remainder, fmod, _, M_NAME(remainder_finish))
BINARY(floor_divide, fmod, _, M_NAME(floor_divide_finish))

// The terms of ir/powers.def, for the base x.
#define BASE x
#define NUMBER(value) ((M_REAL)(value))
#define ONE NUMBER(1)
#define ROOT m_sqrt(x == -M_INFINITY ? M_INFINITY : x + 0)
#define INVERSE (1 / (x + 0))
#define SCALE (m_abs(x) > 1 ? (M_REAL)0x1p-32 : (M_REAL)0x1p32)
#define ABS(a) m_abs(a)
#define SQRT(a) m_sqrt(a)
#define SQUARE(a) ((a) * (a))
#define TIMES(a, b) ((a) * (b))
#define OVER(a, b) ((a) / (b))
#define MULADD(a, b, c) m_fma(a, b, c)
#define GAP(a, b, c) m_fma(a, b, -(c))
#define MENDED(a, b, c) M_NAME(mended)(a, b, c)

M_INLINE M_REAL M_NAME(mended)(M_REAL a, M_REAL b, M_REAL small) {
  return m_fma(a, b, m_abs(small) < M_INFINITY ? small : (M_REAL)-0.0);
}

// A quick test that every exponent with a formula passes: a small multiple of a half.
M_INLINE bool M_NAME(may_have_formula)(M_REAL exponent) {
  return (m_abs(exponent) <= 4) & ((exponent + M_ROUNDER / 2) - M_ROUNDER / 2 == exponent);
}

M_INLINE M_REAL M_NAME(power_finish)(M_REAL x, M_REAL exponent, M_REAL result) {
  if (!M_NAME(may_have_formula)(exponent)) return result;
  M_REAL i, r, s;
#define POWER(plain, formula)                                                                                          \
  if (exponent == (M_REAL)(plain)) return formula;
#include "ir/powers.def"
#undef POWER
  return result;
}

#define NEAR_ANGLE M_PICK(NEAR_ANGLE_float, NEAR_ANGLE_double)
#define NEAR_OR_FAR(name)                                                                                              \
  M_INLINE M_REAL M_NAME(name##_finish)(M_REAL a, M_REAL b, M_REAL far) {                                              \
    return (void)b, m_abs(a) <= NEAR_ANGLE ? M_NAME(near_##name)(a) : far;                                             \
  }                                                                                                                    \
  UNARY_AS(far_##name, name, _u10, M_NAME(name##_finish))                                                              \
  LOOP(name) {                                                                                                         \
    if (M_NAME(all_within)(count, a, NEAR_ANGLE)) {                                                                    \
      EACH(M_NAME(near_##name))                                                                                        \
    } else {                                                                                                           \
      M_NAME(far_##name##_loop)(count, out, a, b);                                                                     \
    }                                                                                                                  \
  }
NEAR_OR_FAR(sin)
NEAR_OR_FAR(cos)

#if M_PICK(1, 0)
LOOP(erf) {
  (void)b;
  EACH(single_erf)
}

// In passes, as one loop would be too long for the registers.
LOOP(general_power) {
  enum { STRIP = 64 };
  for (int first = 0; first < count; first += STRIP) {
    const float *x = (const float *)a + first, *y = (const float *)b + first;
    int length = count - first < STRIP ? count - first : STRIP;
    double logarithms[STRIP];
    float results[STRIP];
    for (int i = 0; i < length; i++) logarithms[i] = power_logarithm(x[i], y[i]);
    for (int i = 0; i < length; i++) results[i] = power_from_logarithm(x[i], y[i], logarithms[i]);
    int any_plain = 0;
    for (int i = 0; i < length; i++) any_plain |= m_may_have_formula_float(y[i]);
    for (int i = 0; i < length; i++) {
      ((float *)out)[first + i] = any_plain ? m_power_finish_float(x[i], y[i], results[i]) : results[i];
    }
  }
}
#else
UNARY(erf, _u10, NULL)
BINARY(general_power, pow, _u10, M_NAME(power_finish))
#endif

LOOP(power) {
  const M_REAL *bases = a, *exponents = b;
  M_BITS differences = 0;
  for (int i = 0; i < count; i++) differences |= M_NAME(bits)(exponents[i]) ^ M_NAME(bits)(exponents[0]);
#define POWER(plain, formula)                                                                                          \
  if (exponents[0] == (M_REAL)(plain)) {                                                                               \
    for (int k = 0; k < count; k++) {                                                                                  \
      M_REAL x = bases[k], i, r, s;                                                                                    \
      ((M_REAL *)out)[k] = ((void)x, (void)&i, (void)&r, (void)&s, formula);                                           \
    }                                                                                                                  \
    return;                                                                                                            \
  }
  if (count > 0 && !differences && M_NAME(may_have_formula)(exponents[0])) {
#include "ir/powers.def" // NOLINT(readability-duplicate-include)
  }
#undef POWER
  M_NAME(general_power_loop)(count, out, a, b);
}

LOOP(exp) {
  (void)b;
  if (M_NAME(all_within)(count, a, M_PICK(87.0F, 708.0))) {
    EACH(M_NAME(exp_normal))
  } else {
    EACH(M_NAME(exp))
  }
}
