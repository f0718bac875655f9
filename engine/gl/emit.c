// Writes the shader of a fused kernel, within the frame of shaders/kernel.glsl. The text holds no size or number.
//
// A value's phase is how many reductions, one after another, it waits for. Each phase is one loop over the row, which
// computes afresh the elements that it needs, so a row's length is not bounded by registers. Stores come last of all,
// after every load. Points of a quad that lie outside the row are computed too, and their effects are masked.
#include "gl/emit.h"

#include "gl/glsl.h"
#include "gl/interface.h"
#include "shaders.h"

#include <stdio.h>

typedef struct {
  shader shader;
  text main;
  kernel kernel;
  const variant *variant;
  interface io;
  uint8_t phases[LOOPING_MAX_LENGTH];
  int last_phase;
} emitter;

typedef struct {
  char chars[16];
} name;

static name value_name(int index) {
  name n;
  snprintf(n.chars, sizeof n.chars, "v%d", index);
  return n;
}

static const instruction *argument(const emitter *e, const instruction *i, int n) {
  return &e->kernel.code[i->args[n]];
}
static const port *port_of(const emitter *e, const instruction *i) { return &e->io.ports[i->slot]; }
static bool is_flat(const emitter *e, const instruction *i) {
  return instruction_has_operand(i) && variant_is_flat(e->variant, i->slot);
}

static int find_phases(const kernel *k, uint8_t *phases) {
  int last = 0;
  for (int n = 0; n < k->length; n++) {
    const instruction *i = &k->code[n];
    phases[n] = 0;
    for (int a = 0; a < instruction_arity(i); a++) {
      if (phases[i->args[a]] > phases[n]) phases[n] = phases[i->args[a]];
    }
    phases[n] += i->code == K_REDUCE;
    if (phases[n] > last) last = phases[n];
  }
  return last;
}

// ---- Addresses ----

// Declares PREFIX0, PREFIX1, ...: the coordinates of `index`, innermost first.
static void write_coordinates(emitter *e, const char *indent, char prefix, const char *index, int rank, int dividers) {
  text_format(&e->main, "%sint %c%d = %s;\n", indent, prefix, rank - 1, index);
  for (int d = 0; d < rank - 1; d++) {
    text_format(&e->main, "%sint %c%d = PEEL(%c%d, %d);\n", indent, prefix, d, prefix, rank - 1,
                dividers + d * DIVIDER_WORDS);
  }
}

// How far the current point is from the first, for the operand whose words start at `word`.
static void write_distance(emitter *e, int word, bool per_row) {
  const variant *v = e->variant;
  for (int d = 0; d < v->kept_rank + (per_row ? 0 : v->row_rank); d++) {
    bool kept = d < v->kept_rank;
    text_format(&e->main, "%s%c%d * WORD(%d)", d ? " + " : "", kept ? 'r' : 'j', kept ? d : d - v->kept_rank,
                word + 2 + d);
  }
}

