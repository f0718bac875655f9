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
  size_t walk_bytes = v->walk == WALK_RESUMING  ? sizeof(round_words)
                      : v->walk == WALK_PATCHES ? sizeof(patch_words)
                                                : 0;
  io->walk_words = take(&next, (int)walk_bytes / 4);
  io->kept_dividers = take(&next, v->kept_rank ? (v->kept_rank - 1) * DIVIDER_WORDS : 0);
  io->row_dividers = take(&next, (v->row_rank - 1) * DIVIDER_WORDS);
  io->position_word = take(&next, k->form == FORM_MAP ? 0 : strided);
  io->check_words = take(&next, k->check_count * CHECK_WORDS);
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (!instruction_owns_operand(i)) continue;
    int words = i->code == K_SCALAR || variant_is_flat(v, i->slot) ? 2 : strided;
    io->ports[i->slot] = (port){i, take(&next, words), NO_BINDING, i->slot};
  }
  io->word_count = next;
}

static void find_owners(interface *io, const kernel *k) {
  for (port *p = io->ports; p < io->ports + k->operand_count; p++) {
    int table = port_is_table(p) ? p->instruction->args[TABLE_NUMBER] : 0;
    for (const port *earlier = io->ports; table && earlier < p && port_is_owner(p); earlier++) {
      if (port_is_table(earlier) && earlier->instruction->args[TABLE_NUMBER] == table) p->owner = earlier->owner;
    }
  }
}

// Packing copies a store both ways, and all of a gather's table, so those come first.
static void plan_bindings(interface *io, const kernel *k, int available) {
  static const instruction_code by_priority[] = {K_SCATTER, K_STORE, K_GATHER, K_LOAD};
  int next = 0, buffers = 0;
  for (const port *p = io->ports; p < io->ports + k->operand_count; p++) {
    buffers += p->instruction->code != K_SCALAR && p->instruction->code != K_INDEX && port_is_owner(p);
  }
  io->partials_binding = k->form == FORM_FOLD || k->loops ? next++ : NO_BINDING;
  io->checks_binding = k->check_count ? next++ : NO_BINDING;
  io->pack_binding = next + buffers > available ? next++ : NO_BINDING;
  for (size_t kind = 0; kind < sizeof by_priority / sizeof *by_priority; kind++) {
    for (port *p = io->ports; p < io->ports + k->operand_count; p++) {
      if (p->instruction->code != by_priority[kind]) continue;
      p->binding = !port_is_owner(p) ? io->ports[p->owner].binding : next < available ? next++ : io->pack_binding;
    }
  }
  io->binding_count = next;
}

void interface_plan(interface *io, const kernel *k, const variant *v, const abilities *can) {
  plan_words(io, k, v);
  find_owners(io, k);
  plan_bindings(io, k, can->bindings);
}

map_limits interface_map_limits(const abilities *can) {
  enum { RANK = 3, CHECKS = 24 };
  int words =
      can->words - HEADER_WORDS - (int)sizeof(round_words) / 4 - (RANK - 1) * DIVIDER_WORDS - CHECKS * CHECK_WORDS;
  return (map_limits){.operands = words / (2 + RANK) < KERNEL_MAX_OPERANDS ? words / (2 + RANK) : KERNEL_MAX_OPERANDS,
                      .checks = CHECKS,
                      .tables = can->bindings - 2,
                      .table_bytes = can->block,
                      .float64 = can->float64,
                      .int64_division = can->int64};
}
