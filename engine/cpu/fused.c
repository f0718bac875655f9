#include "cpu/fused.h"

#include "cpu/looping.h"
#include "cpu/simd.h"
#include "cpu/spell.h"

#include <stdio.h>

static const char HEADING[] =
    "void ENTRY(int stage, int count, void *const *values, const signed char *masks, double *total) {\n";

static bool is_elementwise(const instruction *i) {
  return i->code == K_APPLY || i->code == K_CAST || i->code == K_BITCAST;
}

// Library functions are quickest over a whole tile.
static bool can_fuse(const kernel *k, const instruction *i) {
  return is_elementwise(i) && !i->per_row && !(i->code == K_APPLY && library_loop(i->op, operand_dtype(k, i)));
}

// Odd stages hold what can be fused and even ones the rest, and each instruction takes the first that it can.
// A long formula starts a new loop, since a CPU overlaps iterations only while their chains of results are short.
static int number_stages(staging *s, const kernel *k) {
  int last = 0;
  for (int index = 0; index < k->length; index++) {
    const instruction *i = &k->code[index];
    int stage = 0;
    s->constant[index] = i->code == K_SCALAR || is_elementwise(i);
    for (int a = instruction_arity(i) - 1; a >= 0; a--) {
      if (s->stage[i->args[a]] > stage) stage = s->stage[i->args[a]];
      s->constant[index] &= s->constant[i->args[a]];
    }
    if (i->code == K_STORE && i->op != STORE_ALONE) { // the two are done together
      int other = s->stage[i[i->op == STORE_REAL ? 1 : -1].args[0]];
      if (other > stage) stage = other;
    }
    bool fuses = !s->constant[index] && can_fuse(k, i);
    stage += stage % 2 != fuses ? 1 : fuses && is_long_formula(i) ? 2 : 0;
    s->stage[index] = (uint16_t)stage;
    s->escapes[index] = false;
    for (int a = instruction_arity(i) - 1; a >= 0; a--) s->escapes[i->args[a]] |= s->stage[i->args[a]] != stage;
    if (stage > last) last = stage;
  }
  return last + 1;
}

static int summing_stage(const staging *s, const kernel *k) {
  int summing = 0, last = 0;
  for (int index = 0; k->form == FORM_FOLD && index < k->length; index++) {
    const instruction *i = &k->code[index];
    if (i->code == K_REDUCE && i->op == REDUCE_SUM && i->dtype == VG_FLOAT32) summing = s->stage[i->args[0]];
    if (!i->per_row && s->stage[index] > last) last = s->stage[index];
  }
  return summing % 2 && summing == last ? summing : 0;
}

void staging_make(staging *s, const kernel *k) {
  int stages = number_stages(s, k), placed = 0;
  s->summing = summing_stage(s, k);
  for (int stage = 0; stage < stages; stage++) {
    int first = placed;
    for (int index = 0; index < k->length; index++) {
      if (s->stage[index] == stage) s->order[placed++] = (uint16_t)index;
    }
    bool worth_a_loop = stage % 2 && (placed - first > 1 || stage == s->summing);
    for (int at = first; at < placed; at++) s->fused[s->order[at]] = worth_a_loop;
  }
}

typedef struct {
  char chars[8];
} variable;

static variable variable_of(int index) {
  variable v;
  snprintf(v.chars, sizeof v.chars, "v%d", (uint16_t)index);
  return v;
}

static void spell_instruction(text *out, const kernel *k, int index) {
  const instruction *i = &k->code[index];
  variable name = variable_of(index), a = variable_of(i->args[0]), b = variable_of(i->args[1]);
  variable c = variable_of(i->args[2]);
  if (i->code == K_APPLY) {
    spell_apply(out, name.chars, i->op, operand_dtype(k, i), (const char *[]){a.chars, b.chars, c.chars});
  } else {
    (i->code == K_CAST ? spell_cast : spell_bitcast)(out, name.chars, i->dtype, operand_dtype(k, i), a.chars);
  }
}

// What a loop does with a value: it has the first part before it, and the second inside it.
static void spell_input(text *before, text *inside, const kernel *k, const staging *s, int index) {
  const char *type = dtypes[k->code[index].dtype].c_type;
  if (s->constant[index]) {
    text_format(before, "const %s v%d = *(const %s *)values[%d];\n", type, index, type, index);
  } else {
    text_format(before, "const void *p%d = values[%d]; long m%d = masks[%d];\n", index, index, index, index);
    text_format(inside, "%s v%d = INPUT(%s, p%d, m%d);\n", type, index, type, index, index);
  }
}

static void spell_loop(text *out, const kernel *k, const staging *s, int stage) {
  bool declared[KERNEL_MAX_LENGTH] = {0};
  text inside = {0}, outputs = {0};
  int result = 0;
  text_format(out, "if (stage == %d) {\n", stage);
  for (int index = 0; index < k->length; index++) {
    if (s->stage[index] != stage) continue;
    const instruction *i = &k->code[index];
    for (int a = 0; a < instruction_arity(i); a++) {
      if (!declared[i->args[a]]) spell_input(out, &inside, k, s, i->args[a]);
      declared[i->args[a]] = true;
    }
    spell_instruction(&inside, k, index);
    declared[index] = true;
    if (!s->escapes[index]) continue;
    text_format(out, "void *p%d = values[%d];\n", index, index);
    result = index;
    text_format(&outputs, "OUTPUT(%s, p%d) = v%d;\n", dtypes[i->dtype].c_type, index, index);
  }
  out->broken |= inside.broken || outputs.broken;
  if (!out->broken && stage == s->summing) {
    // Given a plain 0, GCC clears the lanes with a slow string instruction.
    text_add(out, "if (total) {\nvolatile double zero = 0;\n");
    text_add(out, "double (*const join)(double, double) = add_doubles, sum = zero;\n");
    text_format(out, "REDUCE_ELEMENTS(count, sum, v%d,\n%s)\n*total += sum;\nreturn;\n}\n", result, inside.chars);
  }
  if (!out->broken) text_format(out, "EACH_ELEMENT(count, {\n%s%s})\n}\n", text_string(&inside), text_string(&outputs));
  text_free(&inside);
  text_free(&outputs);
}

bool fused_source(text *out, const kernel *k) {
  if (k->looping) {
    looping_source(out, k);
    return true;
  }
  staging s = {0};
  staging_make(&s, k);
  int written = 0;
  for (int at = 0; at < k->length; at++) {
    int index = s.order[at];
    if (!s.fused[index] || s.stage[index] == written) continue;
    if (!written) text_add(out, HEADING);
    written = s.stage[index];
    spell_loop(out, k, &s, written);
  }
  if (written) text_add(out, "}\n");
  return written;
}
