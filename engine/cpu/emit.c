// The C for y = exp(x - m) and its row sums, with m one number for each row, has this shape:
//
//   for (i0 = from[0]; i0 < to[0]; i0++) {                          each row
//     t5 = 0;                                                       its total
//     for (start = from[1]; start < to[1]; start += 2048) {         each segment, from `lo` up to `hi`
//       v1 = p1[i0];                                                what is the same in every lane
//       for (next = start; next < hi; next += 32)                   a stretch, in blocks
//         for (l = 0; l < 32; l++) { i1 = ...; v3 = exp(p0[i0 * s0_0 + i1] - v1); p2[...] = v3; lt5[l] += v3; }
//       ...                                                         the lanes are merged into t5
//     }
//     p3[i0] = t5;
//   }
//
// Only the loop over `l` is left for the compiler to turn into vectors. Its length is fixed, so it needs no remainder:
// the last block overlaps the one before, and what it repeats is stored again and kept out of the totals.
// pN is an operand, sN_D its stride, vN a value, aN its array, and tN and xN are a total and its extra.
#include "cpu/emit.h"

#include "base/memory.h"
#include "cpu/compiler.h"
#include "cpu/stretches.h"

#include <inttypes.h>

enum { SMALL_ARRAY = 512, STACK_FOR_ARRAYS = 48 << 10, CACHE_LINE = 64, LONG_STRETCH = 64 };
enum { WEIGHT_OF_A_FUNCTION = 24, TINY_LOOP = 16, LONG_ROW = 256 };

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

static const value_note *note_of(const writer *w, int n) { return &w->plan.notes[n]; }
static const instruction *instruction_at(const writer *w, int n) { return &w->kernel->code[n]; }
static const char *c_type(const instruction *i) { return dtypes[i->dtype].c_type; }

// ---- Numbers and addresses ----

static phrase number(int64_t value) {
  return value == INT64_MIN ? phrase_of("(-%" PRId64 " - 1)", INT64_MAX) : phrase_of("(int64_t)%" PRId64, value);
}

static phrase axis_from(const writer *w, int d) {
  return w->site || w->nest->dims[d] != ANY_NUMBER ? phrase_of("0") : phrase_of("from%d", d);
}

static phrase axis_to(const writer *w, int d) {
  if (w->nest->dims[d] != ANY_NUMBER) return phrase_of("%" PRId64, w->nest->dims[d]);
  return w->site ? w->site->lengths[w->site->launch->limits[d] - 1] : phrase_of("to%d", d);
}

static phrase axis_size(const writer *w, int d) {
  bool is_whole = w->site || w->nest->dims[d] != ANY_NUMBER;
  return is_whole ? axis_to(w, d) : phrase_of("frame->numbers[%d]", number_of_size(w->nest->rank, w->kernel, d));
}

static phrase stride_of(const writer *w, int slot, int d) {
  int64_t stride = nest_stride(w->nest, slot, d);
  return stride == ANY_NUMBER ? phrase_of("s%d_%d", nest_lag(w->nest, slot) ? nest_leader(w->nest, slot) : slot, d)
                              : phrase_of("%" PRId64, stride);
}

// `lane` and `block` are the positions along those two axes.
static void write_distance_at(text *out, const writer *w, const instruction *i, const char *lane, const char *block) {
  const loop_nest *n = w->nest;
  text_add(out, "0");
  for (int d = 0; d < (i->per_row ? n->kept : n->rank); d++) {
    if (!nest_stride(n, i->slot, d)) continue;
    phrase own = phrase_of("i%d", d);
    const char *position = d == n->lane_axis && lane ? lane : d == n->block_axis && block ? block : own.chars;
    text_format(out, " + %s * %s", position, stride_of(w, i->slot, d).chars);
  }
}

// A transposed operand is read from a copy of its block, which lies as the lanes want it.
static bool is_staged(const writer *w, const instruction *i) {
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
  text_add(out, "]");
}

static phrase array_of(const writer *w, int n) { return phrase_of(note_of(w, n)->crosses ? "(a%d + done)" : "a%d", n); }

static total_names totals_of(const writer *w, int n) {
  const char *index = nest_is_across(w->nest) ? "[k]" : "";
  return (total_names){phrase_of("t%d%s", n, index), phrase_of("x%d%s", n, index)};
}

