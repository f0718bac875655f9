// Writes one instruction of a kernel as GLSL. INSIDE says whether the current point is one of the launch's.
#include "gl/emitter.h"

#include <stdio.h>

typedef struct {
  char chars[16];
} name;

static name value_name(int index) {
  name n;
  snprintf(n.chars, sizeof n.chars, "v%d", index);
  return n;
}

// ---- Addresses ----

void write_coordinates(emitter *e, const char *indent, char prefix, const char *index, int rank, int dividers) {
  text_format(&e->main, "%sint %c%d = %s;\n", indent, prefix, rank - 1, index);
  for (int d = 0; d < rank - 1; d++) {
    text_format(&e->main, "%sint %c%d = PEEL(%c%d, %d);\n", indent, prefix, d, prefix, rank - 1,
                dividers + d * DIVIDER_WORDS);
  }
}

void write_distance(emitter *e, int word, bool per_row) {
  const variant *v = e->variant;
  for (int d = 0; d < v->kept_rank + (per_row ? 0 : v->row_rank); d++) {
    bool kept = d < v->kept_rank;
    text_format(&e->main, "%s%c%d * WORD(%d)", d ? " + " : "", kept ? 'r' : 'j', kept ? d : d - v->kept_rank,
                word + 2 + d);
  }
}

int patch_words_before(const emitter *e, int n) {
  int words = 0;
  for (const instruction *i = e->kernel.code; i < e->kernel.code + n; i++) {
    if (is_turned(e, i)) words += dtype_words(i->dtype);
  }
  return words;
}

void write_address(emitter *e, const char *indent, int n) {
  const instruction *i = &e->kernel.code[n];
  text_format(&e->main, "%sint at%d = WORD(%d)", indent, n, port_of(e, i)->word);
  if (!variant_is_flat(e->variant, i->slot)) {
    text_add(&e->main, " + ");
    write_distance(e, port_of(e, i)->word, i->per_row);
  }
  if (i->code == K_GATHER) {
    text_format(&e->main, " + int(from_%s(v%d).x)", dtype_name(argument(e, i, 0)->dtype), i->args[0]);
    if (i->args[GATHER_SHIFT]) text_format(&e->main, " + %d", i->args[GATHER_SHIFT]);
    if (!i->per_row) text_format(&e->main, ";\n%sif (!INSIDE) at%d = 0", indent, n);
  }
  text_add(&e->main, ";\n");
}

// ---- Instructions ----

static void write_apply(emitter *e, const instruction *i) {
  if (i->op == OP_where) {
    text_format(&e->main, "v%d != 0u ? v%d : v%d", i->args[0], i->args[1], i->args[2]);
    return;
  }
  dtype t = argument(e, i, 0)->dtype;
  glsl_need_op(&e->shader, i->op, t);
  text_format(&e->main, "%s_%s(", ops[i->op].name, dtype_name(t));
  for (int a = 0; a < ops[i->op].arity; a++) text_format(&e->main, "%sv%d", a ? ", " : "", i->args[a]);
  text_add(&e->main, ")");
}

static void write_check(emitter *e, const instruction *i) {
  int word = e->io.check_words;
  for (const instruction *earlier = e->kernel.code; earlier < i; earlier++) {
    if (earlier->code == K_CHECK) word += CHECK_WORDS;
  }
  dtype t = argument(e, i, 0)->dtype;
  text_add(&e->main, "check(");
  glsl_whole(&e->shader, &e->main, t, value_name(i->args[0]).chars);
  text_format(&e->main, ", BOUNDS(%d), %s, %d, uvec3(%du, from_%s(v%d)))", word, i->per_row ? "true" : "INSIDE",
              i->slot, t + 1, dtype_name(t), i->args[0]);
}

