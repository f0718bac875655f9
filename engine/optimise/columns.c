// A matrix that a loop keeps walking down its columns is transposed before the loop, so that those walks are runs.
//
// An array is seen as rows times its last axis, and an address r * columns + c becomes c * rows + r. That needs proof
// that a window's c stays within one row, which its affine form gives. If the loop walks along the rows as well, both
// copies are kept: each write goes to both, and each read to the one in which it is a run.
#include "optimise/rewrite.h"

#include "base/settings.h"

#include <stdlib.h>

enum {
  FEWEST_ROWS = 16,
  FEWEST_ELEMENTS = 256,
  MOST_BYTES = 128 << 20,
  MOST_CANDIDATES = 16, // of one loop; each takes a walk over its body
  SHORTEST_RUN = 4,
  PASSES_WORTH_A_COPY = 4,
  MOST_LIKELY_TURNS = 1 << 20, // a looser bound than this says nothing about a count
};

static int64_t columns_of(const node *x) { return x->type.shape.dims[x->type.shape.ndim - 1]; }
static int64_t rows_of(const node *x) { return node_size(x) / columns_of(x); }

// ---- Windows ----

typedef enum { NEITHER, ALONG, DOWN } direction;

typedef struct {
  layout layout;
  affine offset;
  direction runs;
} moved_window;

// The part of a stride that stays within a row: the one nearest to 0.
static int64_t part_in_row(int64_t stride, int64_t columns) {
  int64_t rest = stride % columns;
  return 2 * llabs(rest) <= columns ? rest : rest > 0 ? rest - columns : rest + columns;
}

static direction direction_of(int64_t stride, int64_t columns) {
  return llabs(stride) == 1 ? ALONG : llabs(stride) == columns ? DOWN : NEITHER;
}

// A single element runs as its loop's index moves it.
static direction find_direction(const node *n, const selection *part, const affine *address, const nest *where) {
  int64_t columns = columns_of(n->args[0]);
  direction found = NEITHER;
  for (int d = 0; d < part->shape.ndim && found != ALONG; d++) {
    direction own = part->shape.dims[d] < SHORTEST_RUN ? NEITHER : direction_of(part->layout.strides[d], columns);
    if (own != NEITHER) found = own;
  }
  for (const affine_term *t = address->terms; t < address->terms + address->count; t++) {
    if (shape_size(&part->shape) == 1 && t->is_index && t->home == where) found = direction_of(t->factor, columns);
  }
  return found;
}

// The same window in the transposed array, if that can be told.
static bool move_window(moved_window *m, const nest *where, const node *n) {
  int64_t columns = columns_of(n->args[0]), rows = rows_of(n->args[0]), size = rows * columns;
  selection part = selection_of(n);
  affine address = {0};
  if (n->type.device != DEVICE_CPU || (part.offsets && !affine_of(&address, where, part.offsets))) return false;
  if (!interval_within(address.range, -MOST_TURNS, MOST_TURNS)) return false;
  *m = (moved_window){.offset = address, .runs = find_direction(n, &part, &address, where)};

  affine in_row = address, column = {0};
  in_row.constant = 0;
  for (int i = 0; i < address.count; i++) {
    int64_t factor = address.terms[i].factor, own = in_row.terms[i].factor = part_in_row(factor, columns);
    if (llabs(factor) > 2 * size) return false;
    m->offset.terms[i].factor = own * rows + (factor - own) / columns;
  }
  if (!affine_add(&column, &in_row, 1) || !interval_within(column.range, -size, size)) return false;

  int64_t span = 0;
  for (int d = 0; d < part.shape.ndim; d++) {
    int64_t last = part.shape.dims[d] - 1, stride = last > 0 ? part.layout.strides[d] : 0;
    int64_t own = part_in_row(stride, columns), moved = m->layout.strides[d] = own * rows + (stride - own) / columns;
    *(own < 0 ? &column.range.low : &column.range.high) += own * last;
    if (moved < 0) m->layout.offset -= moved * last;
    span += llabs(moved) * last;
  }
  int64_t start = address.constant + part.layout.offset;
  int64_t first_column = ((start + column.range.low) % columns + columns) % columns - column.range.low;
  m->offset.constant = first_column * rows + (start - first_column) / columns - m->layout.offset;
  return first_column + column.range.high < columns && span < size;
}

static bool is_window_on(const node *n, const bool *followed) {
  return (n->prim == PRIM_GATHER || n->prim == PRIM_UPDATE) && n->args[0]->owner && followed[n->args[0]->index];
}

// Whether a turn changes the loop's argument only by writes that can be moved. A capture never changes.
static bool stays_transposed(const nest *where, const node *loop, int argument) {
  const program *body = loop->control.bodies[0];
  if (argument >= body->arity) return true;
  nest inside = {loop, where, NULL};
  moved_window m;
  for (const node *n = body->outputs.items[argument - 1]; n != body->inputs.items[argument];) {
    bool is_inner = n->prim == PRIM_RESULT && n->args[0]->prim == PRIM_LOOP;
    if (n->prim == PRIM_UPDATE ? !move_window(&m, &inside, n)
                               : !is_inner || !stays_transposed(&inside, n->args[0], n->position + 1))
      return false;
    n = is_inner ? n->args[0]->args[n->position + 1] : n->args[0];
  }
  return true;
}

