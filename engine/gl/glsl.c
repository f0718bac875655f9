// Spells dtypes, ops, casts and reducers in GLSL. Each definition is headed by a comment, by which it is found again.
#include "gl/glsl.h"

#include "gl/prelude.h"
#include "shaders.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static bool is_long(dtype t) { return is_integer(t) && dtype_size(t) == 8; }
static bool is_paired(const shader *s, dtype t) { return is_long(t) && !s->can->int64; }
static const char *truth(bool value) { return value ? "true" : "false"; }

const char *glsl_type(const shader *s, dtype t) { return is_paired(s, t) ? "uvec2" : prelude_type(t); }

// Copies a section with its $ marks filled in. False if the file has none of that name.
static bool expand(text *code, const char *file, const char *section, dtype t, op_code op) {
  char heading[64];
  int length = snprintf(heading, sizeof heading, "\n//: %s\n", section);
  const char *at = strstr(file, heading);
  if (!at) return false;
  const char *end = strstr(at += length, "\n//: ");
  if (!end) end = at + strlen(at);
  for (const char *mark; (mark = memchr(at, '$', (size_t)(end - at))); at = mark + 2) {
    text_add_bytes(code, at, (size_t)(mark - at));
    if (mark[1] == 'D') text_add(code, dtype_name(t));
    if (mark[1] == 'B') text_format(code, "%d", 8 * dtype_size(t));
    if (mark[1] == 'S') text_add(code, truth(is_signed(t)));
    if (mark[1] == 'O') text_add(code, ops[op].name);
  }
  text_add_bytes(code, at, (size_t)(end - at));
  return true;
}

typedef struct {
  char chars[96];
} label;

static label label_of(const char *section, dtype t, op_code op) {
  label l;
  snprintf(l.chars, sizeof l.chars, "\n// %s: %s %s\n", section, dtype_name(t), op == OP_COUNT ? "" : ops[op].name);
  return l;
}

static bool is_defined(const shader *s, const label *l) {
  const char *so_far = text_string(s->out);
  return !so_far || strstr(so_far, l->chars);
}

// Appends `code` after the maths that it uses, and frees it.
static void define(shader *s, const label *l, text *code, dtype t) {
  s->out->broken |= code->broken;
  if (!code->broken) {
    prelude_add(s->out, text_string(code), t);
    text_add(s->out, l->chars);
    prelude_spell(s->out, text_string(code), t);
  }
  text_free(code);
}

void glsl_need(shader *s, const char *file, const char *section, dtype t, op_code op) {
  label l = label_of(section, t, op);
  if (is_defined(s, &l)) return;
  text code = {0};
  expand(&code, file, section, t, op);
  define(s, &l, &code, t);
}

// EXACT and KEEP make a float round where it is written. GLES 3.1 has no `precise`, and hides the value instead.
shader glsl_begin(text *out, const abilities *can, int word_count) {
  shader s = {.out = out, .can = can};
  if (can->es) {
    text_add(out, "#version 310 es\nprecision highp float;\nprecision highp int;\n");
    text_add(out, "#define EXACT\n#define KEEP(x) m_keep(x)\n");
    prelude_add(out, "m_keep", VG_FLOAT32);
  } else {
    text_add(out, "#version 430 core\n");
    if (can->int64) text_add(out, "#extension GL_ARB_gpu_shader_int64 : require\n");
    text_add(out, "#define EXACT precise\n#define KEEP(x) (x)\n");
  }
  text_format(out, "#define GROUP %d\n#define WORD_QUADS %d\n#define TEXELS %d\n", can->group, (word_count + 3) / 4,
              can->texels);
  glsl_need(&s, common_glsl, "start", VG_UINT32, OP_COUNT);
  glsl_need(&s, pairs_glsl, "arithmetic", VG_UINT32, OP_COUNT);
  return s;
}

void glsl_need_dtype(shader *s, dtype t) {
  s->inexpressible |= t == VG_FLOAT64 && !s->can->float64;
  const char *section = is_float(t) ? dtype_name(t) : is_paired(s, t) ? "paired" : is_long(t) ? "long" : "narrow";
  glsl_need(s, values_glsl, section, t, OP_COUNT);
}

void glsl_need_element(shader *s, dtype t) {
  glsl_need_dtype(s, t);
  text_format(s->out, "#define ELEMENT %s\n#define READ READ_%d\n#define WRITE WRITE_%d\n", glsl_type(s, t),
              dtype_size(t), dtype_size(t));
}

