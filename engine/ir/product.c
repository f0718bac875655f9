#include "ir/product.h"

#include "ir/program.h"

enum { MOST_LINKS = 16, MOST_WIDENED = 4096 };

// A small operand is better widened: its product can then fuse, or be inline in a compiled loop.
static bool is_read_narrow(const node *product, const node *operand) {
  enum { SMALLEST_MATRIX = 256 };
  const shape *s = &operand->type.shape;
  if (!is_float(product->type.dtype) && !is_half(product->type.dtype)) return false;
  return shape_size(s) > MOST_WIDENED && s->dims[s->ndim - 2] * s->dims[s->ndim - 1] >= SMALLEST_MATRIX;
}

// Whether it gives the same whether a cast comes before or after it.
static bool only_selects(const node *n) {
  return n->prim == PRIM_RESHAPE || n->prim == PRIM_PERMUTE || n->prim == PRIM_BROADCAST || n->prim == PRIM_SLICE ||
         n->prim == PRIM_MOVE || n->prim == PRIM_LIMIT || n->prim == PRIM_GATHER;
}

// A cast to its own dtype is a copy that somebody asked for.
static bool converts(const node *n) { return n->prim == PRIM_CAST && n->args[0]->type.dtype != n->type.dtype; }

static node *narrow_source(node *x) {
  node *source = NULL;
  for (int links = 0; links < MOST_LINKS; links++, x = x->args[0]) {
    x = node_captured_from(x);
    dtype t = x->type.dtype;
    if (t == VG_INT8) return x; // every float holds it exactly
    if (is_half(t) ? source && source->type.dtype != t : !is_float(t)) break;
    if (is_half(t) && !source) source = x;
    if (!only_selects(x) && !converts(x)) break;
  }
  return source;
}

node *product_narrow_source(const node *n, node *operand) {
  return is_read_narrow(n, operand) ? narrow_source(operand) : NULL;
}

node *product_without_casts(node *operand, const node *source) {
  node *x = node_captured_from(operand);
  if (x == source) return x;
  node *narrow = product_without_casts(x->args[0], source);
  if (x->prim == PRIM_CAST) return narrow;
  node view = *x;
  view.type.dtype = source->type.dtype;
  program *inner = trace_switch(x->owner); // one that takes a copy must not move into a loop
  narrow = node_like(&view, (node *[]){narrow, x->args[x->count - 1]});
  trace_switch(inner);
  return narrow;
}

// A table that has to be made, or put in order, would be so for each look-up.
static bool lies_ready(const node *n) {
  if (n->prim == PRIM_CONST) return layout_is_row_major(&n->data.layout, &n->type.shape);
  return n->owner || (!n->formula && node_family(n) != FAMILY_VIEW);
}

node *gather_narrow_table(const node *n, node *table) {
  if (!is_float(n->type.dtype) && !is_half(n->type.dtype)) return NULL;
  if (node_size(table) <= MOST_WIDENED || node_size(table) <= node_size(n) || node_overhangs(n)) return NULL;
  node *source = narrow_source(table);
  if (!source || source->type.dtype == n->type.dtype || !lies_ready(source)) return NULL;
  for (const node *x = node_captured_from(table); x != source; x = node_captured_from(x->args[0])) {
    if (x->prim != PRIM_CAST && x->prim != PRIM_RESHAPE) return NULL;
  }
  return source;
}
