// Puts a kernel together, with a launch that lacks only its buffers. Both kinds of lowering write through it.
//
// An instruction goes in the outermost loop in which its arguments are known, so whatever does not change from turn to
// turn comes before the loop. Past a limit the builder sets the error, and goes on with instruction 0.
#pragma once
#include "ir/program.h"
#include "kernel/graph.h"
#include "kernel/kernel.h"

// How one of a launch's operands is completed at run time.
typedef struct {
  const place *source; // gives the buffer, or a scalar's value; NULL for K_INDEX
  const place *shift;  // if not NULL, a number to add to the offset
  const node *window;  // the strided GATHER that it reads, if it is one
  int64_t offset;
  bool is_scalar, is_gather, is_store;
} binding;

typedef struct fused {
  kernel kernel;
  launch launch;
  binding *bindings;
  const place **lengths; // what the launch's `limits` count
  int length_count;
  struct fused *next; // for the next box, when a space has been cut at its seams
} fused;

// Instructions are chained, one chain for each open loop, and are numbered only at the end.
typedef struct {
  struct {
    instruction i;
    int depth, next;
  } links[LOOPING_MAX_LENGTH];
  struct {
    int first, last;
  } chains[MAX_TRACE_DEPTH + 1];
  operand operands[KERNEL_MAX_OPERANDS];
  binding bindings[KERNEL_MAX_OPERANDS];
  range_check checks[KERNEL_MAX_LENGTH];
  int length, depth, operand_count, check_count;
} builder;

// It is too large for a host's small stack. NULL with the error set.
builder *builder_new(void);
void builder_reset(builder *b);
void builder_free(builder *b);

static inline const instruction *builder_at(const builder *b, int n) { return &b->links[n].i; }
int builder_add(builder *b, instruction i);
// Reuses an equal instruction, which is right only if it reads no variable.
int builder_add_once(builder *b, instruction i);
// For an instruction that has an operand. One with no arguments is made once.
int builder_access(builder *b, instruction i, binding bound, const layout *addresses);
// A K_LOAD, or a K_SCALAR if the host can read the one element that is wanted.
int builder_load(builder *b, binding bound, const layout *addresses, bool per_row);
int builder_check(builder *b, instruction i, const range_check *check);

// A loop's variables are made before it is opened, with the one that says whether to go on first.
int builder_variable(builder *b, int initial);
// The value `most_turns` is only a bound, which that variable keeps to by itself.
void builder_open_loop(builder *b, int count, const int *variables, int most_turns);
void builder_close_loop(builder *b, int count, const int *variables, int *next_values);

// `model` gives the launch its space, limits and options. Its row axes are the set bits of `row_axes`.
fused *builder_finish(const builder *b, arena *memory, const launch *model, uint32_t row_axes);
