// Takes a loop apart into the work of one point, on single values. optimise/loop_kernels.c makes a kernel of that.
//
// The loop is to run at some number of points, such as the pixels of a grid or the lanes of a vmap; a loop on a few
// numbers has one. A track names an element of a value for each point, and a term is the formula for a track. Terms are
// found on demand, backwards from the carries, by following each track through views, windows and small reductions. A
// track that reaches a carry is a variable of the point, whose own next value is then wanted too. So a point computes
// all that it depends on, and none needs another's memory. Where points mix, a track stops being evenly spaced or the
// terms grow past their limit, and the loop is declined.
//
// What no turn changes is read from a table. A carry that is only ever updated, like a scan's rows, is written to one.
#pragma once
#include "ir/map.h"
#include "ir/map_limits.h"
#include "optimise/affine.h"

// Point p's element is number first + p * step, in row-major order. A complex value counts its parts.
typedef struct {
  int64_t first, step;
} track;

typedef struct term term;
typedef struct scope scope;

// A tensor that the kernel takes. It is a carry, or else the value of `source`, which no turn changes.
typedef struct table {
  const scope *home;
  node *source;
  int carry;
  dtype dtype; // of a part
  int64_t size;
  bool on_host;  // a single value that needs no buffer
  bool is_fresh; // it starts empty, and takes the carry's last value
  bool written, live;
  int64_t step;        // of its writes
  node *value, *input; // what stands for it outside the kernel, and inside
  int position;        // among the kernel's arguments
  struct table *next;
} table;

typedef enum {
  TERM_CONSTANT,
  TERM_POINT, // its int32 number
  TERM_APPLY,
  TERM_CAST,
  TERM_BITCAST,
  TERM_CHECK,
  TERM_READ,     // (offset), or nothing from a table on the host
  TERM_SET,      // (value, offset)
  TERM_ADD,      // (value, offset)
  TERM_VARIABLE, // its value in a turn, or after its loop
} term_kind;

struct term {
  term_kind kind;
  op_code op;
  dtype dtype;
  term *args[3];
  scalar value;
  const range_check *check;
  table *table;
  int64_t first; // added to the offset
  bool live;
  node *made;
  term *next, *older; // in its own list, and among all terms
};

typedef struct {
  term *first, *last;
} term_list;

typedef struct variable {
  scope *home;
  int carry; // or -1 for the loop's own
  track at;
  term *initial, *current, *next, *final;
  struct variable *following, *pending;
} variable;

// What is known of one node of a body.
typedef struct {
  term_list terms; // each after its arguments
  struct known_track *known;
  scope *bodies;
  bool invariant;
  node *made; // its value before the loop
} node_notes;

// One body of a loop or a branch. A point does its work either way, but only an active one checks, reads or writes.
struct scope {
  nest nest;
  scope *outer;
  const program *body;
  node_notes *notes;
  term *active;
  variable *variables; // of a loop; the first is `active`
  term_list closing;   // what only the loop's own variables need
  term *end;           // of a loop's index
  variable *index;
  int64_t most_turns; // of an inner loop
};

typedef struct {
  int64_t points;
  scope loop;
  term_list before, after;
  table *tables;
  table *count;
  table **results;  // for each carry; NULL if it never changes
  int lane_flags;   // if positive, the loop goes on while any element of this carry is true
  int operands;     // that the live terms take, apart from constants
  bool must_report; // it has a check that counts even if no result is read
} split_loop;

static inline int input_position(const program *body, const node *input) {
  int position = 0;
  while (body->inputs.items[position] != input) position++;
  return position;
}

// NULL, with no error set, if the loop does not suit a kernel within the limits.
split_loop *split_into_points(const nest *where, const node *loop, const map_limits *limits);
