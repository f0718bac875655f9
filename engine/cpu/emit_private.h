// What the parts of the emitter share. cpu/emit.c opens with the shape of the code that they write.
#pragma once
#include "cpu/emit.h"
#include "cpu/stretches.h"

enum { CACHE_LINE = 64 };

typedef struct {
  text *out;
  const kernel *kernel;
  const loop_nest *nest;
  const kernel_site *site; // NULL for a kernel on its own
  stretches plan;
  int *declared_in; // for each value, the stretch (if it varies) or the section that last declared it
  size_t *offsets;  // of each array in the scratch
  size_t scratch_bytes;
  int64_t stack_left;
  int section, stretch;
  // The open stretch: its statements, the plain assignments that follow it, and its items.
  text inside, after;
  int weight;
  bool in_turn; // its elements must go one after another
  const kernel_item *first_item, *item;
} writer;

static inline const value_note *note_of(const writer *w, int n) { return &w->plan.notes[n]; }
static inline const instruction *instruction_at(const writer *w, int n) { return &w->kernel->code[n]; }
static inline const char *c_type(const instruction *i) { return dtypes[i->dtype].c_type; }

// ---- emit_values.c ----

phrase spell_whole(int64_t value);
phrase axis_from(const writer *w, int d);
phrase axis_to(const writer *w, int d);
phrase axis_size(const writer *w, int d);
phrase operand_stride(const writer *w, int slot, int d);
// `lane` and `block` are the positions along those two axes.
void write_distance_at(text *out, const writer *w, const instruction *i, const char *lane, const char *block);
// A transposed operand is read from a copy of its block, which lies as the lanes want it.
bool is_staged(const writer *w, const instruction *i);
phrase array_of(const writer *w, int n);
total_names totals_of(const writer *w, int n);
total_names lanes_of(int n, const char *lane);
void write_exact_check(text *out, const writer *w, int n, const char *x);
bool checks_in_lanes(const writer *w, int n);
void write_fetch(text *out, const writer *w, int n);
// Its arguments must be declared.
void write_one_instruction(text *out, const writer *w, int n);
// Makes a value known where the next statement goes. One that is the same in every lane outlives its section only if it
// is per-row, and is otherwise computed again.
void declare_value(writer *w, int n);
void declare_arguments(writer *w, int n);

// ---- emit_stretches.c ----

void write_section(writer *w, int section);

// ---- emit_storage.c ----

void write_declarations(writer *w);
