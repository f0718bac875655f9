// Writes a looping kernel as C. Each stretch of straight code becomes one loop over BLOCK lanes, which the compiler
// turns into vectors. A value that all lanes share is a plain variable, and one that outlives its stretch is an array.
#include "cpu/looping.h"

#include "base/memory.h"
#include "cpu/fused.h"
#include "cpu/simd.h"
#include "cpu/spell.h"

#include <inttypes.h>
#include <stdio.h>

enum { WORTH_UNROLLING = 100 }; // instructions in a stretch

typedef struct {
  bool varies;  // from lane to lane
  bool escapes; // it has an array
  int stretch;  // in which it is computed; 0 if it is not computed in one
  int seen_in;  // the last stretch that declared it
} note;

typedef struct {
  const kernel *kernel;
  note *notes;
  text *out, inside, after; // a stretch's lane loop, and the shared assignments that follow it
  int stretch, stretch_length;
  bool checks;
} writer;

typedef struct {
  char chars[24];
} name;

static name name_of(const char *format, int index) {
  name n;
  snprintf(n.chars, sizeof n.chars, format, index);
  return n;
}

// A bool is 0 or -1, and as wide as the floats: just what vector comparisons give and blends take.
static const char *type_of(dtype t) { return t == VG_BOOL ? "truth" : dtypes[t].c_type; }

static const char *sign_of(dtype t) { return t == VG_BOOL ? "-" : ""; }

static void find_varying(const kernel *k, note *notes) {
  for (bool grew = true; grew;) {
    grew = false;
    for (int n = 0; n < k->length; n++) {
      const instruction *i = &k->code[n];
      bool varies = i->code == K_LOAD || i->code == K_INDEX || i->code == K_STORE;
      for (int a = 0; a < instruction_arity(i); a++) varies |= notes[i->args[a]].varies;
      notes[n].varies |= varies;
      if (i->code == K_ASSIGN && varies && !notes[i->args[1]].varies) grew = notes[i->args[1]].varies = true;
    }
  }
}

// These would keep a lane loop from becoming vectors, so they work on arrays, between stretches.
static bool stands_apart(const kernel *k, const instruction *i) {
  return i->code == K_GATHER || (i->code == K_APPLY && i->op != OP_exp && library_loop(i->op, operand_dtype(k, i)));
}

// A long formula has a stretch to itself, since a CPU overlaps vectors only while their chains of results are short.
static bool is_long(const writer *w, int n) { return w->notes[n].varies && is_long_formula(&w->kernel->code[n]); }

static bool ends_stretch(const writer *w, int n, int stretch) {
  const instruction *i = &w->kernel->code[n];
  bool ends = i->code == K_LOOP || i->code == K_REPEAT || is_long(w, n) || (n > 0 && is_long(w, n - 1));
  for (int a = 0; stands_apart(w->kernel, i) && a < instruction_arity(i); a++)
    ends |= w->notes[i->args[a]].stretch == stretch;
  return ends;
}

static void find_stretches(const writer *w) {
  for (int n = 0, stretch = 1; n < w->kernel->length; n++) {
    const instruction *i = &w->kernel->code[n];
    note *own = &w->notes[n];
    stretch += ends_stretch(w, n, stretch);
    own->escapes = i->code == K_VARIABLE || stands_apart(w->kernel, i);
    if (own->varies && !stands_apart(w->kernel, i) && i->code != K_LOOP) own->stretch = stretch;
    for (int a = 0; own->varies && a < instruction_arity(i); a++) {
      note *arg = &w->notes[i->args[a]];
      arg->escapes |= arg->stretch != own->stretch && !(own->stretch && w->kernel->code[i->args[a]].code == K_LOAD);
    }
  }
}

static void spell_check(text *out, const kernel *k, int n) {
  const instruction *i = &k->code[n];
  const char *type = type_of(i->dtype);
  int x = i->args[0], at = i->slot * (int)(sizeof(range_check) / sizeof(int64_t));
  text_format(out, "%s v%d; {", type, n);
  text_format(out, " const %s low = bounds[%d], high = bounds[%d];", type, at + 1, at + 2);
  text_format(out, " __typeof__(v%d + 0) near = v%d >= low ? v%d : low; near = near <= high ? near : high;", x, x, x);
  text_format(out, " %s whole = near; whole = whole <= high ? whole : high; whole = whole >= low ? whole : low;", type);
  text_format(out, " bad |= whole != v%d; v%d = whole - (%s)bounds[%d]; }\n", x, n, type, at + 3);
}

