// The inline float functions, written once: maths.h includes this for float and again for double. They have no
// branches or tables, so loops over them vectorise. Errors are at most about 1 ULP, and 2.5 ULP for tanh.
//
// Each polynomial is a minimax fit, for the least relative error of the function's result, on the range given.

#define M_FRACTION_BITS M_PICK(23, 52)
#define M_EXPONENT_BIAS M_PICK(127, 1023)
#define M_INFINITY ((M_REAL)__builtin_inff())
// Adding this rounds a small number to a whole one, which is then the sum's low bits.
#define M_ROUNDER M_PICK(0x1.8p23F, 0x1.8p52)
#define M_LOG2_E M_PICK(1.44269502F, 1.4426950408889634)
// The head is short enough for its product with any exponent to be exact.
#define M_LN2_HEAD M_PICK(0x1.62ep-1F, 0x1.62e43p-1)
#define M_LN2_TAIL M_PICK(3.19461849e-5F, -1.904654299957768e-9)

M_INLINE M_BITS M_NAME(bits)(M_REAL a) {
  return ((union {
           M_REAL real;
           M_BITS bits;
         }){.real = a})
      .bits;
}
M_INLINE M_REAL M_NAME(real)(M_BITS a) {
  return ((union {
           M_REAL real;
           M_BITS bits;
         }){.bits = a})
      .real;
}

M_INLINE M_REAL M_NAME(abs)(M_REAL a) { return M_PICK(__builtin_fabsf, __builtin_fabs)(a); }
M_INLINE M_REAL M_NAME(sqrt)(M_REAL a) { return M_PICK(__builtin_sqrtf, __builtin_sqrt)(a); }
M_INLINE M_REAL M_NAME(floor)(M_REAL a) { return M_PICK(__builtin_floorf, __builtin_floor)(a); }
M_INLINE M_REAL M_NAME(ceil)(M_REAL a) { return M_PICK(__builtin_ceilf, __builtin_ceil)(a); }
M_INLINE M_REAL M_NAME(trunc)(M_REAL a) { return M_PICK(__builtin_truncf, __builtin_trunc)(a); }
M_INLINE M_REAL M_NAME(fma)(M_REAL a, M_REAL b, M_REAL c) { return M_PICK(__builtin_fmaf, __builtin_fma)(a, b, c); }
M_INLINE M_REAL M_NAME(rint)(M_REAL a) { return M_PICK(__builtin_rintf, __builtin_rint)(a); }
M_INLINE M_REAL M_NAME(copysign)(M_REAL a, M_REAL b) { return M_PICK(__builtin_copysignf, __builtin_copysign)(a, b); }

#if M_PICK(1, 0)
M_INLINE float m_finite_hypot_float(float a, float b) { return (float)__builtin_sqrt((double)a * a + (double)b * b); }
#else
// A power of two brings the larger operand near 1. Both are then cut at the same bit, so that their heads' squares add
// exactly and the whole sum is rounded only once.
M_INLINE double m_finite_hypot_double(double a, double b) {
  double larger = m_abs_double(a) > m_abs_double(b) ? a : b;
  double size = m_real_double(m_bits_double(larger) & m_bits_double(M_INFINITY));
  size = size > 0x1p-1022 ? size : 0x1p-1022;
  size = size < 0x1p1022 ? size : 0x1p1022;
  double shrink = m_real_double(2 * m_bits_double(1) - m_bits_double(size)), x = a * shrink, y = b * shrink;
  double x_head = (x + 0x1.8p28) - 0x1.8p28, y_head = (y + 0x1.8p28) - 0x1.8p28;
  double rest = (x - x_head) * (x + x_head) + (y - y_head) * (y + y_head);
  return __builtin_sqrt((x_head * x_head + y_head * y_head) + rest) * size;
}
#endif

M_INLINE M_REAL M_NAME(hypot)(M_REAL a, M_REAL b) {
  M_REAL length = M_NAME(finite_hypot)(a, b);
  return (M_NAME(abs)(a) == M_INFINITY) | (M_NAME(abs)(b) == M_INFINITY) ? M_INFINITY : length;
}

