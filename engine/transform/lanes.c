// Values with a lanes' axis, and the batching rules of the primitives that have no bodies.
#include "transform/lanes.h"

#include "ir/map.h"
#include "ir/routine.h"

static bool add_lanes(shape *s, const lanes *l) {
  if (s->ndim == MAX_DIMS) return refuse("with the mapped axis a value would have more than %d dimensions", MAX_DIMS);
  for (int d = s->ndim++; d > 0; d--) s->dims[d] = s->dims[d - 1];
  s->dims[0] = l->size;
  return shape_valid(s);
}

static shape without_lanes(const node *x) {
  shape rest = {.ndim = x->type.shape.ndim - 1};
  for (int d = 0; d < rest.ndim; d++) rest.dims[d] = x->type.shape.dims[d + 1];
  return rest;
}

value_type batched_type(value_type type, const lanes *l) {
  type.weak = STRONG;
  add_lanes(&type.shape, l);
  return type;
}

node *as_batched(bundle b, int i, const lanes *l) {
  node *value = failed() ? NULL : b.values[i];
  if (!value || b.batched[i]) return value;
  shape s = value->type.shape;
  node *repeated = add_lanes(&s, l) ? ir_broadcast(value, &s) : NULL;
  return value->owner ? guard_derivative(repeated, true, l) : repeated; // before the lanes' derivatives are summed
}

// One value for each lane, shaped to broadcast against a batched value of `ndim` dimensions.
static node *lane_column(node *per_lane, int ndim) {
  shape s = {.ndim = ndim};
  for (int d = 0; per_lane && d < ndim; d++) s.dims[d] = d ? 1 : per_lane->type.shape.dims[0];
  return ir_reshape(per_lane, &s);
}

node *by_lane(node *chosen, node *yes, node *no) {
  if (!yes) return NULL;
  return ir_apply(OP_where, lane_column(ir_move(chosen, yes->type.device), yes->type.shape.ndim), yes, no);
}

node *over_lanes(node *x, reducer how) {
  if (!x) return NULL;
  shape rest = without_lanes(x);
  return ir_reshape(ir_reduce(x, 1, how), &rest);
}

// x, with `instead` in the idle lanes; for a shared x, only when all of them are.
static node *unless_idle(node *x, bool batched, node *instead, const lanes *l) {
  if (!x || !l->active) return x;
  if (batched) return by_lane(l->active, x, instead);
  return ir_apply(OP_where, ir_move(over_lanes(l->active, REDUCE_MAX), x->type.device), x, instead);
}

static bool may_have_derivative(const node *x) { return x && x->owner && !x->type.is_ref && is_inexact(x->type.dtype); }

node *guard_derivative(node *x, bool batched, const lanes *l) {
  return l->active && may_have_derivative(x) ? unless_idle(x, batched, ir_stop_gradient(x), l) : x;
}

static node *zero_if_idle(node *x, const lanes *l) {
  return x ? unless_idle(x, true, ir_number(x->type.dtype, -0.0), l) : NULL;
}

// Values enter a body unguarded, and may leave it so through views, updates and inner bodies. Work on them is guarded.
static void guard_operands(const node *n, bundle args, const lanes *l) {
  if (!l->active || node_family(n) == FAMILY_VIEW || n->prim == PRIM_GATHER || spares_idle_lanes(n)) return;
  for (int i = 0; i < n->count; i++) {
    const node *source = n->args[i];
    while (node_family(source) == FAMILY_VIEW) source = source->args[0];
    bool is_unguarded = source->prim == PRIM_INPUT || source->prim == PRIM_UPDATE || source->prim == PRIM_RESULT;
    if (args.batched[i] && is_unguarded) args.values[i] = guard_derivative(args.values[i], true, l);
  }
}

// Most primitives are the same with one more axis in front.
static node *batch_plainly(const node *n, bundle args, const lanes *l) {
  node model = *n, *batched[3];
  model.type = batched_type(n->type, l);
  for (int i = 0; i < n->count; i++) batched[i] = as_batched(args, i, l);
  if (failed()) return NULL;
  if (n->prim == PRIM_REDUCE) model.axes <<= 1;
  if (n->prim == PRIM_CUMULATE) model.axis++;
  for (int d = 0; d < model.type.shape.ndim; d++) {
    if (n->prim == PRIM_PERMUTE) model.order[d] = d ? n->order[d - 1] + 1 : 0;
    if (n->prim == PRIM_SLICE) model.slice.start[d] = d ? n->slice.start[d - 1] : 0;
    if (n->prim == PRIM_SLICE) model.slice.step[d] = d ? n->slice.step[d - 1] : 1;
  }
  return node_like(&model, batched);
}

