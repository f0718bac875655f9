// What can be proved of single whole numbers in a finished program: their bounds, their form as a sum of multiples of
// loop indices and other values, and whether two windows can meet. Each question takes a bounded time.
//
// A whole number is a 0-d integer or bool, or a float64 that is known to be whole and small enough to be exact.
#pragma once
#include "ir/program.h"

// No loop lives to take this many turns: at one a nanosecond, that is thirteen days.
#define MOST_TURNS (INT64_C(1) << 50)

typedef struct {
  int64_t low, high; // both included
} interval;

typedef struct affine affine;

// Where a program stands, as a chain on the caller's stack. A NULL nest is allowed, and knows nothing of the inputs.
typedef struct nest {
  const node *control;      // the LOOP or COND that has it as a body; NULL for the outermost program
  const struct nest *outer; // where that node stands
  const affine **known;     // optional: answers so far, by node, for a caller that asks about every node in order
} nest;

typedef struct {
  const node *atom; // a loop's index, or a value that is no sum of others; never a capture, given a nest
  const nest *home; // where the atom stands
  int64_t factor;   // 0 only where may_fail
  interval range;   // of the atom
  bool is_index;    // of the loop home->control
  bool may_fail;    // computing it may raise an error, so that a rewrite must go on using it
} affine_term;

enum { AFFINE_MOST_TERMS = 6 };

// constant + the sum of factor * atom, with the terms of outer programs first.
struct affine {
  int64_t constant;
  int count;
  affine_term terms[AFFINE_MOST_TERMS];
  interval range;
  bool wraps; // the sum may overflow an int64, and equals the value only modulo 2^64
};

// False if `n` is not a whole number.
bool affine_of(affine *form, const nest *where, const node *n);
// sum += scale * more, with its range found afresh. False if the result has no room.
bool affine_add(affine *sum, const affine *more, int64_t scale);
// The whole of int64 if nothing is known.
interval interval_of(const nest *where, const node *n);
static inline bool interval_within(interval x, int64_t low, int64_t high) { return x.low >= low && x.high <= high; }
// Whether `n` is its own only atom.
static inline bool affine_is_atom(const affine *form, const node *n) {
  return form->count == 1 && form->terms[0].atom == n;
}

// An APPLY as an op on whole numbers, and its operands. That is the op itself, except that the floor of a quotient,
// which is how Lua divides whole numbers, is a floor_divide.
op_code whole_op(const node *n, node *const **operands);

// Whether each turn adds one constant to a loop's 0-d carry, numbered from 0.
bool carry_step(const node *loop, int carry, int64_t *step);

// Whether two GATHERs or UPDATEs of one program, on arrays of one shape and dtype, share no address in the same turn.
bool windows_are_disjoint(const nest *where, const node *a, const node *b);
