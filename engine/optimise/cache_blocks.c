// Blocking, the inverse of vmap: replaces each region that regions.c finds with a loop over blocks of its cut.
//
// A turn reads its block of the inputs through windows, computes the members at the size of a block, and writes its
// part of each result. Where a result is a sum over the cut, a turn runs a group of blocks one after another and adds
// them to a partial sum of its own, and the partial sums are added up at the end. A last block that is short follows
// the loop.
//
// Invariant: no turn reads or writes a place that another writes, so independent.c can mark the loop.
#include "optimise/regions.h"
#include "optimise/rewrite.h"

#include "transform/passes.h"

// Few enough terms to add one by one and be as accurate as a pairwise sum.
enum { MOST_IN_GROUP = 16, ENOUGH_GROUPS = 16 };

typedef struct {
  int64_t length, size; // of the cut and of the block, in units
  node *start;          // the block's first unit: an int64 that is older than all that is made for the block
} block;

static int64_t scaled(const block *b, int64_t count) { return count / b->length * b->size; }

static shape block_shape(const block *b, shape s, int axis) {
  s.dims[axis] = scaled(b, s.dims[axis]);
  return s;
}

static node *times(node *x, int64_t factor) {
  return !x || factor == 1 ? x : ir_binary(OP_multiply, x, ir_integer(x->type.dtype, factor));
}

// Narrows a window on a whole array to the block.
static selection block_window(const block *b, selection part, int axis, const node *source) {
  node *moved = times(b->start, part.shape.dims[axis] / b->length * part.layout.strides[axis]);
  if (part.offsets && part.offsets->type.dtype == VG_INT32) moved = ir_cast(moved, offset_dtype(node_size(source)));
  part.offsets = part.offsets && moved ? ir_binary(OP_add, ir_cast(part.offsets, moved->type.dtype), moved) : moved;
  part.shape = block_shape(b, part.shape, axis);
  return part;
}

// The same, where the array too is only a block: each run of its cut axis has shrunk.
static selection window_in_block(const block *b, const node *n, node *offsets, int array_axis) {
  selection part = selection_of(n);
  int64_t span = axis_span(&n->args[0]->type.shape, array_axis), lost = span - scaled(b, span);
  part.shape = block_shape(b, part.shape, window_axis_along(n, array_axis));
  part.layout.offset -= part.layout.offset / span * lost;
  for (int d = 0; d < part.shape.ndim; d++) {
    if (part.layout.strides[d] % span == 0) part.layout.strides[d] -= part.layout.strides[d] / span * lost;
  }
  part.offsets = offsets;
  if (!offsets || span == node_size(n->args[0])) return part;
  node *runs = ir_binary(OP_floor_divide, offsets, ir_integer(offsets->type.dtype, span));
  part.offsets = ir_binary(OP_subtract, offsets, times(runs, lost));
  return part;
}

// ---- Blocks of whole values ----

// What feeds `n`, if it is a capture of a body that is still being traced.
static node *uncaptured(node *n) {
  const program *p = n->owner;
  for (int i = 0; n->prim == PRIM_INPUT && i < p->captures.count; i++) {
    if (p->inputs.items[p->arity + i] == n) return uncaptured(p->captures.items[i]);
  }
  return n;
}

// The row-major array that x is a window on. A GATHER from before the block is not seen through: its source may have
// been updated since.
static node *locate(const block *b, node *x, selection *part) {
  x = uncaptured(x);
  if (x->prim == PRIM_RESHAPE || x->prim == PRIM_PERMUTE || x->prim == PRIM_BROADCAST || x->prim == PRIM_SLICE) {
    node *source = locate(b, x->args[0], part);
    layout beneath = part->layout;
    part->shape = x->type.shape;
    if (view_layout(x, &beneath, &part->layout)) return source;
  }
  if (x->prim == PRIM_GATHER && x->serial > b->start->serial && (x->count == 1 || x->args[1]->type.shape.ndim == 0)) {
    *part = selection_of(x);
    return x->args[0];
  }
  *part = selection_whole(&x->type.shape);
  if (x->prim != PRIM_CONST || layout_is_row_major(&x->data.layout, &x->type.shape)) return x;
  part->layout = x->data.layout;
  shape flat = {1, {(int64_t)x->data.buffer->bytes / dtype_size(x->type.dtype)}};
  return ir_constant(&(array){x->data.buffer, x->type.dtype, flat, {.strides = {1}}}, x->type.device);
}