// Against one shared matrix, the lanes are just more rows of a single product. The matrix's derivative sums over
// those rows, so idle ones must be zero on both sides.
static node *times_shared(node *matrices, node *shared, const lanes *l) {
  if (!matrices || !shared) return NULL;
  int64_t rows = matrices->type.shape.dims[1], inner = shared->type.shape.dims[0], columns = shared->type.shape.dims[1];
  if (may_have_derivative(shared)) matrices = zero_if_idle(matrices, l);
  node *product = ir_matmul(ir_reshape(matrices, &(shape){2, {l->size * rows, inner}}), shared);
  return guard_derivative(ir_reshape(product, &(shape){3, {l->size, rows, columns}}), true, l);
}

// A few rows by each lane's wide matrix. Laying those side by side would copy them all.
static bool is_better_apart(const node *a, const node *b) {
  enum { LONG_ROW = 32 };
  int64_t rows = a->type.shape.dims[0], inner = b->type.shape.dims[0], columns = b->type.shape.dims[1];
  return rows < inner && rows <= columns && columns >= LONG_ROW;
}

static node *batch_matmul(const node *n, bundle args, const lanes *l) {
  static const int transposed[] = {1, 0}, each_transposed[] = {0, 2, 1};
  node *a = args.values[0], *b = args.values[1];
  if (n->type.shape.ndim > 2 || (args.batched[1] && (args.batched[0] || is_better_apart(n->args[0], n->args[1])))) {
    a = as_batched(args, 0, l);
    return ir_matmul(a, as_batched(args, 1, l));
  }
  if (args.batched[0]) return times_shared(a, b, l);
  b = ir_permute(b, each_transposed);
  return ir_permute(times_shared(b, ir_permute(a, transposed), l), each_transposed);
}

// What the lanes share gains an axis of size 1, so that work on it alone is still done once.
static node *batch_map(const node *n, bundle args, const lanes *l) {
  for (int i = 0; i < n->count; i++) {
    shape s = n->args[i]->type.shape;
    if (args.batched[i] || !add_lanes(&s, &(lanes){.size = 1})) continue;
    bool needs_guard = l->active && may_have_derivative(args.values[i]);
    args.values[i] = needs_guard ? as_batched(args, i, l) : ir_reshape(args.values[i], &s);
  }
  if (failed()) return NULL;
  if (l->active) args.values[0] = by_lane(l->active, args.values[0], ir_number(VG_BOOL, false));
  return map_like(n, args.values);
}

static node *batch_routine(const node *n, bundle args, const lanes *l) {
  const routine *r = n->call.routine;
  node *result = r->batch_sharing && !failed() ? r->batch_sharing(n, args.values, args.batched) : NULL;
  return result ? guard_derivative(result, true, l) : batch_plainly(n, args, l);
}

// `lane_stride` is how far apart the lanes lie in the target. An idle lane's offsets may be anything, so they become 0.
static selection batch_window(const node *n, bundle args, int64_t lane_stride, const lanes *l) {
  selection part = selection_of(n);
  if (!add_lanes(&part.shape, l)) return part;
  for (int d = part.shape.ndim - 1; d > 0; d--) part.layout.strides[d] = part.layout.strides[d - 1];
  part.layout.strides[0] = lane_stride;
  part.repeats |= lane_stride == 0;
  if (!part.offsets) return part;
  bool is_single = part.offsets->type.shape.ndim == 0, batched = args.batched[n->count - 1];
  part.offsets = args.values[n->count - 1];
  if (batched) part.offsets = zero_if_idle(part.offsets, l);
  if (batched && is_single) part.offsets = lane_column(part.offsets, part.shape.ndim);
  if (batched || !is_single) part.offsets = ir_broadcast(part.offsets, &part.shape);
  return part;
}

static node *batch_read(const node *n, bundle args, const lanes *l) {
  selection part = batch_window(n, args, args.batched[0] ? node_size(n->args[0]) : 0, l);
  value_type type = batched_type(n->type, l);
  return failed() ? NULL : guard_derivative(node_with_window(n->prim, &type, args.values[0], NULL, &part), true, l);
}

static node *batch_update(const node *n, bundle args, const lanes *l) {
  selection part = batch_window(n, args, node_size(n->args[0]), l);
  node *target = as_batched(args, 0, l), *values = as_batched(args, 1, l);
  if (failed()) return NULL;
  if (l->active && n->op == REDUCE_SUM) values = zero_if_idle(values, l);
  if (l->active && n->op == REDUCE_LAST) values = by_lane(l->active, values, ir_gather(target, &part));
  return ir_update(target, &part, values, n->op);
}

// Every lane adds to the one Ref.
static node *batch_addupdate(const node *n, bundle args, const lanes *l) {
  node *values = zero_if_idle(as_batched(args, 1, l), l);
  if (node_offsets(n) && args.batched[2]) {
    selection part = batch_window(n, args, 0, l);
    return failed() ? NULL : node_with_window(n->prim, &n->type, args.values[0], values, &part);
  }
  args.values[1] = over_lanes(values, n->args[1]->type.dtype == VG_BOOL ? REDUCE_MAX : REDUCE_SUM);
  return node_like(n, args.values);
}

