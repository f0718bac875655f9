// One loop for each row of ir/ops.def and each dtype that its rule allows, and the casts and range checks.
#include "cpu/loops.h"

#include "base/half.h"
#include "cpu/maths.h"

// Formulas are written once for every dtype, so some make comparisons whose result a dtype already decides.
#pragma GCC diagnostic ignored "-Wsign-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"

// X(dtype, C type, formula, ...) for each dtype of a rule.
#define FLOATS(X, ...) X(VG_FLOAT32, float, __VA_ARGS__) X(VG_FLOAT64, double, __VA_ARGS__)
#define BOOLS(X, ...) X(VG_BOOL, uint8_t, __VA_ARGS__)
// clang-format off
#define INTEGERS(X, ...) \
  X(VG_INT8, int8_t, __VA_ARGS__) X(VG_INT16, int16_t, __VA_ARGS__) X(VG_INT32, int32_t, __VA_ARGS__) \
  X(VG_INT64, int64_t, __VA_ARGS__) X(VG_UINT8, uint8_t, __VA_ARGS__) X(VG_UINT16, uint16_t, __VA_ARGS__) \
  X(VG_UINT32, uint32_t, __VA_ARGS__) X(VG_UINT64, uint64_t, __VA_ARGS__)
// clang-format on
#define FOR_FLOAT(X, floats, integers, ...) FLOATS(X, floats, __VA_ARGS__)
#define FOR_LOGIC(X, floats, integers, ...) BOOLS(X, integers, __VA_ARGS__)
#define FOR_SHIFT(X, floats, integers, ...) INTEGERS(X, integers, __VA_ARGS__)
#define FOR_BITS(...) FOR_LOGIC(__VA_ARGS__) FOR_SHIFT(__VA_ARGS__)
#define FOR_NUMBER(...) FOR_SHIFT(__VA_ARGS__) FOR_FLOAT(__VA_ARGS__)
#define FOR_ANY(...) FOR_LOGIC(__VA_ARGS__) FOR_NUMBER(__VA_ARGS__)
#define FOR_COUNT FOR_NUMBER
#define FOR_TEST FOR_ANY
#define FOR_SELECT FOR_ANY

#define BYTE_IF(condition, type) __typeof__(__builtin_choose_expr(condition, (uint8_t)0, (type)0))
#define MASK(k) ((long)(uniform >> (k)&1) - 1)
#define UNUSED __attribute__((unused))
#define LOOP(name)                                                                                                     \
  static void name(int count, void *out, const void *first, UNUSED const void *second, UNUSED const void *third,       \
                   UNUSED unsigned uniform)

#define APPLY(t, type, formula, name, arity, rule)                                                                     \
  LOOP(name##_##t) {                                                                                                   \
    typedef type element;                                                                                              \
    typedef BYTE_IF((rule) == RULE_SELECT, type) condition;                                                            \
    typedef BYTE_IF((rule) == RULE_TEST, type) result;                                                                 \
    EACH_ELEMENT(count, {                                                                                              \
      UNUSED condition a = INPUT(condition, first, (arity) > 1 ? MASK(0) : -1);                                        \
      UNUSED element b = (arity) > 1 ? INPUT(type, second, MASK(1)) : 0;                                               \
      UNUSED element c = (arity) > 2 ? INPUT(type, third, MASK(2)) : 0;                                                \
      OUTPUT(result, out) = (result) __builtin_choose_expr((t) == VG_BOOL, (formula) != 0, formula);                   \
    })                                                                                                                 \
  }
#define OP(name, arity, rule, floats, integers, ...) FOR_##rule(APPLY, floats, integers, name, arity, RULE_##rule)
#include "ir/ops.def"
#undef OP

#define CAST(to, to_type, from, from_type, from_kind)                                                                  \
  LOOP(cast_##from##_##to) {                                                                                           \
    EACH_ELEMENT(count, {                                                                                              \
      from_type a = INPUT(from_type, first, -1);                                                                       \
      bool truncates = (from_kind) == KIND_FLOAT && (to) != VG_FLOAT32 && (to) != VG_FLOAT64;                          \
      OUTPUT(to_type, out) = (to) == VG_BOOL ? a != 0 : truncates ? (to_type)whole_bits((double)a) : (to_type)a;       \
    })                                                                                                                 \
  }
#define EVERY_DTYPE(...) BOOLS(__VA_ARGS__) INTEGERS(__VA_ARGS__) FLOATS(__VA_ARGS__)
#define X(t, name, type, kind) EVERY_DTYPE(CAST, t, type, kind)
DTYPES(X)
#undef X

#define HALF_CASTS(name)                                                                                               \
  LOOP(from_##name) { EACH_ELEMENT(count, OUTPUT(float, out) = widen_##name(INPUT(uint16_t, first, -1));) }            \
  LOOP(to_##name) { EACH_ELEMENT(count, OUTPUT(uint16_t, out) = round_to_##name(INPUT(float, first, -1));) }
HALF_CASTS(float16)
HALF_CASTS(bfloat16)

// A value that int64 cannot hold exactly fails, whatever the range.
#define X(t, name, type, kind)                                                                                         \
  static bool check_##name(int count, int64_t *restrict out, const void *values, const range_check *check) {           \
    const range_check range = *check;                                                                                  \
    int64_t failures = 0;                                                                                              \
    for (int i = 0; i < count; i++) {                                                                                  \
      type x = ((const type *)values)[i];                                                                              \
      int64_t whole = (kind) == KIND_FLOAT ? (int64_t)whole_bits((double)x) : (int64_t)x;                              \
      bool exact = ((type)whole == x) & ((whole < 0) == (x < 0));                                                      \
      int64_t v = whole < 0 ? whole + range.wrap : whole;                                                              \
      bool good = exact & (v >= range.low) & (v <= range.high);                                                        \
      out[i] = (good ? v : range.low) - range.origin;                                                                  \
      failures += !good;                                                                                               \
    }                                                                                                                  \
    return !failures;                                                                                                  \
  }
DTYPES(X)
#undef X

#define APPLY_ENTRY(t, type, formula, name) [t] = name##_##t,
#define CAST_ENTRY(to, to_type, from) [to] = cast_##from##_##to,
#define CASTS_FROM(t, name, type, kind) [t] = {EVERY_DTYPE(CAST_ENTRY, t)},
#define HALF_ENTRIES(t, name)                                                                                          \
  [t] = {[VG_FLOAT32] = from_##name, [t] = cast_VG_UINT16_VG_UINT16}, [VG_FLOAT32][t] = to_##name,
#define CHECK_ENTRY(t, name, type, kind) [t] = check_##name,
#define OP(name, arity, rule, floats, integers, ...) [OP_##name] = {FOR_##rule(APPLY_ENTRY, floats, integers, name)},

const element_loops NAME_AT(element_loops, LEVEL) = {
    .apply =
        {
#include "ir/ops.def"
        },
    .cast = {DTYPES(CASTS_FROM) HALF_ENTRIES(VG_FLOAT16, float16) HALF_ENTRIES(VG_BFLOAT16, bfloat16)},
    .check = {DTYPES(CHECK_ENTRY)},
};
