#include "ir/build.h"

#include "base/error.h"
#include "base/settings.h"
#include "ir/expand.h"
#include "ir/extent.h"
#include "ir/program.h"

#include <math.h>
#include <string.h>

selection selection_whole(const shape *s) { return (selection){.shape = *s, .layout = layout_row_major(s)}; }

selection selection_of(const node *n) {
  const shape *s = &(node_writes(n) ? n->args[1] : n)->type.shape;
  return (selection){*s, n->window.layout, node_offsets(n), n->window.repeats, n->window.overhangs, NULL};
}

bool selection_is_whole(const selection *part, int64_t size) {
  return !part->offsets && shape_size(&part->shape) == size && layout_is_row_major(&part->layout, &part->shape);
}

node *node_with_window(primitive prim, const value_type *type, node *target, node *values, const selection *part) {
  node *args[3] = {target};
  int count = 1;
  if (values) args[count++] = ir_limit_all(values, part->lengths);
  if (part->offsets) args[count++] = part->offsets;
  node *n = node_new(prim, type, count, args);
  if (!n) return NULL;
  n->window.layout = part->layout;
  n->window.repeats = part->repeats;
  n->window.overhangs = part->overhangs;
  n->window.in_place = n->window.accumulated = false;
  if (prim == PRIM_REF_VIEW) return extents_hold(n, part->lengths) ? n : NULL;
  if (part->overhangs) n = trace_keep(n);
  return values ? n : ir_limit_all(expand_if_free(n), part->lengths);
}

dtype offset_dtype(int64_t size) { return size < INT32_MAX ? VG_INT32 : VG_INT64; }

static value_type strong_type(dtype t, const shape *s, int device) {
  return (value_type){.dtype = t, .device = (int16_t)device, .shape = *s};
}

// Work goes to a GPU if any operand is on one.
static int joint_device(int device, const node *other) { return device == DEVICE_CPU ? other->type.device : device; }

node *ir_constant(const array *value, int device) {
  value_type type = strong_type(value->dtype, &value->shape, device);
  node *n = node_new(PRIM_CONST, &type, 0, NULL);
  if (!n) return NULL;
  n->data.buffer = buffer_retain(value->buffer);
  n->data.layout = value->layout;
  return n;
}

node *ir_host_constant(dtype t, const shape *s, void **data) {
  value_type type = strong_type(t, s, DEVICE_CPU);
  node *n = node_new(PRIM_CONST, &type, 0, NULL);
  if (!n || !(n->data.buffer = buffer_new((size_t)shape_size(s) * dtype_size(t)))) return NULL;
  n->data.layout = layout_row_major(s);
  *data = buffer_host(n->data.buffer);
  return *data ? n : NULL;
}

node *ir_scalar(dtype t, scalar value) {
  static const shape no_axes;
  void *data;
  node *n = ir_host_constant(t, &no_axes, &data);
  if (n) memcpy(data, &value, sizeof value); // a single value has room for any dtype
  return n;
}

node *ir_complex_number(dtype t, double real, double imaginary) {
  void *data;
  node *n = ir_host_constant(t, &(shape){0}, &data);
  if (n && t == VG_COMPLEX64) memcpy(data, (float[]){(float)real, (float)imaginary}, 2 * sizeof(float));
  if (n && t == VG_COMPLEX128) memcpy(data, (double[]){real, imaginary}, 2 * sizeof(double));
  return n;
}

node *ir_number(dtype t, double value) {
  return is_complex(t) ? ir_complex_number(t, value, 0) : ir_scalar(t, scalar_from_double(t, value));
}

node *ir_integer(dtype t, int64_t value) {
  return is_complex(t) ? ir_number(t, (double)value) : ir_scalar(t, scalar_from_int(t, value));
}

node *ir_weak(double value) {
  node *n = ir_number(VG_FLOAT64, value);
  if (n) n->type.weak = isfinite(value) && value == floor(value) ? WEAK_WHOLE : WEAK_REAL;
  return n;
}

node *ir_empty(const value_type *type) { return node_new(PRIM_EMPTY, type, 0, NULL); }

node *ir_full(node *value, const shape *s, int device) {
  node *spread = ir_broadcast(value, s);
  if (!spread) return NULL;
  value_type type = strong_type(value->type.dtype, s, device);
  return expand_if_free(node_new(PRIM_CAST, &type, 1, &spread));
}

