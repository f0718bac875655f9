// Cuts a launch's space into tiles: boxes small enough that the interpreter's values stay in the nearest cache.
//
// A band is the tiles that cover the same rows. Along a row, a tile covers consecutive positions, and whole segments of
// one chunk (see cpu/order.h); in the rows form it covers them all.
#pragma once
#include "cpu/box.h"
#include "cpu/order.h"

typedef struct {
  int64_t extents[MAX_DIMS]; // of a whole tile
  bool across; // in a register, the rows' values at one position are adjacent, instead of one row's values
  int widest;  // the size of the kernel's largest dtype
} tiling;

typedef struct {
  int64_t origin[MAX_DIMS];
  box points, rows; // they leave out the axes whose extent is 1
} tile;

void tiling_choose(tiling *t, const launch *l, const reduction_order *order);
// Whether the kernel only copies runs of adjacent elements, which need not pass through a register.
bool copies_runs(const launch *l);

// Tiles walk the box of the space from `from` up to `to`, which cuts none of them but at the space's own end.
void tile_start(tile *at, const tiling *t, const launch *l, const int64_t *from, const int64_t *to);
// Moves on along the axes from `first` up to `end`. After their last tile it goes back to their first, and is false.
bool tile_advance(tile *at, const tiling *t, int first, int end, const int64_t *from, const int64_t *to);
// The row-major position of a point, counted over the axes from `first` up to `end`.
int64_t point_position(const int64_t *point, const shape *space, int first, int end);
