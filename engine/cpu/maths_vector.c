// The loops behind cpu/maths_vector.h.
#include "cpu/maths_vector.h"

#include <math.h>

static double power(double a, double b) { return pow(a, b); }

static double floor_remainder(double a, double b) {
  double rest = fmod(a, b);
  if (rest == 0) return copysign(0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

static double floor_divide(double a, double b) {
  if (b == 0) return a / b;
  double rest = fmod(a, b), quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
  return quotient == 0 ? copysign(0, a / b) : rint(quotient);
}
#define remainder(a, b) floor_remainder(a, b)

#define LOOP(name, type, value)                                                                                        \
  static void name##_##type(int count, void *out, const void *left, const void *right) {                               \
    const type *a = left, *b = right;                                                                                  \
    (void)b;                                                                                                           \
    for (int i = 0; i < count; i++) ((type *)out)[i] = (type)(value);                                                  \
  }
#define UNARY(name) LOOP(name, float, name(a[i])) LOOP(name, double, name(a[i]))
#define BINARY(name) LOOP(name, float, name(a[i], b[i])) LOOP(name, double, name(a[i], b[i]))
M_UNARY_CALLS(UNARY)
M_BINARY_CALLS(BINARY)

#define ENTRY(name) name##_float, name##_double,
static const maths_table table = {M_UNARY_CALLS(ENTRY) M_BINARY_CALLS(ENTRY)};
const maths_table *maths_library = &table;

maths_loop maths_vector_loop(op_code op, dtype t, int level) {
  (void)level;
  if (!is_float(t)) return NULL;
  switch (op) {
#define CASE(name)                                                                                                     \
  case OP_##name: return t == VG_FLOAT32 ? table.name##_float : table.name##_double;
    M_UNARY_CALLS(CASE)
    M_BINARY_CALLS(CASE)
  default: return NULL;
  }
}