// Clamps to a negative limit in one instruction, by comparing bit patterns. A NaN may be lost.
M_INLINE M_REAL M_NAME(at_least)(M_REAL a, M_REAL limit) {
  M_BITS bits = M_NAME(bits)(a), bottom = M_NAME(bits)(limit);
  return M_NAME(real)(bits < bottom ? bits : bottom);
}

// The whole number n in `rounded` = n + M_ROUNDER, moved to the exponent's place.
M_INLINE M_BITS M_NAME(exponent)(M_REAL rounded) { return M_NAME(bits)(rounded) << M_FRACTION_BITS; }

// a * 2^n, for a near 1. A product that underflows is many times slower on some CPUs, so none is formed: a denormal is
// rounded by an addition, 2^64 times higher up. That candidate is the larger one exactly when the result is denormal.
M_INLINE M_REAL M_NAME(scale)(M_REAL a, M_REAL rounded) {
  const M_BITS lift = (M_BITS)64 << M_FRACTION_BITS, lifted_normal = (M_BITS)65 << M_FRACTION_BITS;
  M_BITS normal = M_NAME(bits)(a) + M_NAME(exponent)(rounded);
  M_BITS denormal = M_NAME(bits)(M_NAME(real)(normal + lift) + M_NAME(real)(lifted_normal)) - lifted_normal;
  return M_NAME(real)((M_SIGNED)normal > (M_SIGNED)denormal ? normal : denormal);
}

// e^x / 2^n, where `rounded` holds n, the whole number nearest to x / ln(2).
M_INLINE M_REAL M_NAME(exp_fraction)(M_REAL x, M_REAL rounded) {
  M_REAL n = rounded - M_ROUNDER, r = M_FMA(n, -M_LN2_TAIL, M_FMA(n, -M_LN2_HEAD, x));
  // (e^r - 1 - r) / r^2, for |r| <= ln(2) / 2.
  M_REAL curve = M_PICK(M_POLY5(r, 0.49999994F, 0.166665211F, 0.0416682735F, 0.00836868864F, 0.00138202356F),
                        M_POLY10(r, 0.5000000000000011, 0.16666666666666452, 0.04166666666652788, 0.00833333333347589,
                                 0.0013888888944047016, 0.0001984126953806123, 2.4801492750158793e-05,
                                 2.755756325761261e-06, 2.7630359891349256e-07, 2.5006316298901748e-08));
  return M_PICK(M_POLY3(r, 1, 1, curve), 1 + (r + r * r * curve));
}

// The greatest number whose exponential is finite.
#define M_EXP_LIMIT M_PICK(88.7228317F, 709.782712893384)

M_INLINE M_REAL M_NAME(exp)(M_REAL a) {
  M_REAL x = M_NAME(at_least)(a, M_PICK(-105.0F, -746.0)), rounded = M_FMA(x, M_LOG2_E, M_ROUNDER);
  M_REAL result = M_NAME(scale)(M_NAME(exp_fraction)(x, rounded), rounded);
  return a <= M_EXP_LIMIT ? result : a + M_INFINITY;
}

// The same bits for less work, when the result is known to be a normal number.
M_INLINE M_REAL M_NAME(exp_normal)(M_REAL a) {
  M_REAL rounded = M_FMA(a, M_LOG2_E, M_ROUNDER);
  return M_NAME(real)(M_NAME(bits)(M_NAME(exp_fraction)(a, rounded)) + M_NAME(exponent)(rounded));
}

M_INLINE M_REAL M_NAME(exp2)(M_REAL a) {
  M_REAL x = M_NAME(at_least)(a, M_PICK(-152.0F, -1077.0));
  M_REAL rounded = x + M_ROUNDER, r = x - (rounded - M_ROUNDER);
  // ((2^r - 1) / r - ln(2)) / r, for |r| <= 1/2.
  M_REAL curve =
      M_PICK(M_POLY5(r, 0.240226477F, 0.0555035993F, 0.0096185049F, 0.00133908039F, 0.000153268353F),
             M_POLY10(r, 0.24022650695910108, 0.05550410866482173, 0.009618129107601625, 0.001333355814654417,
                      0.0001540353044900376, 1.525273363633826e-05, 1.321543885279274e-06, 1.0178158976168999e-07,
                      7.073230147926355e-09, 4.4390319491390456e-10));
  M_REAL result = M_NAME(scale)(1 + M_FMA(r, M_PICK(0.693147182F, 0.6931471805599453), r * r * curve), rounded);
  return a < M_EXPONENT_BIAS + 1 ? result : a + M_INFINITY;
}