// ---- What pays ----

// Elements, over all the turns.
typedef struct {
  double read[DOWN + 1], written[DOWN + 1];
} traffic;

static double likely_turns(const nest *where, const node *loop) {
  interval count = interval_of(where, loop->args[0]);
  if (count.low == count.high && loop_is_counted(loop)) return (double)count.low;
  return count.high > MOST_LIKELY_TURNS || !loop_is_counted(loop) ? LIKELY_TURNS : (double)count.high / 2;
}

static void survey(traffic *t, const nest *where, const node *loop, int argument, double turns) {
  const program *body = loop->control.bodies[0];
  nest inside = {loop, where, NULL};
  bool *followed = scratch(bool, body->nodes.count);
  if (followed) followed[body->inputs.items[argument]->index] = true;
  turns *= likely_turns(where, loop);
  for (int i = 0; followed && i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    moved_window m;
    bool moves = is_window_on(n, followed) && move_window(&m, &inside, n);
    if (moves) {
      selection part = selection_of(n);
      double elements = (double)shape_size(&part.shape);
      (n->prim == PRIM_UPDATE ? t->written : t->read)[m.runs] += turns * (elements == 1 ? 0.5 : elements);
      followed[i] = n->prim == PRIM_UPDATE;
    }
    if (n->prim == PRIM_RESULT && n->args[0]->prim == PRIM_LOOP) {
      const node *first = n->args[0]->args[n->position + 1];
      followed[i] = first->owner && followed[first->index] && stays_transposed(&inside, n->args[0], n->position + 1);
    }
    for (int k = moves; k < n->count; k++) {
      if (!n->args[k]->owner || !followed[n->args[k]->index]) continue;
      if (n->prim == PRIM_LOOP && stays_transposed(&inside, n, k)) {
        survey(t, &inside, n, k, turns);
      } else {
        t->read[ALONG] += turns * (double)node_size(n->args[k]);
      }
    }
  }
}

typedef enum { AS_IT_IS, BOTH_WAYS, TRANSPOSED } storage;

static bool is_candidate(const node *x) {
  return x->type.shape.ndim >= 2 && x->type.device == DEVICE_CPU && node_size(x) >= FEWEST_ELEMENTS &&
         node_size(x) <= MOST_BYTES / dtype_size(x->type.dtype) && columns_of(x) > 1 && rows_of(x) >= FEWEST_ROWS;
}

// Gains count elements that become part of a run. A write is a read too, and a run costs a quarter of the other kind.
static storage choose_storage(const nest *where, const node *loop, int argument) {
  int rivals = 0;
  for (int k = 1; k < argument && rivals < MOST_CANDIDATES; k++) rivals += is_candidate(loop->args[k]);
  const node *x = loop->args[argument], *input = loop->control.bodies[0]->inputs.items[argument];
  if (!is_candidate(x) || !is_candidate(input) || rivals == MOST_CANDIDATES) return AS_IT_IS;
  traffic t = {0};
  survey(&t, where, loop, argument, 1);
  double of_both = t.read[DOWN] - 2 * t.written[ALONG] - t.written[DOWN] / 2 - t.written[NEITHER];
  double of_one = t.read[DOWN] + 2 * t.written[DOWN] - t.read[ALONG] - 2 * t.written[ALONG];
  double cost = PASSES_WORTH_A_COPY * (double)node_size(x);
  if ((of_both < cost && of_one < cost) || !stays_transposed(where, loop, argument)) return AS_IT_IS;
  return of_one >= of_both ? TRANSPOSED : BOTH_WAYS;
}

static bool has_any(const program *p, const nest *where) {
  bool any = false;
  for (int i = 0; !any && p->levels > 0 && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    for (int k = 1; !any && n->prim == PRIM_LOOP && k < n->count; k++) any = choose_storage(where, n, k) != AS_IT_IS;
    for (int b = 0; !any && node_has_bodies(n) && b < n->control.count; b++)
      any = has_any(n->control.bodies[b], &(nest){n, where, NULL});
  }
  return any;
}

// ---- Rewriting ----

// The notes have one for each node. Where only the transpose is stored, the node itself becomes a view of that.
typedef struct twin {
  storage storage;
  node *transpose;
  const struct twin *of_arguments; // a loop's: those of its arguments after its last turn
} twin;

static twin *twin_of(rewriter *r, const node *n) {
  static twin none;
  if (!r->notes) r->notes = scratch(twin, r->replay.source->nodes.count);
  return r->notes && n->owner ? (twin *)r->notes + n->index : &none;
}

static const int EXCHANGED[] = {1, 0};

static node *transposed_copy(node *x) {
  return x ? ir_copy(ir_permute(ir_reshape(x, &(shape){2, {rows_of(x), columns_of(x)}}), EXCHANGED)) : NULL;
}

