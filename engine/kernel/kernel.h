// A fused kernel: scalar instructions that run at every point of an N-dimensional space.
//
// The code holds no shape, stride or number: those arrive with each launch, so one compiled kernel serves them all.
// The space is rows times the elements of a row, and a kernel takes one of three forms:
//   map    no K_REDUCE. There are no row axes, and nothing is per_row.
//   fold   one K_REDUCE and no K_SPREAD. Rows have any length, and every store is per_row.
//   rows   several K_REDUCE, or a K_SPREAD (softmax, var). Rows have at most KERNEL_LONGEST_ROW elements.
// A map is `looping` if it is too long for the others, or has any of the instructions after K_STORE, which come from
// users' kernels. Its stores then fill a new buffer, its gathers have no strides and its checks no wrap.
#pragma once
#include "base/buffer.h"
#include "ir/op.h"

enum { KERNEL_MAX_LENGTH = 512, KERNEL_MAX_OPERANDS = 128, KERNEL_LONGEST_ROW = 8192, LOOPING_MAX_LENGTH = 8192 };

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

typedef enum { FORM_MAP, FORM_FOLD, FORM_ROWS } kernel_form;

typedef struct {
  const instruction *code;
  int length, operand_count;
  int check_count; // a looping kernel has an extra one, last, by which a device reports a loop that it cut short
  kernel_form form;
  bool looping;
  uint64_t hash; // of the code
} kernel;

// Fills in everything that follows from the code.
kernel kernel_describe(const instruction *code, int length);
int instruction_arity(const instruction *i);
instruction instruction_literal(dtype t, scalar value);
scalar literal_value(const instruction *i);
static inline bool instruction_has_operand(const instruction *i) { return i->code <= K_GATHER || i->code == K_STORE; }

// A store's `op`. The two parts of a complex result are stored by consecutive instructions with the same strides.
enum { STORE_ALONE, STORE_REAL, STORE_IMAGINARY };

// Each operand belongs to one instruction, though several may share a buffer. A stored buffer is loaded only at the
// very address being stored, and before the store; elements of it that are not stored keep their values.
typedef struct {
  buffer *buffer;
  layout layout;
  scalar value;
} operand;

typedef struct {
  const kernel *kernel;
  shape space; // never empty; it may have no axes
  int kept;    // axes before this one pick the row, and the rest run along it; space.ndim in a map
  operand *operands;
  const range_check *checks;
  const void *native;             // the CPU's compiled form of the kernel, if it has one
  struct schedule *kept_schedule; // room for the CPU to keep its schedule in, if the strides will not change
} launch;

// Takes a launch whose row axes are the set bits of `row_axes`, in any place, and sets `kept`. Drops axes of size 1,
// sorts each group so that memory is walked in order, and merges neighbours where every operand allows.
// Row axes keep their order under an ARG reducer, whose result counts along them.
void launch_normalise(launch *l, uint32_t row_axes);
int64_t launch_rows(const launch *l);
int64_t launch_row_length(const launch *l);
