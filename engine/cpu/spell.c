#include "cpu/spell.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

phrase phrase_of(const char *format, ...) {
  phrase p;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(p.chars, sizeof p.chars, format, arguments);
  va_end(arguments);
  return p;
}

phrase spell_number(const kernel *k, int n) {
  return k->code[n].dtype == VG_BOOL ? phrase_of("(uint8_t)(v%d & 1)", n) : phrase_of("v%d", n);
}

phrase spell_literal(dtype t, scalar value) {
  if (!is_float(t)) return phrase_of("(%s)0x%" PRIx64 "ULL", dtypes[t].c_type, value.bits);
  return phrase_of("m_real_%s(0x%" PRIx64 "ULL)", dtypes[t].c_type, value.bits);
}

static const char *conversion(dtype to, dtype from) {
  if (is_half(from) && !is_half(to)) return from == VG_FLOAT16 ? "widen_float16" : "widen_bfloat16";
  if (is_half(to) && !is_half(from)) return to == VG_FLOAT16 ? "round_to_float16" : "round_to_bfloat16";
  return is_float(from) && is_integer(to) ? "whole_bits" : "";
}

static void spell_formula(text *out, const kernel *k, int n) {
  const instruction *i = &k->code[n];
  dtype t = operand_dtype(k, i);
  text_format(out, "%s v%d; { typedef %s element;", spell_type(i->dtype), n, dtypes[t].c_type);
  for (int a = 0; a < ops[i->op].arity; a++) {
    text_format(out, " element %c = %s;", "abc"[a], spell_number(k, i->args[a]).chars);
  }
  text_format(out, " v%d = (%s)%s; }\n", n, op_formula(i->op, t), i->dtype == VG_BOOL ? " != 0 ? -1 : 0" : "");
}

void spell_operation(text *out, const kernel *k, int n) {
  static const char *const logic[OP_COUNT] = {[OP_logical_and] = "&", [OP_logical_or] = "|", [OP_logical_xor] = "^"};
  const instruction *i = &k->code[n];
  const char *type = spell_type(i->dtype);
  int a = i->args[0], b = i->args[1];
  if (i->code == K_CAST) {
    text_format(out, "%s v%d = %s(%s)%s;\n", type, n, conversion(i->dtype, k->code[a].dtype), spell_number(k, a).chars,
                i->dtype == VG_BOOL ? " != 0 ? -1 : 0" : "");
  } else if (i->code == K_BITCAST) {
    text_format(out, "%s v%d = ((union { %s from; %s to; }){%s}).to;\n", type, n, dtypes[k->code[a].dtype].c_type, type,
                spell_number(k, a).chars);
  } else if (i->op == OP_where) {
    text_format(out, "%s v%d = v%d < 0 ? v%d : v%d;\n", type, n, a, b, i->args[2]);
  } else if (i->op == OP_logical_not) {
    text_format(out, "truth v%d = ~v%d;\n", n, a);
  } else if (logic[i->op]) {
    text_format(out, "truth v%d = v%d %s v%d;\n", n, a, logic[i->op], b);
  } else {
    spell_formula(out, k, n);
  }
}

static bool is_compensated(const kernel *k, const instruction *reduce) {
  return reduce->op == REDUCE_SUM && operand_dtype(k, reduce) == VG_FLOAT64;
}

const char *spell_total_type(const kernel *k, const instruction *reduce) {
  dtype t = operand_dtype(k, reduce);
  return is_float(t) && reduce->op <= REDUCE_PROD ? "double" : dtypes[t].c_type;
}

const char *spell_extra_type(const kernel *k, const instruction *reduce) {
  return reducer_finds_position(reduce->op) ? "int64_t" : is_compensated(k, reduce) ? "double" : NULL;
}

phrase spell_identity(const kernel *k, const instruction *reduce) {
  return spell_literal(operand_dtype(k, reduce), reducer_identity(reduce->op, operand_dtype(k, reduce)));
}

void spell_start(text *out, const kernel *k, const instruction *reduce, const total_names *t) {
  text_format(out, "%s = %s;", t->value.chars, spell_identity(k, reduce).chars);
  if (spell_extra_type(k, reduce)) text_format(out, " %s = 0;", t->extra.chars);
  text_add(out, "\n");
}

void spell_combine(text *out, reducer how, const char *element, const char *x) {
  static const char *const macros[] = {"SUM", "PROD", "MAX", "MIN", "MAX", "MIN", "SUM", "LAST"};
  text_format(out, "{ __typeof__(%s) held = %s, x = %s; %s = COMBINE_%s(held, x); }\n", element, element, x, element,
              macros[how]);
}

static const char *order_of(const instruction *reduce) { return reduce->op == REDUCE_ARGMAX ? ">" : "<"; }

void spell_take(text *out, const kernel *k, const instruction *reduce, const total_names *t, const char *x,
                const char *position) {
  const char *value = t->value.chars, *extra = t->extra.chars;
  if (is_compensated(k, reduce)) {
    text_format(out, "add_compensated(&%s, &%s, %s);\n", value, extra, x);
    return;
  }
  if (reducer_finds_position(reduce->op)) {
    text_format(out, "{ __typeof__(%s) held = %s, x = %s; int64_t here = %s, there = %s;", value, value, x, position,
                extra);
    text_format(out, " _Bool wins = BEATS(x, held, %s); %s = wins ? here : there; %s = wins ? x : held; }\n",
                order_of(reduce), extra, value);
    return;
  }
  spell_combine(out, reduce->op, value, x);
}

void spell_merge(text *out, const kernel *k, const instruction *reduce, const total_names *t,
                 const total_names *other) {
  const char *value = t->value.chars, *extra = t->extra.chars, *rival = other->value.chars, *order = order_of(reduce);
  if (is_compensated(k, reduce)) {
    text_format(out, "%s += %s; add_compensated(&%s, &%s, %s);\n", extra, other->extra.chars, value, extra, rival);
    return;
  }
  if (reducer_finds_position(reduce->op)) { // of two equals, the earlier wins
    text_format(out, "{ __typeof__(%s) held = %s, x = %s; int64_t here = %s, there = %s;", value, value, rival,
                other->extra.chars, extra);
    text_format(out, " %s = BEATS(x, held, %s) | (!BEATS(held, x, %s) & (here < there)) ? here : there; }\n", extra,
                order, order);
  }
  spell_combine(out, reduce->op, value, rival);
}

void spell_finish(text *out, const kernel *k, int n, const total_names *t) {
  const instruction *reduce = &k->code[n];
  text_format(out, "%s v%d = %s", spell_type(reduce->dtype), n, spell_sign(reduce->dtype));
  if (is_compensated(k, reduce)) {
    text_format(out, "compensated_value(%s, %s);\n", t->value.chars, t->extra.chars);
  } else {
    text_format(out, "%s;\n", (reducer_finds_position(reduce->op) ? t->extra : t->value).chars);
  }
}
