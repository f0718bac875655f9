// Cuts a launch's space into tiles: boxes small enough that a kernel's values stay in the nearest cache.
// The cut depends on the kernel, shapes and strides alone, never on the threads, the instruction set or the tier.
//
// Tiles are numbered in row-major order. A band is the tiles that cover the same rows. Along a row, a tile covers
// consecutive positions; in the rows form it covers them all.
#pragma once
#include "cpu/box.h"
#include "kernel/kernel.h"

typedef struct {
  int64_t extents[MAX_DIMS], counts[MAX_DIMS]; // along each axis: the size of a whole tile, and how many there are
  int64_t bands, band_length;
  bool across; // in a register, the rows' values at one position are adjacent, instead of one row's values
  int widest;  // the size of the kernel's largest dtype
} tiling;

typedef struct {
  int64_t origin[MAX_DIMS];
  box points, rows; // they leave out the axes whose extent is 1
} tile;

void tiling_choose(tiling *t, const launch *l);
// Whether the kernel only copies runs of adjacent elements, which need not pass through a register.
bool copies_runs(const launch *l);
void tile_seek(tile *at, const tiling *t, const launch *l, int64_t number);
void tile_advance(tile *at, const tiling *t, const launch *l);
// The row-major position of a point, counted over the axes from `first_axis` on.
int64_t point_position(const int64_t *point, const shape *space, int first_axis);
