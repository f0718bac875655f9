// Compute programs: found in memory, loaded from the disk cache, or compiled. Every call here needs the GPU's lock.
#pragma once
#include "base/text.h"
#include "gl/gpu.h"

// How a kernel's invocations share its points. shaders/kernel.glsl has a section for each way.
typedef enum {
  WALK_QUADS,
  WALK_PATCHES,  // one quad each, in a patch that is turned in shared memory (gl/transposing.h)
  WALK_POINTS,   // one point each, for a kernel with loops
  WALK_RESUMING, // the same, and a point can pause in a loop (gl/loops.h)
} kernel_walk;

// What a fused kernel's shader assumes of a launch. None of it is a size.
typedef struct {
  // Operands that lie in the order of the space, from a multiple of 4, and tables that all points share.
  uint64_t flat[KERNEL_MAX_OPERANDS / 64];
  int32_t kept_rank, row_rank; // how many axes there is room for
  kernel_walk walk;
  uint64_t turned[KERNEL_MAX_OPERANDS / 64]; // the operands that WALK_PATCHES turns
  int32_t held_quads;                        // if not 0, an invocation has no more of a row, and holds their values
} variant;

static inline bool walks_points(const variant *v) { return v->walk == WALK_POINTS || v->walk == WALK_RESUMING; }
static inline bool slots_have(const uint64_t *slots, int slot) { return slots[slot / 64] >> slot % 64 & 1; }
static inline void slots_add(uint64_t *slots, int slot) { slots[slot / 64] |= (uint64_t)1 << slot % 64; }
static inline bool variant_is_flat(const variant *v, int slot) { return slots_have(v->flat, slot); }

// `write`, the bytes of `subject` and `variant` decide a shader's text.
typedef struct recipe {
  const char *title; // for messages
  // False if the device cannot express it.
  bool (*write)(text *out, const abilities *can, const struct recipe *r);
  const void *subject;
  size_t subject_bytes;
  variant variant;
  bool make_do; // a loaded variant that assumes less is better than compiling this one
} recipe;

typedef struct program {
  struct program *next;
  unsigned name; // 0 if it could not be built, which is remembered too
  atomic_bool dispatched;
  recipe recipe;
  _Alignas(8) char subject[];
} program;

// The locations that shaders/common.glsl gives its uniforms.
enum { FIRST_GROUP_LOCATION, WORDS_LOCATION };

// NULL if it cannot be had; an error is set only when the host is out of memory.
program *program_get(gpu *g, const recipe *r);
// No unsent command may be using them.
void programs_forget(gpu *g);
