// The C that declares a kernel's operands, and the arrays that hold values from one stretch to the next.
#include "cpu/emit_private.h"

#include "base/memory.h"

#include <inttypes.h>

enum { SMALL_ARRAY = 512 };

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

// Each read of a dense row has one line of its transposed copy.
static void declare_row_array(writer *w, int n) {
  const instruction *i = instruction_at(w, n);
  const value_note *note = note_of(w, n);
  int64_t bytes = note->row_span * w->nest->capacity * dtype_size(i->dtype);
  if (note->row == n) {
    declare_array(w, "int64_t", phrase_of("starts%d", n), w->nest->capacity);
    declare_in_scratch(w, c_type(i), phrase_of("lines%d", n).chars, reserve(w, bytes));
  }
  text_format(w->out, "%s *const a%d = lines%d + %" PRId64 ";\n", c_type(i), n, note->row,
              i->args[GATHER_SHIFT] * w->nest->capacity);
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
    if (note_of(w, n)->row_span) declare_row_array(w, n);
    if (!item->takes && note_of(w, n)->escapes && !note_of(w, n)->row_span) declare_value_array(w, n, lasts_until);
    if (checks_in_lanes(w, n)) declare_array(w, c_type(&k->code[i->args[0]]), phrase_of("checked%d", n), count);
    if (is_staged(w, i)) declare_array(w, c_type(i), phrase_of("staged%d", i->slot), w->nest->block * w->nest->segment);
  }
  mem_free(lasts_until);
}

static void declare_operand(const writer *w, const instruction *i) {
  const loop_nest *n = w->nest;
  if (i->code == K_INDEX) {
    phrase offset = w->site ? spell_whole(w->site->launch->operands[i->slot].layout.offset)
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

void write_declarations(writer *w) {
  const kernel *k = w->kernel;
  text_format(w->out, "typedef int%d_t truth;\nint bad = 0;\n", truth_bits(w));
  for (int d = 0; d < w->nest->rank && !w->site; d++) {
    text_format(w->out, "const int64_t from%d = from[%d], to%d = to[%d];\n", d, d, d, d);
  }
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (instruction_owns_operand(i)) declare_operand(w, i);
    for (int b = 0; i->code == K_CHECK && !w->site && b < 4; b++) {
      text_format(w->out, "const int64_t c%d_%d = frame->numbers[%d];\n", i->slot, b,
                  number_of_bounds(w->nest->rank, k, i->slot) + b);
    }
  }
  declare_arrays(w);
}
