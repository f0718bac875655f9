// MAP: a scalar program, run at every point of a space. It is how a user's kernel stays whole until it has been
// differentiated and batched.
//
// The program's inputs are 0-d values and 1-d tables, and the first is a bool: whether the point is active. It has no
// branches: both sides are computed, and `where` picks. Only an active point may fail a check or enter a loop.
// Neighbouring points go round a loop together until the last is done, so its body must keep a false first carry false,
// and must then leave alone every carry that is read afterwards, unless all that enter it take
// exactly its count of turns. A count is only ever a bound, which the first carry keeps to by itself.
//
// The node's arguments have the space's rank, with each axis of its size or 1, and a table has its own axis after
// those. A node gives one output of its program. Those that differ in nothing else are siblings: transforms see each by
// itself, and they run as one kernel. A node may instead give all the outputs, which share a dtype, along a last axis.
//
// A MAP that writes is made only after every transform (see optimise/loop_kernels.c). Its program has no outputs. Its
// first inputs are Refs to tables that all points share, and RESULT k is what table k holds at the end. The program
// only sets or adds to their elements, each of which belongs to one point, and LANE is that point's number.
#pragma once
#include "ir/build.h"
#include "ir/program.h"

enum { MAP_MOST_INPUTS = 60, MAP_MOST_OUTPUTS = 64 };

static inline bool is_table(const node *input) { return input->type.shape.ndim == 1; }
// Whether all that it does is work on single values, reads of tables and, if `loops` allows, loops.
bool program_is_scalar(const program *p, bool loops);
// Whether a free-standing node is such work, on constants that are single values.
bool is_scalar_constant(const node *n);

// Sets the shape and the device of the points.
bool map_find_space(value_type *space, const program *body, node *const *args);
// Arguments of a lower rank gain leading axes.
node *ir_map(program *body, node *const *args);
// The siblings: one for each output.
bool ir_map_each(node **outputs, program *body, node *const *args);
// A MAP like `model` on arguments of another space, whose rank they must have already.
node *map_like(const node *model, node *const *args);
// Whether two lists of arguments hold the same values.
bool same_arguments(int count, node *const *a, node *const *b);
static inline bool map_is_stacked(const node *map) { return !map->output && map->mapped->outputs.count > 1; }
// How many tables it writes; 0 for any other MAP.
int map_tables_written(const node *map);
shape map_space(const node *map);
// An argument's shape without a table's own axis.
shape map_argument_space(const node *map, int argument);
// What a scalar program's `gather` does, at every point of a space.
node *ir_read_table(const node *gather, node *table, node *offsets, const shape *space);
