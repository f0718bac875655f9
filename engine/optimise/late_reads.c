// A partial read that is used after a later write to the same array has to be stored, or the write would have to copy
// the array. If the two windows are disjoint, those later uses read the written array instead, and nothing is stored.
//
// A few reads are followed at a time, each from the array that it was made on through every write that misses it.
#include "optimise/rewrite.h"

// Storing a smaller read costs nothing.
enum { FEWEST_ELEMENTS = 16, MOST_FOLLOWED = 8, MOST_VIEWS = 8 };

typedef struct {
  struct {
    const node *read, *written; // `written` is the latest value in which the read's window is as it was
  } followed[MOST_FOLLOWED];
  int next;
  bool *moved;   // by read
  int *last_use; // by read, of it or a view of it
} reads;

static bool is_partial_read(const node *n) {
  const node *offsets = n->prim == PRIM_GATHER ? node_offsets(n) : NULL;
  return n->prim == PRIM_GATHER && node_size(n) >= FEWEST_ELEMENTS && (!offsets || offsets->type.shape.ndim == 0);
}

// The read that `n` is, or is a view of; or NULL.
static const node *read_under(const node *n) {
  for (int views = 0; views < MOST_VIEWS && node_family(n) == FAMILY_VIEW; views++) n = n->args[0];
  return n->owner && is_partial_read(n) ? n : NULL;
}

static reads *find_reads(const program *p) {
  reads *all = scratch(reads, 1);
  if (all) *all = (reads){.moved = scratch(bool, p->nodes.count), .last_use = scratch(int, p->nodes.count)};
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    for (int k = 0; node_family(n) != FAMILY_VIEW && k < n->count; k++) {
      if (read_under(n->args[k])) all->last_use[read_under(n->args[k])->index] = i;
    }
  }
  return failed() ? NULL : all;
}

// Returns whether it moved a read.
static bool follow(reads *all, const nest *where, const node *n) {
  if (is_partial_read(n)) {
    all->followed[all->next].read = n;
    all->followed[all->next].written = n->args[0];
    all->next = (all->next + 1) % MOST_FOLLOWED;
  }
  bool moved = false;
  for (int i = 0; n->prim == PRIM_UPDATE && i < MOST_FOLLOWED; i++) {
    const node *read = all->followed[i].read;
    if (all->followed[i].written != n->args[0] || all->last_use[read->index] <= n->index) continue;
    if (n->type.device != n->args[0]->type.device || !windows_are_disjoint(where, read, n)) continue;
    all->followed[i].written = n;
    moved = all->moved[read->index] = true;
  }
  return moved;
}

static bool any_read_moves(const program *p, const nest *where) {
  bool writes = false, moves = false;
  for (int i = 0; i < p->nodes.count; i++) writes |= p->nodes.items[i]->prim == PRIM_UPDATE;
  reads *all = writes ? find_reads(p) : NULL;
  for (int i = 0; !moves && (all || p->levels) && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    moves = all && follow(all, where, n);
    for (int b = 0; !moves && node_has_bodies(n) && b < n->control.count; b++)
      moves = any_read_moves(n->control.bodies[b], &(nest){n, where, NULL});
  }
  return moves;
}

static node *view_again(const replay *r, const node *n) {
  node **args = n->prim == PRIM_GATHER ? NULL : replayed_args(r, n);
  if (!args) return r->values[n->index];
  args[0] = view_again(r, n->args[0]);
  return node_like(n, args);
}

// The new read comes straight after the write, so that it is stored in time if a later write does meet it.
static bool rewrite_read(rewriter *r, node *n) {
  reads *all = r->notes = r->notes ? r->notes : find_reads(r->replay.source);
  if (!all) return true;
  for (int k = 0; node_family(n) != FAMILY_VIEW && k < n->count; k++) {
    const node *read = read_under(n->args[k]);
    if (read && all->moved[read->index]) r->replay.values[n->args[k]->index] = view_again(&r->replay, n->args[k]);
  }
  if (!follow(all, &r->nest, n)) return false;
  replay_unchanged(&r->replay, n);
  for (int i = 0; i < MOST_FOLLOWED; i++) {
    const node *read = all->followed[i].read;
    node **args = all->followed[i].written == n ? replayed_args(&r->replay, read) : NULL;
    if (!args) continue;
    args[0] = r->replay.values[n->index];
    r->replay.values[read->index] = node_like(read, args);
  }
  return true;
}

program *read_after_writes(const program *p) {
  bool any = any_read_moves(p, &(nest){0});
  return failed() ? NULL : any ? rewrite_program(p, rewrite_read) : program_retain((program *)p);
}
