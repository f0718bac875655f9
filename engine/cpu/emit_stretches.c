// The C for a section's stretches (cpu/stretches.h): the innermost loops, which the compiler turns into vectors.
#include "cpu/emit_private.h"

enum { LONG_STRETCH = 64, WEIGHT_OF_A_FUNCTION = 24, TINY_LOOP = 16, LONG_ROW = 256, LONGEST_CLAIM = 8 << 10 };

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

// Asks for the lines of an operand that lie `ahead` of the block at `at`.
static void write_prefetch(const writer *w, const instruction *i, int width, phrase ahead) {
  for (int lane = 0; lane < width; lane += CACHE_LINE / dtype_size(i->dtype)) {
    text_format(w->out, "__builtin_prefetch(p%d + %d + ", i->slot, lane);
    write_distance_at(w->out, w, i, "at", NULL);
    text_format(w->out, " + %s, %d);\n", ahead.chars, i->code == K_STORE && w->nest->streams);
  }
}

static bool walks_memory(const writer *w, const instruction *i) {
  return (i->code == K_LOAD || i->code == K_STORE) && !i->per_row &&
         nest_stride(w->nest, i->slot, w->nest->lane_axis) == 1;
}

// The CPU's own prefetching stops at the end of each page.
static void write_stream_prefetches(const writer *w) {
  enum { BYTES_AHEAD = 1024, MOST_STREAMS = 6 };
  const instruction *code = w->kernel->code, *end = code + w->kernel->length;
  int streams = 0;
  for (const instruction *i = code; i < end; i++) streams += walks_memory(w, i) && !nest_lag(w->nest, i->slot);
  for (const instruction *i = code; i < end && streams <= MOST_STREAMS; i++) {
    if (!walks_memory(w, i) || nest_lag(w->nest, i->slot)) continue;
    write_prefetch(w, i, w->nest->width, phrase_of("%d", BYTES_AHEAD / dtype_size(i->dtype)));
  }
}

// The compiler turns the test into a mask, as long as it cannot see the length.
static void write_masked_block(const writer *w) {
  const loop_nest *n = w->nest;
  text_add(w->out, "{\nint at = 0, length = hi; __asm__(\"\" : \"+r\"(length));\n");
  if (n->streams) write_stream_prefetches(w);
  text_format(w->out, "INDEPENDENT for (int l = 0; l < %d; l++) if (l < length) {\nconst int64_t i%d = l;\n",
              2 * n->width, n->lane_axis);
  write_body(w, TAKE_INTO_TOTALS);
  text_add(w->out, "}\n}\n");
}

static void write_overlapping_blocks(const writer *w, taking how) {
  int width = w->nest->width;
  if (w->nest->segment == width) { // with no loop around the block, the compiler keeps its arrays in registers
    text_add(w->out, "{\nconst int64_t at = lo; const int repeated = 0;\n");
    write_block(w, how);
    text_add(w->out, "}\n");
    return;
  }
  text_add(w->out, "for (int64_t next = start, back = ");
  write_misalignment(w);
  text_format(w->out, "; next < hi; next += %d - back, back = 0) {\n", width);
  text_format(w->out, "const int64_t at = next < hi - %d ? next : hi - %d; const int repeated = next - at;\n", width,
              width);
  if (w->nest->streams) write_stream_prefetches(w);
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
    if (!walks_memory(w, i)) continue;
    write_prefetch(w, i, n->lanes, i->code == K_LOAD ? operand_stride(w, i->slot, n->kept - 1) : phrase_of("0"));
  }
}