// Of a value that is the same all along the axis.
static node *first_block(const block *b, node *x, int axis) {
  shape s = block_shape(b, x->type.shape, axis);
  int64_t start[MAX_DIMS] = {0}, step[MAX_DIMS];
  for (int d = 0; d < MAX_DIMS; d++) step[d] = 1;
  return ir_slice(x, &s, start, step);
}

static node *cut_node(const block *b, const node *n, int axis, node **args, bool source_is_cut);

// The same formula at the size of a block, or NULL if it is too long to go through, or mixes the axis.
static node *formula_block(const block *b, node *x, int axis, int *fuel) {
  int from[3];
  node *args[3] = {0};
  if (x->prim == PRIM_CONST) return first_block(b, x, axis);
  if (--*fuel < 0 || !axis_passes(NULL, x, axis, from)) return NULL;
  for (int i = 0; i < x->count; i++) {
    if (from[i] != UNCUT && x->args[i]->type.shape.dims[from[i]] % b->length) return NULL;
    if (!(args[i] = from[i] == UNCUT ? x->args[i] : formula_block(b, x->args[i], from[i], fuel))) return NULL;
  }
  return cut_node(b, x, axis, args, false);
}

static node *block_of(const block *b, node *x, int axis) {
  enum { LONGEST_FORMULA = 64 };
  if (!x || axis == UNCUT) return x;
  x = uncaptured(x);
  node *made = x->formula ? formula_block(b, x, axis, &(int){LONGEST_FORMULA}) : NULL;
  selection part;
  node *source = made || failed() ? NULL : locate(b, x, &part);
  if (!source) return made;
  if (part.layout.strides[axis] == 0) return first_block(b, x, axis);
  // Reading a broadcast once and spreading it again leaves it plain to see that its elements repeat.
  shape spread = block_shape(b, part.shape, axis);
  for (int d = 0; d < part.shape.ndim; d++) {
    if (part.layout.strides[d] == 0) part.shape.dims[d] = 1;
  }
  part = block_window(b, part, axis, source);
  if (failed()) return NULL;
  made = source->prim == PRIM_PART ? ir_part(ir_gather(source->args[0], &part), source->op) : ir_gather(source, &part);
  return ir_broadcast(made, &spread);
}

// ---- Blocks of members ----

// `args` are blocks already, but perhaps for a GATHER's source.
static node *cut_node(const block *b, const node *n, int axis, node **args, bool source_is_cut) {
  node model = *n;
  const shape *s = &model.type.shape;
  int from[3];
  model.type.shape = block_shape(b, n->type.shape, axis);
  axis_sources(n, axis, from);
  node *offsets = (n->prim == PRIM_GATHER || n->prim == PRIM_UPDATE) && node_offsets(n) ? args[n->count - 1] : NULL;
  selection part;
  switch (n->prim) {
  case PRIM_RESHAPE: return ir_reshape(args[0], s);
  case PRIM_BROADCAST: return ir_broadcast(args[0], s);
  case PRIM_PERMUTE: return ir_permute(args[0], n->order);
  case PRIM_SLICE: return ir_slice(args[0], s, n->slice.start, n->slice.step);
  case PRIM_IOTA: {
    dtype t = is_inexact(n->type.dtype) ? VG_INT64 : n->type.dtype;
    node *moved = times(b->start, n->type.shape.dims[axis] / b->length * n->window.layout.strides[axis]);
    return ir_cast(ir_binary(OP_add, ir_iota(t, s, &n->window.layout, n->type.device), ir_cast(moved, t)),
                   n->type.dtype);
  }
  case PRIM_GATHER:
    part = selection_of(n);
    part.offsets = offsets;
    part = source_is_cut ? window_in_block(b, n, offsets, from[0]) : block_window(b, part, axis, args[0]);
    return failed() ? NULL : ir_gather(args[0], &part);
  case PRIM_UPDATE:
    part = window_in_block(b, n, offsets, axis);
    return failed() ? NULL : ir_update(args[0], &part, args[1], n->op);
  default: return node_like(&model, args);
  }
}

