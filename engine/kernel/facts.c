// What the fuser needs to know of each value's past. It walks from the results backwards, so it could not see by
// itself that a product of two exponentials is dear, or that an array is about to be overwritten.
//
// A value's cost is that of its formula, down to whatever will be in memory anyway. An argument with several users
// shares its cost among them. A formula that is too dear to repeat for each of its shifts will be stored, and costs
// its users nothing. So of ten stencil steps in a row, every step's last value is stored and none of the others.
#include "kernel/graph.h"

#include "base/settings.h"
#include "ir/control.h"
#include "ir/map.h"
#include "kernel/index_map.h"
#include "kernel/kernel.h"

#include <math.h>

enum { MOST_PIECES = 8 };
enum { COST_OF_A_CHECK = 3, COST_OF_A_LOOKUP = 8 };

bool offsets_known_to_host(const node *n) {
  const node *offsets = node_offsets(n);
  return offsets && offsets->type.shape.ndim == 0 && offsets->type.device == DEVICE_CPU;
}

bool is_worth_cutting(const node *n) {
  enum { FEWEST_ELEMENTS = 1 << 14, FEWEST_IN_A_LOOP = 1 << 10 };
  bool is_in_body = n->owner && n->owner->kind == TRACE_BODY && n->type.device == DEVICE_CPU;
  return node_size(n) >= (is_in_body ? FEWEST_IN_A_LOOP : FEWEST_ELEMENTS);
}

bool view_keeps_order(const node *n) {
  if (n->prim != PRIM_RESHAPE && n->prim != PRIM_BITCAST) return false;
  dtype to = n->type.dtype, from = n->args[0]->type.dtype;
  return !is_complex(to) && !is_complex(from) && dtype_size(to) == dtype_size(from);
}

bool may_overwrite(const node *n, int argument) {
  if (n->prim == PRIM_UPDATE) return argument == 0;
  if (n->prim == PRIM_MAP) return argument < map_tables_written(n);
  if (n->prim == PRIM_LOOP) return argument >= 1 && argument <= control_results(n);
  for (int i = 0; n->prim == PRIM_COND && argument >= 1 && i < control_results(n); i++) {
    if (node_size(n->control.bodies[0]->outputs.items[i]) == node_size(n->args[argument])) return true;
  }
  return false;
}

static void count_uses(const vertex *v) {
  primitive prim = v->node->prim;
  for (int i = 0; i < v->node->count; i++) {
    vertex *arg = v->args[i];
    arg->users++;
    if (prim == PRIM_SLICE || prim == PRIM_PERMUTE) {
      arg->base->shifted_users++;
    } else {
      arg->direct_users++;
    }
  }
}

// The number of distinct elements behind a value, as a share of its size.
static float density(const vertex *v) {
  const node *base = v->base->node;
  double distinct = (double)node_size(base), size = (double)node_size(v->node);
  for (int d = 0; base->prim == PRIM_CONST && d < base->type.shape.ndim; d++) {
    if (!base->data.layout.strides[d] && base->type.shape.dims[d]) distinct /= (double)base->type.shape.dims[d];
  }
  return distinct < size ? (float)(distinct / size) : 1;
}

// `concatenate`, `stack`, `roll` and `pad` are chains of updates of a fresh value, each of which fills a box.
// So is the gradient of some slices, which adds into its boxes.
static int count_pieces(const vertex *v) {
  const node *n = v->node;
  if (n->prim != PRIM_UPDATE || (n->op != REDUCE_LAST && n->op != REDUCE_SUM) || n->window.in_place) return 0;
  const vertex *old = v->args[0];
  bool is_filled = old->node->prim == PRIM_CAST && density(old->args[0]) * (float)node_size(n) < 2;
  bool is_fresh = old->node->prim == PRIM_EMPTY || is_filled;
  if (old->users > 1 || !(is_fresh || old->pieces) || old->pieces == MOST_PIECES) return 0;
  value_box box;
  bool suits = is_worth_cutting(n) && !is_complex(n->type.dtype) && !n->args[1]->extents;
  suits &= n->op == REDUCE_LAST || is_plain(n->type.dtype);
  return suits && window_as_box(&box, n) ? old->pieces + 1 : 0;
}

static float own_cost(const node *n) {
  switch (n->prim) {
  case PRIM_APPLY: return (float)op_cost(n->op);
  case PRIM_CAST: return n->type.dtype == n->args[0]->type.dtype ? 0 : 0.5F;
  case PRIM_CHECK: return COST_OF_A_CHECK * (is_float(n->args[0]->type.dtype) ? 3.0F : 1.0F);
  case PRIM_GATHER: return window_is_strided(n) ? 0 : COST_OF_A_LOOKUP;
  default: return 0;
  }
}

static void add_argument(vertex *v, const vertex *arg) {
  const vertex *base = arg->base;
  float shared_by = (float)arg->direct_users, share = density(arg);
  bool is_formula = node_family(base->node) == FAMILY_POINTWISE || base->pieces;
  bool is_stored = !is_formula || base->is_dear || share < 1;
  float cost = is_stored ? 0 : base->cost / shared_by;
  float reads = (is_stored ? share * (float)dtype_size(arg->node->type.dtype) : base->reads) / shared_by;
  v->cost = v->pieces ? fmaxf(v->cost, cost) : v->cost + cost; // each element comes from one piece
  v->reads = v->pieces ? fmaxf(v->reads, reads) : v->reads + reads;
}

static void note_cost(vertex *v) {
  const node *n = v->node;
  if (node_family(n) != FAMILY_POINTWISE && !v->pieces) return;
  v->cost = own_cost(n);
  if (n->prim == PRIM_GATHER) v->reads = (float)dtype_size(n->type.dtype);
  bool is_load = n->prim == PRIM_GATHER && window_is_strided(n);
  for (int i = n->prim == PRIM_GATHER; i < n->count && !is_load; i++) add_argument(v, v->args[i]);
  int ways = v->shifted_users + (v->direct_users > 0);
  v->is_dear = v->cost * (float)(ways - 1) > MOST_REPEATED_COST;
}

static void note_facts(vertex *v) {
  const node *n = v->node;
  v->pieces = count_pieces(v);
  for (int i = 0; i < n->count && !v->pieces; i++) {
    vertex *base = v->args[i]->base;
    if (node_size(base->node) > 1 && may_overwrite(n, i)) base->overwritten_at = v;
  }
  note_cost(v);
  if (n->prim == PRIM_REDUCE) v->reduction_below = v;
  if (n->prim != PRIM_APPLY && n->prim != PRIM_CAST && !view_keeps_order(n)) return;
  for (int i = 0; i < n->count && !v->reduction_below; i++) v->reduction_below = v->args[i]->reduction_below;
}

void graph_note_facts(graph *g) {
  for (int i = 0; i < g->count; i++) count_uses(&g->vertices[i]);
  for (int i = 0, steps = 0; i < g->count; i++) {
    const node *n = g->vertices[i].node;
    g->vertices[i].steps_before = steps += n->prim == PRIM_MATMUL || n->prim == PRIM_ROUTINE || node_has_bodies(n);
    note_facts(&g->vertices[i]);
  }
}
