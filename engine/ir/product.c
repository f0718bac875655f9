#include "ir/product.h"

#include "ir/program.h"

enum { MOST_LINKS = 16 };

// A small operand is better widened: its product can then fuse, or be inline in a compiled loop.
static bool is_read_narrow(const node *product, const node *operand) {
  enum { MOST_WIDENED = 4096, SMALLEST_MATRIX = 256 };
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

node *product_narrow_source(const node *n, node *operand) {
  node *source = NULL, *x = is_read_narrow(n, operand) ? operand : NULL;
  for (int links = 0; x && links < MOST_LINKS; links++, x = x->args[0]) {
    x = node_captured_from(x);
    dtype t = x->type.dtype;
    if (t == VG_INT8) return x; // every float holds it exactly
    if (is_half(t) ? source && source->type.dtype != t : !is_float(t)) break;
    if (is_half(t) && !source) source = x;
    if (!only_selects(x) && !converts(x)) break;
  }
  return source;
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
