// Programs, and the tracing that records them.
//
// A program is a flat list of nodes in the order they take effect. Each thread has a stack of open traces; a new node
// joins the innermost if it has an effect or a traced argument. What it uses from outside is captured: the program
// gains a trailing input, and remembers the outer node that feeds it.
#pragma once
#include "ir/node.h"

enum { MAX_TRACE_DEPTH = 100 };

typedef enum {
  // Constants stay in the program as they are, and work on them alone is done outside it, once.
  TRACE_FUNCTION,
  // A branch or a loop's body, which may never run. All work goes inside it, and constants are captured.
  TRACE_BODY,
} trace_kind;

struct vg_program {
  int references;
  trace_kind kind;
  node_list nodes, inputs, outputs;
  int arity;          // how many of the inputs are not captures
  node_list captures; // what feeds the rest; a node that takes the program as a body takes these as arguments
  struct {            // finds a capture's position, while the trace is open
    int *slots;
    int size;
  } capture_table;
  bool open, conditional;       // conditional: it is a body, or was traced inside one
  bool strong_zeros;            // derivatives taken inside it count a zero tangent times an infinite slope as zero
  bool for_transposing;         // it is a jvp that reverse mode is taking
  bool fastmath;                // its compiled code may change the last bits of results
  bool must_run, stateful;      // set when it is closed: whether it prints or must check something, and touches Refs
  bool limited, limits_complex; // likewise: whether it has run-time lengths, and complex values that have them
  int depth, levels;            // how many traces were open with it; how deep its own bodies nest
  int line, lines_noted;        // see ir/lines.h
  program *parent;
  struct { // the last that were taken of a MAP's program, so that its nodes share them: see transform/map_tangent.c
    program *program;
    bool *by;
  } partials;
  void *compiled; // what the run layer made of it
  void (*free_compiled)(void *compiled);
};

// The innermost open trace, or NULL.
program *trace_current(void);
program *trace_begin(trace_kind kind);
// Inputs can be added at any time, and come before the captures.
node *program_declare_input(program *open, const value_type *type);
static inline node *trace_input(const value_type *type) { return program_declare_input(trace_current(), type); }
// Closes the innermost trace and returns its program, which the caller owns. NULL, with the trace closed all the
// same, if an output is NULL or an error is already set.
program *trace_end(int count, node *const *outputs);
void trace_abandon(void);

// Where a new node belongs: a trace, or NULL for none.
program *trace_home(primitive prim, bool formula, int count, node *const *args);
// The node that stands for `n` inside an open program.
node *program_import(program *p, node *n);
// Makes the innermost trace, if it is a body, capture a formula, which it would otherwise compute on every run.
node *trace_hoist(node *n);
// Makes a node that would stand free belong to the innermost trace, so that it is never computed by itself.
node *trace_keep(node *n);
// Makes another open trace the one that new nodes join, and returns the one to switch back to.
program *trace_switch(program *open);
// What an open trace's capture stands for, outside all the traces that captured it. Any other node is itself.
node *node_captured_from(const node *n);
bool program_adopt(program *p, node *n);

program *program_retain(program *p);
void program_release(program *p);
// A traced value is of use only while its trace is open.
static inline bool node_is_stale(const node *n) { return n->owner && !n->owner->open; }
