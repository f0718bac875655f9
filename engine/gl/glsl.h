// Assembles a shader from the sections in shaders/. Each glsl_need call appends what is not yet there, so make them
// before writing the code that relies on them.
#pragma once
#include "base/text.h"
#include "gl/context.h"
#include "ir/op.h"

typedef struct {
  text *out;
  const abilities *can;
  bool inexpressible; // it needs a type or an op that the device lacks
} shader;

shader glsl_begin(text *out, const abilities *can, int word_count);
const char *glsl_type(const shader *s, dtype t);
// How many words of its bits a value needs.
static inline int dtype_words(dtype t) { return dtype_size(t) > 4 ? 2 : 1; }

// A section of one of the embedded files, for that dtype and op. The op may be OP_COUNT.
void glsl_need(shader *s, const char *file, const char *section, dtype t, op_code op);
// to_DTYPE(bits) and from_DTYPE(value).
void glsl_need_dtype(shader *s, dtype t);
// The same, with READ, WRITE and ELEMENT for a shader that has only that dtype.
void glsl_need_element(shader *s, dtype t);
// OP_DTYPE(a, ...).
void glsl_need_op(shader *s, op_code op, dtype t);
// merge_OP_DTYPE and result_OP_DTYPE, where OP is glsl_reducer_op(how).
void glsl_need_reducer(shader *s, reducer how, dtype t);
op_code glsl_reducer_op(reducer how);

// These write an expression to `code`, which is not s->out.
// The total of no elements. A sum is `zero`: 0, or -0 to leave a first element as it is.
void glsl_identity(text *code, reducer how, dtype t, double zero);
void glsl_cast(shader *s, text *code, dtype to, dtype from, const char *value);
// A value as a 64-bit integer, then a comma, and whether it was exactly that.
void glsl_whole(shader *s, text *code, dtype t, const char *value);