static total_names lanes_of(int n, const char *lane) {
  return (total_names){phrase_of("lt%d[%s]", n, lane), phrase_of("lx%d[%s]", n, lane)};
}

// ---- Single instructions ----

static void write_bounds(text *out, const writer *w, const instruction *check) {
  if (!w->site) {
    for (int b = 0; b < 4; b++) text_format(out, ", c%d_%d", check->slot, b);
  } else {
    const range_check *c = &w->site->launch->checks[check->slot];
    text_format(out, ", %s, %s, %s, %s", number(c->wrap).chars, number(c->low).chars, number(c->high).chars,
                number(c->origin).chars);
  }
  text_add(out, ")\n");
}

static void write_exact_check(text *out, const writer *w, int n, const char *x) {
  const instruction *i = instruction_at(w, n);
  text_format(out, "%s v%d; CHECK_ONE(v%d, %s, %d", c_type(i), n, n, x, i->slot + (w->site ? w->site->first_check : 0));
  write_bounds(out, w, i);
}

static bool checks_in_lanes(const writer *w, int n) {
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

static void write_fetch(text *out, const writer *w, int n) {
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

// Its arguments must be declared.
static void write_instruction(text *out, const writer *w, int n) {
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

static void declare_arguments(writer *w, int n);

// Makes a value known where the next statement goes. One that is the same in every lane outlives its section only if it
// is per-row, and is otherwise computed again.
static void declare(writer *w, int n) {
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
  write_instruction(note->varies ? &w->inside : w->out, w, n);
}

static void declare_arguments(writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  for (int a = 0; a < instruction_arity(i) - (i->code == K_ASSIGN || i->code == K_REDUCE); a++) declare(w, i->args[a]);
}

// ---- Stretches ----

static phrase position_in_row(const writer *w) {
  return w->nest->rank - w->nest->kept > 1 ? phrase_of("(outer + i%d)", w->nest->rank - 1)
                                           : phrase_of("i%d", w->nest->rank - 1);
}

typedef enum { TAKE_INTO_TOTALS, TAKE_INTO_LANES, TAKE_UNLESS_REPEATED } taking;

static void write_body(const writer *w, taking how) {
  text_format(w->out, "const int64_t k = i%d - lo;\n%s", w->nest->lane_axis, w->inside.length ? w->inside.chars : "");
  for (const kernel_item *item = w->first_item; item < w->item; item++) {
    if (!item->takes) continue;
    const instruction *i = instruction_at(w, item->instruction);
    total_names totals = how == TAKE_INTO_TOTALS ? totals_of(w, item->instruction) : lanes_of(item->instruction, "l");
    phrase x = spell_number(w->kernel, i->args[0]);
    if (how == TAKE_UNLESS_REPEATED) {
      x = phrase_of("(l < repeated ? %s : %s)", spell_identity(w->kernel, i).chars, x.chars);
    }
    spell_take(w->out, w->kernel, i, &totals, x.chars, position_in_row(w).chars);
  }
}

static void write_plain_loop(const writer *w, bool in_turn) {
  int lane = w->nest->lane_axis;
  int64_t length = w->nest->dims[lane];
  bool is_tiny =
      w->site && length != ANY_NUMBER && length <= TINY_LOOP && w->weight * length <= (int64_t)4 * LONG_STRETCH;
  if (is_tiny) text_format(w->out, "_Pragma(\"GCC unroll %d\") ", TINY_LOOP); // so that small arrays become variables
  text_format(w->out, "%sfor (int64_t i%d = lo; i%d < hi; i%d++) {\n", in_turn || is_tiny ? "" : "INDEPENDENT ", lane,
              lane, lane);
  write_body(w, TAKE_INTO_TOTALS);
  text_add(w->out, "}\n");
}

// One block, from `at`. A short loop would be unrolled before it became vectors, and a long body is not worth it.
static void write_block(const writer *w, taking how) {
  const loop_nest *n = w->nest;
  bool stays_rolled = n->width < TINY_LOOP || (w->weight > LONG_STRETCH && how == TAKE_INTO_TOTALS);
  text_format(w->out, "%sINDEPENDENT for (int l = 0; l < %d; l++) {\nconst int64_t i%d = at + l;\n",
              stays_rolled ? "_Pragma(\"GCC unroll 1\") " : "", n->width, n->lane_axis);
  write_body(w, how);
  text_add(w->out, "}\n");
}

// How far the second block of a long run steps back, so that the stores from there on do not straddle cache lines.
static void write_misalignment(const writer *w) {
  enum { FEWEST_BLOCKS = 6 };
  const loop_nest *n = w->nest;
  const instruction *store = instruction_at(w, w->item[-1].instruction);
  int size = dtype_size(store->dtype);
  bool aligns = w->kernel->form == FORM_MAP && !n->segment && store->code == K_STORE &&
                nest_stride(n, store->slot, n->lane_axis) == 1 && n->width * size >= CACHE_LINE;
  if (aligns) {
    text_format(w->out, "hi - start < %d ? 0 : (uint64_t)(p%d + ", FEWEST_BLOCKS * n->width, store->slot);
    write_distance_at(w->out, w, store, "start", NULL);
    text_format(w->out, ") %% %d / %d", CACHE_LINE, size);
  } else {
    text_add(w->out, "0");
  }
}

static void write_overlapping_blocks(const writer *w, taking how) {
  int width = w->nest->width;
  text_add(w->out, "for (int64_t next = start, back = ");
  write_misalignment(w);
  text_format(w->out, "; next < hi; next += %d - back, back = 0) {\n", width);
  text_format(w->out, "const int64_t at = next < hi - %d ? next : hi - %d; const int repeated = next - at;\n", width,
              width);
  write_block(w, how);
  text_add(w->out, "}\n");
}

static void write_lane_totals(const writer *w, int n, bool starting) {
  const instruction *i = instruction_at(w, n);
  const char *extra = spell_extra_type(w->kernel, i);
  int lanes = w->nest->lanes;
  total_names own = lanes_of(n, "l"), totals = totals_of(w, n), first = lanes_of(n, "0");
  if (starting) {
    text_format(w->out, "%s lt%d[%d];", spell_total_type(w->kernel, i), n, lanes);
    if (extra) text_format(w->out, " %s lx%d[%d];", extra, n, lanes);
    text_format(w->out, "\nINDEPENDENT for (int l = 0; l < %d; l++) { ", lanes);
    spell_start(w->out, w->kernel, i, &own);
    text_add(w->out, "}\n");
    return;
  }
  for (int half = lanes / 2; half; half /= 2) {
    total_names other = lanes_of(n, phrase_of("l + %d", half).chars);
    text_format(w->out, "%sINDEPENDENT for (int l = 0; l < %d; l++) { ",
                half > 2 && half < TINY_LOOP ? "_Pragma(\"GCC unroll 1\") " : "", half);
    spell_merge(w->out, w->kernel, i, &own, &other);
    text_add(w->out, "}\n");
  }
  spell_merge(w->out, w->kernel, i, &totals, &first);
}

static void write_all_lane_totals(const writer *w, bool starting) {
  for (const kernel_item *item = w->first_item; item < w->item; item++) {
    if (item->takes) write_lane_totals(w, item->instruction, starting);
  }
}

// While a long formula keeps one pass over a row busy, memory is fetched for the light passes: the next row's loads and
// this one's stores.
static void write_prefetches(const writer *w) {
  const loop_nest *n = w->nest;
  if (w->kernel->form != FORM_ROWS || w->weight < WEIGHT_OF_A_FUNCTION || n->kept == 0 || n->capacity < LONG_ROW)
    return;
  for (const instruction *i = w->kernel->code; i < w->kernel->code + w->kernel->length; i++) {
    if ((i->code != K_LOAD && i->code != K_STORE) || i->per_row || nest_stride(n, i->slot, n->lane_axis) != 1) continue;
    for (int lane = 0; lane < n->lanes; lane += CACHE_LINE / dtype_size(i->dtype)) {
      text_format(w->out, "__builtin_prefetch(p%d + %d + ", i->slot, lane);
      write_distance_at(w->out, w, i, "at", NULL);
      text_format(w->out, " + %s);\n", i->code == K_LOAD ? stride_of(w, i->slot, n->kept - 1).chars : "0");
    }
  }
}

// A body that is not long is written twice, so that only its last block pays for the mask.
static void write_in_lanes(const writer *w) {
  const loop_nest *n = w->nest;
  if (n->limited) {
    text_format(w->out, "if (%s < %d) {\n", axis_size(w, n->lane_axis).chars, n->lanes);
    write_plain_loop(w, true);
    text_add(w->out, "} else ");
  }
  text_add(w->out, "{\n");
  write_all_lane_totals(w, true);
  if (w->weight > LONG_STRETCH && !n->is_even) {
    write_overlapping_blocks(w, TAKE_UNLESS_REPEATED);
  } else {
    text_format(w->out, "int64_t at = start;\nfor (; at + %d <= hi; at += %d) {\n", n->lanes, n->lanes);
    write_prefetches(w);
    write_block(w, TAKE_INTO_LANES);
    text_add(w->out, "}\n");
  }
  if (w->weight <= LONG_STRETCH && !n->is_even) {
    text_format(w->out, "if (at < hi) {\nconst int repeated = at + %d - hi;\nat -= repeated;\n", n->lanes);
    write_block(w, TAKE_UNLESS_REPEATED);
    text_add(w->out, "}\n");
  }
  write_all_lane_totals(w, false);
  text_add(w->out, "}\n");
}

static void write_search_for_culprit(const writer *w) {
  bool any = false;
  for (const kernel_item *item = w->first_item; item < w->item; item++) {
    if (!checks_in_lanes(w, item->instruction)) continue;
    if (!any) text_add(w->out, "if (bad) for (int64_t k = 0; k < hi - lo; k++) {\n");
    any = true;
    write_exact_check(w->out, w, item->instruction, phrase_of("checked%d[k]", item->instruction).chars);
  }
  if (any) text_add(w->out, "}\n");
}

static void close_stretch(writer *w) {
  const loop_nest *n = w->nest;
  bool takes = false;
  for (const kernel_item *item = w->first_item; item < w->item; item++) takes |= item->takes;
  w->out->broken |= w->inside.broken || w->after.broken;
  if (takes && n->lanes) {
    write_in_lanes(w);
  } else if (takes || w->inside.length) {
    bool in_turn = w->in_turn || (takes && !nest_is_across(n));
    if (n->width && !n->limited && !in_turn) write_overlapping_blocks(w, TAKE_INTO_TOTALS);
    if (!n->width || n->limited || in_turn) write_plain_loop(w, in_turn);
  }
  write_search_for_culprit(w);
  if (w->after.length) text_add(w->out, w->after.chars);
  text_free(&w->inside);
  text_free(&w->after);
  w->first_item = w->item;
  w->weight = w->in_turn = 0;
}

// The address of a library function's operand. One that is the same in every lane is first written over the result.
static void write_library_operand(text *call, writer *w, int n, int value) {
  const instruction *i = instruction_at(w, value);
  if (!note_of(w, value)->varies) {
    declare(w, value);
    text_format(w->out, "for (int64_t k = 0; k < hi - lo; k++) %s[k] = v%d;\n", array_of(w, n).chars, value);
    text_format(call, ", %s", array_of(w, n).chars);
  } else if (lies_in_a_run(w->nest, i)) {
    text_format(call, ", p%d + ", i->slot);
    write_distance_at(call, w, i, "lo", NULL);
  } else {
    text_format(call, ", %s", array_of(w, value).chars);
  }
}

static void write_apart(writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  if (i->code == K_GATHER) {
    declare_arguments(w, n);
    write_fetch(&w->inside, w, n);
    text_format(&w->inside, "%s[k] = v%d;\n", array_of(w, n).chars, n);
    write_plain_loop(w, false);
    w->out->broken |= w->inside.broken;
    text_free(&w->inside);
    return;
  }
  text call = {0};
  text_format(&call, "maths_library->%s_%s(hi - lo, %s", ops[i->op].name, c_type(i), array_of(w, n).chars);
  for (int a = 0; a < 2; a++) write_library_operand(&call, w, n, i->args[a < ops[i->op].arity ? a : 0]);
  w->out->broken |= call.broken;
  if (!call.broken) text_format(w->out, "%s);\n", call.chars);
  text_free(&call);
}

static void write_loop_end(const writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  if (i->code == K_REPEAT) {
    text_add(w->out, "if (*frame->stop) return NATIVE_INTERRUPTED;\n}\n");
  } else if (note_of(w, n)->varies) {
    text_add(w->out, "for (;;) {\ntruth any = 0;\n_Pragma(\"GCC unroll 1\") for (int64_t k = 0; k < hi - lo; k++)");
    text_format(w->out, " any |= a%d[k];\nif (!any) break;\n", i->args[0]);
  } else {
    text_format(w->out, "while (v%d) {\n", i->args[0]);
  }
}

// Every load comes before every store, since one may be of what the other writes.
static void write_varying(writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  const value_note *note = note_of(w, n);
  if (is_fetched(i) && !note->escapes) return;
  for (const kernel_item *later = w->item; i->code == K_STORE && later < w->plan.items + w->plan.item_count; later++) {
    if (later->stretch == w->stretch && !later->takes) declare_arguments(w, later->instruction);
  }
  declare_arguments(w, n);
  write_instruction(&w->inside, w, n);
  if (note->escapes) text_format(&w->inside, "%s[k] = v%d;\n", array_of(w, n).chars, n);
  w->declared_in[n] = w->stretch;
  w->weight += instruction_is_dear(i) ? WEIGHT_OF_A_FUNCTION : 1;
  w->in_turn |= i->code == K_CHECK && !checks_in_lanes(w, n);
  w->in_turn |=
      i->code == K_SCATTER && (note_of(w, i->args[0])->varies || !nest_stride(w->nest, i->slot, w->nest->lane_axis));
}

static void write_item(writer *w) {
  int n = w->item->instruction;
  const instruction *i = instruction_at(w, n);
  if (w->item->stretch != w->stretch) close_stretch(w);
  w->stretch = w->item->stretch;
  if (w->item->takes) {
    declare(w, i->args[0]);
    w->weight += 2;
  } else if (i->code == K_LOOP || i->code == K_REPEAT) {
    write_loop_end(w, n);
  } else if (note_of(w, n)->is_apart) {
    write_apart(w, n);
  } else if (note_of(w, n)->varies) {
    write_varying(w, n);
  } else {
    declare_arguments(w, n);
    write_instruction(i->code == K_ASSIGN ? &w->after : w->out, w, n);
    w->declared_in[n] = w->section;
  }
}

static void write_section(writer *w, int section) {
  w->section = section;
  while (w->item < w->plan.items + w->plan.item_count && w->item->section < section) w->item++;
  w->first_item = w->item;
  for (; w->item < w->plan.items + w->plan.item_count && w->item->section == section; w->item++) write_item(w);
  close_stretch(w);
}

// ---- Loops ----

static void open_axis(const writer *w, int d) {
  text_format(w->out, "for (int64_t i%d = %s; i%d < %s; i%d++) {\n", d, axis_from(w, d).chars, d, axis_to(w, d).chars,
              d);
}

// Opens a loop for each of these axes but the lanes' and the block's, and returns how many.
static int open_axes(const writer *w, int first, int end) {
  int opened = 0;
  for (int d = first; d < end; d++) {
    if (d == w->nest->lane_axis || d == w->nest->block_axis) continue;
    open_axis(w, d);
    opened++;
  }
  return opened;
}

static void close_loops(const writer *w, int count) {
  while (count-- > 0) text_add(w->out, "}\n");
}

// A last segment that is shorter than a block reaches back into the one before it.
static int open_segments(const writer *w) {
  const loop_nest *n = w->nest;
  phrase from = axis_from(w, n->lane_axis), to = axis_to(w, n->lane_axis);
  int64_t length = n->dims[n->lane_axis];
  if (!n->segment || (length != ANY_NUMBER && length <= n->segment)) {
    text_format(w->out, "if (%s < %s) {\nconst int64_t start = %s, lo = start, hi = %s;\n", from.chars, to.chars,
                from.chars, to.chars);
    return 1;
  }
  text_format(w->out, "for (int64_t first = %s; first < %s; first += %" PRId64 ") {\n", from.chars, to.chars,
              n->segment);
  text_format(w->out, "const int64_t end = first + %" PRId64 " < %s ? first + %" PRId64 " : %s;\n", n->segment,
              to.chars, n->segment, to.chars);
  if (n->segment == n->width) {
    text_format(w->out, "const int64_t start = end - %d, lo = start, hi = lo + %d;\n", n->width, n->width);
  } else {
    text_format(w->out, "const int64_t start = first, hi = end, lo = end - %d < first && first ? end - %d : first;\n",
                n->width, n->width);
  }
  return 1;
}

static void write_staging(const writer *w) {
  for (const instruction *i = w->kernel->code; i < w->kernel->code + w->kernel->length; i++) {
    if (!is_staged(w, i)) continue;
    text_format(w->out, "frame->transpose(%d, staged%d, %" PRId64 ", p%d + ", dtype_size(i->dtype), i->slot,
                w->nest->segment, i->slot);
    write_distance_at(w->out, w, i, "lo", "block");
    text_format(w->out, ", %s, block_end - block, hi - lo);\n", stride_of(w, i->slot, w->nest->lane_axis).chars);
  }
}

static void write_map(writer *w) {
  const loop_nest *n = w->nest;
  int opened = open_axes(w, 0, n->rank), d = n->block_axis;
  if (d != NO_NEST_AXIS) {
    phrase to = axis_to(w, d);
    text_format(w->out, "for (int64_t block = %s; block < %s; block += %d) {\n", axis_from(w, d).chars, to.chars,
                n->block);
    text_format(w->out, "const int64_t block_end = block + %d < %s ? block + %d : %s;\n", n->block, to.chars, n->block,
                to.chars);
  }
  if (n->rank > 0) opened += open_segments(w);
  if (d != NO_NEST_AXIS) {
    write_staging(w);
    text_format(w->out, "for (int64_t i%d = block; i%d < block_end; i%d++) {\n", d, d, d);
    opened += 2;
  }
  write_section(w, 1);
  close_loops(w, opened);
}

// Declares and starts the totals that a section takes into. A chunk's go where the frame says.
static void start_totals(const writer *w, int section) {
  bool across = nest_is_across(w->nest);
  for (int n = 0, count = 0; n < w->kernel->length; n++) {
    const instruction *i = instruction_at(w, n);
    if (i->code != K_REDUCE || note_of(w, n)->section != section + 1) continue;
    const char *types[] = {spell_total_type(w->kernel, i), spell_extra_type(w->kernel, i)};
    for (int part = 0; part < 2; part++, count++) {
      if (types[part] && !across) text_format(w->out, "%s %c%d;\n", types[part], "tx"[part], n);
      if (!types[part] || !w->nest->chunked) continue;
      text_format(w->out, "%s *const %s%c%d = (%s *)frame->totals[%d] + row%s%s;\n", types[part],
                  across ? "" : "saved_", "tx"[part], n, types[part], count, across ? " + lo - " : "",
                  across ? axis_from(w, w->nest->lane_axis).chars : "");
    }
    total_names totals = totals_of(w, n);
    if (across) text_add(w->out, "INDEPENDENT for (int64_t k = 0; k < hi - lo; k++) { ");
    spell_start(w->out, w->kernel, i, &totals);
    if (across) text_add(w->out, "}\n");
  }
}

static void save_totals(const writer *w) {
  for (int n = 0; n < w->kernel->length; n++) {
    const instruction *i = instruction_at(w, n);
    if (i->code == K_REDUCE) text_format(w->out, "*saved_t%d = t%d;\n", n, n);
    if (i->code == K_REDUCE && spell_extra_type(w->kernel, i)) text_format(w->out, "*saved_x%d = x%d;\n", n, n);
  }
  text_add(w->out, "row++;\n");
}

// `done` counts the elements of the rows so far, and `outer` is the position in the row of the current run.
static void write_elements(writer *w, int section) {
  const loop_nest *n = w->nest;
  start_totals(w, section);
  text_add(w->out, "{\nint64_t done = 0;\n");
  int opened = open_axes(w, n->kept, n->rank);
  if (n->rank - n->kept > 1) {
    text_add(w->out, "int64_t outer = 0;\n");
    for (int d = n->kept; d < n->rank - 1; d++) {
      text_format(w->out, "outer = (outer + i%d) * %s;\n", d, axis_size(w, d + 1).chars);
    }
  }
  if (!nest_is_across(n)) opened += open_segments(w);
  write_section(w, section);
  text_add(w->out, "done += hi - lo;\n");
  close_loops(w, opened + 1);
}

static void write_rows(writer *w) {
  const loop_nest *n = w->nest;
  bool across = nest_is_across(n);
  text_add(w->out, "int64_t row = 0;\n");
  int opened = open_axes(w, 0, n->kept);
  if (across) open_segments(w);
  for (int section = 0; section < w->plan.section_count; section++) {
    if (section % 2) write_elements(w, section);
    if (section % 2 == 0 && !n->chunked) write_section(w, section);
  }
  if (across)
    text_format(w->out, "}\nrow += %s - %s;\n", axis_to(w, n->lane_axis).chars, axis_from(w, n->lane_axis).chars);
  if (n->chunked && !across) save_totals(w);
  close_loops(w, opened);
}

// ---- Declarations ----

// The skew keeps arrays of a power of two from sharing the same sets of the cache.
static size_t reserve(writer *w, int64_t bytes) {
  size_t offset = w->scratch_bytes;
  w->scratch_bytes += (size_t)(bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE + CACHE_LINE;
  return offset;
}

static int64_t segment_capacity(const writer *w) {
  return w->kernel->form == FORM_ROWS && nest_is_across(w->nest) ? w->nest->segment : w->nest->capacity;
}

static bool declare_on_stack(writer *w, const char *type, const char *name, int64_t count) {
  int64_t bytes = count * (int64_t)sizeof(scalar);
  if (bytes > SMALL_ARRAY || bytes > w->stack_left) return false;
  w->stack_left -= bytes;
  text_format(w->out, "_Alignas(64) %s %s[%" PRId64 "];\n", type, name, count);
  return true;
}

static void declare_in_scratch(const writer *w, const char *type, const char *name, size_t offset) {
  text_format(w->out, "%s *const %s = (%s *)(frame->scratch + %zu);\n", type, name, type, offset);
}

static void declare_array(writer *w, const char *type, phrase name, int64_t count) {
  if (declare_on_stack(w, type, name.chars, count)) return;
  declare_in_scratch(w, type, name.chars, reserve(w, count * (int64_t)sizeof(scalar)));
}

static bool is_short_lived(const writer *w, int n) {
  const value_note *note = note_of(w, n);
  return note->escapes && !note->crosses && !instruction_at(w, n)->per_row && !w->kernel->loops;
}

// An array takes over the room of one that no later stretch reads.
static void declare_value_array(writer *w, int n, int *lasts_until) {
  const char *type = spell_type(instruction_at(w, n)->dtype);
  phrase name = phrase_of("a%d", n);
  int64_t count = segment_capacity(w);
  if (note_of(w, n)->crosses) count = w->nest->capacity * (nest_is_across(w->nest) ? w->nest->segment : 1);
  if (declare_on_stack(w, type, name.chars, count)) return;
  int earlier = is_short_lived(w, n) ? 0 : w->kernel->length;
  while (earlier < w->kernel->length && (!lasts_until[earlier] || lasts_until[earlier] >= note_of(w, n)->stretch))
    earlier++;
  w->offsets[n] = earlier < w->kernel->length ? w->offsets[earlier] : reserve(w, count * (int64_t)sizeof(scalar));
  if (earlier < w->kernel->length) lasts_until[earlier] = 0;
  if (is_short_lived(w, n)) lasts_until[n] = note_of(w, n)->last_use;
  declare_in_scratch(w, type, name.chars, w->offsets[n]);
}

static void declare_arrays(writer *w) {
  const kernel *k = w->kernel;
  int *lasts_until = mem_new(int, k->length);
  w->out->broken |= !lasts_until;
  for (const kernel_item *item = w->plan.items; lasts_until && item < w->plan.items + w->plan.item_count; item++) {
    int n = item->instruction;
    const instruction *i = &k->code[n];
    int64_t count = segment_capacity(w);
    if (item->takes && nest_is_across(w->nest) && !w->nest->chunked) {
      declare_array(w, spell_total_type(k, i), phrase_of("t%d", n), count);
      if (spell_extra_type(k, i)) declare_array(w, spell_extra_type(k, i), phrase_of("x%d", n), count);
    }
    if (!item->takes && note_of(w, n)->escapes) declare_value_array(w, n, lasts_until);
    if (checks_in_lanes(w, n)) declare_array(w, c_type(&k->code[i->args[0]]), phrase_of("checked%d", n), count);
    if (is_staged(w, i)) declare_array(w, c_type(i), phrase_of("staged%d", i->slot), w->nest->block * w->nest->segment);
  }
  mem_free(lasts_until);
}

static void declare_operand(const writer *w, const instruction *i) {
  const loop_nest *n = w->nest;
  if (i->code == K_INDEX) {
    phrase offset = w->site ? number(w->site->launch->operands[i->slot].layout.offset)
                            : phrase_of("frame->numbers[%d]", number_of_stride(n->rank, i->slot, n->rank));
    text_format(w->out, "const int64_t p%d = %s;\n", i->slot, offset.chars);
  } else if (nest_lag(n, i->slot)) {
    text_format(w->out, "%s *const p%d = p%d + %" PRId64 ";\n", c_type(i), i->slot, nest_leader(n, i->slot),
                nest_lag(n, i->slot));
  } else if (!w->site || !w->site->known[i->slot]) {
    phrase address = w->site ? w->site->addresses[i->slot] : phrase_of("frame->memory[%d]", i->slot);
    text_format(w->out, "%s *const p%d = (%s *)(%s);\n", c_type(i), i->slot, c_type(i), address.chars);
  }
  for (int d = 0; d < n->rank; d++) {
    if (nest_stride(n, i->slot, d) != ANY_NUMBER || nest_lag(n, i->slot)) continue;
    if (w->site) { // the nest would rather that the compiler did not know
      text_format(w->out, "int64_t s%d_%d = %" PRId64 "; __asm__(\"\" : \"+r\"(s%d_%d));\n", i->slot, d,
                  w->site->launch->operands[i->slot].layout.strides[d], i->slot, d);
    } else {
      text_format(w->out, "const int64_t s%d_%d = frame->numbers[%d];\n", i->slot, d,
                  number_of_stride(n->rank, i->slot, d));
    }
  }
}

static int truth_bits(const writer *w) {
  int floats = 0, any = 1;
  for (int n = 0; n < w->kernel->length; n++) {
    dtype t = instruction_at(w, n)->dtype;
    if (!note_of(w, n)->varies && w->nest->rank > 0) continue;
    if (is_float(t) && dtype_size(t) > floats) floats = dtype_size(t);
    if (dtype_size(t) > any) any = dtype_size(t);
  }
  return 8 * (floats ? floats : any);
}

static void write_declarations(writer *w) {
  const kernel *k = w->kernel;
  text_format(w->out, "typedef int%d_t truth;\nint bad = 0;\n", truth_bits(w));
  for (int d = 0; d < w->nest->rank && !w->site; d++) {
    text_format(w->out, "const int64_t from%d = from[%d], to%d = to[%d];\n", d, d, d, d);
  }
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (instruction_has_operand(i)) declare_operand(w, i);
    for (int b = 0; i->code == K_CHECK && !w->site && b < 4; b++) {
      text_format(w->out, "const int64_t c%d_%d = frame->numbers[%d];\n", i->slot, b,
                  number_of_bounds(w->nest->rank, k, i->slot) + b);
    }
  }
  declare_arrays(w);
}

static size_t write_nest(writer *w) {
  const kernel *k = w->kernel;
  w->declared_in = mem_new(int, k->length);
  w->offsets = mem_new(size_t, k->length);
  if (stretches_make(&w->plan, k, w->nest) && w->declared_in && w->offsets) {
    for (int n = 0; n < k->length; n++) w->declared_in[n] = CONSTANT_SECTION - 1;
    w->item = w->plan.items;
    write_declarations(w);
    write_section(w, CONSTANT_SECTION);
    (k->form == FORM_MAP ? write_map : write_rows)(w);
  } else {
    w->out->broken = true;
  }
  stretches_free(&w->plan);
  mem_free(w->declared_in);
  mem_free(w->offsets);
  return w->scratch_bytes;
}

void emit_heading(text *out, bool fastmath, bool reassociates) {
  if (fastmath) text_add(out, NATIVE_FASTMATH);
  if (reassociates) text_add(out, "__attribute__((optimize(\"associative-math\", \"no-signed-zeros\")))\n");
  text_add(out, "int ENTRY(native_frame *frame, const int64_t *from, const int64_t *to) {\n");
}

size_t emit_kernel(text *out, const kernel *k, const loop_nest *n) {
  emit_heading(out, n->fastmath, false);
  size_t scratch_bytes = write_nest(&(writer){out, k, n, .stack_left = STACK_FOR_ARRAYS});
  text_add(out, "return NATIVE_DONE;\n}\n");
  return scratch_bytes;
}

size_t emit_kernel_inline(text *out, const loop_nest *n, const kernel_site *site, int64_t *stack_left) {
  writer w = {out, site->launch->kernel, n, site, .stack_left = *stack_left};
  text_add(out, "{\n");
  size_t scratch_bytes = write_nest(&w);
  text_add(out, "}\n");
  *stack_left = w.stack_left;
  return scratch_bytes;
}
