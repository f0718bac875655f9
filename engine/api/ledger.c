// A ledger holds the references of a Lua state's handles, so that they need no finalisers: see vgpu/core/handles.lua.
//
// Each handle has a slot with its node, and knows the slot's address, so that releasing it empties the slot.
// Slots are in pages that never move. A search for an empty one goes on from the last, and starts again after a sweep.
#include "api/ledger_binding.h"

#include "api/call.h"
#include "base/memory.h"

#include <string.h>

enum { PAGE_SLOTS = 1024 };

struct vg_ledger {
  node ***pages;
  int page_count, page_capacity;
  int next, used; // where the search goes on, and how many slots from the first may be taken
};

static node **slot_at(const vg_ledger *l, unsigned index) { return &l->pages[index / PAGE_SLOTS][index % PAGE_SLOTS]; }

vg_ledger *vg_ledger_new(void) { return mem_new(vg_ledger, 1); }

static bool add_page(vg_ledger *l) {
  if (!list_reserve(l->pages, l->page_capacity, l->page_count + 1)) return false;
  l->pages[l->page_count] = mem_new(node *, PAGE_SLOTS);
  return l->pages[l->page_count] && ++l->page_count;
}

static node **place_of(const vg_value *x) {
  node **place = NULL;
  if (x->_node) memcpy(&place, &x->_number, sizeof place);
  return place;
}

static int slot_number(const vg_ledger *l, node *const *place) {
  for (int page = 0; page < l->page_count; page++) {
    uintptr_t within = ((uintptr_t)place - (uintptr_t)l->pages[page]) / sizeof(node *);
    if (within < PAGE_SLOTS) return page * PAGE_SLOTS + (int)within + 1;
  }
  return 0;
}

int vg_ledger_enter(vg_ledger *l, vg_value *x) {
  if (!x->_node) return 0;
  if (place_of(x)) return slot_number(l, place_of(x));
  while (l->next > 0 && !*slot_at(l, l->next - 1)) l->next--; // the latest may have been freed by hand
  while (l->next < l->used && *slot_at(l, l->next)) l->next++;
  if (l->next == l->page_count * PAGE_SLOTS && !add_page(l)) {
    vg_release(x);
    return -1;
  }
  node **place = slot_at(l, l->next++);
  if (l->next > l->used) l->used = l->next;
  *place = x->_node;
  memcpy(&x->_number, &place, sizeof place);
  return l->next;
}

int vg_ledger_begin_sweep(vg_ledger *l) {
  while (l->used > 0 && !*slot_at(l, l->used - 1)) l->used--;
  l->next = 0;
  return l->used;
}

static const node *node_before(const vg_ledger *l, int index, int end) {
  return index < end ? *slot_at(l, index) : NULL;
}

// The dead have left the nearer caches. So a node is fetched well ahead of its turn, then its buffer's record, and then
// the start of the elements, where the block cache will write.
void vg_ledger_release(vg_ledger *l, int first, int last) {
  enum { AHEAD = 4 };
  for (int i = first - 1; i < last; i++) {
    const node *n = node_before(l, i + 3 * AHEAD, last);
    if (n) {
      __builtin_prefetch(n, 1);
      __builtin_prefetch(&n->extents, 1);
      __builtin_prefetch(&n->data.buffer);
    }
    n = node_before(l, i + 2 * AHEAD, last);
    if (n && n->prim == PRIM_CONST) __builtin_prefetch(n->data.buffer, 1);
    n = node_before(l, i + AHEAD, last);
    if (n && n->prim == PRIM_CONST && n->data.buffer) __builtin_prefetch(n->data.buffer->host, 1);
    node **place = slot_at(l, i);
    node_release(*place);
    *place = NULL;
  }
}

void vg_ledger_free(vg_ledger *l) {
  for (int i = 0; i < l->page_count; i++) mem_free(l->pages[i]);
  mem_free(l->pages);
  mem_free(l);
}

void vg_release(vg_value *x) {
  node **place = place_of(x);
  if (place) *place = NULL;
  node_release(x->_node);
  *x = (vg_value){0};
}