// Half of 2^n * e^r - 1, doubled at the end, since 2^n itself may overflow.
M_INLINE M_REAL M_NAME(expm1)(M_REAL a) {
  M_REAL x = M_NAME(at_least)(a, -40);
  M_REAL rounded = M_FMA(x, M_LOG2_E, M_ROUNDER), n = rounded - M_ROUNDER;
  M_REAL r_head = M_FMA(n, -M_LN2_HEAD, x), r_tail = n * -M_LN2_TAIL, r = r_head + r_tail;
  M_REAL curve =
      M_PICK(M_POLY5(r, 0.166666657F, 0.0416664928F, 0.00833354425F, 0.00139323447F, 0.000197632893F),
             M_POLY10(r, 0.16666666666666677, 0.041666666666666685, 0.008333333333321785, 0.0013888888888892981,
                      0.00019841269885385458, 2.480158728131149e-05, 2.7557245094987512e-06, 2.7557327014041146e-07,
                      2.5108711356830335e-08, 2.089480833248205e-09));
  M_REAL tail = M_FMA(r * r, M_FMA(r, curve, (M_REAL)0.5), r_tail);
  M_REAL power = M_NAME(real)(M_NAME(exponent)(rounded) + M_NAME(bits)(0.5F));
  M_REAL whole = power - (M_REAL)0.5, part = power * r_head;
  M_REAL head = whole + part, lost = (whole - head) + part;
  M_REAL result = 2 * (head + M_FMA(power, tail, lost));
  return M_NAME(abs)(a) < (M_REAL)0x1p-60 ? a : a <= M_EXP_LIMIT ? result : a + M_INFINITY;
}

// With |a| = n * ln(2) / 2 + r, the sum rule gives tanh |a| = (low + high * tanh r) / (high + low * tanh r), where low
// and high are 2^n - 1 and 2^n + 1.
M_INLINE M_REAL M_NAME(tanh)(M_REAL a) {
  M_REAL x = M_NAME(abs)(a) > 20 ? 20 : M_NAME(abs)(a);
  M_REAL biased = M_FMA(x, 2 * M_LOG2_E, M_ROUNDER + M_EXPONENT_BIAS), n = biased - (M_ROUNDER + M_EXPONENT_BIAS);
  M_REAL r = M_PICK(M_FMA(n, -0.693147182F / 2, x), x - n * (M_LN2_HEAD / 2) - n * (M_LN2_TAIL / 2)), z = r * r;
  // (tanh(r) / r - 1) / r^2, for |r| <= ln(2) / 4.
  M_REAL curve = M_PICK(M_POLY3(z, -0.333333224F, 0.133311406F, -0.0527145267F),
                        M_POLY6(z, -0.33333333333332477, 0.13333333332779032, -0.053968252773638876,
                                0.021869370077617422, -0.008857287098067008, 0.0034445667838274422));
  M_REAL small = M_FMA(r * z, curve, r), power = M_NAME(real)(M_NAME(exponent)(biased));
  M_REAL low = power - 1, high = power + 1, magnitude = M_FMA(high, small, low) / M_FMA(low, small, high);
  return M_NAME(real)(M_NAME(bits)(magnitude) | (M_NAME(bits)(a) & M_NAME(bits)(-0.0F)));
}

// log(a) = n * ln(2) + f - half_square + rest, where a = 2^n * (1 + f) and 1 + f is within a factor of sqrt(2) of 1.
typedef struct {
  M_REAL n, f, half_square, rest;
} M_NAME(log_terms);

