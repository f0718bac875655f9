// Reverse mode for a table that is read in loops of any length, which cannot be recorded. Each point numbers its reads
// as it makes them. A loop outside then takes one number at a time, and finds by forward mode what that read is worth.
// So the time goes with the square of a point's reads, and neither it nor the memory depends on the table's size.
#include "transform/map.h"

#include "transform/passes.h"
#include "transform/replay.h"

typedef struct {
  node *wanted, *nudge; // the read with this number gets this added to it
  node *count, *offset; // of the reads so far, and of the wanted one
} numbering;

static node **number_reads(const program *p, node *const *inputs, const bool *flagged, node *active, numbering *reads);

static node **number_in_loop(const node *n, node **args, const bool *flagged, numbering *reads) {
  const program *body = n->control.bodies[0];
  int carries = body->outputs.count;
  node *count = args[0];
  loop_builder loop;
  if (!loop_begin(&loop)) return NULL;
  args[0] = loop.index;
  for (int k = 1; k <= carries; k++) args[k] = loop_carry(&loop, args[k], NULL);
  reads->count = loop_carry(&loop, reads->count, NULL);
  reads->offset = loop_carry(&loop, reads->offset, NULL);
  node **outputs = number_reads(body, args, flagged, args[1], reads);
  for (int k = 0; outputs && k < carries; k++) loop_next(&loop, outputs[k]);
  loop_next(&loop, reads->count);
  loop_next(&loop, reads->offset);
  node **results = loop_end(&loop, count);
  reads->count = results ? results[carries] : NULL;
  reads->offset = results ? results[carries + 1] : NULL;
  return results;
}

static node *numbered(node *value, node *offset, node *active, numbering *reads) {
  node *is_wanted = ir_binary(OP_logical_and, active, ir_binary(OP_equal, reads->count, reads->wanted));
  reads->count = ir_binary(OP_add, reads->count, ir_cast(active, VG_INT32));
  reads->offset = ir_apply(OP_where, is_wanted, offset, reads->offset);
  return ir_apply(OP_where, is_wanted, ir_binary(OP_add, value, reads->nudge), value);
}

static node **number_reads(const program *p, node *const *inputs, const bool *flagged, node *active, numbering *reads) {
  bool *is_it = scratch(bool, p->nodes.count);
  replay r;
  if (!replay_begin(&r, p, inputs)) return NULL;
  for (int i = 0; i < p->inputs.count; i++) is_it[p->inputs.items[i]->index] = flagged[i];
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    bool *takes = scratch(bool, n->count), takes_it = false;
    for (int k = 0; takes && k < n->count; k++) takes_it |= takes[k] = n->args[k]->owner && is_it[n->args[k]->index];
    if (takes_it && n->prim == PRIM_LOOP) {
      node **args = replayed_args(&r, n);
      r.results[i] = args ? number_in_loop(n, args, takes, reads) : NULL;
      continue;
    }
    replay_unchanged(&r, n);
    if (takes_it) r.values[i] = numbered(r.values[i], replayed(&r, n->args[1]), active, reads);
  }
  return replayed_outputs(&r);
}

// (inputs..., wanted, nudge) -> (the output, how many reads there are, the wanted one's offset)
static program *with_numbered_reads(const node *map, int argument) {
  const program *body = map->mapped;
  bool *flagged = scratch(bool, map->count);
  node **inputs = flagged ? trace_like(body, TRACE_FUNCTION) : NULL;
  if (!inputs) return NULL;
  flagged[argument] = true;
  numbering reads = {trace_input(&(value_type){.dtype = VG_INT32}), .count = ir_integer(VG_INT32, 0)};
  reads.nudge = trace_input(&(value_type){.dtype = body->inputs.items[argument]->type.dtype});
  reads.offset = reads.count;
  node **outputs = number_reads(body, inputs, flagged, inputs[0], &reads);
  return trace_end(3, (node *[]){outputs ? outputs[map->output - 1] : NULL, reads.count, reads.offset});
}

// `args` has room for the two more that the programs take.
static node *trace_cotangent(const node *map, int argument, node **args, node *ct, program *reads, program *slope) {
  const value_type *table = &args[argument]->type;
  node *found[3] = {0}, *slopes[3] = {0}, *zeros = ir_zeros(table);
  args[map->count] = ir_integer(VG_INT32, 0);
  args[map->count + 1] = ir_number(table->dtype, -0.0);
  if (!ir_map_each(found, reads, args)) return NULL;
  node *most = ir_reshape(ir_reduce(found[1], ~0U, REDUCE_MAX), &(shape){0});
  loop_builder loop;
  if (!loop_begin(&loop)) return NULL;
  loop_carry(&loop, ir_move(ir_number(VG_BOOL, true), map->type.device), NULL);
  node *total = loop_carry(&loop, zeros, NULL);
  args[map->count] = ir_cast(loop.index, VG_INT32);
  if (!failed() && ir_map_each(found, reads, args) && ir_map_each(slopes, slope, args)) {
    selection part = map_table_part(table, found[2], &map->type.shape);
    loop_next(&loop, ir_binary(OP_less, ir_with_number(OP_add, args[map->count], 1), most));
    loop_next(&loop, ir_update(total, &part, ir_cast(ir_binary(OP_multiply, slopes[0], ct), table->dtype), REDUCE_SUM));
  }
  node **results = loop_end(&loop, ir_integer(VG_INT64, ENDLESS));
  return results ? results[1] : NULL;
}

node *map_pullback(const node *map, int argument, node *const *args, node *tangent) {
  node **inputs = scratch(node *, map->count + 2);
  program *reads = inputs ? with_numbered_reads(map, argument) : NULL, *backward = NULL;
  program *slope = reads ? scalar_partial(reads, map->count + 1) : NULL;
  if (slope && trace_begin(TRACE_FUNCTION)) {
    for (int i = 0; i < map->count; i++) inputs[i] = trace_input(&args[i]->type);
    node *ct = trace_input(&map->type);
    backward = trace_end(1, (node *[]){failed() ? NULL : trace_cotangent(map, argument, inputs, ct, reads, slope)});
  }
  for (int i = 0; backward && i <= map->count; i++) inputs[i] = i < map->count ? args[i] : tangent;
  node model = {.prim = PRIM_PULLBACK, .count = map->count + 1, .control = {&backward, 1, 1}};
  node **results = backward ? all_results(node_like(&model, inputs)) : NULL;
  program_release(reads);
  program_release(slope);
  program_release(backward);
  return results ? results[0] : NULL;
}
