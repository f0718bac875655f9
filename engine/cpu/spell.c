#include "cpu/spell.h"

void spell_apply(text *out, const char *name, op_code op, dtype t, const char *const operands[3]) {
  dtype result = op_result(op, t);
  text_format(out, "%s %s; { typedef %s element;", dtypes[result].c_type, name, dtypes[t].c_type);
  for (int k = 0; k < ops[op].arity; k++) {
    const char *type = k == 0 && ops[op].rule == RULE_SELECT ? dtypes[VG_BOOL].c_type : "element";
    text_format(out, " %s %c = %s;", type, "abc"[k], operands[k]);
  }
  text_format(out, " %s = (%s)%s; }\n", name, op_formula(op, t), result == VG_BOOL ? " != 0" : "");
}

void spell_cast(text *out, const char *name, dtype to, dtype from, const char *operand) {
  const char *conversion = is_float(from) && is_integer(to) ? "whole_bits" : "";
  if (is_half(from) && !is_half(to)) conversion = from == VG_FLOAT16 ? "widen_float16" : "widen_bfloat16";
  if (is_half(to) && !is_half(from)) conversion = to == VG_FLOAT16 ? "round_to_float16" : "round_to_bfloat16";
  text_format(out, "%s %s = %s(%s)%s;\n", dtypes[to].c_type, name, conversion, operand, to == VG_BOOL ? " != 0" : "");
}

void spell_bitcast(text *out, const char *name, dtype to, dtype from, const char *operand) {
  const char *type = dtypes[to].c_type;
  text_format(out, "%s %s = ((union { %s from; %s to; }){%s}).to;\n", type, name, dtypes[from].c_type, type, operand);
}
