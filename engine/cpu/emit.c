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
#include "cpu/emit_private.h"

#include "base/memory.h"
#include "cpu/compiler.h"

#include <inttypes.h>

enum { STACK_FOR_ARRAYS = 48 << 10 };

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
    text_format(w->out, ", %s, block_end - block, hi - lo);\n", operand_stride(w, i->slot, w->nest->lane_axis).chars);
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

void emit_heading(text *out, bool fastmath, const char *options) {
  if (fastmath) text_add(out, NATIVE_FASTMATH);
  if (options) text_format(out, "__attribute__((optimize(\"%s\")))\n", options);
  text_add(out, "int ENTRY(native_frame *frame, const int64_t *from, const int64_t *to) {\n");
}

size_t emit_kernel(text *out, const kernel *k, const loop_nest *n) {
  // Idle points check a literal position. GCC would work that case out apart, and then make no vectors of the loop.
  emit_heading(out, n->fastmath, k->looping && k->check_count ? "no-tree-pre" : NULL);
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