static node *transposed_back(node *transpose, const node *like) {
  return ir_reshape(ir_permute(transpose, EXCHANGED), &like->type.shape);
}

static void set_twin(rewriter *r, const node *n, twin t) {
  twin *own = twin_of(r, n);
  if (!failed()) *own = t;
  if (t.storage == TRANSPOSED) r->replay.values[n->index] = transposed_back(t.transpose, n);
}

static node *atom_value(const affine_term *term) {
  return ir_cast(replayed(&rewriter_at(term->home)->replay, (node *)term->atom), VG_INT64);
}

static bool rewrite_window(rewriter *r, const node *n, twin t) {
  moved_window m;
  if (!move_window(&m, &r->nest, n) || (n->prim == PRIM_GATHER && t.storage == BOTH_WAYS && m.runs != DOWN))
    return false;
  node model = *n, **args = replayed_args(&r->replay, n);
  if (!args || !t.transpose) return true;
  args[0] = t.transpose;
  model.window.layout = m.layout;
  if (node_offsets(n)) args[n->count - 1] = affine_value(&m.offset, atom_value);
  if (!node_offsets(n)) model.window.layout.offset += m.offset.constant;
  if (n->prim == PRIM_UPDATE) model.type = t.transpose->type;
  node *moved = node_like(&model, args);
  if (n->prim == PRIM_GATHER) r->replay.values[n->index] = moved;
  if (n->prim == PRIM_UPDATE) set_twin(r, n, (twin){t.storage, moved, NULL});
  return n->prim == PRIM_GATHER || t.storage == TRANSPOSED;
}

// A carry becomes itself, its transpose, or the one and then the other.
static node **carry_twins(rewriter *inner, node **args, twin *twins) {
  const program *body = inner->replay.source;
  loop_builder loop;
  if (!loop_begin(&loop)) return NULL;
  inner->replay.values[body->inputs.items[0]->index] = loop.index;
  for (int k = 1; k < body->inputs.count; k++) {
    const node *input = body->inputs.items[k];
    twin t = twins[k];
    bool is_carry = k < body->arity;
    if (t.storage != TRANSPOSED)
      inner->replay.values[input->index] = is_carry ? loop_carry(&loop, args[k], &input->type) : args[k];
    if (t.storage != AS_IT_IS && is_carry) t.transpose = loop_carry(&loop, t.transpose, NULL);
    set_twin(inner, input, t);
  }
  node **outputs = rewrite_rest(inner);
  for (int k = 1; outputs && k < body->arity; k++) {
    if (twins[k].storage != TRANSPOSED) loop_next(&loop, outputs[k - 1]);
    if (twins[k].storage != AS_IT_IS) loop_next(&loop, twin_of(inner, body->outputs.items[k - 1])->transpose);
  }
  return loop_end(&loop, args[0]);
}

static bool rewrite_twin_loop(rewriter *r, const node *n) {
  twin *twins = scratch(twin, n->count);
  node **args = replayed_args(&r->replay, n), **results = scratch(node *, control_results(n));
  rewriter inner;
  if (failed() || !rewrite_enter(&inner, r, n, 0, NULL)) return true;
  for (int k = 1; k < n->count; k++) {
    twin t = *twin_of(r, n->args[k]);
    if (t.storage == AS_IT_IS && (t.storage = choose_storage(&r->nest, n, k)) != AS_IT_IS)
      t.transpose = transposed_copy(args[k]);
    if (t.storage != AS_IT_IS && stays_transposed(&r->nest, n, k)) twins[k] = t;
  }
  node **finals = carry_twins(&inner, args, twins);
  for (int k = 1; finals && k <= control_results(n); k++) {
    if (twins[k].storage != TRANSPOSED) results[k - 1] = *finals++;
    if (twins[k].storage != AS_IT_IS) twins[k].transpose = *finals++;
    if (twins[k].storage == TRANSPOSED) results[k - 1] = transposed_back(twins[k].transpose, n->args[k]);
    if (twin_of(r, n->args[k])->storage == AS_IT_IS) twins[k].storage = AS_IT_IS; // the choice was for this loop alone
  }
  r->replay.results[n->index] = results;
  set_twin(r, n, (twin){.of_arguments = twins});
  return true;
}

static bool rewrite_columns(rewriter *r, node *n) {
  if (n->prim == PRIM_LOOP) return rewrite_twin_loop(r, n);
  if (n->prim == PRIM_RESULT && n->args[0]->prim == PRIM_LOOP) {
    set_twin(r, n, twin_of(r, n->args[0])->of_arguments[n->position + 1]);
  }
  bool has_window = n->prim == PRIM_GATHER || n->prim == PRIM_UPDATE;
  return has_window && twin_of(r, n->args[0])->storage != AS_IT_IS && rewrite_window(r, n, *twin_of(r, n->args[0]));
}

program *store_by_columns(const program *p) {
  bool any = has_any(p, &(nest){0});
  return failed() ? NULL : any ? rewrite_program(p, rewrite_columns) : program_retain((program *)p);
}