M_INLINE M_NAME(log_terms) M_NAME(split_normal)(M_REAL a) {
  const M_BITS root_half = M_NAME(bits)((M_REAL)0.7071067811865476), fraction = ((M_BITS)1 << M_FRACTION_BITS) - 1;
  M_BITS moved = M_NAME(bits)(a) + (M_NAME(bits)(1) - root_half);
  M_REAL n = M_NAME(real)((moved >> M_FRACTION_BITS) + M_NAME(bits)(M_ROUNDER)) - (M_ROUNDER + M_EXPONENT_BIAS);
  M_REAL f = M_NAME(real)((moved & fraction) + root_half) - 1, half_square = f * f / 2, s = f / (2 + f), z = s * s;
  // log(1 + f) is 2 * atanh(s). This is (2 * atanh(s) / s - 2) / s^2, for |s| <= 0.1716.
  M_REAL curve = M_PICK(M_POLY3(z, 0.666667759F, 0.399775803F, 0.298709393F),
                        M_POLY7(z, 0.6666666666666735, 0.3999999999940951, 0.28571428743624483, 0.2222219843741108,
                                0.1818357183787478, 0.15313846887008345, 0.1479810019211909));
  return (M_NAME(log_terms)){n, f, half_square, s * M_FMA(z, curve, half_square)};
}

M_INLINE M_NAME(log_terms) M_NAME(split)(M_REAL a) {
  M_BITS is_denormal = -(M_BITS)(a < M_PICK(0x1p-126F, 0x1p-1022));
  M_REAL lift = M_NAME(real)(M_NAME(bits)(1) + (is_denormal & (M_BITS)64 << M_FRACTION_BITS));
  M_NAME(log_terms) terms = M_NAME(split_normal)(a * lift);
  terms.n -= M_NAME(real)(is_denormal & M_NAME(bits)(64));
  return terms;
}

// `result`, unless a is not a positive finite number.
M_INLINE M_REAL M_NAME(log_or_special)(M_REAL a, M_REAL result) {
  M_REAL not_positive = a == 0 ? -M_INFINITY : (M_REAL)__builtin_nanf(""), positive = a < M_INFINITY ? result : a;
  return a > 0 ? positive : not_positive;
}

M_INLINE M_REAL M_NAME(sum_terms)(M_NAME(log_terms) t) {
  return M_FMA(t.n, M_LN2_HEAD, t.f - (t.half_square - M_FMA(t.n, M_LN2_TAIL, t.rest)));
}

M_INLINE M_REAL M_NAME(log)(M_REAL a) { return M_NAME(log_or_special)(a, M_NAME(sum_terms)(M_NAME(split)(a))); }

M_INLINE M_REAL M_NAME(log1p)(M_REAL a) {
  M_REAL sum = 1 + a, lost = a - (sum - 1);
  M_NAME(log_terms) terms = M_NAME(split_normal)(sum);
  terms.rest += lost / sum;
  return a == 0 ? a : M_NAME(log_or_special)(sum, M_NAME(sum_terms)(terms));
}

// The logarithm to the base in which log(2) and log(e) are the sums given. Their heads have half the format's digits.
M_INLINE M_REAL M_NAME(log_to_base)(M_REAL a, M_REAL two_head, M_REAL two_tail, M_REAL e_head, M_REAL e_tail) {
  M_NAME(log_terms) t = M_NAME(split)(a);
  M_REAL head = M_NAME(real)(M_NAME(bits)(t.f - t.half_square) & ~(M_BITS)0 << M_PICK(12, 27));
  M_REAL tail = (t.f - head) - t.half_square + t.rest;
  M_REAL whole = t.n * two_head, part = head * e_head, sum = whole + part;
  M_REAL small = M_FMA(tail, e_head, M_FMA(head + tail, e_tail, t.n * two_tail));
  return M_NAME(log_or_special)(a, sum + (small + ((whole - sum) + part)));
}

M_INLINE M_REAL M_NAME(log2)(M_REAL a) {
  return M_NAME(log_to_base)(a, 1, 0, M_PICK(0x1.716p0F, 0x1.7154768p0),
                             M_PICK(-1.76052861e-4F, -1.0542692476429138e-8));
}

M_INLINE M_REAL M_NAME(log10)(M_REAL a) {
  return M_NAME(log_to_base)(a, M_PICK(0x1.344p-2F, 0x1.344135p-2), M_PICK(4.60503898e-6F, 5.801722962879576e-10),
                             M_PICK(0x1.bccp-2F, 0x1.bcb7b18p-2), M_PICK(-3.16899717e-5F, -2.6524694553078553e-9));
}
