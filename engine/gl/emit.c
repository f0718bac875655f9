// Writes the shader of a fused kernel, within the frame of shaders/kernel.glsl. The text holds no size or number.
//
// Each phase (gl/phases.h) is one loop over the row. Stores come last of all, after every load. Points of a quad that
// lie outside the row are computed too, and their effects are masked.
#include "gl/emit.h"

#include "gl/emitter.h"
#include "gl/loops.h"
#include "gl/transposing.h"
#include "shaders.h"

#include <stdio.h>

// ---- The loop over a row ----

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

static void write_recall(emitter *e, int n) {
  dtype t = e->kernel.code[n].dtype;
  text_format(&e->main, "      v%d = to_%s(HELD_%d(%d));\n", n, dtype_name(t), dtype_words(t), e->phases.held[n].slot);
}

static void write_hold(emitter *e, int n) {
  dtype t = e->kernel.code[n].dtype;
  text_format(&e->main, "      HOLD_%d(%d, from_%s(v%d));\n", dtype_words(t), e->phases.held[n].slot, dtype_name(t), n);
}

static void write_points_of_quad(emitter *e, int phase, const bool *needed) {
  text_add(&e->main, "    for (int c = 0; c < 4; c++) {\n");
  write_coordinates(e, "      ", 'j', "inside[c] ? places[c] : 0", e->variant->row_rank, e->io.row_dividers);
  for (int n = 0; n < e->kernel.length; n++) {
    if (needed[n] && is_recalled(&e->phases, n, phase)) write_recall(e, n);
  }
  for (int stores = 0; stores < 2; stores++) {
    for (int n = 0; n < e->kernel.length; n++) {
      bool is_computed = needed[n] && !is_recalled(&e->phases, n, phase);
      if (is_computed && (e->kernel.code[n].code == K_STORE) == stores) write_instruction(e, "      ", n);
      if (reduces_in(&e->phases, n, phase) && !stores) write_accumulation(e, n);
      if (is_left_for_later(&e->phases, n, phase) && stores) write_hold(e, n);
    }
  }
  text_add(&e->main, "    }\n");
}

static void write_loop(emitter *e, int phase) {
  const instruction *code = e->kernel.code;
  bool needed[LOOPING_MAX_LENGTH] = {0};
  if (!phases_mark_needed(&e->phases, phase, needed)) return;
  text_add(&e->main, "  EACH_QUAD {\n"
                     "    ivec4 places = places_of(quad);\n"
                     "    bvec4 inside = within_row(places);\n");
  for (int n = 0; n < e->kernel.length; n++) {
    if (!needed[n] || is_recalled(&e->phases, n, phase) || !is_flat(e, &code[n])) continue;
    text_format(&e->main, "    uvec4 low%d = uvec4(0u), high%d = uvec4(0u);\n", n, n);
    if (code[n].code == K_LOAD) write_quad_access(e, n);
  }
  write_points_of_quad(e, phase, needed);
  for (int n = 0; n < e->kernel.length; n++) {
    if (needed[n] && is_flat(e, &code[n]) && code[n].code == K_STORE) write_quad_access(e, n);
  }
  text_add(&e->main, "  }\n");
}

// The coordinates here hide those of the row that the invocation goes on to compute.
static void write_patch_filling(emitter *e) {
  text_add(&e->main, "  EACH_COLUMN_TO_FILL {\n    int j0 = PLACE_TO_FILL;\n");
  write_coordinates(e, "    ", 'r', "ROW_TO_FILL", e->variant->kept_rank, e->io.kept_dividers);
  for (int n = 0; n < e->kernel.length; n++) {
    const instruction *i = &e->kernel.code[n];
    if (!is_turned(e, i)) continue;
    write_address(e, "    ", n);
    text_format(&e->main, "    FILL_%d(%d, READ_%d(get%d, at%d));\n", dtype_words(i->dtype), patch_words_before(e, n),
                dtype_size(i->dtype), port_of(e, i)->binding, n);
  }
  text_add(&e->main, "  }\n  SYNC();\n");
}

