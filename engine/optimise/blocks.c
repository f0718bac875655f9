// Dear work that depends only on the index, such as a random draw, is done for a block of turns at a time.
//
// One turn's work is a long chain of single values, while a block's is the same chain on vectors. The loop becomes a
// loop over blocks, which fills a table for each such value, around a loop over the block's turns, which reads them.
// The work has no checks, and lanes past the last turn repeat it, so computing turns that never run does no harm.
#include "optimise/rewrite.h"

#include "base/settings.h"

// Costs are in additions. A value is tabled if the longest chain that leads to it is DEAR.
enum { SLOW_OP = 16, DEAR = 16, WORTH_A_TABLE = 48, WIDEST = 16 };
// Turns to a block. What is computed past the end is wasted, so it is short where the end is not known.
enum { LONG_BLOCK = 256, SHORT_BLOCK = 32, SHORTEST_BLOCK = 8, MOST_ELEMENTS = 1024 };

typedef struct {
  bool ahead;  // it can be computed before its turn
  bool varies; // with the index
  bool inside, outside, tabled;
  int64_t chain;
} verdict;

typedef struct {
  verdict *of;    // by node
  int64_t length; // of a block
} blocking;

static bool can_batch(const node *n) {
  bool is_plain_work = n->prim != PRIM_CHECK && (node_family(n) == FAMILY_POINTWISE || node_family(n) == FAMILY_VIEW);
  bool is_assembly = n->prim == PRIM_UPDATE && !node_offsets(n);
  if (n->prim == PRIM_PART ||
      (n->prim == PRIM_BITCAST && dtype_size(n->type.dtype) != dtype_size(n->args[0]->type.dtype)))
    return false;
  return (is_plain_work || is_assembly) && n->type.device == DEVICE_CPU && is_plain(n->type.dtype) && !is_ragged(n) &&
         node_size(n) >= 1 && node_size(n) <= WIDEST && n->type.shape.ndim < MAX_DIMS - 1;
}

static int64_t cost_of(const node *n) {
  if (n->prim == PRIM_INPUT || n->prim == PRIM_RESULT || node_family(n) == FAMILY_VIEW) return 0;
  return is_slow_op(n) ? SLOW_OP : 1;
}

static void find_early_work(const program *body, verdict *all) {
  all[body->inputs.items[0]->index] = (verdict){.ahead = true, .varies = true};
  for (int i = body->arity; i < body->inputs.count; i++) all[body->inputs.items[i]->index].ahead = true;
  for (int i = 0; i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    if (!can_batch(n)) continue;
    all[i].ahead = true;
    for (int k = 0; k < n->count; k++) {
      verdict arg = n->args[k]->owner ? all[n->args[k]->index] : (verdict){.ahead = true};
      all[i].ahead &= arg.ahead;
      all[i].ahead &= !(arg.varies && k == 0 && n->prim == PRIM_GATHER && node_offsets(n));
      all[i].varies |= arg.varies;
      if (arg.varies && arg.chain > all[i].chain) all[i].chain = arg.chain;
    }
    all[i].chain += cost_of(n);
  }
}

// Roughly; an inner loop is taken to be long.
static double work_of(const node *n) {
  double work = (double)cost_of(n) * (double)node_size(n->prim == PRIM_UPDATE ? n->args[1] : n);
  if (n->prim == PRIM_REDUCE || n->prim == PRIM_MATMUL) work += (double)node_size(n->args[0]);
  for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
    const node_list *inner = &n->control.bodies[b]->nodes;
    for (int i = 0; i < inner->count; i++) work += work_of(inner->items[i]) * (n->prim == PRIM_LOOP ? SHORT_BLOCK : 1);
  }
  return work;
}

