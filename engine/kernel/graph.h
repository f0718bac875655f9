// The nodes that some results depend on, in order, with the fuser's verdict on each.
#pragma once
#include "base/arena.h"
#include "ir/node.h"

// Where a value lies at run time: in the buffer that a numbered slot will hold.
typedef struct {
  int slot, device;
  dtype dtype;
  shape shape;
  layout layout;
  bool is_known; // every element is `known`, whenever the plan runs
  scalar known;
} place;

// Why a value is in memory, and not computed inside the kernels that use it.
// X(enum suffix, the reason in words)
#define STORAGE_REASONS(X)                                                                                             \
  X(NONE, "")                                                                                                          \
  X(RESULT, "it is a result")                                                                                          \
  X(ALONE, "this op never fuses")                                                                                      \
  X(NEEDED, "a later step needs it in memory")                                                                         \
  X(SHARED, "it is used in several places, and would cost too much to compute again")                                  \
  X(BROADCAST, "it is broadcast, so each element would be computed many times")                                        \
  X(OVERWRITTEN, "what it reads is overwritten before its last use")                                                   \
  X(REDUCTION, "the kernel that uses it cannot also do this reduction")                                                \
  X(EARLY, "its large operand would otherwise stay in memory until a much later step")                                 \
  X(DEVICE, "it is used on another device")                                                                            \
  X(SERIAL, "the scatter that uses it runs on one thread")                                                             \
  X(SEAMS, "the kernel that uses it cannot be cut where its pieces meet")                                              \
  X(FULL, "the kernel that uses it is full")

typedef enum {
#define X(id, words) STORED_##id,
  STORAGE_REASONS(X)
#undef X
} storage_reason;

typedef struct vertex vertex;
typedef struct group group;

struct vertex {
  node *node;
  vertex **args;
  vertex *base;     // itself, or the first thing under a chain of views
  vertex **lengths; // of its axes, if any is known only at run time: see ir/extent.h

  bool needs_place; // something wants it in memory
  bool escapes;     // and may keep it there for longer than the graph shows: it is a result, or a loop carries it
  bool needs_order; // a PERMUTE that a reshape wants in memory, and could not be a view of
  bool reached;     // scratch for whoever chooses the results, and then for the planner

  // The verdict. What is not stored is a view, or is computed inside the kernels that use it.
  storage_reason stored;
  bool spreads;        // a broadcast of a per-row value along the row, inside a kernel
  bool is_written;     // a MATMUL that has no place, since the UPDATE that uses it has it fill its window
  bool is_window;      // a GATHER whose place is a view of its source
  group *group;        // of what is stored: see vertex_group
  vertex *next_result; // of the group

  // Facts that flow from arguments to users: see kernel/facts.c.
  int users, direct_users, shifted_users;
  int steps_before;              // how many vertices up to this one are products, routines, branches or loops
  int pieces;                    // of a concatenation or the like that ends at this UPDATE
  float cost, reads;             // of computing one element again: in cheap ops, and in bytes for each of the value's
  bool is_dear;                  // too much so for the number of ways in which it is read
  vertex *overwritten_at;        // the last UPDATE, LOOP or COND that may write to its buffer: no earlier one can
  const vertex *reduction_below; // a REDUCE that it is a pointwise function of

  struct reading *readings; // the fuser's list of its uses

  // The planner's.
  const place *place;    // for whatever is stored, and for views of that
  const place *in_order; // a row-major place, if one was needed
  const place **results; // of a COND or LOOP
  vertex *next_waiting;
  vertex *sibling;         // the next MAP that runs in this one's kernel
  struct lowered *lowered; // the lowering's memory of its instructions
};

// One step of the plan, and the stored values that it computes. Only kernels have more than one.
struct group {
  group *merged_into;
  vertex *results, *last; // it runs where the last of its results stands in the graph
  const vertex *deadline; // and must stay before this
  int device, result_count;
  bool is_closed; // it takes no other results, and no reductions
  bool is_serial; // it scatters

  // A kernel's points. The space has the shape of `model`, with axes split where a real reshape needs that.
  const vertex *model;
  const node *reduction;
  shape space;
  uint32_t row_axes;
  bool is_reshaped;

  int ops, leaves, reductions;
  struct seams *seams; // where its space must be cut, if it reads a concatenation
  vertex *waiting;     // the planner's: views that can have no place until the group has run
};

typedef struct {
  vertex *vertices; // arguments before their users, and otherwise in the order the nodes were made
  int count;
} graph;

// Everything is allocated in `memory`. The nodes must be pure, and stay alive while the graph is in use.
bool graph_collect(graph *g, arena *memory, int count, node *const *roots);
// NULL if the node is not in the graph. Good only until another graph is collected.
vertex *graph_find(const graph *g, const node *n);
// Fills in the facts.
void graph_note_facts(graph *g);
// Given the results, marked as needs_place, decides which vertices are stored, and so what the kernels are.
bool graph_fuse(graph *g, arena *memory);
static inline bool vertex_is_live(const vertex *v) { return v->needs_place || v->readings; }

static inline group *group_root(group *g) {
  while (g && g->merged_into) g = g->merged_into;
  return g;
}
static inline group *vertex_group(const vertex *v) { return group_root(v->group); }

// Whether a GATHER's or UPDATE's offsets are one number that the host can add to an address before the launch.
bool offsets_known_to_host(const node *n);
// Whether a GATHER or UPDATE touches evenly spaced elements, rather than each at an offset of its own.
static inline bool window_is_strided(const node *n) { return !node_offsets(n) || offsets_known_to_host(n); }
// Whether its value is large enough to repay a few more kernels, for boxes or borders. Those cost less in a loop on the
// CPU, which is compiled whole.
bool is_worth_cutting(const node *n);
// Views that keep the elements in order, and each the same size.
bool view_keeps_order(const node *n);
// Whether the node might write to this argument's buffer, were nothing else holding it.
bool may_overwrite(const node *n, int argument);

// A value is computed again for each further way in which it is read, as long as that adds no more than this cost.
enum { MOST_REPEATED_COST = 24 };
