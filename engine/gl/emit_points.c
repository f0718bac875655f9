// Writes a shader that takes one point, and goes round its loops. gl/loops.h describes how they pause and resume.
//
// Loop N is the one at instruction N, which is never 0. `resumes_in` is the loop that a resumed point has yet to get
// back to, and `pauses_in` the one in which it ran out of fuel.
#include "gl/emitter.h"
#include "gl/loops.h"

// Writes a line about the variable of instruction `n`, which takes some words of a record.
typedef void variable_writer(text *out, int n, const char *type, int words, int first_word);

static void write_clearing(text *out, int n, const char *type, int words, int first_word) {
  (void)words, (void)first_word;
  text_format(out, "  v%d = to_%s(uvec2(0u));\n", n, type);
}

static void write_recall(text *out, int n, const char *type, int words, int first_word) {
  text_format(out, "    v%d = to_%s(RECALL_%d(%d));\n", n, type, words, first_word);
}

static void write_saving(text *out, int n, const char *type, int words, int first_word) {
  text_format(out, "    SAVE_%d(%d, from_%s(v%d));\n", words, first_word, type, n);
}

static void write_each_variable(emitter *e, variable_writer *write) {
  int word = RECORD_HEAD_WORDS;
  for (const instruction *i = e->kernel.code; i < e->kernel.code + e->kernel.length; i++) {
    if (i->code != K_ASSIGN) continue;
    write(&e->main, i->args[1], dtype_name(i->dtype), dtype_words(i->dtype), word);
    word += dtype_words(i->dtype);
  }
}

static bool is_assigned(const kernel *k, int n) {
  for (const instruction *i = k->code + n; i < k->code + k->length; i++) {
    if (i->code == K_ASSIGN && i->args[1] == n) return true;
  }
  return false;
}

// What a resumed point did before it paused, and must not do again.
static bool is_done_once(const kernel *k, int n) {
  return k->code[n].code == K_SCATTER || (k->code[n].code == K_VARIABLE && is_assigned(k, n));
}

static void write_loop_start(emitter *e, int n) {
  text_format(&e->main, "  if (resumes_in == %d) resumes_in = 0;\n", n);
  text_format(&e->main, "  while (v%d != 0u && fuel > 0) {\n", e->kernel.code[n].args[0]);
}

// A point that has paused has no fuel, so it leaves every loop that it is in, and enters no other.
static void write_loop_end(emitter *e, int end) {
  int n = kernel_matching_end(&e->kernel, end);
  text_format(&e->main, "  fuel -= %d;\n  }\n", (int)loop_turn_work(&e->kernel, n, end));
  text_format(&e->main, "  if (pauses_in == 0 && v%d != 0u) pauses_in = %d;\n", e->kernel.code[n].args[0], n);
}

// What follows a loop is skipped by a point that has paused, as far as the next start or end of a loop.
static void write_resumable_code(emitter *e) {
  bool is_guarded = false;
  for (int n = 0; n < e->kernel.length; n++) {
    instruction_code code = e->kernel.code[n].code;
    if (code == K_LOOP || code == K_REPEAT) {
      if (is_guarded) text_add(&e->main, "  }\n");
      (code == K_LOOP ? write_loop_start : write_loop_end)(e, n);
      if ((is_guarded = code == K_REPEAT)) text_add(&e->main, "  if (pauses_in == 0) {\n");
    } else if (is_done_once(&e->kernel, n)) {
      text_add(&e->main, "    if (resumes_in == 0) {\n");
      write_instruction(e, "      ", n);
      text_add(&e->main, "    }\n");
    } else if (code != K_SCALAR) {
      write_instruction(e, "    ", n);
    }
  }
  if (is_guarded) text_add(&e->main, "  }\n");
}

static void write_resuming(emitter *e) {
  text_add(&e->main, "  int fuel = FUEL, resumes_in = 0, pauses_in = 0;\n");
  write_each_variable(e, write_clearing);
  text_add(&e->main, "  if (RESUMED != 0) {\n    point = int(OLD_RECORD(0)), resumes_in = int(OLD_RECORD(1));\n");
  write_each_variable(e, write_recall);
  text_add(&e->main, "  }\n");
  write_coordinates(e, "  ", 'j', "point", e->variant->row_rank, e->io.row_dividers);
  write_resumable_code(e);
  text_add(&e->main, "  if (pauses_in != 0) {\n    int record = int(atomicAdd(paused[0], 1u));\n"
                     "    SAVE_2(0, uvec2(point, pauses_in));\n");
  write_each_variable(e, write_saving);
  text_add(&e->main, "  }\n");
}

static void write_to_the_end(emitter *e) {
  write_coordinates(e, "  ", 'j', "point", e->variant->row_rank, e->io.row_dividers);
  for (int n = 0; n < e->kernel.length; n++) {
    const instruction *i = &e->kernel.code[n];
    if (i->code == K_LOOP) text_format(&e->main, "  while (v%d != 0u) {\n", i->args[0]);
    if (i->code == K_REPEAT) text_add(&e->main, "  }\n");
    if (i->code < K_LOOP && i->code != K_SCALAR) write_instruction(e, "    ", n);
  }
}

void write_points(emitter *e) {
  bool resumes = e->variant->walk == WALK_RESUMING;
  text_format(&e->main, "  int point = OWN_NUMBER;\n  if (point >= %s) return;\n",
              resumes ? "(RESUMED != 0 ? RESUMED : ROW_LENGTH)" : "ROW_LENGTH");
  write_variables(e);
  (resumes ? write_resuming : write_to_the_end)(e);
}
