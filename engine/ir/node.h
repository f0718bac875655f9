// Nodes: every tensor, deferred expression, traced value and Ref is one.
//
// A node is either free-standing or owned by the program that was being traced when it was made. A free-standing one
// that is not a constant is deferred work, and turns into a constant, in place, once it is computed.
//
// Functions that return a node return a borrowed one, alive until the enclosing scope ends, or NULL with the error
// set. They accept NULL and pass it on, so that calls nest like a formula and only the last result needs a test.
#pragma once
#include "base/binding_types.h"
#include "base/buffer.h"
#include "ir/op.h"

// X(enum suffix, printed name, how it fuses)
#define PRIMITIVES(X)                                                                                                  \
  X(CONST, const, LEAF)             /* data */                                                                         \
  X(INPUT, input, LEAF)             /* a program's argument */                                                         \
  X(EMPTY, empty, ALONE)            /* memory that updates are about to fill */                                        \
  X(IOTA, iota, POINTWISE)          /* each element's address under `window` */                                        \
  X(APPLY, apply, POINTWISE)        /* (a, b, c) of one shape: an op of the table */                                   \
  X(CAST, cast, POINTWISE)          /* (x); to its own dtype, it is a row-major copy */                                \
  X(COMPLEX, complex, POINTWISE)    /* (real, imaginary) of one shape; it is always stored */                          \
  X(CHECK, check, POINTWISE)        /* (x) */                                                                          \
  X(GATHER, gather, POINTWISE)      /* (x, offsets?): see `window` */                                                  \
  X(REDUCE, reduce, REDUCTION)      /* (x), keeping the reduced `axes` at size 1 */                                    \
  X(RESHAPE, reshape, VIEW)         /* (x) */                                                                          \
  X(PERMUTE, permute, VIEW)         /* (x): axis d of the result is axis order[d] of x */                              \
  X(BROADCAST, broadcast, VIEW)     /* (x) of the same rank */                                                         \
  X(SLICE, slice, VIEW)             /* (x) of the same rank */                                                         \
  X(BITCAST, bitcast, VIEW)         /* (x): the same bytes, in row-major order */                                      \
  X(PART, part, VIEW)               /* (z): its real or imaginary part, by `op` */                                     \
  X(MOVE, move, VIEW)               /* (x): the same value on another device */                                        \
  X(STOP, stop_gradient, VIEW)      /* (x): the same value, with no derivative */                                      \
  X(LIMIT, limit, VIEW)             /* (x, length) along `axis`: see ir/extent.h */                                    \
  X(UPDATE, update, ALONE)          /* (x, values, offsets?): x, with `values` combined into `window` */               \
  X(CUMULATE, cumulate, ALONE)      /* (x) along `axis` */                                                             \
  X(MATMUL, matmul, ALONE)          /* (a, b) with equal leading axes */                                               \
  X(ROUTINE, routine, ALONE)        /* (operands...): see ir/routine.h */                                              \
  X(COND, cond, ALONE)              /* (branch, captures...): see ir/control.h */                                      \
  X(LOOP, loop, ALONE)              /* (count, carries..., captures...) */                                             \
  X(CUSTOM, custom, ALONE)          /* (arguments..., captures...) */                                                  \
  X(PULLBACK, pullback, ALONE)      /* (residuals..., captures..., tangents...) */                                     \
  X(RESULT, result, ALONE)          /* (a node with bodies): its output number `position` */                           \
  X(PRINT, print, ALONE)            /* (values...) */                                                                  \
  X(MAP, map, ALONE)                /* (arguments...): see ir/map.h */                                                 \
  X(LANE, lane, ALONE)              /* the int32 number, from 0, of the lane under vmap; 0 outside it */               \
  X(CELL, cell, STATEFUL)           /* a Ref outside any trace: data that changes */                                   \
  X(REF_VIEW, view, STATEFUL)       /* (ref, offsets?): a handle on `window`, never part of a program */               \
  X(NEW, new, STATEFUL)             /* (x): a Ref */                                                                   \
  X(GET, get, STATEFUL)             /* (ref, offsets?) */                                                              \
  X(SET, set, STATEFUL)             /* (ref, values, offsets?) */                                                      \
  X(SWAP, swap, STATEFUL)           /* (ref, values, offsets?) */                                                      \
  X(ADDUPDATE, addupdate, STATEFUL) /* (ref, values, offsets?) */                                                      \
  X(FREEZE, freeze, STATEFUL)       /* (ref) */

typedef enum {
#define X(id, name, family) PRIM_##id,
  PRIMITIVES(X)
#undef X
      PRIM_COUNT
} primitive;

typedef enum { FAMILY_LEAF, FAMILY_POINTWISE, FAMILY_REDUCTION, FAMILY_VIEW, FAMILY_ALONE, FAMILY_STATEFUL } family;

typedef struct {
  const char *name;
  family family;
} primitive_info;
extern const primitive_info primitives[PRIM_COUNT];

// A weak value is a Lua number: a 0-d float64 on the CPU that gives way to the dtype of a tensor beside it.
typedef enum { STRONG, WEAK_WHOLE, WEAK_REAL } weakness;