static void write_address(emitter *e, const char *indent, int n) {
  const instruction *i = &e->kernel.code[n];
  text_format(&e->main, "%sint at%d = WORD(%d) + ", indent, n, port_of(e, i)->word);
  write_distance(e, port_of(e, i)->word, i->per_row);
  if (i->code == K_GATHER) {
    text_format(&e->main, " + int(from_%s(v%d).x)", dtype_name(argument(e, i, 0)->dtype), i->args[0]);
    if (i->args[GATHER_SHIFT]) text_format(&e->main, " + %d", i->args[GATHER_SHIFT]);
    if (!i->per_row) text_format(&e->main, ";\n%sif (!inside[c]) at%d = 0", indent, n);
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
  text_format(&e->main, ", BOUNDS(%d), %s, %d, uvec3(%du, from_%s(v%d)))", word, i->per_row ? "true" : "inside[c]",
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
    text_format(&e->main, "%sWRITE_%d(b%d, at%d, bits%d)\n", i->per_row ? "" : "if (inside[c]) ", dtype_size(i->dtype),
                port_of(e, i)->binding, n, n);
  }
}

// No other point touches the element, so it needs no atomic addition.
static void write_scatter(emitter *e, const char *indent, const instruction *i, int n) {
  const char *type = dtype_name(i->dtype);
  int binding = port_of(e, i)->binding, size = dtype_size(i->dtype);
  text_format(&e->main, "%sif (inside[c] && from_int32(v%d).x != %uu) {\n", indent, i->args[0], (uint32_t)MAP_NOWHERE);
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

static void write_instruction(emitter *e, const char *indent, int n) {
  const instruction *i = &e->kernel.code[n];
  if ((i->code == K_LOAD || i->code == K_GATHER || i->code == K_STORE) && !is_flat(e, i)) write_address(e, indent, n);
  if (instruction_writes(i)) {
    (i->code == K_STORE ? write_store : write_scatter)(e, indent, i, n);
    return;
  }
  if (i->code == K_LOOP) text_format(&e->main, "%swhile (inside[c] && v%d != 0u) {\n", indent, i->args[0]);
  if (i->code == K_REPEAT) text_format(&e->main, "%s}\n", indent);
  if (i->code == K_LOOP || i->code == K_REPEAT) return;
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

// ---- The loop over a row ----

static bool is_element(const instruction *i) { return !i->per_row && i->code != K_SCALAR; }
static bool reduces_in(const emitter *e, int n, int phase) {
  return e->kernel.code[n].code == K_REDUCE && e->phases[n] == phase + 1;
}

// Marks the per-element instructions that a phase's loop runs. False if it has nothing to do.
static bool mark_needed(const emitter *e, int phase, bool *needed) {
  int storing_phase = e->kernel.form == FORM_FOLD ? 0 : e->last_phase;
  bool any = false;
  for (int n = e->kernel.length - 1; n >= 0; n--) {
    const instruction *i = &e->kernel.code[n];
    bool effect = (i->code == K_CHECK && e->phases[n] == phase) || (i->code == K_STORE && phase == storing_phase);
    needed[n] = is_element(i) && (needed[n] || effect || e->kernel.looping);
    if (!needed[n] && !reduces_in(e, n, phase)) continue;
    for (int a = 0; a < instruction_arity(i); a++) needed[i->args[a]] = true;
    any = true;
  }
  return any;
}

static void write_merge_name(emitter *e, const instruction *reduce) {
  text_format(&e->main, "merge_%s_%s", ops[glsl_reducer_op(reduce->op)].name,
              dtype_name(argument(e, reduce, 0)->dtype));
}

static void write_accumulation(emitter *e, int n) {
  const instruction *i = &e->kernel.code[n];
  text_format(&e->main, "      if (inside[c]) total%d = ", n);
  write_merge_name(e, i);
  text_format(&e->main, "(total%d, uvec4(from_%s(v%d), ", n, dtype_name(argument(e, i, 0)->dtype), i->args[0]);
  if (reducer_finds_position(i->op)) {
    text_format(&e->main, "WORD(%d) + ", e->io.position_word);
    write_distance(e, e->io.position_word, false);
  } else {
    text_add(&e->main, "0u");
  }
  text_add(&e->main, ", 0u));\n");
}

static void write_quad_access(emitter *e, int n) {
  const instruction *i = &e->kernel.code[n];
  bool store = i->code == K_STORE;
  text_format(&e->main, "    %s_QUAD_%d(%s%d, (WORD(%d) >> 2) + quad, low%d, high%d%s)\n", store ? "WRITE" : "READ",
              dtype_size(i->dtype), store ? "b" : "get", port_of(e, i)->binding, port_of(e, i)->word, n, n,
              store ? ", inside" : "");
}

static void write_loop(emitter *e, int phase) {
  const instruction *code = e->kernel.code;
  bool needed[LOOPING_MAX_LENGTH] = {0};
  if (!mark_needed(e, phase, needed)) return;
  text_add(&e->main, "  for (int quad = first_quad; quad < end_quad; quad += lanes) {\n"
                     "    ivec4 places = places_of(quad);\n"
                     "    bvec4 inside = within_row(places);\n");
  for (int n = 0; n < e->kernel.length; n++) {
    if (!needed[n] || !is_flat(e, &code[n])) continue;
    text_format(&e->main, "    uvec4 low%d = uvec4(0u), high%d = uvec4(0u);\n", n, n);
    if (code[n].code == K_LOAD) write_quad_access(e, n);
  }
  text_add(&e->main, "    for (int c = 0; c < 4; c++) {\n");
  write_coordinates(e, "      ", 'j', "inside[c] ? places[c] : 0", e->variant->row_rank, e->io.row_dividers);
  for (int stores = 0; stores < 2; stores++) {
    for (int n = 0; n < e->kernel.length; n++) {
      if (needed[n] && (code[n].code == K_STORE) == stores) write_instruction(e, "      ", n);
      if (reduces_in(e, n, phase) && !stores) write_accumulation(e, n);
    }
  }
  text_add(&e->main, "    }\n");
  for (int n = 0; n < e->kernel.length; n++) {
    if (needed[n] && is_flat(e, &code[n]) && code[n].code == K_STORE) write_quad_access(e, n);
  }
  text_add(&e->main, "  }\n");
}

// ---- The whole shader ----

static void write_merging(emitter *e, const char *macro, int n, const char *more) {
  text_format(&e->main, "  %s(total%d, %s", macro, n, more);
  write_merge_name(e, &e->kernel.code[n]);
  text_add(&e->main, ")\n");
}

static void write_reductions(emitter *e, int phase) {
  for (int n = 0, number = 0; n < e->kernel.length; n++) {
    if (!reduces_in(e, n, phase)) continue;
    name which;
    snprintf(which.chars, sizeof which.chars, "%d, ", number);
    if (e->kernel.form == FORM_FOLD) write_merging(e, "MERGE_PARTIALS", n, which.chars);
    write_merging(e, "ACROSS_LANES", n, "");
    if (e->kernel.form == FORM_FOLD) text_format(&e->main, "  SAVE_PARTIAL(total%d, %d);\n", n, number++);
  }
}

// The per-row values of one phase or, when that is negative, the per-row stores.
static void write_per_row(emitter *e, int phase) {
  const char *finishing = "live && lane == 0 && PARTIAL_OUT < 0";
  bool any = false;
  for (int n = 0; n < e->kernel.length; n++) {
    const instruction *i = &e->kernel.code[n];
    if (!i->per_row || i->code == K_SCALAR || (i->code == K_STORE ? -1 : e->phases[n]) != phase) continue;
    bool all_lanes = e->kernel.form == FORM_ROWS;
    // Another lane may still have to load what is about to be overwritten.
    if (!any && all_lanes && phase < 0) text_add(&e->main, "  memoryBarrierBuffer();\n  barrier();\n");
    if (!any) text_format(&e->main, "  if (%s) {\n", all_lanes && phase >= 0 ? "live" : finishing);
    any = true;
    write_instruction(e, "    ", n);
  }
  if (any) text_add(&e->main, "  }\n");
}

static void write_variables(emitter *e) {
  for (int n = 0; n < e->kernel.length; n++) {
    const instruction *i = &e->kernel.code[n];
    glsl_need_dtype(&e->shader, i->dtype);
    if (instruction_writes(i) || i->code >= K_ASSIGN) continue;
    text_format(&e->main, "  %s%s v%d;\n", is_float(i->dtype) ? "EXACT " : "", glsl_type(&e->shader, i->dtype), n);
    if (i->code == K_SCALAR) write_instruction(e, "  ", n);
    if (i->code != K_REDUCE) continue;
    glsl_need_reducer(&e->shader, i->op, argument(e, i, 0)->dtype);
    text_format(&e->main, "  uvec4 total%d = ", n);
    glsl_identity(&e->main, i->op, argument(e, i, 0)->dtype, 0);
    text_add(&e->main, ";\n");
  }
}

static void write_main(emitter *e) {
  text_add(&e->main, "\nvoid main() {\n  take_place();\n");
  if (e->kernel.form != FORM_MAP) write_coordinates(e, "  ", 'r', "row", e->variant->kept_rank, e->io.kept_dividers);
  write_variables(e);
  for (int phase = 0; phase <= e->last_phase; phase++) {
    write_per_row(e, phase);
    write_loop(e, phase);
    write_reductions(e, phase);
  }
  write_per_row(e, -1);
  if (e->kernel.looping) text_format(&e->main, "  note_cut_loops(%d);\n", e->kernel.check_count - 1);
  if (e->kernel.check_count) text_add(&e->main, "  report_failure();\n");
  text_add(&e->main, "}\n");
}

// Binding N is written as bN[i], and read as getN(i).
static void declare_block(emitter *e, int n, bool written, bool vectors) {
  if (written && vectors) {
    text_format(e->shader.out, "layout(std430, binding = %d) buffer block%d { uvec4 b%d[]; };\n", n, n, n);
    return;
  }
  text_format(e->shader.out, "%s_%s(%d, block%d, b%d, get%d)\n", vectors ? "VECTOR" : "WORD",
              written ? "OUTPUT" : "INPUT", n, n, n, n);
}

static void write_frame(emitter *e) {
  shader *s = &e->shader;
  // A software renderer runs both sides of every branch, and stores a vector one word at a time in any case.
  text_format(s->out, "#define VECTOR_STORES %s\n", s->can->wide ? "true" : "false");
  text_format(s->out, "#define ONE_ROW %s\n", e->kernel.form == FORM_MAP ? "true" : "false");
  text_format(s->out, "#define REDUCTIONS %d\n", e->kernel.reduction_count);
  text_format(s->out, "#define PARTIALS_BINDING %d\n#define CHECKS_BINDING %d\n", e->io.partials_binding,
              e->io.checks_binding);
  glsl_need(s, common_glsl, "quads", VG_UINT32, OP_COUNT);
  glsl_need(s, kernel_glsl, "frame", VG_UINT32, OP_COUNT);
  if (e->kernel.form != FORM_MAP) glsl_need(s, kernel_glsl, "rows", VG_UINT32, OP_COUNT);
  if (e->kernel.form == FORM_FOLD) glsl_need(s, kernel_glsl, "fold", VG_UINT32, OP_COUNT);
  if (e->kernel.check_count) glsl_need(s, kernel_glsl, "check", VG_UINT32, OP_COUNT);
  if (e->kernel.looping) glsl_need(s, kernel_glsl, "looping", VG_UINT32, OP_COUNT);
  if (e->io.pack_binding != NO_BINDING) declare_block(e, e->io.pack_binding, true, false);
  for (const port *p = e->io.ports; p < e->io.ports + e->kernel.operand_count; p++) {
    if (p->binding == NO_BINDING || port_is_packed(&e->io, p) || !port_is_owner(p)) continue;
    bool vectors = is_flat(e, p->instruction) && dtype_size(p->instruction->dtype) >= 4;
    declare_block(e, p->binding, instruction_writes(p->instruction), vectors);
  }
}

static bool write_kernel(text *out, const abilities *can, const recipe *r) {
  emitter e = {.kernel = kernel_describe(r->subject, (int)(r->subject_bytes / sizeof(instruction)))};
  e.variant = &r->variant;
  e.last_phase = find_phases(&e.kernel, e.phases);
  interface_plan(&e.io, &e.kernel, e.variant, can);
  e.shader = glsl_begin(out, can, e.io.word_count);
  write_frame(&e);
  write_main(&e);
  out->broken |= e.main.broken;
  if (!e.main.broken) text_add(out, e.main.chars);
  text_free(&e.main);
  return !e.shader.inexpressible && e.io.word_count <= can->words;
}

recipe kernel_recipe(const kernel *k, const variant *v) {
  static const char *const titles[] = {[FORM_MAP] = "map", [FORM_FOLD] = "fold", [FORM_ROWS] = "rows"};
  return (recipe){titles[k->form], write_kernel, k->code, (size_t)k->length * sizeof *k->code, *v, false};
}

void gl_kernel_source(text *out, const launch *l) {
  static const abilities desktop = {.float64 = true, .int64 = true, .wide = true, .group = 256, .bindings = 16};
  recipe r = kernel_recipe(l->kernel, &(variant){.kept_rank = l->kernel->form != FORM_MAP, .row_rank = 1});
  write_kernel(out, &desktop, &r);
}

static int loop_turns(const instruction *i) { return i->code == K_APPLY ? op_loop_turns(i->op, i->dtype) : 0; }

int64_t kernel_quads_allowed(const kernel *k, const abilities *can) {
  enum { TREE_TURNS = 10, QUAD_TURNS = 6 };
  if (k->looping) return 1; // its own loops should have all the budget
  uint8_t phases[KERNEL_MAX_LENGTH];
  int64_t left = can->loops, each = QUAD_TURNS, loops = k->form == FORM_ROWS ? find_phases(k, phases) + 1 : 1;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (i->code == K_REDUCE) left -= TREE_TURNS;
    if (i->per_row) left -= loop_turns(i);
    if (!i->per_row) each += 4 * (int64_t)loop_turns(i);
  }
  return left > 0 ? left / (each * loops) : 0;
}