node *ir_zeros(const value_type *type) { return ir_full(ir_number(type->dtype, 0), &type->shape, type->device); }

node *ir_iota(dtype t, const shape *s, const layout *addresses, int device) {
  value_type type = strong_type(t, s, device);
  node *n = node_new(PRIM_IOTA, &type, 0, NULL);
  if (n) n->window.layout = *addresses;
  return n;
}

// A window or a potential is made from positions alone, but no call or turn should work out its sines again.
static bool is_worth_a_table(const node *n) {
  enum { MOST_BYTES = 64 << 20 };
  bool fits = node_size(n) > 1 && node_size(n) <= MOST_BYTES / dtype_size(n->type.dtype);
  return fits && op_cost(n->op) == COST_OF_A_FUNCTION;
}

node *ir_apply(op_code op, node *a, node *b, node *c) {
  node *args[3] = {a, b, c};
  int arity = ops[op].arity;
  value_type type = {0};
  if (!ir_match_lengths(arity, args, 0)) return NULL;
  for (int i = 0; i < arity; i++) {
    if (!shape_broadcast(&type.shape, &type.shape, &args[i]->type.shape)) {
      return refuse("the shapes %s and %s do not broadcast together", show_shape(&type.shape).chars,
                    show_shape(&args[i]->type.shape).chars);
    }
    type.dtype = op_result(op, args[i]->type.dtype);
    type.device = (int16_t)joint_device(type.device, args[i]);
  }
  if (!shape_valid(&type.shape)) return NULL;
  for (int i = 0; i < arity; i++) args[i] = ir_broadcast(args[i], &type.shape);
  node *n = node_new(PRIM_APPLY, &type, arity, args);
  if (n) n->op = op;
  if (n && n->formula && is_worth_a_table(n)) n->formula = false;
  return expand_if_free(n);
}

node *ir_with_number(op_code op, node *x, double number) {
  return x ? ir_binary(op, x, ir_number(x->type.dtype, number)) : NULL;
}

node *ir_complex(node *real, node *imaginary) {
  node *parts[] = {real, imaginary};
  if (!ir_match_lengths(2, parts, 0)) return NULL;
  real = parts[0];
  imaginary = parts[1];
  value_type type = {complex_dtype(real->type.dtype), .device = (int16_t)joint_device(real->type.device, imaginary)};
  if (!shape_broadcast(&type.shape, &real->type.shape, &imaginary->type.shape)) {
    return refuse("the shapes %s and %s do not broadcast together", show_shape(&real->type.shape).chars,
                  show_shape(&imaginary->type.shape).chars);
  }
  if (!shape_valid(&type.shape)) return NULL;
  real = ir_broadcast(real, &type.shape);
  return node_new(PRIM_COMPLEX, &type, 2, (node *[]){real, ir_broadcast(imaginary, &type.shape)});
}

node *ir_conjugate(node *z) {
  node *real = ir_part(z, PART_REAL);
  return ir_complex(real, ir_unary(OP_negative, ir_part(z, PART_IMAGINARY)));
}

static node *convert(primitive prim, node *x, dtype t) {
  if (!x) return NULL;
  value_type type = strong_type(t, &x->type.shape, x->type.device);
  return node_new(prim, &type, 1, &x);
}

node *ir_cast(node *x, dtype t) {
  if (!x || (x->type.dtype == t && !x->type.weak && !x->literal)) return x;
  scalar value;
  if (x->type.weak && is_inexact(t) && node_is_uniform(x, &value)) return ir_number(t, value.float64);
  return expand_if_free(convert(PRIM_CAST, x, t));
}

node *ir_weaken(node *x, weakness weak) {
  if (x && is_complex(x->type.dtype)) return refuse("needs a real number, but got %s", dtype_name(x->type.dtype));
  node *n = convert(PRIM_CAST, ir_move(x, DEVICE_CPU), VG_FLOAT64);
  if (n) n->type.weak = weak;
  return expand_if_free(n);
}

node *ir_copy(node *x) { return x ? expand_if_free(convert(PRIM_CAST, x, x->type.dtype)) : NULL; }

node *ir_traced_copy(node *x) { return trace_keep(node_new(PRIM_CAST, &x->type, 1, &x)); }