static int64_t block_length(const node *loop, int64_t widest) {
  interval count = interval_of(NULL, loop->args[0]);
  int64_t length = !loop_is_counted(loop) ? SHORTEST_BLOCK : count.low == count.high ? LONG_BLOCK : SHORT_BLOCK;
  while (length * widest > MOST_ELEMENTS) length /= 2;
  if (count.high < SHORTEST_BLOCK) return 0;
  if (count.low != count.high || count.high > MOST_TURNS) return length;
  int64_t blocks = (count.high - 1) / length + 1;
  return ((count.high - 1) / blocks / SHORTEST_BLOCK + 1) * SHORTEST_BLOCK; // so that the last is nearly full
}

static bool choose_tables(blocking *b, const node *loop) {
  const program *body = loop->control.bodies[0];
  *b = (blocking){scratch(verdict, body->nodes.count), 0};
  if (!b->of || loop->args[0]->type.device != DEVICE_CPU) return false;
  find_early_work(body, b->of);
  for (int i = 0; i < body->outputs.count; i++) {
    if (body->outputs.items[i]->owner) b->of[body->outputs.items[i]->index].inside = true;
  }
  double saved = 0, left = 0;
  int64_t widest = 1;
  bool any = false;
  for (int i = body->nodes.count - 1; i >= 0; i--) {
    const node *n = body->nodes.items[i];
    verdict *v = &b->of[i];
    if (n->type.device != DEVICE_CPU) return false;
    v->inside |= !v->ahead;
    v->tabled = v->ahead && v->varies && v->inside && v->chain >= DEAR;
    v->outside |= v->tabled;
    *(v->inside && !v->tabled ? &left : &saved) += work_of(n);
    any |= v->tabled;
    if (v->outside && v->varies && node_size(n) > widest) widest = node_size(n);
    for (int k = 0; k < n->count; k++) {
      if (!n->args[k]->owner) continue;
      b->of[n->args[k]->index].inside |= v->inside && !v->tabled;
      b->of[n->args[k]->index].outside |= v->outside;
    }
  }
  if (!any || saved < WORTH_A_TABLE || saved < left / 4) return false;
  return (b->length = block_length(loop, widest)) > 0;
}

static shape with_turns(shape s, int64_t length) {
  s.dims[s.ndim++] = length;
  return s;
}

// The same part of each turn's value, in a table.
static selection part_of_table(selection part, int64_t length) {
  part.layout.offset *= length;
  for (int d = 0; d < part.shape.ndim; d++) part.layout.strides[d] *= length;
  return part;
}

static node *for_each_turn(const blocking *b, const replay *r, node *n) {
  if (n->owner && b->of[n->index].varies) return replayed(r, n);
  shape column = with_turns(n->type.shape, 1), table = with_turns(n->type.shape, b->length);
  return ir_broadcast(ir_reshape(replayed(r, n), &column), &table);
}

static node *batch_window(const blocking *b, const replay *r, const node *n) {
  selection part = selection_of(n);
  if (!part.offsets) part = part_of_table(part, b->length);
  part.layout.strides[part.shape.ndim] = !part.offsets;
  part.shape = with_turns(part.shape, b->length);
  if (n->prim == PRIM_UPDATE) {
    node *target = for_each_turn(b, r, n->args[0]);
    return ir_update(target, &part, for_each_turn(b, r, n->args[1]), n->op);
  }
  if (part.offsets) part.offsets = ir_broadcast(replayed(r, part.offsets), &part.shape);
  return failed() ? NULL : ir_gather(replayed(r, n->args[0]), &part);
}

// Unlike vmap, this puts the new axis last: kernels vectorise along that, and a key's own axis has only two elements.
static node *batch(const blocking *b, const replay *r, const node *n) {
  if (n->prim == PRIM_GATHER || n->prim == PRIM_UPDATE) return batch_window(b, r, n);
  node model = *n, *args[3] = {0};
  int last = n->type.shape.ndim;
  model.type = (value_type){n->type.dtype, .shape = with_turns(n->type.shape, b->length)};
  if (n->prim == PRIM_PERMUTE) model.order[last] = last;
  if (n->prim == PRIM_SLICE) model.slice.start[last] = 0;
  if (n->prim == PRIM_SLICE) model.slice.step[last] = 1;
  for (int i = 0; i < n->count; i++) args[i] = for_each_turn(b, r, n->args[i]);
  bool only_weakness = n->prim == PRIM_CAST && n->args[0]->type.dtype == n->type.dtype &&
                       (n->type.weak || n->args[0]->type.weak); // a true copy would have the table stored
  return only_weakness ? args[0] : node_like(&model, args);
}