static void spell_operation(text *out, const kernel *k, int n) {
  static const char *const logic[OP_COUNT] = {[OP_logical_and] = "&", [OP_logical_or] = "|", [OP_logical_xor] = "^"};
  const instruction *i = &k->code[n];
  dtype t = operand_dtype(k, i);
  const char *format = t == VG_BOOL ? "(v%d & 1)" : "v%d";
  name a = name_of(format, i->args[0]), b = name_of(format, i->args[1]), plain = name_of("plain%d", n);
  text_format(out, "%s v%d; {", type_of(i->dtype), n);
  if (i->code == K_APPLY && i->op == OP_where) {
    text_format(out, " v%d = v%d < 0 ? v%d : v%d; }\n", n, i->args[0], i->args[1], i->args[2]);
  } else if (i->code == K_APPLY && (logic[i->op] || i->op == OP_logical_not)) {
    b = logic[i->op] ? name_of("v%d", i->args[1]) : name_of("%d", -1);
    text_format(out, " v%d = v%d %s %s; }\n", n, i->args[0], logic[i->op] ? logic[i->op] : "^", b.chars);
  } else {
    if (i->code == K_APPLY) spell_apply(out, plain.chars, i->op, t, (const char *[]){a.chars, b.chars, NULL});
    if (i->code != K_APPLY) (i->code == K_CAST ? spell_cast : spell_bitcast)(out, plain.chars, i->dtype, t, a.chars);
    text_format(out, "v%d = %s%s; }\n", n, plain.chars, i->dtype == VG_BOOL ? " ? -1 : 0" : "");
  }
}

// Declares vN.
static void spell_value(text *out, const kernel *k, int n) {
  const instruction *i = &k->code[n];
  const char *stored = dtypes[i->dtype].c_type;
  if (i->code == K_CHECK || i->code == K_APPLY || i->code == K_CAST || i->code == K_BITCAST) {
    (i->code == K_CHECK ? spell_check : spell_operation)(out, k, n);
    return;
  }
  text_format(out, "%s v%d = %s", type_of(i->dtype), n, i->code == K_VARIABLE ? "" : sign_of(i->dtype));
  switch (i->code) {
  case K_VARIABLE: text_format(out, "v%d;\n", i->args[0]); break;
  case K_SCALAR: text_format(out, "*(const %s *)p%d;\n", stored, i->slot); break;
  case K_GATHER: text_format(out, "((const %s *)p%d)[v%d];\n", stored, i->slot, i->args[0]); break;
  case K_LITERAL:
    text_format(out, "((union { uint64_t bits; %s value; }){0x%" PRIx64 "u}).value;\n", stored, literal_value(i).bits);
    break;
  default: text_format(out, "INPUT(%s, p%d, -1);\n", stored, i->slot);
  }
}

static void close_stretch(writer *w) {
  if (w->inside.length) {
    const char *loop = w->stretch_length > WORTH_UNROLLING ? "EACH_LANE_BELOW(BLOCK)" : "LANES";
    text_format(w->out, "%s {\n%s}\n", loop, w->inside.chars);
  }
  if (w->checks) text_add(w->out, "if (bad) return 1;\n");
  if (w->after.length) text_add(w->out, w->after.chars);
  w->out->broken |= w->inside.broken || w->after.broken;
  text_free(&w->inside);
  text_free(&w->after);
  w->stretch++;
  w->stretch_length = 0;
  w->checks = false;
}

static void write_apart(const writer *w, int n) {
  const instruction *i = &w->kernel->code[n];
  if (i->code == K_GATHER) {
    text_format(w->out, "LANES a%d[lane] = %s((const %s *)p%d)[a%d[lane]];\n", n, sign_of(i->dtype),
                dtypes[i->dtype].c_type, i->slot, i->args[0]);
    return;
  }
  int operands[2] = {i->args[0], i->args[ops[i->op].arity - 1]};
  for (int a = 0; a < 2; a++) {
    if (w->notes[operands[a]].varies) continue;
    text_format(w->out, "LANES a%d[lane] = v%d;\n", n, operands[a]);
    operands[a] = n;
  }
  text_format(w->out, "maths_library->%s_%s(BLOCK, a%d, a%d, a%d);\n", ops[i->op].name, type_of(i->dtype), n,
              operands[0], operands[1]);
}

