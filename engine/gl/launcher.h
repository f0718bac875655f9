// What the files that record a fused kernel's launch share.
#pragma once
#include "gl/launch.h"
#include "gl/loops.h"
#include "gl/schedule.h"
#include "gl/tiling.h"

enum {
  COUNT_BYTES = 128, // before the records of paused points
  MOST_WORDS = 4096,
};

typedef struct {
  batch *batch;
  const launch *launch;
  launch_style style;
  tiling tiles;
  variant wanted; // but for its ranks and flat operands
  int turned_axis;
  schedule schedule;
  loop_measure loops;
  int64_t quads_allowed, point_work;
  dtype dtype; // whose budget it spends
  const buffer *pack, *partials;
  int64_t pack_share; // bytes of the pack that each packed load or store may take

  // The current tile's.
  program *program;
  interface io;
  window windows[MOST_BINDINGS], packed[KERNEL_MAX_OPERANDS], unpacked[KERNEL_MAX_OPERANDS];
  int32_t words[MOST_WORDS];
} job;

static inline int element_size(const port *p) { return dtype_size(p->instruction->dtype); }
static inline const operand *operand_at(const job *j, const port *p) {
  return &j->launch->operands[p->instruction->slot];
}
static inline const port *ports_end(const job *j) { return j->io.ports + j->launch->kernel->operand_count; }

// The axes that an operand moves along in the shader. A per-row operand's other strides mean nothing.
static inline layout layout_at(const job *j, const port *p) {
  layout l = operand_at(j, p)->layout;
  for (int d = j->launch->kept; p->instruction->per_row && d < j->launch->space.ndim; d++) l.strides[d] = 0;
  return l;
}

static inline int row_start_axis(const job *j) {
  const launch *l = j->launch;
  return l->kernel->form != FORM_MAP ? l->kept : j->wanted.walk == WALK_PATCHES ? l->space.ndim - 1 : 0;
}

// Rows start anywhere in a quad.
static inline int64_t quads_of(int64_t rows, int64_t length) {
  return divide_up(length + (rows > 1 && length % 4 ? 3 : 0), 4);
}

// `v`, with room for that many axes.
variant variant_for(variant v, kernel_form form, int kept_axes, int row_axes);
bool launch_record_tile(job *j);
