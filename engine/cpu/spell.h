// Ops and casts as text for generated C (see cpu/compiler.h). They give the bits that the precompiled loops give.
// Operands are C expressions of their dtype's c_type, which must not use the names a, b and c.
#pragma once
#include "base/text.h"
#include "ir/op.h"

// Each adds statements that declare the variable `name`, with the result's type, and give it its value.
// `t` is the dtype that the op computes in.
void spell_apply(text *out, const char *name, op_code op, dtype t, const char *const operands[3]);
void spell_cast(text *out, const char *name, dtype to, dtype from, const char *operand);
void spell_bitcast(text *out, const char *name, dtype to, dtype from, const char *operand);
