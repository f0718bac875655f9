// Writes the shader of a fused kernel, within the frame of shaders/kernel.glsl. The text holds no size or number.
//
// A value's phase is how many reductions, one after another, it waits for. Each phase is one loop over the row, which
// computes afresh the elements that it needs, so a row's length is not bounded by registers. Stores come last of all,
// after every load. Points of a quad that lie outside the row are computed too, and their effects are masked.
#include "gl/emit.h"

#include "gl/emitter.h"
#include "gl/loops.h"
#include "shaders.h"

#include <stdio.h>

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
    char which[16];
    snprintf(which, sizeof which, "%d, ", number);
    if (e->kernel.form == FORM_FOLD) write_merging(e, "MERGE_PARTIALS", n, which);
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

void write_variables(emitter *e) {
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

static void write_quads(emitter *e) {
  text_add(&e->main, "  take_place();\n");
  if (e->kernel.form != FORM_MAP) write_coordinates(e, "  ", 'r', "row", e->variant->kept_rank, e->io.kept_dividers);
  write_variables(e);
  for (int phase = 0; phase <= e->last_phase; phase++) {
    write_per_row(e, phase);
    write_loop(e, phase);
    write_reductions(e, phase);
  }
  write_per_row(e, -1);
}

static void write_main(emitter *e) {
  text_add(&e->main, "\nvoid main() {\n");
  (walks_points(e->variant) ? write_points : write_quads)(e);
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
  text_format(s->out, "#define WALK_WORDS %d\n", e->io.walk_words);
  glsl_need(s, kernel_glsl, "frame", VG_UINT32, OP_COUNT);
  if (!walks_points(e->variant)) glsl_need(s, common_glsl, "quads", VG_UINT32, OP_COUNT);
  glsl_need(s, kernel_glsl, walks_points(e->variant) ? "points" : "places", VG_UINT32, OP_COUNT);
  if (e->variant->walk == WALK_RESUMING) glsl_need(s, kernel_glsl, "resuming", VG_UINT32, OP_COUNT);
  if (e->kernel.form != FORM_MAP) glsl_need(s, kernel_glsl, "rows", VG_UINT32, OP_COUNT);
  if (e->kernel.form == FORM_FOLD) glsl_need(s, kernel_glsl, "fold", VG_UINT32, OP_COUNT);
  if (e->kernel.check_count) glsl_need(s, kernel_glsl, "check", VG_UINT32, OP_COUNT);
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
  variant v = {.kept_rank = l->kernel->form != FORM_MAP, .row_rank = 1};
  v.walk = l->kernel->loops ? WALK_RESUMING : WALK_QUADS;
  recipe r = kernel_recipe(l->kernel, &v);
  write_kernel(out, &desktop, &r);
}

int64_t kernel_quads_allowed(const kernel *k, const abilities *can) {
  enum { TREE_TURNS = 10, QUAD_TURNS = 6 };
  uint8_t phases[KERNEL_MAX_LENGTH];
  int64_t left = can->loops, each = QUAD_TURNS, loops = k->form == FORM_ROWS ? find_phases(k, phases) + 1 : 1;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (i->code == K_REDUCE) left -= TREE_TURNS;
    if (i->per_row) left -= instruction_turns(i);
    if (!i->per_row) each += 4 * (int64_t)instruction_turns(i);
  }
  return left > 0 ? left / (each * loops) : 0;
}