// Each lane has added to a copy of the Ref, and adds what that changed. An infinity or a NaN can be added as it is.
static node *batch_set(const node *n, bundle args, const lanes *l) {
  if (!n->window.accumulated) {
    return refuse("cannot set a Ref that is not batched, since every lane would write the same place: pass it to the "
                  "mapped function with an axis, or use addupdate");
  }
  node *total = as_batched(args, 1, l), model = *n;
  selection part = batch_window(n, args, 0, l);
  if (failed()) return NULL;
  value_type type = {.dtype = total->type.dtype, .device = n->args[0]->type.device, .shape = part.shape};
  node *old = node_with_window(PRIM_GET, &type, args.values[0], NULL, &part);
  node *change = type.dtype == VG_BOOL ? total : ir_binary(OP_subtract, total, old);
  args.values[1] = is_inexact(type.dtype) ? ir_apply(OP_where, ir_unary(OP_isfinite, old), change, total) : change;
  args.batched[1] = true;
  model.prim = PRIM_ADDUPDATE;
  return batch_addupdate(&model, args, l);
}

static void print_if(node *wanted, const node *n, node *const *values) {
  if (!wanted) {
    node_like(n, values);
    return;
  }
  program *bodies[2] = {0};
  for (int b = 0; b < 2 && !failed() && trace_begin(TRACE_BODY); b++) {
    if (b == 1) node_like(n, values);
    bodies[b] = trace_end(0, NULL);
  }
  ir_cond(ir_cast(wanted, VG_INT32), 2, bodies);
}

static node *one_lane(node *x, node *lane) {
  if (!x) return NULL;
  shape row = without_lanes(x);
  selection part = selection_whole(&row);
  part.offsets = ir_with_number(OP_multiply, lane, (double)shape_size(&row));
  return failed() ? NULL : ir_gather(x, &part);
}

// A line for each active lane, which is the one thing that vmap does in a loop.
static void print_each_lane(const node *n, bundle args, const lanes *l) {
  loop_builder loop;
  if (!loop_begin(&loop)) return;
  loop_next(&loop, loop_carry(&loop, ir_number(VG_BOOL, true), NULL));
  for (int i = 0; i < n->count; i++) {
    if (args.batched[i]) args.values[i] = one_lane(args.values[i], loop.index);
  }
  print_if(one_lane(l->active, loop.index), n, args.values);
  loop_end(&loop, ir_integer(VG_INT64, l->size));
}

// The lanes of the vmaps further out count in multiples of this one's size.
static node *lane_numbers(const node *n, const lanes *l) {
  node *own = ir_iota(VG_INT32, &(shape){1, {l->size}}, &(layout){.strides = {1}}, n->type.device);
  return ir_binary(OP_add, ir_with_number(OP_multiply, node_like(n, NULL), (double)l->size), own);
}

node *batch_primitive(const node *n, bundle args, const lanes *l, bool *batched) {
  *batched = n->prim == PRIM_LANE && l->numbered;
  for (int i = 0; i < n->count; i++) *batched |= args.batched[i];
  switch (n->prim) {
  case PRIM_SET:
  case PRIM_SWAP: return batch_set(n, args, l);
  case PRIM_PRINT:
    if (*batched) print_each_lane(n, args, l);
    if (!*batched) print_if(over_lanes(l->active, REDUCE_MAX), n, args.values);
    return NULL;
  case PRIM_ADDUPDATE: return batch_addupdate(n, args, l);
  case PRIM_LANE: return l->numbered ? lane_numbers(n, l) : node_like(n, NULL);
  case PRIM_GET: return *batched ? batch_read(n, args, l) : guard_derivative(node_like(n, args.values), false, l);
  case PRIM_MAP:
    if (!*batched) args.values[0] = unless_idle(args.values[0], false, ir_number(VG_BOOL, false), l);
    break;
  case PRIM_ROUTINE:
    for (int i = 0; l->active && n->call.routine->harmless && i < n->count; i++) {
      args.values[i] = unless_idle(args.values[i], args.batched[i], n->call.routine->harmless(n, i), l);
    }
    break;
  case PRIM_CHECK: args.values[0] = unless_idle(args.values[0], *batched, ir_passing_value(n), l); break;
  default: break;
  }
  if (!*batched) return node_like(n, args.values);
  guard_operands(n, args, l);
  switch (n->prim) {
  case PRIM_MATMUL: return batch_matmul(n, args, l);
  case PRIM_MAP: return batch_map(n, args, l);
  case PRIM_ROUTINE: return batch_routine(n, args, l);
  case PRIM_GATHER: return batch_read(n, args, l);
  case PRIM_UPDATE: return batch_update(n, args, l);
  default: return batch_plainly(n, args, l);
  }
}
