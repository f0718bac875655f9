#include "array/at_hand.h"

#include "base/settings.h"
#include "base/stats.h"
#include "cpu/box.h"
#include "cpu/cpu.h"
#include "cpu/small.h"
#include "run/devices.h"

enum { MOST_ADDED = 256 };

static bool is_at_hand(const node *x) {
  return x && x->prim == PRIM_CONST && x->type.device == DEVICE_CPU && x->data.buffer->host && is_plain(x->type.dtype);
}

static bool is_small(const shape *s) { return (uint64_t)shape_size(s) - 1 < CPU_APPLY_LIMIT; }

static char *first_element(const node *x) {
  return (char *)x->data.buffer->host + x->data.layout.offset * dtype_size(x->type.dtype);
}

static node *new_result(dtype t, const shape *s, void **out) {
  stat_add(cpu_calls, 1);
  return ir_host_constant(t, s, out);
}

node *at_hand_apply(op_code op, int arity, node *const *args) {
  const void *inputs[3] = {0};
  const shape *s = &args[0]->type.shape;
  unsigned scalars = 0;
  for (int i = 0; i < arity; i++) {
    const node *x = args[i];
    if (!is_at_hand(x)) return NULL;
    inputs[i] = first_element(x);
    if (s->ndim == 0) s = &x->type.shape;
    if (x->type.shape.ndim == 0) {
      scalars |= 1U << i;
    } else if ((s != &x->type.shape && !shape_equal(s, &x->type.shape)) || !layout_is_row_major(&x->data.layout, s)) {
      return NULL;
    }
  }
  dtype t = args[arity - 1]->type.dtype;
  int64_t size = shape_size(s);
  void *out;
  node *result = is_small(s) ? new_result(op_result(op, t), s, &out) : NULL;
  if (result) cpu_apply(op, t, (int)size, out, inputs, size == 1 ? 0 : scalars);
  return result;
}

node *at_hand_reduce(const node *x, uint32_t axes, reducer how, const shape *result) {
  const shape *s = &x->type.shape;
  small_fold fold;
  if (!is_at_hand(x) || !is_small(s) || !layout_is_row_major(&x->data.layout, s)) return NULL;
  if (!small_fold_plan(&fold, how, x->type.dtype, s, axes)) return NULL;
  void *out;
  node *n = new_result(reducer_finds_position(how) ? VG_INT64 : x->type.dtype, result, &out);
  if (!n) return NULL;
  small_fold_run(&fold, out, first_element(x));
  for (int i = 0; reducer_finds_position(how) && i < fold.rows; i++) ((int64_t *)out)[i]++;
  return n;
}

// A vector's one axis becomes the axis `along`.
static void as_matrix(array *matrix, const node *x, int along) {
  matrix->buffer = x->data.buffer;
  matrix->dtype = x->type.dtype;
  matrix->shape.ndim = 2;
  matrix->layout.offset = x->data.layout.offset;
  for (int d = 0, from = 0; d < 2; d++) {
    bool exists = x->type.shape.ndim == 2 || d == along;
    matrix->shape.dims[d] = exists ? x->type.shape.dims[from] : 1;
    matrix->layout.strides[d] = exists ? x->data.layout.strides[from++] : 0;
  }
}

node *at_hand_matmul(const node *a, const node *b, const shape *result) {
  if (!is_at_hand(a) || !is_at_hand(b) || a->type.shape.ndim > 2 || b->type.shape.ndim > 2) return NULL;
  if (!is_small(&a->type.shape) || !is_small(&b->type.shape) || !is_small(result)) return NULL;
  void *data;
  node *n = ir_host_constant(a->type.dtype, result, &data);
  if (!n) return NULL;
  array left, right, out;
  as_matrix(&left, a, 1);
  as_matrix(&right, b, 0);
  out.buffer = n->data.buffer;
  out.dtype = n->type.dtype;
  out.shape.ndim = 2;
  out.shape.dims[0] = left.shape.dims[0];
  out.shape.dims[1] = out.layout.strides[0] = right.shape.dims[1];
  out.layout.offset = 0;
  out.layout.strides[1] = 1;
  return device_matmul(DEVICE_CPU, &out, &left, &right) ? n : NULL;
}

node *at_hand_concatenate(const value_type *type, int count, node *const *pieces, int axis) {
  for (int i = 0; i < count; i++) {
    if (!is_at_hand(pieces[i]) || pieces[i]->type.dtype != type->dtype) return NULL;
  }
  void *out;
  node *n = is_small(&type->shape) ? new_result(type->dtype, &type->shape, &out) : NULL;
  int size = dtype_size(type->dtype);
  for (int i = 0; n && i < count; i++) {
    const node *x = pieces[i];
    if (node_size(x) > 0) small_copy(&x->type.shape, size, out, &n->data.layout, x->data.buffer->host, &x->data.layout);
    out = (char *)out + x->type.shape.dims[axis] * n->data.layout.strides[axis] * size;
  }
  return n;
}

node *at_hand_full(dtype t, scalar value, const shape *s) {
  void *out;
  node *n = is_plain(t) && is_small(s) ? new_result(t, s, &out) : NULL;
  if (n) fill_elements(out, &value, dtype_size(t), shape_size(s));
  return n;
}

static bool part_is_at_hand(const node *cell, const selection *part) {
  const buffer *b = cell->data.buffer;
  return !part->offsets && !part->lengths && is_plain(cell->type.dtype) && b->host && !b->remote &&
         is_small(&part->shape);
}

node *at_hand_read(const node *cell, const selection *part) {
  dtype t = cell->type.dtype;
  void *out;
  node *n = part_is_at_hand(cell, part) ? new_result(t, &part->shape, &out) : NULL;
  if (n) small_copy(&part->shape, dtype_size(t), out, &n->data.layout, first_element(cell), &part->layout);
  return n;
}

static void add_to_part(char *elements, const selection *part, const node *values, int count) {
  scalar old[MOST_ADDED], added[MOST_ADDED], sums[MOST_ADDED];
  const shape *s = &part->shape;
  int size = dtype_size(values->type.dtype);
  layout packed = layout_row_major(s);
  small_copy(s, size, old, &packed, elements, &part->layout);
  small_copy(s, size, added, &packed, values->data.buffer->host, &values->data.layout);
  cpu_apply(OP_add, values->type.dtype, count, sums, (const void *[3]){old, added}, 0);
  small_copy(s, size, elements, &part->layout, sums, &packed);
}

bool at_hand_write(node *cell, const selection *part, const node *values, reducer how) {
  const shape *s = &part->shape;
  if (!part_is_at_hand(cell, part) || part->repeats || !is_at_hand(values) || !shape_equal(s, &values->type.shape))
    return false;
  int64_t count = shape_size(s);
  if (how == REDUCE_SUM && count <= MOST_ADDED) {
    add_to_part(first_element(cell), part, values, (int)count);
  } else if (how == REDUCE_LAST) {
    small_copy(s, dtype_size(cell->type.dtype), first_element(cell), &part->layout, values->data.buffer->host,
               &values->data.layout);
  } else {
    return false;
  }
  stat_add(cpu_calls, 1);
  return true;
}
