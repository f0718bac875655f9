// A loop's running total takes each turn's term in place. This is how the gradient by a captured matrix is summed.
//
// Where a turn read a row of a view of the matrix, its term is a matrix of zeros with one row filled in, under the
// opposite view; the row alone is added instead. Where it multiplied by a vector, the term is a MATMUL of a column and
// a row; that becomes a product that fuses with the sum. Either changes only the sign of zeros in the term, which
// cannot show in a total that started from +0 and has only been added to, since such a total is never -0.
#include "optimise/rewrite.h"

#include "base/settings.h"

#include <math.h>

// Scattering an element costs about as much as adding SPARSER_BY in order.
enum { MOST_LINKS = 64, SPARSER_BY = 16 };

static bool is_filled_with(const node *n, double *number) {
  scalar value;
  while (!n->owner && (n->prim == PRIM_CAST || n->prim == PRIM_BROADCAST || n->prim == PRIM_RESHAPE) &&
         n->args[0]->type.dtype == n->type.dtype)
    n = n->args[0];
  if (!node_is_uniform(n, &value)) return false;
  *number = scalar_to_double(n->type.dtype, value);
  return true;
}

bool is_positive_zeros(const node *n) {
  double number;
  return is_filled_with(n, &number) && number == 0 && !signbit(number);
}

static bool is_sum(const node *n) {
  return (n->prim == PRIM_APPLY && n->op == OP_add) || (n->prim == PRIM_UPDATE && n->op == REDUCE_SUM);
}

// What `n` is, but for additions.
static const node *start_of_total(const node *n, int *links) {
  while (--*links > 0) {
    if (is_sum(n) || n->prim == PRIM_RESHAPE) {
      n = n->args[0];
      continue;
    }
    if (n->prim != PRIM_RESULT || n->args[0]->prim != PRIM_LOOP) break;
    const program *body = n->args[0]->control.bodies[0];
    if (start_of_total(body->outputs.items[n->position], links) != body->inputs.items[1 + n->position]) break;
    n = n->args[0]->args[1 + n->position];
  }
  return n;
}

static bool is_total_from_zero(const nest *where, const node *n) {
  int links = MOST_LINKS;
  const node *start = start_of_total(n, &links), *loop = where->control;
  if (start->prim != PRIM_INPUT || !loop || loop->prim != PRIM_LOOP) return is_positive_zeros(start);
  const program *body = loop->control.bodies[0];
  for (int i = 1; i < body->arity; i++) {
    if (body->inputs.items[i] != start) continue;
    return start_of_total(body->outputs.items[i - 1], &links) == start &&
           is_total_from_zero(where->outer, loop->args[i]);
  }
  return false;
}

static bool is_rank_one(const node *term) {
  for (int links = 0; links < MOST_LINKS && (term->prim == PRIM_PERMUTE || term->prim == PRIM_RESHAPE); links++)
    term = term->args[0];
  if (term->prim != PRIM_MATMUL || is_ragged(term) || is_ragged(term->args[0])) return false;
  return term->args[0]->type.shape.dims[term->type.shape.ndim - 1] == 1;
}

static node *as_product(const replay *r, const node *term) {
  dtype t = term->type.dtype;
  if (term->prim == PRIM_MATMUL)
    return ir_binary(OP_multiply, ir_cast(replayed(r, term->args[0]), t), ir_cast(replayed(r, term->args[1]), t));
  node *source = as_product(r, term->args[0]);
  return node_like(term, &source);
}

static bool has_plain_window(const node *update) {
  const node *offsets = node_offsets(update);
  return !update->window.repeats && !is_ragged(update) && !is_ragged(update->args[1]) &&
         (!offsets || offsets->type.shape.ndim == 0);
}

// The argument whose zeros are zeros of `n`, and which supplies its other elements; or NULL.
static const node *sparse_source(const node *n) {
  double factor;
  if (is_ragged(n) || n->type.device != DEVICE_CPU || !is_float(n->type.dtype)) return NULL;
  if (n->prim == PRIM_PERMUTE || n->prim == PRIM_RESHAPE || n->prim == PRIM_CAST) return n->args[0];
  if (n->prim == PRIM_UPDATE)
    return is_sum(n) && is_positive_zeros(n->args[0]) && has_plain_window(n) ? n->args[1] : NULL;
  if (n->prim != PRIM_APPLY) return NULL;
  if (n->op == OP_multiply && is_filled_with(n->args[1], &factor) && isfinite(factor)) return n->args[0];
  return n->op == OP_negative ? n->args[0] : NULL;
}