// `axes` has the axis that each node of the program is cut along.
typedef struct {
  replay replay;
  const block *block;
  const int *axes;
  const body_cut *cut; // in a body
} cutter;

static int axis_of(const cutter *c, const node *n) {
  return n->owner && !(c->cut && stays_in_place(c->cut, n)) ? c->axes[n->index] : UNCUT;
}

static node *argument_block(const cutter *c, node *x, int axis) {
  node *value = replayed(&c->replay, x);
  return axis_of(c, x) == UNCUT ? block_of(c->block, value, axis) : value;
}

static node *member_block(const cutter *c, const node *n) {
  int axis = axis_of(c, n), from[3];
  node *args[3] = {0};
  axis_sources(n, axis, from);
  if (n->prim == PRIM_GATHER) from[0] = UNCUT;
  for (int i = 0; i < n->count; i++) args[i] = argument_block(c, n->args[i], from[i]);
  return failed() ? NULL : cut_node(c->block, n, axis, args, n->count > 0 && axis_of(c, n->args[0]) != UNCUT);
}

typedef node **body_maker(const void *context, int body, const program *p, node **inputs);

// A LOOP or COND like `n`, on arguments that may have other shapes.
static node **remake_control(const node *n, node **args, body_maker *make, const void *context) {
  if (!args || failed()) return NULL;
  if (n->prim == PRIM_COND) {
    program **bodies = scratch(program *, n->control.count);
    for (int b = 0; b < n->control.count && !failed() && trace_begin(TRACE_BODY); b++) {
      bodies[b] = trace_finish(control_results(n), make(context, b, n->control.bodies[b], args + 1));
    }
    return bodies ? all_results(ir_cond(args[0], n->control.count, bodies)) : NULL;
  }
  const program *body = n->control.bodies[0];
  node *count = args[0];
  loop_builder loop;
  if (!loop_begin(&loop)) return NULL;
  args[0] = loop.index;
  for (int i = 1; i < body->arity; i++) {
    value_type type = body->inputs.items[i]->type;
    type.shape = args[i]->type.shape;
    args[i] = loop_carry(&loop, args[i], &type);
  }
  node **outputs = failed() ? NULL : make(context, 0, body, args);
  for (int i = 0; outputs && i < body->outputs.count; i++) loop_next(&loop, outputs[i]);
  return loop_end(&loop, count);
}

typedef struct {
  const block *block;
  const body_cut *bodies;
} cut_bodies;

static node **cut_body(const void *context, int body, const program *p, node **inputs);

// `wholes` has, by result, the carries that stay in place.
static void control_block(cutter *c, const node *n, const body_cut *bodies, node *const *wholes) {
  node **args = replayed_args(&c->replay, n);
  for (int i = 0; args && n->prim == PRIM_LOOP && i < control_results(n); i++) {
    args[1 + i] = wholes && bodies->in_place[i] ? wholes[i] : argument_block(c, n->args[1 + i], bodies->result_axis[i]);
  }
  c->replay.results[n->index] = remake_control(n, args, cut_body, &(cut_bodies){c->block, bodies});
}

static node **cut_body(const void *context, int body, const program *p, node **inputs) {
  const cut_bodies *given = context;
  const body_cut *cut = &given->bodies[body];
  cutter c = {.block = given->block, .axes = cut->axis, .cut = cut};
  if (!replay_begin(&c.replay, p, inputs)) return NULL;
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    if (node_has_bodies(n)) {
      control_block(&c, n, cut->bodies[i], NULL);
    } else if (cut->axis[i] == UNCUT || n->prim == PRIM_INPUT || n->prim == PRIM_RESULT) {
      replay_unchanged(&c.replay, n);
    } else if (stays_in_place(cut, n)) {
      node *whole = replayed(&c.replay, n->args[0]), *values = argument_block(&c, n->args[1], cut->axis[i]);
      selection part = block_window(c.block, replayed_selection(&c.replay, n), cut->axis[i], n);
      c.replay.values[i] = failed() ? NULL : ir_update(whole, &part, values, n->op);
    } else {
      c.replay.values[i] = member_block(&c, n);
    }
  }
  node **outputs = replayed_outputs(&c.replay);
  for (int i = 0; outputs && i < p->outputs.count; i++) {
    outputs[i] = argument_block(&c, p->outputs.items[i], cut->result_axis[i]);
  }
  return failed() ? NULL : outputs;
}

