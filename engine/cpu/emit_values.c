// The C for one of a kernel's instructions, and for the addresses that it uses.
#include "cpu/emit_private.h"

#include <inttypes.h>

// ---- Numbers and addresses ----

phrase spell_whole(int64_t value) {
  return value == INT64_MIN ? phrase_of("(-%" PRId64 " - 1)", INT64_MAX) : phrase_of("(int64_t)%" PRId64, value);
}

phrase axis_from(const writer *w, int d) {
  return w->site || w->nest->dims[d] != ANY_NUMBER ? phrase_of("0") : phrase_of("from%d", d);
}

phrase axis_to(const writer *w, int d) {
  if (w->nest->dims[d] != ANY_NUMBER) return phrase_of("%" PRId64, w->nest->dims[d]);
  return w->site ? w->site->lengths[w->site->launch->limits[d] - 1] : phrase_of("to%d", d);
}

phrase axis_size(const writer *w, int d) {
  bool is_whole = w->site || w->nest->dims[d] != ANY_NUMBER;
  return is_whole ? axis_to(w, d) : phrase_of("frame->numbers[%d]", number_of_size(w->nest->rank, w->kernel, d));
}

phrase operand_stride(const writer *w, int slot, int d) {
  int64_t stride = nest_stride(w->nest, slot, d);
  return stride == ANY_NUMBER ? phrase_of("s%d_%d", nest_lag(w->nest, slot) ? nest_leader(w->nest, slot) : slot, d)
                              : phrase_of("%" PRId64, stride);
}

void write_distance_at(text *out, const writer *w, const instruction *i, const char *lane, const char *block) {
  const loop_nest *n = w->nest;
  text_add(out, "0");
  for (int d = 0; d < (i->per_row ? n->kept : n->rank); d++) {
    if (!nest_stride(n, i->slot, d)) continue;
    phrase own = phrase_of("i%d", d);
    const char *position = d == n->lane_axis && lane ? lane : d == n->block_axis && block ? block : own.chars;
    text_format(out, " + %s * %s", position, operand_stride(w, i->slot, d).chars);
  }
}

bool is_staged(const writer *w, const instruction *i) {
  const loop_nest *n = w->nest;
  if (i->code != K_LOAD || n->block_axis == NO_NEST_AXIS || n->block_axis > n->lane_axis) return false;
  int64_t along_lanes = nest_stride(n, i->slot, n->lane_axis);
  return nest_stride(n, i->slot, n->block_axis) == 1 && along_lanes != 0 && along_lanes != 1;
}

// The element at the current point, moved along by the value `offset` unless that is negative.
static void write_element(text *out, const writer *w, const instruction *i, int offset) {
  if (is_staged(w, i)) {
    text_format(out, "staged%d[(i%d - block) * %" PRId64 " + k]", i->slot, w->nest->block_axis, w->nest->segment);
    return;
  }
  text_format(out, "p%d[", i->slot);
  write_distance_at(out, w, i, NULL, NULL);
  if (offset >= 0) text_format(out, " + v%d", offset);
  if (i->code == K_GATHER && i->args[GATHER_SHIFT]) text_format(out, " + %dLL", i->args[GATHER_SHIFT]);
  text_add(out, "]");
}

phrase array_of(const writer *w, int n) { return phrase_of(note_of(w, n)->crosses ? "(a%d + done)" : "a%d", n); }

total_names totals_of(const writer *w, int n) {
  const char *index = nest_is_across(w->nest) ? "[k]" : "";
  return (total_names){phrase_of("t%d%s", n, index), phrase_of("x%d%s", n, index)};
}

total_names lanes_of(int n, const char *lane) {
  return (total_names){phrase_of("lt%d[%s]", n, lane), phrase_of("lx%d[%s]", n, lane)};
}

// ---- Single instructions ----

static void write_bounds(text *out, const writer *w, const instruction *check) {
  if (!w->site) {
    for (int b = 0; b < 4; b++) text_format(out, ", c%d_%d", check->slot, b);
  } else {
    const range_check *c = &w->site->launch->checks[check->slot];
    text_format(out, ", %s, %s, %s, %s", spell_whole(c->wrap).chars, spell_whole(c->low).chars,
                spell_whole(c->high).chars, spell_whole(c->origin).chars);
  }
  text_add(out, ")\n");
}

