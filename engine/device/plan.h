// A plan: the steps that compute a pure graph, with every shape and stride settled beforehand. engine/run/ makes and
// runs plans; a back end sees them so that it can compile their kernels and loops.
//
// Values travel in numbered slots. A slot lets go of its buffer at its last use, so a step that then finds itself a
// buffer's only holder may write to it: that is how a pure program's updates happen in place.
#pragma once
#include "kernel/builder.h"

// A reference to a buffer, and the byte at which the slot's element 0 lies.
typedef struct slot {
  buffer *buffer;
  int64_t start;
} slot;

enum { NO_SLOT = -1 };

typedef enum {
  STEP_ALLOCATE, // result is a new buffer
  STEP_CLAIM,    // result is inputs[0], row-major and writable: the same buffer if nothing else holds it, or a copy
  STEP_ALIGN,    // result is inputs[0], at an address that suits result's wider dtype
  STEP_WINDOW,   // result shares the buffer of inputs[0], and starts as many elements later as inputs[1] says
  STEP_KERNEL,
  STEP_SCATTER, // into result, from offsets inputs[0] and values inputs[1]. On the CPU, a kernel does this
  STEP_CUMULATE,
  STEP_MATMUL, // of inputs[0] and inputs[1]. Any others are run-time lengths
  STEP_ROUTINE,
  STEP_COND,
  STEP_LOOP,
  STEP_PRINT,
} step_kind;

typedef struct plan plan;

typedef struct step {
  step_kind kind;
  int device;
  const place **inputs, **results;
  int input_count, result_count;
  const vertex *source; // what it was planned for
  bool allocates;       // the results get new buffers first
  int first_dying;      // the slots whose last use this is, linked through next_dying
  union {
    struct {
      fused *fused;
      int *spares; // for each result, a dying slot whose buffer could serve, or NO_SLOT. May be NULL
      bool copies; // it only copies a part of an array, which counts in bytes_copied
    } kernel;
    struct {
      reducer how;
      int axis;
    } combine;
    struct {
      plan **bodies;
      int count;
      slot *values;         // room for what is handed to a body
      double sure_turns;    // how many a LOOP is known to run, and 1 if that is not known
      bool independent;     // its turns may run on several threads
      bool has_running_sum; // which fastmath allows to be taken in any order
      double heat;
      void *prepared; // what a back end made of it
    } control;
    // For each axis of a product's result, and then for the one that it sums over: the input with its length, or 0.
    uint8_t product_lengths[MAX_DIMS + 1];
    const place *overwritten; // of a CLAIM: a window that a copy may leave out (see run/border.h), or NULL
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
  bool fastmath;
  const struct nest *where; // among the loops around it, while it is being made: see optimise/affine.h
  const vertex *planning;   // the source of the steps that are being added
};

static inline size_t place_bytes(const place *where) {
  return (size_t)shape_size(&where->shape) * (size_t)dtype_size(where->dtype);
}

// Between arrays and slots; neither touches the reference count.
static inline slot slot_of(const array *a) { return (slot){a->buffer, a->layout.offset * dtype_size(a->dtype)}; }
array array_in_slot(const place *where, slot value);

// Cuts a MATMUL step's arrays down to their run-time lengths. `numbers` has the value of each such input.
void step_limit_product(const step *s, const int64_t *numbers, array *out, array *a, array *b);

// Work is counted in cheap operations on one element, of which a core does about this many in a second.
static const double WORK_IN_A_SECOND = 1e10;
// The work of one run of a step, with each loop going round as often as it is sure to, or `unknown_turns` times.
double step_work(const step *s, double unknown_turns);
double plan_work(const plan *p, double unknown_turns);
