// The sine and cosine of angles that are not huge, with no branches. Beyond NEAR_ANGLE they are SLEEF's.
// This text is part of the prelude of generated C, where cpu/maths.h includes it.

#define M_PICK(for_float, for_double) for_double

// Up to here, a whole multiple of each head of pi below is exact.
#define NEAR_ANGLE_float 0x1p24F
#define NEAR_ANGLE_double 0x1p19

// sin(a + half_turns * pi), worked out in double, whose spare digits make it simple and all but correctly rounded.
M_INLINE float m_shifted_sine_float(float a, double half_turns) {
  double rounded = a * 0.3183098861837907 + half_turns + M_ROUNDER, n = rounded - M_ROUNDER - half_turns;
  double r = a - n * 0x1.921fb54p1 - n * 1.984187159361081e-9, z = r * r;
  // sin(r) / r, for |r| <= pi / 2.
  double ratio =
      M_POLY5(z, 1, -0.16666659546574514, 0.008333066138513645, -0.00019809594471134053, 2.605760912239609e-6);
  return (float)m_real_double(m_bits_double(r * ratio) ^ m_bits_double(rounded) << 63);
}

M_INLINE float m_near_sin_float(float a) { return m_shifted_sine_float(a, 0); }
M_INLINE float m_near_cos_float(float a) { return m_shifted_sine_float(a, 0.5); }

// sin(r + tail + quarters * pi / 2), for |r| <= pi / 4. The polynomials interpolate at Chebyshev's points.
M_INLINE double m_turned_sine(double r, double tail, M_BITS quarters) {
  double z = r * r, head = 1 - z / 2;
  // (sin(r) / r - 1) / r^2, and (cos(r) - 1 + r^2 / 2) / r^4.
  double odd = M_POLY7(z, -0.16666666666666666, 0.008333333333333331, -0.00019841269841265063, 2.7557319219337672e-06,
                       -2.5052106231927857e-08, 1.6058531536611833e-10, -7.586692262094344e-13);
  double even = M_POLY6(z, 0.041666666666666664, -0.0013888888888887398, 2.4801587298764778e-05,
                        -2.7557317271258515e-07, 2.0876146170183976e-09, -1.1382625349447592e-11);
  double sine = r + (r * z * odd + tail * head), cosine = head + (z * z * even + ((1 - head) - z / 2 - r * tail));
  return m_real_double(m_bits_double(quarters & 1 ? cosine : sine) ^ quarters >> 1 << 63);
}

// pi / 2 is taken in four parts, as an angle can come within 2^-60 of a multiple of it.
M_INLINE double m_shifted_sine_double(double a, M_BITS quarters) {
  double rounded = a * 0.6366197723675814 + M_ROUNDER, n = rounded - M_ROUNDER;
  double first = a - n * 0x1.921fb544p0, second = first - n * 0x1.0b4611a6p-34, r = second - n * 0x1.3198a2ep-69;
  double lost = ((first - second) - n * 0x1.0b4611a6p-34) + ((second - r) - n * 0x1.3198a2ep-69);
  return m_turned_sine(r, lost - n * 8.4784276603689e-32, m_bits_double(rounded) + quarters);
}

M_INLINE double m_near_sin_double(double a) { return a == 0 ? a : m_shifted_sine_double(a, 0); }
M_INLINE double m_near_cos_double(double a) { return m_shifted_sine_double(a, 1); }

// A single value has the same bits, and may take branches: in a loop that waits for it, a call would cost as much
// again.
#define M_SINGLE_ANGLE(name, quarters)                                                                                 \
  M_INLINE float m_single_##name##_float(float a) {                                                                    \
    return m_abs_float(a) <= NEAR_ANGLE_float ? m_near_##name##_float(a) : m_##name##_float(a);                        \
  }                                                                                                                    \
  M_INLINE double m_single_##name##_double(double a) {                                                                 \
    if (m_abs_double(a) < 0.78 && a != 0) return m_turned_sine(a, 0, quarters);                                        \
    return m_abs_double(a) <= NEAR_ANGLE_double ? m_near_##name##_double(a) : m_##name##_double(a);                    \
  }
M_SINGLE_ANGLE(sin, 0)
M_SINGLE_ANGLE(cos, 1)

#undef M_PICK
