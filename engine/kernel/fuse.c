// Fusion: walks a graph from its results to its leaves, and decides for each value whether to store it or to compute
// it inside the kernel that uses it. Nothing dear is ever computed twice.
#include "kernel/graph.h"

#include "base/settings.h"
#include "ir/control.h"
#include "kernel/kernel.h"

// A leaf takes at most six instructions and two operands, which keeps kernels within kernel.h's limits.
enum { MOST_OPS = 128, MOST_LEAVES = 60 };

bool offsets_known_to_host(const node *n) {
  const node *offsets = node_offsets(n);
  return offsets && offsets->type.shape.ndim == 0 && offsets->type.device == DEVICE_CPU;
}

// Views that keep elements in order and only add or drop axes of size 1.
static bool keeps_alignment(const node *n) {
  if (is_complex(n->type.dtype) || (n->count && is_complex(n->args[0]->type.dtype))) return false;
  if (n->prim == PRIM_BITCAST) return dtype_size(n->type.dtype) == dtype_size(n->args[0]->type.dtype);
  return n->prim == PRIM_RESHAPE && shape_equal_squeezed(&n->type.shape, &n->args[0]->type.shape);
}

// A table of the sums, differences or products of two much smaller values, which would outgrow the cache if stored.
static bool is_outer(const vertex *v) {
  enum { FEWEST_ELEMENTS = 1 << 16, SMALLER_BY = 16 };
  const node *n = v->node;
  bool outer = n->prim == PRIM_APPLY && (n->op == OP_add || n->op == OP_subtract || n->op == OP_multiply);
  for (int i = 0; outer && i < n->count; i++) outer = node_size(v->args[i]->base->node) <= node_size(n) / SMALLER_BY;
  return outer && node_size(n) >= FEWEST_ELEMENTS;
}

// No dearer to repeat than a load is.
static bool is_cheap(const vertex *v) {
  const node *n = v->node;
  if (n->prim == PRIM_GATHER) return n->count == 1 || offsets_known_to_host(n);
  if (n->prim == PRIM_CAST) return node_size(n) > 1 && v->args[0]->base->node->prim != PRIM_CAST;
  return n->prim == PRIM_IOTA || is_outer(v);
}

// Whether the node might write to this argument's buffer, were nothing else holding it.
static bool may_overwrite(const node *n, int argument) {
  if (n->prim == PRIM_UPDATE) return argument == 0;
  if (n->prim == PRIM_LOOP) return argument >= 1 && argument <= control_results(n);
  for (int i = 0; n->prim == PRIM_COND && argument >= 1 && i < control_results(n); i++) {
    if (node_size(n->control.bodies[0]->outputs.items[i]) == node_size(n->args[argument])) return true;
  }
  return false;
}

static void note_facts(vertex *v) {
  const node *n = v->node;
  for (int i = 0; i < n->count; i++) {
    vertex *base = v->args[i]->base;
    if (node_size(base->node) > 1 && may_overwrite(n, i)) base->overwritten_at = v;
  }
  if (n->prim == PRIM_REDUCE) v->reduction_below = n;
  if (n->prim != PRIM_APPLY && n->prim != PRIM_CAST && !keeps_alignment(n)) return;
  for (int i = 0; i < n->count && !v->reduction_below; i++) v->reduction_below = v->args[i]->reduction_below;
}

// `user` is computed in place or stored, and reads `v` through `frame`.
static void add_use(vertex *v, const vertex *user, vertex *frame) {
  if (!v->uses.latest) {
    v->uses = user->uses;
    v->uses.frame = frame;
  }
  v->uses.scattered |= user->uses.scattered || v->uses.kernel != user->uses.kernel || v->uses.frame != frame;
  v->uses.foreign |= user->uses.foreign || v->uses.device != user->uses.device;
  if (user->uses.latest > v->uses.latest) v->uses.latest = user->uses.latest;
}

static void use_arguments(vertex *v) {
  const node *n = v->node;
  if (n->prim == PRIM_GATHER) {
    v->args[0]->needs_place = true;
    if (n->count == 1) return;
    v->args[1]->needs_place |= n->args[1]->type.shape.ndim == 0;
    add_use(v->args[1], v, v->uses.frame);
  } else if (n->prim == PRIM_UPDATE && update_is_strided(n)) {
    for (int i = 0; i < n->count; i += 2) v->args[i]->needs_place = true;
    add_use(v->args[1], v, v); // a frame of its own keeps reductions out
  } else {
    for (int i = 0; i < n->count; i++) {
      v->args[i]->needs_place |= node_family(n) == FAMILY_ALONE || (v->uses.scattered && is_outer(v));
      add_use(v->args[i], v, v->uses.frame);
    }
  }
}

static bool has_short_trailing_rows(const node *reduce) {
  const shape *space = &reduce->args[0]->type.shape;
  int64_t length = 1;
  for (int d = 0; d < space->ndim; d++) {
    if (reduce->axes >> d & 1) {
      length *= space->dims[d];
    } else if (length > 1 && space->dims[d] > 1) {
      return false;
    }
  }
  return length <= KERNEL_LONGEST_ROW;
}