// The values that were put among zeros to make `term`, if they are few; or NULL.
static const node *few_values(const node *term) {
  const node *values = NULL, *n = term;
  for (int links = 0; links < MOST_LINKS && sparse_source(n); links++, n = sparse_source(n)) {
    if (n->prim == PRIM_UPDATE) values = n->args[1];
  }
  return values && node_size(values) <= node_size(term) / SPARSER_BY ? values : NULL;
}

typedef struct {
  node *addresses, *values; // of one shape
} sparse;

// From row-major addresses in a value of shape `s` to addresses under a layout.
static node *moved_addresses(node *addresses, const shape *s, const layout *to) {
  node *moved = ir_integer(VG_INT64, to->offset);
  for (int d = s->ndim - 1; d >= 0; d--) {
    node *size = ir_integer(VG_INT64, s->dims[d]);
    node *position = d ? ir_binary(OP_remainder, addresses, size) : addresses;
    moved = ir_binary(OP_add, moved, ir_binary(OP_multiply, position, ir_integer(VG_INT64, to->strides[d])));
    if (d) addresses = ir_binary(OP_floor_divide, addresses, size);
  }
  return moved;
}

// `inner` is NULL for all the elements of the window.
static node *addresses_in_target(const replay *r, const node *update, node *inner) {
  selection part = replayed_selection(r, update);
  node *addresses = inner ? moved_addresses(inner, &part.shape, &part.layout)
                          : ir_iota(VG_INT64, &part.shape, &part.layout, DEVICE_CPU);
  return part.offsets ? ir_binary(OP_add, addresses, ir_cast(part.offsets, VG_INT64)) : addresses;
}

static sparse as_sparse(const replay *r, const node *n, const node *values) {
  const node *source = sparse_source(n);
  sparse s = source == values ? (sparse){NULL, replayed(r, (node *)values)} : as_sparse(r, source, values);
  double factor;
  if (failed()) return s;
  if (n->prim == PRIM_UPDATE) s.addresses = addresses_in_target(r, n, s.addresses);
  if (n->prim == PRIM_CAST) s.values = ir_cast(s.values, n->type.dtype);
  if (n->prim == PRIM_APPLY) {
    bool scales = n->op == OP_multiply && is_filled_with(n->args[1], &factor);
    s.values = scales ? ir_with_number(OP_multiply, s.values, factor) : ir_unary(OP_negative, s.values);
  }
  if (n->prim != PRIM_PERMUTE) return s;
  layout own = layout_row_major(&n->type.shape), back = {0};
  for (int d = 0; d < n->type.shape.ndim; d++) back.strides[n->order[d]] = own.strides[d];
  s.addresses = moved_addresses(s.addresses, &source->type.shape, &back);
  return s;
}

static bool may_gain(const node *n) {
  if (!is_sum(n) || !is_float(n->type.dtype) || n->type.device != DEVICE_CPU || is_ragged(n)) return false;
  return is_rank_one(n->args[1]) || (few_values(n->args[1]) && (n->prim == PRIM_APPLY || has_plain_window(n)));
}

static bool rewrite_sum(rewriter *r, node *n) {
  if (!r->nest.control || !may_gain(n) || !is_total_from_zero(&r->nest, n->args[0])) return false;
  node **args = replayed_args(&r->replay, n);
  if (!args) return true;
  if (is_rank_one(n->args[1])) {
    args[1] = as_product(&r->replay, n->args[1]);
    return (r->replay.values[n->index] = node_like(n, args));
  }
  sparse s = as_sparse(&r->replay, n->args[1], few_values(n->args[1]));
  if (n->prim == PRIM_UPDATE && s.addresses) s.addresses = addresses_in_target(&r->replay, n, s.addresses);
  if (failed() || !s.addresses) return true;
  selection scattered = {.shape = s.addresses->type.shape, .offsets = s.addresses};
  return (r->replay.values[n->index] = ir_update(args[0], &scattered, s.values, REDUCE_SUM));
}

static bool has_wasteful_sum(const node *loop) {
  const node_list *nodes = &loop->control.bodies[0]->nodes;
  bool any = false;
  for (int i = 0; !any && i < nodes->count; i++) any = may_gain(nodes->items[i]);
  return any;
}

program *accumulate_in_place(const program *p) { return rewrite_if_any_loop(p, has_wasteful_sum, rewrite_sum); }