// For the instructions whose result is made from bits.
static void write_bits(emitter *e, const instruction *i, int n) {
  text *out = &e->main;
  const char *source = instruction_arity(i) ? dtype_name(argument(e, i, 0)->dtype) : NULL;
  switch (i->code) {
  case K_SCALAR: text_format(out, "WORD_PAIR(%d)", port_of(e, i)->word); break;
  case K_LITERAL: // with a zero that the compiler cannot see, or it would fold x * 0 and x + 0
    text_format(out, "uvec2(%uu, %uu) ^ UNSEEN_ZERO", (uint32_t)literal_value(i).bits,
                (uint32_t)(literal_value(i).bits >> 32));
    break;
  case K_BITCAST: text_format(out, "from_%s(v%d)", source, i->args[0]); break;
  case K_CHECK: write_check(e, i); break;
  case K_REDUCE: text_format(out, "result_%s_%s(total%d)", ops[glsl_reducer_op(i->op)].name, source, n); break;
  case K_INDEX:
    glsl_need_dtype(&e->shader, VG_INT32);
    text_format(out, "pair_add(WORD_PAIR(%d), from_int32(", port_of(e, i)->word);
    write_distance(e, port_of(e, i)->word, i->per_row);
    text_add(out, "))");
    break;
  default:
    if (is_flat(e, i)) {
      text_format(out, "uvec2(low%d[c], high%d[c])", n, n);
    } else if (is_turned(e, i)) {
      text_format(out, "TURNED_%d(%d, places[c])", dtype_words(i->dtype), patch_words_before(e, n));
    } else {
      text_format(out, "READ_%d(get%d, at%d)", dtype_size(i->dtype), port_of(e, i)->binding, n);
    }
  }
}

static void write_store(emitter *e, const char *indent, const instruction *i, int n) {
  text_format(&e->main, "%suvec2 bits%d = from_%s(v%d);\n%s", indent, n, dtype_name(i->dtype), i->args[0], indent);
  if (is_flat(e, i)) {
    text_format(&e->main, "low%d[c] = bits%d.x, high%d[c] = bits%d.y;\n", n, n, n, n);
  } else {
    text_format(&e->main, "%sWRITE_%d(b%d, at%d, bits%d)\n", i->per_row ? "" : "if (INSIDE) ", dtype_size(i->dtype),
                port_of(e, i)->binding, n, n);
  }
}

// No other point touches the element, so it needs no atomic addition.
static void write_scatter(emitter *e, const char *indent, const instruction *i, int n) {
  const char *type = dtype_name(i->dtype);
  int binding = port_of(e, i)->binding, size = dtype_size(i->dtype);
  text_format(&e->main, "%sif (INSIDE && from_int32(v%d).x != %uu) {\n", indent, i->args[0], (uint32_t)MAP_NOWHERE);
  text_format(&e->main, "%s  int at%d = WORD(%d) + v%d;\n", indent, n, port_of(e, i)->word, i->args[0]);
  text_format(&e->main, "%s  uvec2 bits%d = from_%s(", indent, n, type);
  if (i->op == REDUCE_SUM) {
    glsl_need_op(&e->shader, OP_add, i->dtype);
    text_format(&e->main, "add_%s(to_%s(READ_%d(get%d, at%d)), v%d)", type, type, size, binding, n, i->args[1]);
  } else {
    text_format(&e->main, "v%d", i->args[1]);
  }
  text_format(&e->main, ");\n%s  WRITE_%d(b%d, at%d, bits%d)\n%s}\n", indent, size, binding, n, n, indent);
}

void write_instruction(emitter *e, const char *indent, int n) {
  const instruction *i = &e->kernel.code[n];
  bool accesses = i->code == K_LOAD || i->code == K_GATHER || i->code == K_STORE;
  if (accesses && !is_flat(e, i) && !is_turned(e, i)) write_address(e, indent, n);
  if (instruction_writes(i)) {
    (i->code == K_STORE ? write_store : write_scatter)(e, indent, i, n);
    return;
  }
  text_format(&e->main, "%sv%d = ", indent, i->code == K_ASSIGN ? i->args[1] : n);
  if (i->code == K_APPLY) {
    write_apply(e, i);
  } else if (i->code == K_CAST) {
    glsl_cast(&e->shader, &e->main, i->dtype, argument(e, i, 0)->dtype, value_name(i->args[0]).chars);
  } else if (i->code == K_SPREAD || i->code == K_VARIABLE || i->code == K_ASSIGN) {
    text_format(&e->main, "v%d", i->args[0]);
  } else {
    text_format(&e->main, "to_%s(", dtype_name(i->dtype));
    write_bits(e, i, n);
    text_add(&e->main, ")");
  }
  text_add(&e->main, ";\n");
}
