// A fused kernel: scalar instructions that run at every point of an N-dimensional space.
//
// The code holds no shape or stride: those arrive with each launch. The space is rows times the elements of a row, and
// a kernel takes one of three forms. Each may store any number of results.
//   map    no K_REDUCE. There are no row axes, and nothing is per_row.
//   fold   one or more K_REDUCE, and no K_SPREAD (a sum; three sums of one pass). Rows have any length.
//   rows   a K_SPREAD (softmax, var). Rows have at most KERNEL_LONGEST_ROW elements.
// A map is `looping` if it is too long for the others, or has any of the instructions after K_SCATTER, which come from
// a MAP. On a GPU its stores then fill a new buffer, its gathers have no strides and its checks no wrap.
// A kernel that both loops and scatters is a MAP that writes (ir/map.h). It alone scatters on a GPU, and it must
// never be started twice.
#pragma once
#include "base/buffer.h"
#include "ir/op.h"

enum { KERNEL_MAX_LENGTH = 512, KERNEL_MAX_OPERANDS = 128, KERNEL_LONGEST_ROW = 8192, LOOPING_MAX_LENGTH = 32768 };
enum { KERNEL_MOST_REDUCTIONS = 16 };

// No value is complex, and halves are only moved, bitcast, and cast to and from float32.
// "The address" is that of the current point under the layout of operands[slot]. a, b and c are the values of args.
typedef enum {
  K_LOAD,     // the element at the address
  K_SCALAR,   // operands[slot].value; it serves both per-row and per-element instructions
  K_INDEX,    // the address itself, as int32 or int64; the operand has no buffer
  K_GATHER,   // the element at the address plus a, which is int32 or int64 and keeps it inside the buffer
  K_APPLY,    // `op` of a, b and c. They share a dtype, except for the bool condition of `where`
  K_CAST,     // a, converted. Floats truncate, and wrap like integers; NaN and those beyond 64 bits give 0
  K_BITCAST,  // the bits of a, as another dtype of the same size; never to bool
  K_CHECK,    // checks[slot] applied to a, as int32 or int64
  K_REDUCE,   // the reducer `op` over a along the row. It is per_row and a is not
  K_SPREAD,   // the per_row value a, at every element of its row
  K_STORE,    // writes a at the address. No two points share one
  K_SCATTER,  // combines b into the element at the address plus a, by the reducer `op`, in row-major order
  K_LITERAL,  // a number that is part of the code
  K_VARIABLE, // starts as a
  K_ASSIGN, // gives the variable b the value a. These come last in a loop, and a is never one of that loop's variables
  K_LOOP,   // runs what follows, up to its K_REPEAT, while the variable a is true here or at a neighbouring point
  K_REPEAT,
} instruction_code;

// Arguments name earlier instructions. Unused fields are 0, and there is no padding, so code can be compared as bytes.
typedef struct {
  uint8_t code, op, dtype; // dtype is the result's, or what is stored
  uint8_t per_row;         // computed once for each row, from per_row values and scalars
  uint16_t slot;
  uint16_t args[3];
} instruction;

// In a MAP's gathers and scatters, this spare argument numbers the table from 1. Equal numbers mean one buffer.
enum { TABLE_NUMBER = 2 };
// A MAP's gather reads this spare argument's number of elements further on. Those of one table share an operand, and
// all but the first have this `op`.
enum { GATHER_SHIFT = 1, GATHER_AGAIN = 1 };

// A K_LOOP's `op` says what bounds its turns: nothing that is known, its `slot`, or the int64 K_SCALAR of that slot.
enum { LOOP_UNBOUNDED, LOOP_BOUND_IS_SLOT, LOOP_BOUND_IS_SCALAR };

typedef enum { FORM_MAP, FORM_FOLD, FORM_ROWS } kernel_form;

typedef struct {
  const instruction *code;
  int length, operand_count;
  int check_count, reduction_count;
  int cost; // of a point, in cheap operations
  kernel_form form;
  bool looping;
  bool loops, scatters; // whether it has a K_LOOP, and a K_SCATTER
  uint64_t hash;        // of the code
} kernel;

// Fills in everything that follows from the code.
kernel kernel_describe(const instruction *code, int length);
int instruction_arity(const instruction *i);
instruction instruction_literal(dtype t, scalar value);
scalar literal_value(const instruction *i);
static inline bool instruction_writes(const instruction *i) { return i->code == K_STORE || i->code == K_SCATTER; }
static inline bool instruction_has_operand(const instruction *i) {
  return i->code <= K_GATHER || instruction_writes(i);
}
// It is true of one instruction for each operand.
static inline bool instruction_owns_operand(const instruction *i) {
  return instruction_has_operand(i) && !(i->code == K_GATHER && i->op == GATHER_AGAIN);
}
// The dtype that an instruction with arguments computes in.
static inline dtype operand_dtype(const kernel *k, const instruction *i) {
  return k->code[i->args[i->code == K_APPLY && ops[i->op].rule == RULE_SELECT]].dtype;
}
// Whether it takes many times as long as an addition does.
bool instruction_is_dear(const instruction *i);
// The position of the K_REPEAT that ends the K_LOOP at `n`, or the other way round.
int kernel_matching_end(const kernel *k, int n);

// A store's `op`. The two parts of a complex result are stored by consecutive instructions with the same strides.
enum { STORE_ALONE, STORE_REAL, STORE_IMAGINARY };

// Each operand belongs to one instruction (but see GATHER_AGAIN), though several may share a buffer. Stores are the
// last instructions. An element that is stored is loaded only by the point that stores it; those that are not stored
// keep their values.
typedef struct {
  buffer *buffer;
  layout layout;
  scalar value;
  // If `lag` is not 0, it is always that many elements after the operand `leader`, of the same kind and strides.
  int leader;
  int64_t lag;
} operand;

static inline operand operand_of(const array *a) { return (operand){.buffer = a->buffer, .layout = a->layout}; }

typedef struct {
  const kernel *kernel;
  shape space; // never empty; it may have no axes
  int kept;    // axes before this one pick the row, and the rest run along it; space.ndim in a map
  operand *operands;
  const range_check *checks;
  bool in_place;  // some element may be both loaded and stored, so no point may run twice
  bool fastmath;  // generated code may change the last bits
  void *prepared; // what its back end made of it beforehand, if anything
  // For the CPU only: an axis whose `limits` entry is n > 0 has `lengths[n - 1]` points, from 0 up to its size.
  uint8_t limits[MAX_DIMS];
  const int64_t *lengths;
} launch;

// Takes a launch whose row axes are the set bits of `row_axes`, in any place, and sets `kept`. Drops axes of size 1,
// sorts each group so that memory is walked in order, and merges neighbours where every operand allows.
// Axes keep their order where that shows: under a scatter, and in the rows of an ARG reducer or a float product.
void launch_normalise(launch *l, uint32_t row_axes);
// If a row's last axis is too short for vectors and the one before it is not, exchanges the two.
void launch_lengthen_runs(launch *l);
int64_t launch_rows(const launch *l);
int64_t launch_row_length(const launch *l);