// Without `precise`, a compiler may fold x - x, x == x, or a comparison with what uses it, as if there were no NaN. So
// on GLES it is not shown that two operands are one value, nor where a comparison's result comes from.
static void write_op(shader *s, text *code, op_code op, dtype t) {
  bool hides = s->can->es && is_float(t);
  dtype result = op_result(op, t);
  const char *type = glsl_type(s, result), *before = "T(", *after = ")";
  text_format(code, "%s %s_%s(", type, ops[op].name, dtype_name(t));
  for (int i = 0; i < ops[op].arity; i++) text_format(code, "%s%s %c", i ? ", " : "", glsl_type(s, t), 'a' + i);
  if (result == VG_BOOL) {
    before = hides ? "m_zero ^ uint(bool(" : "uint(bool(", after = "))";
  } else if (is_float(t)) {
    before = "KEEP(";
  } else if (is_paired(s, t)) {
    before = "(";
  }
  text_add(code, ") {\n");
  if (hides && ops[op].arity > 1 && op != OP_add && op != OP_multiply) text_add(code, "  b = m_apart(b);\n");
  text_format(code, "  %s%s y = %s", is_float(t) ? "EXACT " : "", type, before);
  if (is_paired(s, t)) {
    s->inexpressible |= !expand(code, pairs_glsl, ops[op].name, t, op);
  } else {
    text_add(code, op_formula(op, t));
  }
  text_format(code, "%s;\n", after);
  if (is_integer(result) && dtype_size(t) < 4) {
    text_format(code, "  y = to_%s(from_%s(y));\n", dtype_name(t), dtype_name(t));
  }
  text_add(code, "  return y;\n}\n");
}

void glsl_need_op(shader *s, op_code op, dtype t) {
  label l = label_of("op", t, op);
  if (is_defined(s, &l)) return;
  glsl_need_dtype(s, t);
  text code = {0};
  write_op(s, &code, op, t);
  define(s, &l, &code, t);
}

op_code glsl_reducer_op(reducer how) {
  static const op_code built_on[] = {
      OP_add, OP_multiply, OP_maximum, OP_minimum, OP_greater, OP_less, [REDUCE_LAST] = OP_COUNT};
  return built_on[how];
}

void glsl_need_reducer(shader *s, reducer how, dtype t) {
  const char *section = "plain";
  if (is_float(t) && how == REDUCE_SUM) section = "compensated";
  if (is_float(t) && how == REDUCE_PROD) section = "scaled";
  if (reducer_finds_position(how)) {
    section = "position";
    glsl_need_op(s, OP_isnan, t);
  }
  glsl_need_op(s, glsl_reducer_op(how), t);
  glsl_need(s, reduce_glsl, section, t, glsl_reducer_op(how));
}

void glsl_identity(text *code, reducer how, dtype t, double zero) {
  uint64_t bits = (how == REDUCE_SUM ? scalar_from_double(t, zero) : reducer_identity(how, t)).bits;
  text_format(code, "uvec4(0x%" PRIx32 "u, 0x%" PRIx32 "u, %s, 0u)", (uint32_t)bits, (uint32_t)(bits >> 32),
              reducer_finds_position(how) ? "~0u" : "0u");
}

void glsl_cast(shader *s, text *code, dtype to, dtype from, const char *value) {
  const char *target = dtype_name(to), *source = dtype_name(from);
  if (is_half(from) || is_half(to)) {
    glsl_need(s, values_glsl, is_half(from) ? source : target, VG_UINT16, OP_COUNT);
    text_format(code, "%s_%s(%s)", is_half(from) ? "widen" : "round_to", is_half(from) ? source : target, value);
  } else if (to == VG_BOOL && is_float(from)) {
    glsl_need(s, values_glsl, "truth", from, OP_COUNT);
    text_format(code, "truth_of_%s(%s)", source, value);
  } else if (to == VG_BOOL) {
    text_format(code, "uint(from_%s(%s) != uvec2(0u))", source, value);
  } else if (is_float(to) && is_long(from)) {
    glsl_need(s, values_glsl, to == VG_FLOAT32 ? "long to float32" : "long to float64", to, OP_COUNT);
    text_format(code, "long_to_%s(from_%s(%s), %s)", target, source, value, truth(is_signed(from)));
  } else if (is_float(to)) {
    text_format(code, "KEEP(%s(%s))", glsl_type(s, to), value);
  } else {
    if (is_float(from)) glsl_need(s, values_glsl, "truncate", from, OP_COUNT);
    text_format(code, "to_%s(%s_%s(%s))", target, is_float(from) ? "truncate" : "from", source, value);
  }
}

void glsl_whole(shader *s, text *code, dtype t, const char *value) {
  const char *name = dtype_name(t);
  if (is_float(t)) {
    glsl_need(s, values_glsl, "truncate", t, OP_COUNT);
    text_format(code, "truncate_%s(%s), is_whole_%s(%s)", name, value, name, value);
  } else if (t == VG_UINT64) {
    text_format(code, "from_%s(%s), int(from_%s(%s).y) >= 0", name, value, name, value);
  } else {
    text_format(code, "from_%s(%s), true", name, value);
  }
}