// ---- The whole shader ----

static void write_merging(emitter *e, const char *macro, int n, const char *more) {
  text_format(&e->main, "  %s(total%d, %s", macro, n, more);
  write_merge_name(e, &e->kernel.code[n]);
  text_add(&e->main, ")\n");
}

static void write_reductions(emitter *e, int phase) {
  for (int n = 0, number = 0; n < e->kernel.length; n++) {
    if (!reduces_in(&e->phases, n, phase)) continue;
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
    if (!i->per_row || i->code == K_SCALAR || (i->code == K_STORE ? -1 : e->phases.of[n]) != phase) continue;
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
  if (e->variant->walk == WALK_PATCHES) write_patch_filling(e);
  if (e->variant->kept_rank) write_coordinates(e, "  ", 'r', "row", e->variant->kept_rank, e->io.kept_dividers);
  write_variables(e);
  for (int phase = 0; phase <= e->phases.last; phase++) {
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

static void need_frame(shader *s, const char *section) { glsl_need(s, kernel_glsl, section, VG_UINT32, OP_COUNT); }

static void write_walk(emitter *e) {
  shader *s = &e->shader;
  const variant *v = e->variant;
  text_format(s->out, "#define WALK_WORDS %d\n", e->io.walk_words);
  if (walks_points(v)) {
    need_frame(s, "points");
    if (v->walk == WALK_RESUMING) need_frame(s, "resuming");
    return;
  }
  glsl_need(s, common_glsl, "quads", VG_UINT32, OP_COUNT);
  need_frame(s, "places");
  if (v->walk == WALK_PATCHES) {
    text_format(s->out, "#define PATCH_QUADS %d\n#define PATCH_WORDS %d\n", PATCH_QUADS,
                patch_words_before(e, e->kernel.length));
    need_frame(s, "patches");
    return;
  }
  need_frame(s, "parts");
  if (v->held_quads)
    text_format(s->out, "#define HELD_QUADS %d\n#define SLOTS %d\n", v->held_quads, e->phases.slot_count);
  need_frame(s, v->held_quads ? "holding" : "streaming");
}

static void write_frame(emitter *e) {
  shader *s = &e->shader;
  // A software renderer runs both sides of every branch, and stores a vector one word at a time in any case.
  text_format(s->out, "#define VECTOR_STORES %s\n", s->can->wide ? "true" : "false");
  text_format(s->out, "#define ONE_ROW %s\n", e->kernel.form == FORM_MAP ? "true" : "false");
  text_format(s->out, "#define REDUCTIONS %d\n", e->kernel.reduction_count);
  text_format(s->out, "#define PARTIALS_BINDING %d\n#define CHECKS_BINDING %d\n", e->io.partials_binding,
              e->io.checks_binding);
  need_frame(s, "frame");
  write_walk(e);
  if (e->kernel.form != FORM_MAP) need_frame(s, "rows");
  if (e->kernel.form == FORM_FOLD) need_frame(s, "fold");
  if (e->kernel.check_count) need_frame(s, "check");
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
  phases_find(&e.phases, &e.kernel, e.variant->held_quads);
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
  phases p;
  phases_find(&p, k, false);
  int64_t left = can->loops, each = QUAD_TURNS, loops = k->form == FORM_ROWS ? p.last + 1 : 1;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (i->code == K_REDUCE) left -= TREE_TURNS;
    if (i->per_row) left -= instruction_turns(i);
    if (!i->per_row) each += 4 * (int64_t)instruction_turns(i);
  }
  return left > 0 ? left / (each * loops) : 0;
}

// What is held must leave registers for the work, and a phone's GPU has few.
int kernel_quads_held(const kernel *k, const abilities *can) {
  if (!can->wide || k->form != FORM_ROWS) return 0;
  phases p;
  phases_find(&p, k, true);
  return p.slot_count ? (can->es ? 32 : 64) / (4 * p.slot_count) : 0;
}
