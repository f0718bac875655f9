// Turns the CPU's thin and tiny matrix products into a multiplication and a reduction. They then fuse with what feeds
// them, as in (dx * pull):matmul(mass), and a compiled loop has them inline.
#include "optimise/rewrite.h"

#include "base/settings.h"
#include "ir/product.h"

static int64_t terms_of(const node *product) { return product->args[0]->type.shape.dims[product->type.shape.ndim - 1]; }

static bool is_expanded(const node *n) {
  if (n->prim != PRIM_MATMUL || n->type.device != DEVICE_CPU || n->type.shape.ndim == MAX_DIMS) return false;
  if (product_widens(n)) return false;
  return product_is_thin(&n->type.shape) || product_is_tiny(&n->type.shape, terms_of(n));
}

static node *with_new_axis(node *x, int axis) {
  if (!x) return NULL;
  shape s = x->type.shape;
  for (int d = s.ndim++; d > axis; d--) s.dims[d] = s.dims[d - 1];
  s.dims[axis] = 1;
  return ir_reshape(x, &s);
}

// The terms' space is {..., m, k, n}.
static bool expand_product(rewriter *r, node *n) {
  if (!is_expanded(n)) return false;
  int ndim = n->type.shape.ndim;
  node *a = with_new_axis(replayed(&r->replay, n->args[0]), ndim);
  node *terms = ir_binary(OP_multiply, a, with_new_axis(replayed(&r->replay, n->args[1]), ndim - 2));
  if (terms_of(n) == 1) terms = ir_with_number(OP_add, terms, 0); // a sum starts from +0, and so is never -0
  node *sums = ir_reduce(terms, 1U << (ndim - 1), product_reducer(n->type.dtype, terms_of(n)));
  r->replay.values[n->index] = ir_reshape(sums, &n->type.shape);
  return true;
}

static bool has_any(const program *p) {
  for (int i = 0; i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    if (is_expanded(n)) return true;
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
      if (has_any(n->control.bodies[b])) return true;
    }
  }
  return false;
}

program *expand_products(const program *p) {
  return has_any(p) ? rewrite_program(p, expand_product) : program_retain((program *)p);
}
