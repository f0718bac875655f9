// A carry of which each turn writes one row, and no turn reads any, need not start as zeros. A scan's results are such
// carries, and so are the gradients by what it scans over, whose rows are then written and not added to.
//
// A row that a product also needs in memory is written first, and the product reads it from there. That is how a
// layer's activations get into the stacks that its gradient keeps, without a copy.
#include "optimise/rewrite.h"

#include "base/settings.h"

enum { FEWEST_ELEMENTS = 1 << 14 };

static int count_uses(const program *p, const node *used) {
  int uses = 0;
  for (int i = 0; i < p->outputs.count; i++) uses += p->outputs.items[i] == used;
  for (int i = used->index + 1; i < p->nodes.count; i++) {
    for (int k = 0; k < p->nodes.items[i]->count; k++) uses += p->nodes.items[i]->args[k] == used;
  }
  return uses;
}

// The update that gives a carry's next value, if it is that carry's only use, and writes a row that the turn chooses.
static const node *row_writer(const node *loop, int carry, affine *offset) {
  const program *body = loop->control.bodies[0];
  const node *update = body->outputs.items[carry], *input = body->inputs.items[1 + carry];
  if (update->prim != PRIM_UPDATE || update->args[0] != input || node_size(input) < FEWEST_ELEMENTS) return NULL;
  const node *offsets = node_offsets(update), *row = update->args[1];
  if (!offsets || offsets->type.shape.ndim > 0 || is_ragged(update) || is_ragged(row)) return NULL;
  if (!is_plain(row->type.dtype) || !layout_is_row_major(&update->window.layout, &row->type.shape)) return NULL;
  if (!affine_of(offset, &(nest){.control = loop, &(nest){0}}, offsets) || offset->wraps) return NULL;
  bool follows_turn = offset->count == 1 && offset->terms[0].atom == body->inputs.items[0];
  return follows_turn && count_uses(body, input) == 1 && count_uses(body, update) == 1 ? update : NULL;
}

// Whether the turns write its rows one after another, forwards or backwards, over zeros, and leave none out.
static bool is_filled(const node *loop, int carry) {
  scalar turns, going;
  affine offset;
  if (!loop_is_counted(loop) || !node_is_uniform(loop->args[1], &going) || !going.bits) return false;
  const node *update = is_positive_zeros(loop->args[1 + carry]) ? row_writer(loop, carry, &offset) : NULL;
  if (!update || (update->op != REDUCE_LAST && update->op != REDUCE_SUM)) return false;
  int64_t row = node_size(update->args[1]), size = node_size(update);
  if (!row || size % row || !node_is_uniform(loop->args[0], &turns) || turns.int64 != size / row) return false;
  int64_t first = offset.constant + update->window.layout.offset, step = offset.terms[0].factor;
  return (step == row && first == 0) || (step == -row && first == size - row);
}

static bool fills_any(const node *loop) {
  bool any = false;
  for (int i = 0; !any && i < control_results(loop); i++) any = is_filled(loop, i);
  return any;
}

// Adding to 0 would turn a -0 into 0. A product's sums start from 0, so it may be written as it is.
static node *written_row(const replay *r, const node *update) {
  node *row = replayed(r, update->args[1]);
  const node *source = update->args[1];
  while (source->prim == PRIM_RESHAPE) source = source->args[0];
  if (source->prim != PRIM_MATMUL && is_float(source->type.dtype)) row = ir_with_number(OP_add, row, 0);
  selection part = replayed_selection(r, update);
  return ir_update(replayed(r, update->args[0]), &part, row, REDUCE_LAST);
}

static bool rewrite_filled(rewriter *r, node *n) {
  const node *loop = r->nest.control;
  if (n->prim == PRIM_UPDATE && n->op == REDUCE_SUM && loop && loop->prim == PRIM_LOOP) {
    for (int i = 0; i < control_results(loop); i++) {
      if (n->owner->outputs.items[i] == n && is_filled(loop, i))
        return (r->replay.values[n->index] = written_row(&r->replay, n));
    }
  }
  node **args = n->prim == PRIM_LOOP ? replayed_args(&r->replay, n) : NULL;
  rewriter inner;
  if (!args || !rewrite_enter(&inner, r, n, 0, NULL)) return false;
  for (int i = 0; i < control_results(n); i++) {
    if (is_filled(n, i)) args[1 + i] = ir_empty(&n->control.bodies[0]->inputs.items[1 + i]->type);
  }
  r->replay.results[n->index] = failed() ? NULL : rewrite_loop(&inner, args);
  return true;
}

program *skip_zeros_of_filled_carries(const program *p) { return rewrite_if_any_loop(p, fills_any, rewrite_filled); }

// ---- Rows that products read ----

static bool feeds_a_product(const node *row) {
  const node_list *nodes = &row->owner->nodes;
  for (int i = row->index + 1; i < nodes->count; i++) {
    for (int k = 0; nodes->items[i]->prim == PRIM_MATMUL && k < 2; k++) {
      const node *operand = nodes->items[i]->args[k];
      while (node_family(operand) == FAMILY_VIEW) operand = operand->args[0];
      if (operand == row) return true;
    }
  }
  return false;
}

// `row` is NULL for any.
static const node *early_writer(const node *loop, const node *row, affine *offset) {
  for (int i = 0; i < control_results(loop); i++) {
    const node *update = loop->control.bodies[0]->outputs.items[i];
    if (update->prim != PRIM_UPDATE || update->op != REDUCE_LAST || update->type.device != DEVICE_CPU) continue;
    const node *written = update->args[1];
    if ((row && written != row) || written->prim != PRIM_APPLY || !written->owner) continue;
    bool suits = written->type.device == DEVICE_CPU && node_size(written) >= FEWEST_ELEMENTS;
    if (suits && row_writer(loop, i, offset) && feeds_a_product(written)) return update;
  }
  return NULL;
}

static bool writes_any_early(const node *loop) { return early_writer(loop, NULL, &(affine){0}); }

static bool write_early(rewriter *r, node *n) {
  const node *loop = r->nest.control;
  affine offset;
  const node *update = loop && loop->prim == PRIM_LOOP ? early_writer(loop, n, &offset) : NULL;
  if (!update) return false;
  replay *again = &r->replay;
  replay_unchanged(again, n);
  node *turn = replayed(again, n->owner->inputs.items[0]);
  node *start = ir_binary(OP_multiply, turn, ir_integer(VG_INT64, offset.terms[0].factor));
  selection part = selection_of(update);
  part.offsets = ir_binary(OP_add, start, ir_integer(VG_INT64, offset.constant));
  if (failed()) return true;
  node *written = ir_update(replayed(again, update->args[0]), &part, again->values[n->index], REDUCE_LAST);
  again->values[update->index] = written;
  again->values[n->index] = ir_gather(written, &part);
  return true;
}

program *write_rows_before_products(const program *p) { return rewrite_if_any_loop(p, writes_any_early, write_early); }
