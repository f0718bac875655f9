#include "gl/matmul_shader.h"

#include "gl/glsl.h"
#include "shaders.h"

// Halves widen to float32, which holds them all.
static void define_value(shader *s, char name, dtype to, dtype from) {
  glsl_need_dtype(s, from);
  text value = {0};
  text_format(&value, "to_%s(bits)", dtype_name(from));
  while (from != to && text_string(&value)) {
    dtype next = is_half(from) ? VG_FLOAT32 : to;
    text cast = {0};
    glsl_cast(s, &cast, next, from, value.chars);
    text_free(&value);
    value = cast;
    from = next;
  }
  s->out->broken |= value.broken;
  if (!value.broken) text_format(s->out, "\nELEMENT %c_value(uvec2 bits) { return %s; }\n", name, value.chars);
  text_free(&value);
}

static void define_operand(shader *s, const recipe *r, int side) {
  const matmul_subject *what = r->subject;
  int size = dtype_size(what->dtypes[side]);
  bool aligned = variant_is_flat(&r->variant, side);
  char name = "AB"[side];
  define_value(s, "ab"[side], what -> dtypes[OUT], what -> dtypes[side]);
  text_format(s->out, "#define %c_SIZE %d\n#define %c_READ READ_%d\n", name, size, name, size);
  text_format(s->out, "#define %c_ALONG_K %d\n#define %c_ALIGNED %d\n", name, what->along_k[side], name, aligned);
  text_format(s->out, "#define %c_UNIT %s\n", name, !aligned || size == 1 ? "uint" : size == 2 ? "uvec2" : "uvec4");
}

static bool write_matmul(text *out, const abilities *can, const recipe *r) {
  const matmul_subject *what = r->subject;
  dtype t = what->dtypes[OUT];
  shader s = glsl_begin(out, can, sizeof(matmul_uniforms) / 4);
  glsl_need_element(&s, t);
  glsl_need_op(&s, OP_add, t);
  glsl_need_op(&s, OP_multiply, t);
  define_operand(&s, r, LEFT);
  define_operand(&s, r, RIGHT);
  text_format(out, "#define TILE_M %d\n#define TILE_N %d\n#define EACH %d\n#define DEPTH %d\n", what->patch.rows,
              what->patch.columns, what->patch.each, tile_depth(can, what->patch));
  text_add(out, "#define MULTIPLY_ADD(x, y, z) ");
  if (is_float(t)) {
    text_add(out, "(x * y + z)\n"); // the driver may fuse them
  } else {
    text_format(out, "add_%s(multiply_%s(x, y), z)\n", dtype_name(t), dtype_name(t));
  }
  glsl_need(&s, matmul_glsl, "registers", t, OP_COUNT);
  glsl_need(&s, matmul_glsl, patch_is_block(what->patch) ? "blocks" : "tiles", t, OP_COUNT);
  return !s.inexpressible;
}

recipe matmul_recipe(const matmul_subject *what) {
  return (recipe){.title = "matmul", .write = write_matmul, .subject = what, .subject_bytes = sizeof *what};
}