node *ir_check(node *x, dtype t, const range_check *check) {
  if (x && is_complex(x->type.dtype)) return refuse("needs whole numbers, but got %s", dtype_name(x->type.dtype));
  node *n = convert(PRIM_CHECK, x, t);
  if (n) n->check = *check;
  return expand_if_free(n);
}

node *ir_passing_value(const node *check) {
  return ir_integer(check->args[0]->type.dtype, check->check.low > 0 ? check->check.low : 0);
}

node *ir_gather(node *x, const selection *part) {
  if (!x) return NULL;
  if (selection_is_whole(part, node_size(x))) return ir_limit_all(ir_reshape(x, &part->shape), part->lengths);
  int device = part->offsets ? joint_device(x->type.device, part->offsets) : x->type.device;
  value_type type = strong_type(x->type.dtype, &part->shape, device);
  return node_with_window(PRIM_GATHER, &type, x, NULL, part);
}

static node *update(node *x, const selection *part, node *values, reducer how, bool in_place) {
  values = ir_broadcast(values, &part->shape);
  if (!x || !values) return NULL;
  if (shape_size(&part->shape) == 0) return x;
  if (!in_place && !values->extents && !part->lengths && selection_is_whole(part, node_size(x))) {
    values = ir_reshape(values, &x->type.shape);
    return ir_move(how == REDUCE_LAST ? values : ir_binary(reducer_op(how), x, values), x->type.device);
  }
  value_type type = strong_type(x->type.dtype, &x->type.shape, x->type.device);
  node *n = node_with_window(PRIM_UPDATE, &type, x, values, part);
  if (!n) return NULL;
  if (type.dtype == VG_BOOL && how <= REDUCE_PROD) how = how == REDUCE_SUM ? REDUCE_MAX : REDUCE_MIN;
  n->op = how;
  n->window.in_place = in_place;
  return expand_if_free(n);
}

node *ir_update(node *x, const selection *part, node *values, reducer how) {
  return update(x, part, values, how, false);
}

node *ir_update_in_place(node *x, const selection *part, node *values, reducer how) {
  return update(x, part, values, how, true);
}

node *ir_reduce(node *x, uint32_t axes, reducer how) {
  if (!x) return NULL;
  value_type type = strong_type(reducer_finds_position(how) ? VG_INT64 : x->type.dtype, &x->type.shape, x->type.device);
  int64_t length = 1;
  node *kept[MAX_DIMS];
  for (int d = 0; d < type.shape.ndim; d++) {
    if (type.shape.dims[d] == 1) axes &= ~(1U << d);
    kept[d] = axes >> d & 1 ? NULL : node_extent(x, d);
    if (!(axes >> d & 1)) continue;
    length *= type.shape.dims[d];
    type.shape.dims[d] = 1;
  }
  if (length == 1 && !reducer_finds_position(how)) return x;
  if (length <= 1)
    return ir_limit_all(ir_full(ir_number(type.dtype, how == REDUCE_PROD), &type.shape, type.device), kept);
  node model = {.prim = PRIM_REDUCE, .op = how, .count = 1, .type = type, .axes = axes & ((1U << type.shape.ndim) - 1)};
  return node_like(&model, &x);
}

node *ir_cumulate(node *x, int axis, reducer how) {
  if (!x || x->type.shape.dims[axis] <= 1) return x;
  node *n = convert(PRIM_CUMULATE, x, x->type.dtype);
  if (!n) return NULL;
  n->op = how;
  n->axis = axis;
  return expand_if_free(n);
}

node *ir_matmul(node *a, node *b) {
  if (!a || !b) return NULL;
  value_type type = strong_type(a->type.dtype, &a->type.shape, joint_device(a->type.device, b));
  int last = type.shape.ndim - 1;
  type.shape.dims[last] = b->type.shape.dims[last];
  if (!shape_valid(&type.shape)) return NULL;
  if (a->type.shape.dims[last] > 0) return expand_if_free(node_new(PRIM_MATMUL, &type, 2, (node *[]){a, b}));
  node *kept[MAX_DIMS];
  for (int d = 0; d <= last; d++) kept[d] = node_extent(d == last ? b : a, d);
  return ir_limit_all(ir_full(ir_number(type.dtype, 0), &type.shape, type.device), kept);
}