typedef struct {
  dtype dtype;
  uint8_t weak, is_ref;
  int16_t device;
  shape shape;
} value_type;

typedef struct node node;
typedef vg_program program;
typedef struct routine routine;
typedef struct extents extents;

enum { ROUTINE_SETTINGS = 24 };
typedef struct {
  const routine *routine;
  int64_t settings[ROUTINE_SETTINGS];
  const char *op, *line; // for messages, where it was traced: see ir/lines.h. Either may be NULL
} routine_call;

struct node {
  int references;
  uint8_t prim;
  uint8_t op;      // an op_code for APPLY; a reducer for REDUCE, CUMULATE and UPDATE
  bool formula;    // free-standing, and a pointwise function of positions and single numbers: cheap to make again
  bool consumed;   // deferred, and already computed once inside something else; or traced, and used by the host
  bool literal;    // a complex number from the host, which gives way to the precision of a tensor beside it
  bool frozen;     // a Ref that may no longer be used
  uint8_t effects; // what a closed program does to this Ref: a set of vg_effect bits
  int index;       // its place in the owner's list
  int count;
  int line; // of the user's code, or 0: see ir/lines.h
  node **args;
  node *few_args[3];
  program *owner;
  extents *extents; // NULL unless an axis has a run-time length: see ir/extent.h
  uint64_t serial;  // later nodes have higher ones
  union {           // scratch, for whoever is walking or freeing the graph
    int mark;
    node *next_dead;
  };
  value_type type;
  union {
    struct {
      buffer *buffer;
      layout layout;
      bool spoiled; // a CELL that a compiled call failed in the middle of writing
      struct {      // of a CELL: see array/stream.h
        bool is_stream;
        uint64_t entropy, forks, before_call[2];
      } random;
    } data;
    // An element's address in the row-major elements of the first argument is its address under `layout` plus its
    // offset. Offsets are int32 or int64, in bounds, and either 0-d or of the window's shape.
    // An offset of 0 is always in bounds too, so zeros can stand in for offsets that were never computed.
    struct {
      layout layout;
      bool repeats;     // whether two elements may share an address
      bool overhangs;   // whether its offsets may put elements out of bounds, which a LIMIT then says do not exist
      bool in_place;    // an UPDATE that writes to its argument's own buffer
      bool accumulated; // a SET to what the Ref held plus some additions
    } window;
    struct {
      int64_t start[MAX_DIMS], step[MAX_DIMS];
    } slice;
    struct {
      program **bodies;
      int count;
      int results;      // of a PULLBACK
      bool independent; // a LOOP whose turns may run on several threads, in any order; a copy of it is unmarked
    } control;
    bool round_trip; // a STOP on a Ref's whole value, which is seen as another dtype while a part of it is written
    int order[MAX_DIMS];
    uint32_t axes;
    int axis, position;
    int64_t tag; // names a PRINT's format for the host
    range_check check;
    routine_call call;
    struct {
      program *mapped;
      int output; // which of that program's it gives, from 1; or 0 for all of them
    };
  };
};

typedef struct {
  node **items;
  int count, capacity;
} node_list;

// A node with its attributes unset. It joins the open trace if it belongs there (see ir/program.h).
node *node_new(primitive prim, const value_type *type, int count, node *const *args);
// A node like `model`, of the same type and attributes, on other arguments.
node *node_like(const node *model, node *const *args);
node *node_retain(node *n);
void node_release(node *n);
// Gives a deferred node its value, taking over the array's reference.
void node_become_constant(node *n, const array *value);

static inline family node_family(const node *n) { return primitives[n->prim].family; }
static inline int64_t node_size(const node *n) { return shape_size(&n->type.shape); }
static inline bool node_has_bodies(const node *n) { return n->prim >= PRIM_COND && n->prim <= PRIM_PULLBACK; }
// A constant's or cell's data, borrowed.
static inline array node_array(const node *n) {
  return (array){n->data.buffer, n->type.dtype, n->type.shape, n->data.layout};
}
// UPDATE, SET, SWAP and ADDUPDATE.
static inline bool node_writes(const node *n) {
  return n->prim == PRIM_UPDATE || (n->prim >= PRIM_SET && n->prim <= PRIM_ADDUPDATE);
}
static inline bool node_overhangs(const node *n) {
  return (n->prim == PRIM_GATHER || n->prim == PRIM_GET || node_writes(n)) && n->window.overhangs;
}
// A BITCAST between complex numbers and their parts, which has a derivative as no other does.
static inline bool bitcast_keeps_numbers(const node *n) {
  return part_dtype(n->type.dtype) == part_dtype(n->args[0]->type.dtype);
}
// The optional last argument of a node that has a window.
node *node_offsets(const node *n);
// True for a constant whose elements are all one real number that the host has at hand.
bool node_is_uniform(const node *n, scalar *value);

// Lists hold references.
bool node_list_add(node_list *list, node *n);
void node_list_free(node_list *list);

// Scopes nest. Ending one drops its hold on every node made since it began.
int scope_begin(void);
void scope_end(int scope);
// Keeps a node alive until the current scope ends.
node *scope_hold(node *n);
