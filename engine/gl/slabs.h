// Cuts a routine's data into slabs that fit a storage block. The operand and the result are row-major
// {outer, items, inner}, and each *line*, which runs along the items, is worked on by itself.
#pragma once
#include "gl/batch.h"

typedef struct {
  const array *array;
  int64_t items;
  int width; // numbers in an item: 2 if it is complex
} slab_side;

enum { SLAB_IN, SLAB_OUT };

typedef struct {
  slab_side sides[2];
  int64_t outer, inner;
  int64_t most_lines; // in a slab: see slab_room
} slab_plan;

// A slab is row-major {outer, items, inner} too, from `starts` numbers into its windows.
typedef struct {
  int64_t first, outer, inner; // `first` is its place on the whole's outer axis
  window windows[2];
  int32_t starts[2];
} slab;

// How many things of that many numbers fit a block, so that a shader can number their words.
int64_t slab_room(const batch *b, dtype t, int64_t numbers);
// The window on `count` numbers of an array from `first`, and where in it they start.
window slab_window(const batch *b, const array *a, int64_t first, int64_t count, int32_t *start);
// How many of a group's invocations may have that much work each, for the group to stay within its budget.
int32_t lanes_in_budget(batch *b, dtype t, int64_t work);
// Has `record` plan the work of each slab.
bool slabs_record(batch *b, const slab_plan *plan, bool (*record)(const slab *s, void *job), void *job);
