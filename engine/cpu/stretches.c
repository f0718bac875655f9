#include "cpu/stretches.h"

#include "base/memory.h"
#include "cpu/simd.h"

static bool has_lanes(const loop_nest *n, const instruction *i) {
  return n->lane_axis != NO_NEST_AXIS && (!i->per_row || n->lane_axis < n->kept);
}

static bool varies_by_itself(const loop_nest *n, const instruction *i) {
  if (!has_lanes(n, i) || i->code == K_SCALAR) return false;
  if (instruction_writes(i) || i->code == K_REDUCE) return true;
  return instruction_has_operand(i) && nest_stride(n, i->slot, n->lane_axis) != 0;
}

// A variable varies if anything that is assigned to it does, which may in turn show in earlier instructions.
static void find_varying(value_note *notes, const kernel *k, const loop_nest *n) {
  for (bool grew = true; grew;) {
    grew = false;
    for (int at = 0; at < k->length; at++) {
      const instruction *i = &k->code[at];
      bool varies = varies_by_itself(n, i);
      for (int a = 0; a < instruction_arity(i) && i->code != K_REDUCE; a++) varies |= notes[i->args[a]].varies;
      notes[at].varies |= varies;
      if (i->code == K_ASSIGN && varies && !notes[i->args[1]].varies) grew = notes[i->args[1]].varies = true;
    }
  }
}

static int section_of(const value_note *notes, const instruction *i) {
  bool is_constant = i->code == K_SCALAR || i->code == K_LITERAL || (i->code >= K_APPLY && i->code <= K_BITCAST);
  int phase = 0;
  for (int a = 0; a < instruction_arity(i); a++) {
    int section = notes[i->args[a]].section;
    is_constant &= section == CONSTANT_SECTION;
    if (section / 2 > phase) phase = section / 2;
  }
  return is_constant ? CONSTANT_SECTION : 2 * (phase + (i->code == K_REDUCE)) + !i->per_row;
}

static void list_items(stretches *s, const kernel *k) {
  for (int at = 0; at < k->length; at++) {
    s->notes[at].section = section_of(s->notes, &k->code[at]);
    if (s->notes[at].section >= s->section_count) s->section_count = s->notes[at].section + 1;
  }
  for (int section = CONSTANT_SECTION; section < s->section_count; section++) {
    for (int at = 0; at < k->length; at++) {
      bool takes = k->code[at].code == K_REDUCE && s->notes[at].section == section + 1;
      if (takes || s->notes[at].section == section) s->items[s->item_count++] = (kernel_item){at, section, 0, takes};
    }
  }
}

// Exp is inline too, and a pass of its own would cost more than its library loop saves.
static bool stands_apart(const kernel *k, const loop_nest *n, const instruction *i) {
  if (n->estimates_roots && can_be_estimated(i)) return true;
  return i->code == K_GATHER || (i->code == K_APPLY && i->op != OP_exp && library_loop(i->op, operand_dtype(k, i)));
}

bool lies_in_a_run(const loop_nest *n, const instruction *i) {
  return i->code == K_LOAD && nest_stride(n, i->slot, n->lane_axis) == 1;
}

static bool is_long(const stretches *s, const kernel *k, int at) {
  return at >= 0 && s->notes[at].varies && !s->notes[at].is_apart && instruction_is_dear(&k->code[at]) && k->loops;
}

static void note_reads(stretches *s, const kernel *k, const loop_nest *n, const kernel_item *item, int value) {
  const instruction *i = &k->code[value];
  value_note *note = &s->notes[value];
  bool by_apart = s->notes[item->instruction].is_apart;
  if (!note->varies) return;
  if (by_apart && k->code[item->instruction].code == K_APPLY && lies_in_a_run(n, i)) return;
  if (is_fetched(i) && !by_apart && !note->escapes) {
    if (i->code == K_SPREAD) note_reads(s, k, n, item, i->args[0]);
    return;
  }
  note->escapes |= note->stretch != item->stretch || by_apart;
  note->crosses |= !i->per_row && note->section != item->section;
  note->last_use = item->stretch;
}

