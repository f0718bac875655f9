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
} place;

typedef struct vertex vertex;
struct vertex {
  node *node;
  vertex **args;
  vertex *base; // itself, or the first thing under a chain of views

  bool needs_place;      // something wants it in memory
  bool stored;           // it has a step of its own; the rest are views, or computed inside the kernels that use them
  bool reached;          // scratch for whoever chooses the results
  bool spreads;          // a broadcast of a per-row value along the row, inside a kernel
  const node *reduction; // for a kernel's root: a REDUCE that gives the kernel its rows, if any

  const place *place;    // for whatever is stored, and for views of that
  const place *in_order; // a row-major place, if one was needed
  const place **results; // of a COND or LOOP

  // The fuser's notes.
  struct {
    vertex *kernel; // the root of the kernel that uses it, if there is only one
    vertex *frame;  // the last view on the way from there; NULL when its elements line up with the root's
    vertex *latest; // the last root that uses it
    bool scattered; // it is used in more than one kernel or frame
    bool foreign;   // it is used on another device
    int device;
  } uses;
  vertex *overwritten_at;      // the last UPDATE, LOOP or COND that may write to its buffer: no earlier one can
  const node *reduction_below; // a REDUCE that it is a pointwise function of
  int ops, leaves;             // the size of the kernel rooted here

  struct { // the lowering's memory of its instruction
    const void *kernel;
    int instruction;
  } lowered;
};

typedef struct {
  vertex *vertices; // arguments before their users, and otherwise in the order the nodes were made
  int count;
} graph;

// Everything is allocated in `memory`. The nodes must be pure, and stay alive while the graph is in use.
bool graph_collect(graph *g, arena *memory, int count, node *const *roots);
// NULL if the node is not in the graph. Good only until another graph is collected.
vertex *graph_find(const graph *g, const node *n);
// Given the results, marked as needs_place, decides which vertices are stored, and so what the kernels are.
void graph_fuse(graph *g);
static inline bool vertex_is_live(const vertex *v) { return v->needs_place || v->uses.latest; }

// Whether a GATHER's or UPDATE's offsets are one number that the host can add to an address before the launch.
bool offsets_known_to_host(const node *n);
// Whether a kernel does the UPDATE's writing, rather than a scatter.
static inline bool update_is_strided(const node *n) { return !node_offsets(n) || offsets_known_to_host(n); }