// Under fastmath a range's last elements are taken one by one, after the lanes. In a triangular solve the very last
// was stored a moment ago, and the next result then waits for one addition and not for all the lanes to be merged.
static void write_lanes_and_rest(const writer *w) {
  int lanes = w->nest->lanes;
  text_format(w->out, "{\nint64_t at = start;\nif (at + %d < hi) {\n", lanes);
  write_all_lane_totals(w, true);
  text_format(w->out, "for (; at + %d < hi; at += %d)\n", lanes, lanes);
  write_block(w, TAKE_INTO_LANES);
  write_all_lane_totals(w, false);
  text_add(w->out, "}\n");
  text_format(w->out, "for (int64_t i%d = at; i%d < hi; i%d++) {\n", w->nest->lane_axis, w->nest->lane_axis,
              w->nest->lane_axis);
  write_body(w, TAKE_INTO_TOTALS);
  text_add(w->out, "}\n}\n");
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

// A table that is updated in place by one of its own columns has had a line of each row read by another core, which
// copied the column. Claiming the next row ahead spares each store a wait for that core.
static void write_claim_of_next_row(const writer *w) {
  const loop_nest *n = w->nest;
  const kernel *k = w->kernel;
  const instruction *store = &k->code[k->length - 1];
  if (w->site || k->form != FORM_MAP || n->rank != 2 || n->lane_axis != 1 || n->width || store->code != K_STORE) return;
  bool has_column = false;
  for (const instruction *i = k->code; i < store; i++) {
    has_column |= i->code == K_LOAD && nest_stride(n, i->slot, 0) && !nest_stride(n, i->slot, 1);
  }
  if (!has_column || nest_stride(n, store->slot, 1) != 1) return;
  text_format(w->out, "if (i0 + 1 < to0 && hi - lo <= %d) for (int64_t at = lo; at < hi; at += %d) ",
              LONGEST_CLAIM / dtype_size(store->dtype), CACHE_LINE / dtype_size(store->dtype));
  text_format(w->out, "__builtin_prefetch(p%d + (i0 + 1) * %s + at, 1);\n", store->slot,
              operand_stride(w, store->slot, 0).chars);
}

static void close_stretch(writer *w) {
  const loop_nest *n = w->nest;
  bool takes = false;
  for (const kernel_item *item = w->first_item; item < w->item; item++) takes |= item->takes;
  w->out->broken |= w->inside.broken || w->after.broken;
  if (takes && n->lanes && n->limited && n->fastmath) {
    write_lanes_and_rest(w);
  } else if (takes && n->lanes) {
    write_in_lanes(w);
  } else if (takes || w->inside.length) {
    write_claim_of_next_row(w);
    bool in_turn = w->in_turn || (takes && !nest_is_across(n));
    if (!n->width || n->limited || in_turn) {
      write_plain_loop(w, in_turn);
    } else if (n->masked) {
      write_masked_block(w);
    } else {
      write_overlapping_blocks(w, TAKE_INTO_TOTALS);
    }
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
    declare_value(w, value);
    text_format(w->out, "for (int64_t k = 0; k < hi - lo; k++) %s[k] = v%d;\n", array_of(w, n).chars, value);
    text_format(call, ", %s", array_of(w, n).chars);
  } else if (lies_in_a_run(w->nest, i)) {
    text_format(call, ", p%d + ", i->slot);
    write_distance_at(call, w, i, "lo", NULL);
  } else {
    text_format(call, ", %s", array_of(w, value).chars);
  }
}

static void write_dense_row(writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  int span = note_of(w, n)->row_span, size = dtype_size(i->dtype);
  declare_arguments(w, n);
  text_format(&w->inside, "starts%d[k] = v%d + ", n, i->args[0]);
  write_distance_at(&w->inside, w, i, NULL, NULL);
  text_add(&w->inside, ";\n");
  write_plain_loop(w, false);
  w->out->broken |= w->inside.broken;
  text_free(&w->inside);
  text_format(w->out, "frame->transpose_gathered(%d, lines%d, %d, p%d, starts%d, %d, hi - lo);\n", size, n,
              (int)w->nest->capacity, i->slot, n, span);
}

// In a user's loop, neighbouring points often read neighbouring elements, as in b[k][j]. Only the offsets show that.
// This opens an `else`, for the plain loop.
static void write_adjacent_reads(const writer *w, int last) {
  const instruction *i = instruction_at(w, last);
  if (!w->kernel->loops || nest_stride(w->nest, i->slot, w->nest->lane_axis)) return;
  int offsets = i->args[0];
  text_format(w->out,
              "if (({ %s gaps = 0; for (int k = 0; k < hi - lo; k++) gaps |= a%d[k] - k - a%d[0]; !gaps; })) {\n",
              c_type(instruction_at(w, offsets)), offsets, offsets);
  text_format(w->out, "const int64_t first = a%d[0];\n", offsets);
  text_format(w->out, "INDEPENDENT for (int64_t k = 0; k < hi - lo; k++) {\nconst int64_t v%d = first + k;\n", offsets);
  for (int n = last; note_of(w, n)->stretch == w->stretch; n--) {
    write_fetch(w->out, w, n);
    text_format(w->out, "a%d[k] = v%d;\n", n, n);
  }
  text_add(w->out, "}\n} else ");
}

static void write_apart(writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  if (note_of(w, n)->row_span) {
    if (note_of(w, n)->row == n) write_dense_row(w, n);
    return;
  }
  if (i->code == K_GATHER) {
    declare_arguments(w, n);
    write_fetch(&w->inside, w, n);
    text_format(&w->inside, "%s[k] = v%d;\n", array_of(w, n).chars, n);
    const kernel_item *next = w->item + 1;
    if (next < w->plan.items + w->plan.item_count && next->stretch == w->stretch) return; // the rest of its row
    write_adjacent_reads(w, n);
    write_plain_loop(w, i[-1].code == K_GATHER && note_of(w, n - 1)->stretch == w->stretch);
    w->out->broken |= w->inside.broken;
    text_free(&w->inside);
    return;
  }
  text call = {0};
  bool is_estimate = can_be_estimated(i);
  text_format(&call, "%s%s_%s(hi - lo, %s", is_estimate ? "estimate_" : "maths_library->", ops[i->op].name, c_type(i),
              array_of(w, n).chars);
  for (int a = 0; a < (is_estimate ? 1 : 2); a++)
    write_library_operand(&call, w, n, i->args[a < ops[i->op].arity ? a : 0]);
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
  write_one_instruction(&w->inside, w, n);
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
    declare_value(w, i->args[0]);
    w->weight += 2;
  } else if (i->code == K_LOOP || i->code == K_REPEAT) {
    write_loop_end(w, n);
  } else if (note_of(w, n)->is_apart) {
    write_apart(w, n);
  } else if (note_of(w, n)->varies) {
    write_varying(w, n);
  } else {
    declare_arguments(w, n);
    write_one_instruction(i->code == K_ASSIGN ? &w->after : w->out, w, n);
    w->declared_in[n] = w->section;
  }
}

void write_section(writer *w, int section) {
  w->section = section;
  while (w->item < w->plan.items + w->plan.item_count && w->item->section < section) w->item++;
  w->first_item = w->item;
  for (; w->item < w->plan.items + w->plan.item_count && w->item->section == section; w->item++) write_item(w);
  close_stretch(w);
}
