// The table of failed checks, and the list of verdicts that wait on it. shaders/kernel.glsl writes the table.
#include "gl/checks.h"

enum { MASK_WORDS = CHECK_SLOTS / 64 };

typedef struct {
  uint32_t dtype_plus_one; // 0 while nothing has failed
  uint32_t low, high;      // the value's bits
} entry;

static const entry empty_table[CHECK_SLOTS];

const storage *checks_table(gpu *g) {
  if (g->checks.table) return g->checks.table;
  g->checks.table = storage_take(g, sizeof empty_table);
  if (g->checks.table && !storage_write(g, g->checks.table, empty_table, sizeof empty_table)) checks_forget(g);
  return g->checks.table;
}

static void enlist(gpu *g, verdict *v) {
  if (v->link) return;
  v->next = g->checks.open;
  v->link = &g->checks.open;
  if (v->next) v->next->link = &v->next;
  g->checks.open = v;
}

static void delist(verdict *v) {
  if (!v->link) return;
  *v->link = v->next;
  if (v->next) v->next->link = v->link;
  v->link = NULL;
  for (int i = 0; i < MASK_WORDS; i++) v->slots[i] = 0;
}

void verdict_clear(verdict *v) {
  delist(v);
  v->failed = false;
}

void verdict_include(gpu *g, verdict *v, const verdict *source) {
  if (source->failed && !v->failed) {
    v->failed = true;
    v->check = source->check;
    v->value = source->value;
  }
  if (!source->link) return;
  for (int i = 0; i < MASK_WORDS; i++) v->slots[i] |= source->slots[i];
  enlist(g, v);
}

static void convict(gpu *g, int slot, const entry *e) {
  scalar value = {.bits = (uint64_t)e->high << 32 | e->low};
  verdict guilty = {.failed = true, .check = g->checks.slots[slot]};
  guilty.value = scalar_to_double(e->dtype_plus_one - 1, scalar_load(e->dtype_plus_one - 1, &value));
  for (verdict *v = g->checks.open; v; v = v->next) {
    if (v->slots[slot / 64] >> slot % 64 & 1) verdict_include(g, v, &guilty);
  }
}

static void free_slots(gpu *g) {
  while (g->checks.open) delist(g->checks.open);
  g->checks.used = 0;
}

static bool settle_all(gpu *g) {
  entry table[CHECK_SLOTS];
  if (!storage_read(g, g->checks.table, 0, sizeof table, table)) return false;
  bool any = false;
  for (int slot = 0; slot < g->checks.used; slot++) {
    if (!table[slot].dtype_plus_one) continue;
    convict(g, slot, &table[slot]);
    any = true;
  }
  free_slots(g);
  if (any) checks_forget(g); // the next check starts a clean table
  return true;
}

bool verdict_settle(gpu *g, verdict *v) { return !v->link || settle_all(g); }

int checks_reserve(gpu *g, const range_check *checks, int count, verdict *v) {
  if (count > CHECK_SLOTS || (g->checks.used + count > CHECK_SLOTS && !settle_all(g)) || !checks_table(g)) return -1;
  int first = g->checks.used;
  for (int i = 0; i < count; i++) {
    int slot = g->checks.used++;
    g->checks.slots[slot] = checks[i];
    v->slots[slot / 64] |= (uint64_t)1 << slot % 64;
  }
  enlist(g, v);
  return first;
}

void checks_forget(gpu *g) {
  free_slots(g);
  if (g->checks.table) storage_give_back(g, g->checks.table);
  g->checks.table = NULL;
}
