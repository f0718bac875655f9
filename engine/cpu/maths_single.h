// Float functions worked out in double, whose spare digits make them simpler and faster than SLEEF's, and all but
// correctly rounded. They have no branches. The polynomials are minimax fits for relative error.
#pragma once
#include "cpu/maths.h"

#define M_PICK(for_float, for_double) for_double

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
