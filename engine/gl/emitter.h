// What the files that write a kernel's shader share. Instruction N's value is the variable vN.
#pragma once
#include "gl/glsl.h"
#include "gl/interface.h"
#include "gl/phases.h"

typedef struct {
  shader shader;
  text main;
  kernel kernel;
  const variant *variant;
  interface io;
  phases phases;
} emitter;

static inline const instruction *argument(const emitter *e, const instruction *i, int n) {
  return &e->kernel.code[i->args[n]];
}
static inline const port *port_of(const emitter *e, const instruction *i) { return &e->io.ports[i->slot]; }
static inline bool is_flat(const emitter *e, const instruction *i) {
  return (i->code == K_LOAD || i->code == K_STORE) && variant_is_flat(e->variant, i->slot);
}
static inline bool is_turned(const emitter *e, const instruction *i) {
  return i->code == K_LOAD && slots_have(e->variant->turned, i->slot);
}

// How many words the turned operands before instruction `n` take of a point in the patch.
int patch_words_before(const emitter *e, int n);
// Declares atN, the address of instruction `n` at the current point.
void write_address(emitter *e, const char *indent, int n);
// Declares PREFIX0, PREFIX1, ...: the coordinates of `index`, innermost first.
void write_coordinates(emitter *e, const char *indent, char prefix, const char *index, int rank, int dividers);
// How far the current point is from the first, for the operand whose words start at `word`.
void write_distance(emitter *e, int word, bool per_row);
// Any but a K_LOOP or a K_REPEAT.
void write_instruction(emitter *e, const char *indent, int n);
// Declares every value and total, and sets the scalars.
void write_variables(emitter *e);
// The body of `main` for a walk of one point each.
void write_points(emitter *e);
