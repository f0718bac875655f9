// Deals out a kernel's uniform words and storage bindings.
#include "gl/interface.h"

// Granlund and Montgomery's round-up method, with the multiplier's 33rd bit left implicit.
divider divider_for(int64_t size) {
  int shift = 0;
  while ((int64_t)1 << shift < size) shift++;
  uint64_t multiplier = ((((uint64_t)1 << shift) - (uint64_t)size) << 32) / (uint64_t)size + 1;
  return (divider){(int32_t)size, (int32_t)multiplier, shift};
}

static int take(int *next, int count) {
  *next += count;
  return *next - count;
}

static void plan_words(interface *io, const kernel *k, const variant *v) {
  int next = HEADER_WORDS, strided = 2 + v->kept_rank + v->row_rank;
  io->kept_dividers = take(&next, v->kept_rank ? (v->kept_rank - 1) * DIVIDER_WORDS : 0);
  io->row_dividers = take(&next, (v->row_rank - 1) * DIVIDER_WORDS);
  io->position_word = take(&next, k->form == FORM_MAP ? 0 : strided);
  io->check_words = take(&next, k->check_count * CHECK_WORDS);
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (!instruction_has_operand(i)) continue;
    int words = i->code == K_SCALAR || variant_is_flat(v, i->slot) ? 2 : strided;
    io->ports[i->slot] = (port){i, take(&next, words), NO_BINDING};
  }
  io->word_count = next;
}

// Packing copies a store both ways, and all of a gather's table, so those come first.
static void plan_bindings(interface *io, const kernel *k, int available) {
  static const instruction_code by_priority[] = {K_STORE, K_GATHER, K_LOAD};
  int next = 0, buffers = 0;
  for (int slot = 0; slot < k->operand_count; slot++) {
    buffers += io->ports[slot].instruction->code != K_SCALAR && io->ports[slot].instruction->code != K_INDEX;
  }
  io->partials_binding = k->form == FORM_FOLD ? next++ : NO_BINDING;
  io->checks_binding = k->check_count ? next++ : NO_BINDING;
  io->pack_binding = next + buffers > available ? next++ : NO_BINDING;
  for (size_t kind = 0; kind < sizeof by_priority / sizeof *by_priority; kind++) {
    for (port *p = io->ports; p < io->ports + k->operand_count; p++) {
      if (p->instruction->code == by_priority[kind]) p->binding = next < available ? next++ : io->pack_binding;
    }
  }
  io->binding_count = next;
}

void interface_plan(interface *io, const kernel *k, const variant *v, const abilities *can) {
  plan_words(io, k, v);
  plan_bindings(io, k, can->bindings);
}