// ---- The loop over blocks ----

typedef struct {
  cutter cutter;
  const region *region;
  const node_plan *plans;
  node **wholes; // by member, for those that are exported: the result so far, or a row for each group
  int64_t blocks, in_group;
} assembly;

static node *term_of_sum(const cutter *c, const node *n, int axis) {
  node *first = argument_block(c, n->args[0], axis);
  if (n->prim == PRIM_MATMUL) return node_like(n, (node *[]){first, argument_block(c, n->args[1], axis - 1)});
  return ir_reduce(first, n->axes, n->op);
}

static node *with_block(const block *b, node *whole, const node *n, const node_plan *plan, node *value, node *group) {
  if (!whole || plan->role == ROLE_IN_PLACE) return value;
  selection part = selection_whole(&n->type.shape);
  if (plan->role == ROLE_CUT) {
    part = block_window(b, part, plan->axis, whole);
  } else {
    part.offsets = times(group, node_size(n));
    if (value && value->type.dtype != whole->type.dtype) value = ir_cast(value, whole->type.dtype);
  }
  return failed() ? NULL : ir_update(whole, &part, value, plan->role == ROLE_SUMMED ? REDUCE_SUM : REDUCE_LAST);
}

static void run_block(assembly *a, node *start, int64_t size, node *group) {
  cutter *c = &a->cutter;
  block b = {a->region->length, size, start};
  c->block = &b;
  for (int m = 0; m < a->region->count && !failed(); m++) {
    const node *n = a->region->members[m];
    const node_plan *plan = &a->plans[n->index];
    node **value = &c->replay.values[n->index];
    if (plan->role == ROLE_CONTROL) {
      control_block(c, n, plan->cut->bodies, a->wholes + m + 1); // its results follow it
    } else if (n->prim == PRIM_RESULT) {
      replay_unchanged(&c->replay, n);
    } else {
      *value = plan->role == ROLE_SUMMED ? term_of_sum(c, n, plan->axis) : member_block(c, n);
    }
    if (plan->exported) a->wholes[m] = with_block(&b, a->wholes[m], n, plan, *value, group);
  }
  c->block = NULL;
}

// Loops over the groups if `group` is NULL, and otherwise over that group's blocks.
static void run_blocks(assembly *a, node *count, node *group) {
  loop_builder loop;
  if (!loop_begin(&loop)) return;
  loop_next(&loop, loop_carry(&loop, ir_number(VG_BOOL, true), NULL));
  for (int m = 0; m < a->region->count; m++) {
    if (a->wholes[m]) a->wholes[m] = loop_carry(&loop, a->wholes[m], NULL);
  }
  node *first = times(group ? group : loop.index, a->in_group);
  if (!group && a->in_group > 1) {
    node *most = ir_integer(VG_INT64, a->in_group),
         *left = ir_binary(OP_subtract, ir_integer(VG_INT64, a->blocks), first);
    run_blocks(a, a->blocks % a->in_group ? ir_binary(OP_minimum, most, left) : most, loop.index);
  } else {
    node *start = times(group ? ir_binary(OP_add, first, loop.index) : first, a->region->block);
    run_block(a, start, a->region->block, group ? group : loop.index);
  }
  for (int m = 0; m < a->region->count; m++) {
    if (a->wholes[m]) loop_next(&loop, a->wholes[m]);
  }
  node **results = loop_end(&loop, count);
  for (int m = 0, kept = 1; results && m < a->region->count; m++) {
    if (a->wholes[m]) a->wholes[m] = results[kept++];
  }
}