// The result is an int64 whatever its dtype, so that an address need not narrow it and widen it again.
void write_exact_check(text *out, const writer *w, int n, const char *x) {
  const instruction *i = instruction_at(w, n);
  text_format(out, "int64_t v%d; CHECK_ONE(v%d, %s, %d", n, n, x, i->slot + (w->site ? w->site->first_check : 0));
  write_bounds(out, w, i);
}

bool checks_in_lanes(const writer *w, int n) {
  return instruction_at(w, n)->code == K_CHECK && note_of(w, n)->varies && w->nest->splits;
}

// What is checked in lanes is kept, so that the culprit can be found afterwards.
static void write_check(text *out, const writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  phrase x = spell_number(w->kernel, i->args[0]);
  if (!checks_in_lanes(w, n)) {
    write_exact_check(out, w, n, x.chars);
    return;
  }
  bool is_narrow = i->dtype == VG_INT32 && w->nest->narrow_checks;
  text_format(out, "checked%d[k] = %s; %s v%d; CHECK_LANE(v%d, %s, %s", n, x.chars, c_type(i), n, n, x.chars,
              is_narrow ? "int32_t, 2e9F" : "int64_t, 0x1p63F");
  write_bounds(out, w, i);
}

static void write_scatter(text *out, const writer *w, const instruction *i) {
  text_format(out, "{ %s *element = &", c_type(i));
  write_element(out, w, i, i->args[0]);
  text_add(out, "; ");
  spell_combine(out, i->op, "*element", spell_number(w->kernel, i->args[1]).chars);
  text_add(out, "}\n");
}

void write_fetch(text *out, const writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  const scalar *known = i->code == K_SCALAR && w->site ? w->site->known[i->slot] : NULL;
  text_format(out, "%s v%d = %s", spell_type(i->dtype), n, spell_sign(i->dtype));
  if (i->code == K_LITERAL || known) {
    text_add(out, spell_literal(i->dtype, known ? *known : literal_value(i)).chars);
  } else if (i->code == K_INDEX) {
    text_format(out, "p%d + ", i->slot);
    write_distance_at(out, w, i, NULL, NULL);
  } else {
    write_element(out, w, i, i->code == K_GATHER ? i->args[0] : -1);
  }
  text_add(out, ";\n");
}

void write_one_instruction(text *out, const writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  total_names totals = totals_of(w, n);
  switch (i->code) {
  case K_APPLY:
  case K_CAST:
  case K_BITCAST: spell_operation(out, w->kernel, n); break;
  case K_CHECK: write_check(out, w, n); break;
  case K_REDUCE: spell_finish(out, w->kernel, n, &totals); break;
  case K_SPREAD:
  case K_VARIABLE: text_format(out, "%s v%d = v%d;\n", spell_type(i->dtype), n, i->args[0]); break;
  case K_SCATTER: write_scatter(out, w, i); break;
  case K_ASSIGN:
    text_format(out, note_of(w, n)->varies ? "a%d[k] = v%d;\n" : "v%d = v%d;\n", i->args[1], i->args[0]);
    break;
  case K_STORE:
    write_element(out, w, i, -1);
    text_format(out, " = %sv%d;\n", spell_sign(i->dtype), i->args[0]);
    break;
  default: write_fetch(out, w, n);
  }
}

void declare_value(writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  const value_note *note = note_of(w, n);
  int scope = note->varies ? w->stretch : w->section;
  if (w->declared_in[n] == scope || (!note->varies && (i->per_row || note->section == CONSTANT_SECTION))) return;
  w->declared_in[n] = scope;
  if (note->varies && note->escapes) {
    text_format(&w->inside, "%s v%d = %s[k];\n", spell_type(i->dtype), n, array_of(w, n).chars);
    return;
  }
  declare_arguments(w, n);
  write_one_instruction(note->varies ? &w->inside : w->out, w, n);
}

void declare_arguments(writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  for (int a = 0; a < instruction_arity(i) - (i->code == K_ASSIGN || i->code == K_REDUCE); a++)
    declare_value(w, i->args[a]);
}
