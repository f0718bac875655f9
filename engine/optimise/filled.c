// A carry of which each turn writes one row, and no turn reads any, need not start as zeros. A scan's results are such
// carries, and so are the gradients by what it scans over, whose rows are then written and not added to.
//
// A row that must be in memory anyway is made in its stack, and its other users read it from there. That is how a
// layer's activations get into the stacks that its gradient keeps, and that gradient into its own, without a copy.
#include "optimise/rewrite.h"

#include "base/settings.h"
#include "transform/tape.h"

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

// What computes a value, under reshapes and inside checkpoints.
static const node *made_by(const node *n) {
  if (n->prim == PRIM_RESHAPE) return made_by(n->args[0]);
  bool is_checkpointed = n->prim == PRIM_RESULT && is_checkpoint(n->args[0]);
  return is_checkpointed ? made_by(n->args[0]->control.bodies[0]->outputs.items[n->position]) : n;
}

// Adding to 0 would turn a -0 into 0. A product's sums start from 0, so it may be written as it is.
static node *written_row(const replay *r, const node *update) {
  node *row = replayed(r, update->args[1]);
  const node *source = made_by(update->args[1]);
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

// ---- Rows that are made in their stacks ----

static bool feeds_a_product(const node *row) {
  const node_list *nodes = &row->owner->nodes;
  for (int i = row->index + 1; i < nodes->count; i++) {
    for (int k = 0; nodes->items[i]->prim == PRIM_MATMUL && k < 2; k++) {
      if (node_is_view_of(nodes->items[i]->args[k], row)) return true;
    }
  }
  return false;
}

// Whether an inner loop makes it by writing parts of new memory, as one over cache blocks does.
static bool is_made_in_parts(const node *row) {
  const node *loop = row->args[0];
  if (loop->prim != PRIM_LOOP || loop->args[1 + row->position]->prim != PRIM_EMPTY) return false;
  const program *body = loop->control.bodies[0];
  const node *update = body->outputs.items[row->position], *input = body->inputs.items[1 + row->position];
  if (update->prim != PRIM_UPDATE || update->args[0] != input || is_ragged(update) || is_ragged(update->args[1]))
    return false;
  const node *offsets = node_offsets(update);
  return offsets && offsets->type.shape.ndim == 0 && count_uses(body, input) == 1 && count_uses(body, update) == 1;
}

// Whether it would be stored anyway, and then copied.
static bool is_worth_making_in_place(const node *row) {
  if (!row->owner || row->type.device != DEVICE_CPU || node_size(row) < FEWEST_ELEMENTS) return false;
  if (made_by(row)->prim == PRIM_MATMUL) return true;
  if (row->prim == PRIM_RESULT) return is_made_in_parts(row);
  return (row->prim == PRIM_APPLY || reshape_reorders(row)) && feeds_a_product(row);
}

// `row` is NULL for any.
static const node *early_writer(const node *loop, const node *row, affine *offset) {
  for (int i = 0; loop && loop->prim == PRIM_LOOP && i < control_results(loop); i++) {
    const node *update = loop->control.bodies[0]->outputs.items[i];
    if (update->prim != PRIM_UPDATE || update->op != REDUCE_LAST || update->type.device != DEVICE_CPU) continue;
    if (row && update->args[1] != row) continue;
    if (is_worth_making_in_place(update->args[1]) && row_writer(loop, i, offset)) return update;
  }
  return NULL;
}

static bool writes_any_early(const node *loop) { return early_writer(loop, NULL, &(affine){0}); }

// Where a value goes.
typedef struct {
  const node *update; // NULL if it is not written early
  node *stack;
  selection row;
} destination;

// Inside an inner loop or a checkpoint that has taken stacks in, the notes are a destination for each result.
// There, a window on a carry is moved to the row that the carry stood for.
static void move_into_row(const rewriter *r, const node *update, selection *part) {
  const destination *ends = r->notes;
  for (int i = 0; ends && i < update->owner->outputs.count; i++) {
    if (update->owner->outputs.items[i] != update || !ends[i].update) continue;
    part->layout.offset += ends[i].row.layout.offset;
    part->offsets = ir_binary(OP_add, ends[i].row.offsets, ir_cast(part->offsets, VG_INT64));
  }
}

static destination destination_of(const rewriter *r, const node *n) {
  affine offset;
  const node *update = early_writer(r->nest.control, n, &offset);
  if (!update) return (destination){0};
  destination d = {update, replayed(&r->replay, update->args[0]), selection_of(update)};
  node *turn = replayed(&r->replay, n->owner->inputs.items[0]);
  node *start = ir_binary(OP_multiply, turn, ir_integer(VG_INT64, offset.terms[0].factor));
  d.row.offsets = ir_binary(OP_add, start, ir_integer(VG_INT64, offset.constant));
  move_into_row(r, update, &d.row);
  return d;
}

static void read_back(replay *r, const node *n, const destination *d, node *written) {
  r->values[d->update->index] = written;
  r->values[n->index] = failed() ? NULL : ir_gather(written, &d->row);
}

static bool write_result(rewriter *r, node *n) {
  destination *ends = r->notes;
  bool is_written = false;
  for (int i = 0; ends && i < n->owner->outputs.count && !failed(); i++) {
    if (n->owner->outputs.items[i] != n || !ends[i].update) continue;
    is_written = true;
    node **value = &r->replay.values[n->index];
    if (r->nest.control->prim == PRIM_COND) {
      if (!*value) replay_unchanged(&r->replay, n);
      ends[i].stack = ir_update(ends[i].stack, &ends[i].row, *value, REDUCE_LAST);
      continue;
    }
    selection part = replayed_selection(&r->replay, n);
    move_into_row(r, n, &part);
    if (!failed()) *value = ir_update(replayed(&r->replay, n->args[0]), &part, replayed(&r->replay, n->args[1]), n->op);
  }
  return is_written;
}

static node **run_with_stacks(const rewriter *r, const node *n, destination *ends) {
  node **args = replayed_args(&r->replay, n);
  rewriter inner;
  if (!args || !rewrite_enter(&inner, r, n, 0, n->prim == PRIM_COND ? args + 1 : NULL)) return NULL;
  inner.notes = ends;
  if (n->prim == PRIM_LOOP) {
    for (int i = 0; i < control_results(n); i++) args[1 + i] = ends[i].update ? ends[i].stack : args[1 + i];
    return rewrite_loop(&inner, args);
  }
  if (!trace_begin(TRACE_BODY)) return NULL;
  node **outputs = rewrite_rest(&inner);
  for (int i = 0; outputs && i < control_results(n); i++) outputs[i] = ends[i].update ? ends[i].stack : outputs[i];
  program *body = trace_finish(control_results(n), outputs);
  return all_results(ir_cond(args[0], 1, &body));
}

// An inner loop or a checkpoint takes the stacks in, and writes its results there.
static bool hand_stacks_in(rewriter *r, const node *n) {
  destination *ends = scratch(destination, control_results(n));
  node *const *first = n->owner->nodes.items + n->index + 1, *const *last = first;
  bool any = false;
  for (; ends && last < n->owner->nodes.items + n->owner->nodes.count && (*last)->prim == PRIM_RESULT; last++)
    any |= (ends[(*last)->position] = destination_of(r, *last)).update != NULL;
  node **results = r->replay.results[n->index] = any && !failed() ? run_with_stacks(r, n, ends) : NULL;
  for (; results && first < last; first++) {
    int i = (*first)->position;
    if (ends[i].update) read_back(&r->replay, *first, &ends[i], results[i]);
  }
  return any;
}

static bool write_early(rewriter *r, node *n) {
  if (write_result(r, n)) return true;
  if (node_has_bodies(n)) return hand_stacks_in(r, n);
  destination d = n->prim == PRIM_RESULT ? (destination){0} : destination_of(r, n);
  if (!d.update) return false;
  replay_unchanged(&r->replay, n);
  if (!failed()) read_back(&r->replay, n, &d, ir_update(d.stack, &d.row, r->replay.values[n->index], REDUCE_LAST));
  return true;
}

program *make_rows_in_place(const program *p) { return rewrite_if_any_loop(p, writes_any_early, write_early); }
