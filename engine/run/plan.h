// A plan: the steps that compute a pure graph, with every shape and stride settled beforehand.
//
// Values travel in numbered slots. A slot lets go of its buffer at its last use, so a step that then finds itself a
// buffer's only holder may write to it: that is how a pure program's updates happen in place.
#pragma once
#include "ir/program.h"
#include "kernel/lower.h"

// A reference to a buffer, and the byte at which the slot's element 0 lies.
typedef struct {
  buffer *buffer;
  int64_t start;
} slot;

typedef enum {
  STEP_ALLOCATE, // result is a new buffer
  STEP_CLAIM,    // result is inputs[0], row-major and writable: the same buffer if nothing else holds it, or a copy
  STEP_ALIGN,    // result is inputs[0], at an address that suits result's wider dtype
  STEP_KERNEL,
  STEP_SCATTER, // into result, from offsets inputs[0] and values inputs[1]
  STEP_CUMULATE,
  STEP_MATMUL,
  STEP_ROUTINE,
  STEP_COND,
  STEP_LOOP,
  STEP_PRINT,
} step_kind;

typedef struct plan plan;

typedef struct {
  step_kind kind;
  int device;
  const place **inputs, **results;
  int input_count, result_count;
  bool allocates;           // results[0] gets a new buffer first
  int first_dying;          // the slots whose last use this is, linked through next_dying; -1 ends the list
  struct native_code *code; // a KERNEL or a scalar LOOP, compiled
  union {
    struct {
      fused *fused;
      int spare; // a dying slot whose buffer could serve as the result, or -1
    } kernel;
    struct {
      reducer how;
      int axis;
    } combine;
    struct {
      plan **bodies;
      int count;
      slot *values;          // room for what is handed to a body
      const program *source; // the rest is a LOOP's: its body as it was traced
      double sure_turns;     // how many it is known to run, and 1 if that is not known
      double heat;
      struct scalar_loop *scalar_loop;
    } control;
    const routine_call *call;
    int64_t tag;
  };
} step;

static inline bool step_has_bodies(const step *s) { return s->kind == STEP_COND || s->kind == STEP_LOOP; }

typedef struct {
  slot value;
  int last_use, next_dying;
  bool is_constant;
} slot_record;

struct plan {
  arena memory;
  step *steps;
  slot_record *slots; // the inputs come first
  int step_count, step_capacity, slot_count, slot_capacity;
  int input_count, output_count;
  const place **inputs, **outputs;
  slot *exchange; // a program's: room for its inputs or its outputs
};

// Computes some of the vertices of a graph that has no inputs. Takes over `memory`, which holds the graph.
plan *plan_graph(arena *memory, graph *g, int count, vertex *const *outputs);
// Plans a simplified program, which must outlive the plan, for inputs with these strides.
// Its outputs from `ordered_from` on are made row-major.
plan *plan_program(const program *source, const layout *inputs, int ordered_from);
void plan_free(plan *p);

// Takes over the inputs' references, and gives one for each output. `inputs` and `outputs` may be the same array.
// A plan serves one run at a time.
bool plan_run(plan *p, slot *inputs, slot *outputs);

// Between arrays and slots; neither touches the reference count.
static inline slot slot_of(const array *a) { return (slot){a->buffer, a->layout.offset * dtype_size(a->dtype)}; }
array array_in_slot(const place *where, slot value);
