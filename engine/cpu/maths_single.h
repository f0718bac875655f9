// Float functions worked out in double, whose spare digits make them simpler and faster than SLEEF's, and all but
// correctly rounded. They have no branches. The polynomials are minimax fits for relative error.
#pragma once
#include "cpu/maths.h"

#define M_PICK(for_float, for_double) for_double

// The reach of near_sin and near_cos: up to here, a multiple of pi's head is exact.
#define NEAR_ANGLE 0x1p24F

// sin(a + half_turns * pi)
M_INLINE float shifted_sine(float a, double half_turns) {
  double rounded = a * 0.3183098861837907 + half_turns + M_ROUNDER, n = rounded - M_ROUNDER - half_turns;
  double r = a - n * 0x1.921fb54p1 - n * 1.984187159361081e-9, z = r * r;
  // sin(r) / r, for |r| <= pi / 2.
  double ratio =
      M_POLY5(z, 1, -0.16666659546574514, 0.008333066138513645, -0.00019809594471134053, 2.605760912239609e-6);
  return (float)m_real_double(m_bits_double(r * ratio) ^ m_bits_double(rounded) << 63);
}

M_INLINE float near_sin(float a) { return shifted_sine(a, 0); }
M_INLINE float near_cos(float a) { return shifted_sine(a, 0.5); }

M_INLINE float single_erf(float a) {
  double x = m_abs(a) > 4 ? m_copysign(4.0F, a) : a, z = x * x;
  // erf(x) / x, for |x| <= 4.
  double above = M_POLY6(z, 1.128379169967429, 0.19287893442754772, 0.05574954629962622, 0.004226494068369716,
                         0.0004112770803140982, 6.791322155769636e-6);
  double below = M_POLY7(z, 1, 0.50426793884428, 0.11749541350113, 0.01629514564520836, 0.0014212068534711125,
                         7.256359876789447e-5, 2.6048332451652916e-7);
  return (float)(x * above / below);
}

// b * log |a|, within the range that decides a float's power.
M_INLINE double power_logarithm(float a, float b) {
  double logarithm = m_sum_terms_double(m_split_normal_double(m_abs(a)));
  double scaled = logarithm * (a == 0 || m_isinf(a) ? b * M_INFINITY : b);
  return m_abs(scaled) > 200 ? m_copysign(200.0, scaled) : scaled;
}

// a ^ b, from its logarithm.
M_INLINE float power_from_logarithm(float a, float b, double logarithm) {
  float magnitude = (float)m_exp_normal_double(logarithm);
  float half = b / 2, result = m_trunc(b) == b && m_trunc(half) != half ? m_copysign(magnitude, a) : magnitude;
  int is_one = (a == 1) | (b == 0) | ((a == -1) & m_isinf(b));
  int is_nan = m_isnan(a) | m_isnan(b) | ((a < 0) & !m_isinf(a) & (m_trunc(b) != b));
  return is_one ? 1 : is_nan ? __builtin_nanf("") : result;
}

#undef M_PICK
