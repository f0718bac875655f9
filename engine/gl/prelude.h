// Cuts the maths prelude (shaders/maths*.glsl, whose scheme maths.glsl describes) down to what one shader uses.
#pragma once
#include "base/dtype.h"
#include "base/text.h"

// The GLSL type that holds `t`: bools and narrow integers widen to 32 bits.
const char *prelude_type(dtype t);
// Appends `code` with T as that type and, for a float dtype, each literal with a point as exact bits of that width.
void prelude_spell(text *out, const char *code, dtype t);
// Appends the definitions for that type of the m_ functions which `code` names, except those already in `out`.
// On GLES they need highp floats and ints, and for 64-bit integers GL_ARB_gpu_shader_int64.
void prelude_add(text *out, const char *code, dtype t);