static node *first_whole(const replay *r, const node *n, role part, int64_t groups) {
  if (part == ROLE_IN_PLACE) return replayed(r, n->args[0]->args[1 + n->position]);
  value_type type = {.dtype = n->type.dtype, .shape = n->type.shape};
  if (part != ROLE_CUT) type.shape = (shape){2, {groups, node_size(n)}};
  if (part != ROLE_SUMMED) return ir_empty(&type);
  return ir_full(ir_number(type.dtype == VG_FLOAT32 ? VG_FLOAT64 : type.dtype, -0.0), &type.shape, type.device);
}

static node *finished_whole(node *whole, const node *n, role part) {
  if (part == ROLE_CUT || part == ROLE_IN_PLACE) return whole;
  selection first = selection_whole(&n->type.shape);
  whole = part == ROLE_SUMMED ? ir_reshape(ir_reduce(whole, 1, REDUCE_SUM), &first.shape) : ir_gather(whole, &first);
  return n->type.weak ? ir_weaken(whole, n->type.weak) : ir_cast(whole, n->type.dtype);
}

static void run_region(replay *r, const region *found, const node_plan *plans, int *axes) {
  assembly a = {{*r, .axes = axes}, found, plans, scratch(node *, found->count), found->length / found->block, 1};
  bool is_strided = false;
  if (!a.wholes) return;
  for (int m = 0; m < found->count; m++) {
    const node_plan *plan = &plans[found->members[m]->index];
    if (plan->role == ROLE_CUT) axes[found->members[m]->index] = plan->axis;
    is_strided |= plan->exported && (plan->role == ROLE_IN_PLACE || (plan->role == ROLE_CUT && plan->axis > 0));
    if (plan->exported && (plan->role == ROLE_SUMMED || plan->role == ROLE_SAME))
      a.in_group = (a.blocks + ENOUGH_GROUPS - 1) / ENOUGH_GROUPS;
  }
  if (a.in_group > MOST_IN_GROUP) a.in_group = MOST_IN_GROUP;
  while (is_strided && a.blocks % a.in_group) a.in_group--; // or a short last group would seem to reach the next row
  int64_t groups = (a.blocks + a.in_group - 1) / a.in_group, rest = found->length % found->block;
  for (int m = 0; m < found->count; m++) {
    const node *n = found->members[m];
    if (plans[n->index].exported) a.wholes[m] = first_whole(r, n, plans[n->index].role, groups + (rest > 0));
  }
  run_blocks(&a, ir_integer(VG_INT64, groups), NULL);
  if (rest) run_block(&a, ir_integer(VG_INT64, found->length - rest), rest, ir_integer(VG_INT64, groups));
  for (int m = 0; m < found->count && !failed(); m++) {
    const node *n = found->members[m];
    axes[n->index] = UNCUT;
    if (plans[n->index].exported) r->values[n->index] = finished_whole(a.wholes[m], n, plans[n->index].role);
    if (plans[n->index].redone) replay_unchanged(r, n);
  }
}

static node **block_body(const void *context, int body, const program *p, node **inputs) {
  const block_plan *plan = &((const block_plan *)context)[body];
  int *axes = scratch(int, p->nodes.count);
  replay r;
  if (!replay_begin(&r, p, inputs)) return NULL;
  for (int i = 0; i < p->nodes.count; i++) axes[i] = UNCUT;
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    const node_plan *own = &plan->nodes[i];
    if (own->ends) {
      run_region(&r, own->ends, plan->nodes, axes);
    } else if (own->bodies) {
      r.results[i] = remake_control(n, replayed_args(&r, n), block_body, own->bodies);
    } else if (own->role == ROLE_OUTSIDE) {
      replay_unchanged(&r, n);
    }
  }
  return replayed_outputs(&r);
}

program *block_for_cache(const program *p) {
  block_plan plan = {0};
  if (has_room_to_nest(p) && !plan_blocks(&plan, p)) return NULL;
  if (!plan.has_regions) return program_retain((program *)p);
  node **inputs = trace_like(p, TRACE_FUNCTION);
  return inputs ? program_verified(trace_finish(p->outputs.count, block_body(&plan, 0, p, inputs))) : NULL;
}