static bool reads_same_row(const instruction *a, const instruction *b) {
  return a->code == K_GATHER && b->code == K_GATHER && a->slot == b->slot && a->args[0] == b->args[0];
}

// A long formula in a loop has a stretch to itself, since a CPU overlaps vectors only while their chains are short.
static void number_stretches(stretches *s, const kernel *k, const loop_nest *n) {
  enum { LONGEST = 1200 }; // past this, the compiler's time grows faster than a stretch does
  int stretch = 0, previous = -1, length = 0;
  for (kernel_item *item = s->items; item < s->items + s->item_count; item++) {
    int at = item->instruction;
    const instruction *i = &k->code[at];
    value_note *own = &s->notes[at];
    own->is_apart = n->splits && own->varies && stands_apart(k, n, i);
    bool is_new_section = item == s->items || item[-1].section != item->section;
    bool ends = own->is_apart || i->code == K_LOOP || i->code == K_REPEAT || is_long(s, k, at);
    length = item > s->items && item[-1].stretch == stretch && !ends ? length + 1 : 0;
    if (k->looping && length > LONGEST && i->code != K_ASSIGN && i->code != K_STORE) ends = true, length = 0;
    if (own->is_apart && !is_new_section && reads_same_row(&k->code[previous], i)) {
      stretch--;
    } else {
      stretch += is_new_section || ends || is_long(s, k, previous);
    }
    item->stretch = stretch;
    *(item->takes ? &own->taken_in : &own->stretch) = own->varies || item->takes ? stretch : 0;
    own->escapes |= own->varies && (own->is_apart || i->code == K_VARIABLE);
    previous = at;
    stretch += own->is_apart || i->code == K_LOOP;
  }
}

// Many adjacent elements of each lane are quicker to load as vectors and transpose than to fetch one by one.
static void find_dense_rows(stretches *s, const kernel *k, const loop_nest *n) {
  enum { FEWEST_READS = 8, MOST_ELEMENTS = 1 << 15 };
  for (int first = 0, end = 1; first < k->length; first = end++) {
    int span = k->code[first].args[GATHER_SHIFT] + 1;
    if (!s->notes[first].is_apart || k->code[first].code != K_GATHER) continue;
    for (; end < k->length && reads_same_row(&k->code[first], &k->code[end]); end++) {
      if (k->code[end].args[GATHER_SHIFT] >= span) span = k->code[end].args[GATHER_SHIFT] + 1;
    }
    bool is_dense = end - first >= FEWEST_READS && span <= 2 * (end - first) && span * n->capacity <= MOST_ELEMENTS;
    for (int at = first; is_dense && dtype_size(k->code[first].dtype) >= 4 && at < end; at++) {
      s->notes[at].row = first;
      s->notes[at].row_span = span;
    }
  }
}

// What an instruction that stands apart wants as an array must be known before the other reads are.
static void find_escapes(stretches *s, const kernel *k, const loop_nest *n) {
  for (int apart = 1; apart >= 0; apart--) {
    for (const kernel_item *item = s->items; item < s->items + s->item_count; item++) {
      const instruction *i = &k->code[item->instruction];
      bool only_finishes = i->code == K_REDUCE && !item->takes;
      bool is_unused_here = is_fetched(i) && !s->notes[item->instruction].escapes;
      if (s->notes[item->instruction].is_apart != apart || only_finishes || is_unused_here) continue;
      for (int a = 0; a < instruction_arity(i); a++) {
        int last_use = s->notes[i->args[a]].last_use;
        note_reads(s, k, n, item, i->args[a]);
        if (last_use > s->notes[i->args[a]].last_use) s->notes[i->args[a]].last_use = last_use;
      }
    }
  }
}

bool stretches_make(stretches *s, const kernel *k, const loop_nest *n) {
  *s = (stretches){mem_new(value_note, k->length), .items = mem_new(kernel_item, k->length + k->reduction_count)};
  if (!s->notes || !s->items) return false;
  find_varying(s->notes, k, n);
  list_items(s, k);
  number_stretches(s, k, n);
  find_dense_rows(s, k, n);
  find_escapes(s, k, n);
  return true;
}

void stretches_free(stretches *s) {
  mem_free(s->notes);
  mem_free(s->items);
}
