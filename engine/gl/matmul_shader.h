// The programs of shaders/matmul.glsl.
#pragma once
#include "gl/program.h"

enum { LEFT, RIGHT, OUT, SIDES };

// How much of a result is computed together, by invocations that each keep `each` by `each` totals. A tile is a work
// group's, and a block is one invocation's.
typedef struct {
  int32_t rows, columns, each;
} patch;

static inline bool patch_is_block(patch p) { return p.columns == p.each; }
// The steps of k in shared memory at once: enough for each invocation to fetch four elements of the right operand.
static inline int tile_depth(const abilities *can, patch tile) { return 4 * can->group / tile.columns; }

typedef struct {
  patch patch;
  int32_t dtypes[SIDES];
  int32_t along_k[OUT]; // for a tile: whether an operand's memory runs along k
} matmul_subject;

typedef struct {
  int32_t m, n, k, accumulate;
  int32_t offsets[SIDES], batch_rank;
  int32_t m_strides[SIDES], part_length;
  int32_t n_strides[SIDES], parts;
  int32_t k_strides[SIDES], batches;
  struct {
    int32_t strides[SIDES], size;
  } batch[MAX_DIMS];
} matmul_uniforms;

// A tile's operand is flat in the recipe's variant if it can be read as aligned vectors of four elements.
recipe matmul_recipe(const matmul_subject *what);