// `args` are the loop's, with the indices of a block's turns in place of its count. Returns the tables, by node.
static node **fill_tables(const blocking *b, const program *body, node *const *args) {
  replay r;
  if (!replay_begin(&r, body, args)) return NULL;
  for (int i = 0; i < body->nodes.count && !failed(); i++) {
    const node *n = body->nodes.items[i];
    if (!b->of[i].outside || n->prim == PRIM_INPUT) continue;
    if (b->of[i].varies) r.values[i] = batch(b, &r, n);
    if (!b->of[i].varies) replay_unchanged(&r, n);
  }
  return r.values;
}

static node *integer(int64_t value) { return ir_integer(VG_INT64, value); }

// Turns `args` into the inputs of a loop like `model`, but for the index.
static void carry_like(loop_builder *loop, const program *model, node **args) {
  for (int i = 1; i < model->arity; i++) args[i] = loop_carry(loop, args[i], &model->inputs.items[i]->type);
}

static node **run_block(const rewriter *r, const node *n, const blocking *b, node **args, node *start, node *count) {
  const program *body = n->control.bodies[0];
  node *turns = ir_binary(OP_minimum, ir_binary(OP_subtract, count, start), integer(b->length));
  node *lanes = ir_iota(VG_INT64, &(shape){1, {b->length}}, &(layout){.strides = {1}}, DEVICE_CPU);
  args[0] = ir_binary(OP_minimum, ir_binary(OP_add, start, lanes), ir_binary(OP_subtract, count, integer(1)));
  node **tables = fill_tables(b, body, args);
  loop_builder loop;
  if (!loop_begin(&loop)) return NULL;
  carry_like(&loop, body, args);
  args[0] = ir_binary(OP_add, start, loop.index);
  rewriter inner;
  bool entered = rewrite_enter(&inner, r, n, 0, args);
  for (int i = 0; entered && tables && i < body->nodes.count; i++) {
    if (!b->of[i].tabled) continue;
    selection own = part_of_table(selection_whole(&body->nodes.items[i]->type.shape), b->length);
    own.offsets = loop.index;
    inner.replay.values[i] = ir_gather(tables[i], &own);
  }
  node **outputs = entered ? rewrite_rest(&inner) : NULL;
  for (int i = 0; outputs && i < body->outputs.count; i++) loop_next(&loop, outputs[i]);
  return loop_end(&loop, turns);
}

static bool rewrite_blocks(rewriter *r, node *n) {
  blocking b;
  if (n->prim != PRIM_LOOP || !choose_tables(&b, n)) return false;
  node **args = replayed_args(&r->replay, n);
  if (!args) return true;
  node *count = args[0], *last = ir_binary(OP_subtract, ir_binary(OP_maximum, count, integer(0)), integer(1));
  node *blocks = ir_binary(OP_add, ir_binary(OP_floor_divide, last, integer(b.length)), integer(1));
  loop_builder loop;
  if (!loop_begin(&loop)) return true;
  carry_like(&loop, n->control.bodies[0], args);
  node *going = args[1];
  node **next = run_block(r, n, &b, args, ir_binary(OP_multiply, loop.index, integer(b.length)), count);
  for (int i = 0; next && i < control_results(n); i++) loop_next(&loop, i == 0 && loop_is_counted(n) ? going : next[i]);
  r->replay.results[n->index] = loop_end(&loop, blocks);
  return true;
}

static bool has_early_work(const node *loop) { return choose_tables(&(blocking){0}, loop); }

program *compute_turns_in_blocks(const program *p) {
  return has_room_to_nest(p) ? rewrite_if_any_loop(p, has_early_work, rewrite_blocks) : program_retain((program *)p);
}
