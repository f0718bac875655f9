// Which nodes are expanded, and how those of the half dtypes are: widened to float32, and rounded back.
#include "ir/expand.h"

#include "base/settings.h"
#include "ir/complex.h"
#include "ir/extent.h"
#include "ir/power.h"
#include "ir/product.h"

static bool cast_is_native(dtype from, dtype to) {
  if (is_complex(from) || is_complex(to)) return false;
  return from == to || (is_half(from) ? to == VG_FLOAT32 : !is_half(to) || from == VG_FLOAT32);
}

static bool is_widened_operand(const node *product, node *x) {
  return x->type.dtype == product->type.dtype && product_narrow_source(product, x);
}

bool node_needs_expanding(const node *n, node *const *args) {
  if (node_is_power(n) && is_plain(n->type.dtype)) return power_has_formula(args[1]);
  switch (n->prim) {
  case PRIM_CAST: return !cast_is_native(args[0]->type.dtype, n->type.dtype);
  case PRIM_GATHER: return is_complex(n->type.dtype) || gather_narrow_table(n, args[0]);
  case PRIM_APPLY:
  case PRIM_CHECK:
  case PRIM_REDUCE:
  case PRIM_UPDATE:
  case PRIM_CUMULATE: return !is_plain(n->type.dtype) || !is_plain(args[0]->type.dtype);
  case PRIM_MATMUL: return !is_plain(n->type.dtype) || is_widened_operand(n, args[0]) || is_widened_operand(n, args[1]);
  default: return false;
  }
}

selection selection_with(const node *model, node *const *args) {
  selection part = selection_of(model);
  if (part.offsets) part.offsets = args[model->count - 1];
  if (model->prim == PRIM_UPDATE) part.lengths = node_extents(args[1]);
  return part;
}

node *cast_to_float(node *x, dtype t) {
  scalar known;
  bool is_known = x && x->type.dtype != t && x->type.device == DEVICE_CPU && is_inexact(x->type.dtype);
  if (!is_known || !node_is_uniform(x, &known)) return ir_cast(x, t);
  return ir_broadcast(ir_number(t, scalar_to_double(x->type.dtype, known)), &x->type.shape);
}

static node *widened(node *x) { return x && is_half(x->type.dtype) ? cast_to_float(x, VG_FLOAT32) : x; }
static node *seen_as(node *x, dtype t) { return x ? ir_bitcast(x, t, &x->type.shape) : NULL; }

// Towards zero, with the last bit set if anything was lost. Rounding that to a half is as good as rounding x once.
static node *rounded_to_odd(node *x) {
  node *nearest = ir_cast(x, VG_FLOAT32), *back = ir_cast(nearest, VG_FLOAT64);
  node *went_up = ir_binary(OP_greater, ir_unary(OP_absolute, back), ir_unary(OP_absolute, x));
  node *bits = ir_binary(OP_subtract, seen_as(nearest, VG_UINT32), ir_cast(went_up, VG_UINT32));
  return seen_as(ir_binary(OP_bitwise_or, bits, ir_cast(ir_binary(OP_not_equal, back, x), VG_UINT32)), VG_FLOAT32);
}

static node *expand_cast(const node *model, node *x) {
  node *wide = x->type.dtype == VG_FLOAT64 ? rounded_to_odd(x) : ir_cast(x, VG_FLOAT32);
  return node_like(model, &wide);
}

// What the window's addresses come to hold. Values that share one are combined in float32, in memory of which only
// the window is ever touched.
static node *combined_values(const node *model, const selection *part, node *old, node *values) {
  if (!part->repeats) return ir_binary(reducer_op(model->op), old, values);
  value_type type = model->type;
  type.dtype = VG_FLOAT32;
  return ir_gather(ir_update(ir_update(ir_empty(&type), part, old, REDUCE_LAST), part, values, model->op), part);
}

static node *expand_update(const node *model, node *const *args) {
  dtype t = model->type.dtype;
  selection part = selection_with(model, args);
  bool is_bits = args[0]->prim == PRIM_BITCAST && args[0]->args[0]->type.dtype == VG_UINT16;
  node *bits = is_bits ? args[0]->args[0] : seen_as(args[0], VG_UINT16), *values = args[1];
  if (model->op != REDUCE_LAST) {
    values = ir_cast(combined_values(model, &part, widened(seen_as(ir_gather(bits, &part), t)), widened(values)), t);
  }
  values = seen_as(values, VG_UINT16);
  return seen_as((model->window.in_place ? ir_update_in_place : ir_update)(bits, &part, values, REDUCE_LAST), t);
}

static node *product_operand(const node *product, node *x) {
  if (x->type.dtype != product->type.dtype) return x; // it is narrow already
  const node *source = product_narrow_source(product, x);
  return source ? product_without_casts(x, source) : widened(x);
}

static node *expand_gather(const node *model, node *const *args) {
  node narrow = *model, *table = gather_narrow_table(model, args[0]);
  narrow.type.dtype = table->type.dtype;
  return ir_cast(node_like(&narrow, (node *[]){table, args[model->count - 1]}), model->type.dtype);
}

static node *expand_half(const node *model, node *const *args) {
  if (model->prim == PRIM_GATHER) return expand_gather(model, args);
  if (model->prim == PRIM_CAST) return expand_cast(model, args[0]);
  if (model->prim == PRIM_UPDATE) return expand_update(model, args);
  node wide = *model, *operands[3] = {0};
  if (is_half(wide.type.dtype)) wide.type.dtype = VG_FLOAT32;
  for (int i = 0; i < model->count; i++)
    operands[i] = model->prim == PRIM_MATMUL ? product_operand(model, args[i]) : widened(args[i]);
  return ir_cast(node_like(&wide, operands), model->type.dtype);
}

node *ir_expand(const node *model, node *const *args) {
  for (int i = 0; i < model->count; i++) {
    if (!args[i]) return NULL;
  }
  if (node_is_power(model) && is_plain(model->type.dtype)) {
    return power_by_formula(ir_move(args[0], model->type.device), args[1]);
  }
  bool has_parts = is_complex(model->type.dtype) || is_complex(args[0]->type.dtype);
  return (has_parts ? expand_complex : expand_half)(model, args);
}
