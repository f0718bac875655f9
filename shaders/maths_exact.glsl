// Sums and products with their rounding errors, as a PAIR (rounded value, what it lacks). They give the same results
// whether or not the device fuses multiplications with additions. Nothing in them may overflow or underflow.

//: m_head float
// The leading half of x's digits. The product of two heads, or of a head and a rest, is exact.
T m_head(T x) { return uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u); }

//: m_head double
T m_head(T x) { return packDouble2x32(unpackDouble2x32(x) & uvec2(0xf8000000u, 0xffffffffu)); }

//: m_shortfall
// c - a * b, where c is close to a * b.
T m_shortfall(T c, T a, T b) {
  T a_head = m_head(a), a_rest = m_keep(a - a_head);
  T b_head = m_head(b), b_rest = m_keep(b - b_head);
  c = m_keep(c - a_head * b_head);
  c = m_keep(c - a_head * b_rest);
  c = m_keep(c - a_rest * b_head);
  return m_keep(c - a_rest * b_rest);
}

//: m_product
PAIR m_product(T a, T b) {
  T product = m_keep(a * b);
  return PAIR(product, -m_shortfall(product, a, b));
}

//: m_sum
// Exact if |a| >= |b| or a is 0.
PAIR m_sum(T a, T b) {
  T sum = m_keep(a + b);
  return PAIR(sum, m_keep(b - m_keep(sum - a)));
}