static void write_inside(writer *w, int n) {
  const instruction *i = &w->kernel->code[n];
  for (int a = 0; a < instruction_arity(i) - (i->code == K_ASSIGN); a++) {
    int arg = i->args[a];
    if (!w->notes[arg].varies || w->notes[arg].seen_in == w->stretch) continue;
    w->notes[arg].seen_in = w->stretch;
    if (w->kernel->code[arg].code == K_LOAD) {
      spell_value(&w->inside, w->kernel, arg);
    } else {
      text_format(&w->inside, "%s v%d = a%d[lane];\n", type_of(w->kernel->code[arg].dtype), arg, arg);
    }
  }
  w->notes[n].seen_in = w->stretch;
  w->stretch_length += is_long_formula(i) ? WORTH_UNROLLING + 1 : 1;
  if (i->code == K_STORE) {
    text_format(&w->inside, "OUTPUT(%s, p%d) = %sv%d;\n", dtypes[i->dtype].c_type, i->slot, sign_of(i->dtype),
                i->args[0]);
  } else if (i->code == K_ASSIGN) {
    text_format(&w->inside, "a%d[lane] = v%d;\n", i->args[1], i->args[0]);
  } else {
    spell_value(&w->inside, w->kernel, n);
    if (w->notes[n].escapes) text_format(&w->inside, "a%d[lane] = v%d;\n", n, n);
  }
}

static void write_instruction(writer *w, int n) {
  const instruction *i = &w->kernel->code[n];
  bool varies = w->notes[n].varies;
  if (ends_stretch(w, n, w->stretch)) close_stretch(w);
  w->checks |= i->code == K_CHECK;
  if (i->code == K_LOOP && varies) {
    text_format(w->out, "for (;;) {\ntruth any = 0;\nEACH_LANE_BELOW(BLOCK) any |= a%d[lane];\nif (!any) break;\n",
                i->args[0]);
  } else if (i->code == K_LOOP) {
    text_format(w->out, "while (v%d) {\n", i->args[0]);
  } else if (i->code == K_REPEAT) {
    text_add(w->out, "if (*(const volatile _Bool *)stop) return 1;\n}\n");
  } else if (varies && stands_apart(w->kernel, i)) {
    write_apart(w, n);
  } else if (varies) {
    write_inside(w, n);
  } else if (i->code == K_ASSIGN) {
    text_format(&w->after, "v%d = v%d;\n", i->args[1], i->args[0]);
  } else {
    spell_value(w->out, w->kernel, n);
  }
}

static void write_heading(const writer *w) {
  const kernel *k = w->kernel;
  bool has_doubles = false;
  for (int n = 0; n < k->length; n++) has_doubles |= k->code[n].dtype == VG_FLOAT64 && w->notes[n].varies;
  text_add(w->out, "int ENTRY(int count, void *const *values, const int64_t *bounds, const _Bool *stop) {\n"
                   "#define LANES INDEPENDENT for (int lane = 0; lane < BLOCK; lane++)\n");
  text_format(w->out, "typedef %s truth;\ntruth bad = 0;\n", has_doubles ? "int64_t" : "int32_t");
  for (int slot = 0; slot < k->operand_count; slot++)
    text_format(w->out, "void *restrict p%d = values[%d];\n", slot, slot);
  for (int n = 0; n < k->length; n++) {
    if (!w->notes[n].varies || !w->notes[n].escapes) continue;
    text_format(w->out, "_Alignas(64) %s a%d[BLOCK];\n", type_of(k->code[n].dtype), n);
  }
  text_add(w->out, "for (long start = 0; start < count; start += BLOCK) {\n");
}

void looping_source(text *out, const kernel *k) {
  writer w = {k, mem_new(note, k->length), out, .stretch = 1};
  out->broken |= !w.notes;
  if (!w.notes) return;
  find_varying(k, w.notes);
  find_stretches(&w);
  write_heading(&w);
  for (int n = 0; n < k->length; n++) write_instruction(&w, n);
  close_stretch(&w);
  text_add(out, "}\nreturn 0;\n#undef LANES\n}\n");
  mem_free(w.notes);
}