static bool is_aligned(const vertex *v) { return v->uses.latest && !v->uses.scattered && !v->uses.frame; }

// Whether the kernel can take this reduction as one of several over the same rows.
static bool shares_rows(const vertex *root, const node *reduce) {
  const node *first = root->reduction;
  if (!has_short_trailing_rows(reduce)) return false;
  return !first ||
         (first->axes == reduce->axes && shape_equal(&first->args[0]->type.shape, &reduce->args[0]->type.shape));
}

static bool can_spread(const vertex *v) {
  const node *reduce = v->args[0]->reduction_below;
  return reduce && is_aligned(v) && shape_equal(&reduce->type.shape, &v->node->args[0]->type.shape) &&
         shape_equal(&reduce->args[0]->type.shape, &v->node->type.shape) && shares_rows(v->uses.kernel, reduce);
}

static void fuse_view(vertex *v) {
  const node *n = v->node;
  vertex *source = v->args[0];
  bool follows_index = n->prim == PRIM_PERMUTE || n->prim == PRIM_SLICE || n->prim == PRIM_BROADCAST;
  if (v->needs_place || !(follows_index || keeps_alignment(n))) {
    source->needs_place = true;
    return;
  }
  v->spreads = n->prim == PRIM_BROADCAST && can_spread(v);
  if (v->spreads) v->uses.kernel->reduction = source->reduction_below;
  if (!v->uses.scattered && (v->spreads || n->prim == PRIM_BITCAST)) v->uses.kernel->ops++;
  add_use(source, v, follows_index && !v->spreads ? v : v->uses.frame);
  source->uses.scattered |= n->prim == PRIM_BROADCAST && !v->spreads; // each element would be computed many times
}

// A read that waited for a later kernel would keep the old contents alive, and make the update copy them all.
static bool would_outlive_update(const vertex *v) {
  for (int i = 0; i < v->node->count; i++) {
    const vertex *update = v->args[i]->base->overwritten_at;
    if (update && v < update && update < v->uses.latest) return true;
  }
  return false;
}

// Copying a result asks for it to be stored, which is how a composite chooses where a long formula is cut.
static bool copies_arithmetic(const node *n) {
  const node *source = n->prim == PRIM_CAST ? n->args[0] : NULL;
  return source && source->prim == PRIM_APPLY && source->type.dtype == n->type.dtype && !source->type.weak &&
         !n->type.weak;
}

static bool can_inline(const vertex *v) {
  const node *n = v->node;
  if (v->needs_place || v->uses.foreign || v->uses.device != n->type.device || would_outlive_update(v)) return false;
  if (copies_arithmetic(n)) return false;
  if (v->uses.scattered) return is_cheap(v);
  const vertex *root = v->uses.kernel;
  if (root->ops >= MOST_OPS || root->leaves + n->count > MOST_LEAVES) return false;
  return n->prim != PRIM_REDUCE || (is_aligned(v) && (!root->reduction || shares_rows(root, n)));
}

// Its arguments take its place as a leaf, but for those that the kernel already reads in the same way.
static int added_leaves(const vertex *v) {
  int added = v->node->count > 1 ? v->node->count - 1 : 0;
  for (int i = 0; v->node->prim == PRIM_APPLY && v->node->count > 1 && i < v->node->count; i++) {
    const vertex *arg = v->args[i];
    bool is_read = arg->uses.latest && arg->uses.kernel == v->uses.kernel && arg->uses.frame == v->uses.frame;
    added -= is_read || (i > 0 && arg == v->args[i - 1]);
  }
  return added;
}

static void fuse_vertex(vertex *v) {
  const node *n = v->node;
  family kind = node_family(n);
  if (node_size(n) == 0) {
    v->stored = true; // nothing to compute, and so no use for the arguments
    return;
  }
  if (kind == FAMILY_VIEW) {
    fuse_view(v);
    return;
  }
  v->stored = (kind != FAMILY_POINTWISE && kind != FAMILY_REDUCTION) || !can_inline(v);
  if (v->stored) {
    v->uses.kernel = v->uses.latest = v;
    v->uses.frame = NULL;
    v->uses.scattered = v->uses.foreign = false;
    v->uses.device = n->type.device;
  }
  if (!v->uses.scattered) {
    vertex *root = v->uses.kernel;
    root->ops++;
    root->leaves += added_leaves(v);
    if (n->prim == PRIM_REDUCE) root->reduction = n;
  }
  use_arguments(v);
}

void graph_fuse(graph *g) {
  for (int i = 0; i < g->count; i++) note_facts(&g->vertices[i]);
  for (int i = g->count - 1; i >= 0; i--) {
    vertex *v = &g->vertices[i];
    if (vertex_is_live(v)) fuse_vertex(v);
  }
}
