// The verifier. Kernels trust their programs, so a pass's mistake has to stop here, as an error.
#include "transform/passes.h"

#include "base/error.h"
#include "ir/build.h"
#include "ir/control.h"
#include "ir/product.h"

static bool same_type(const value_type *a, const value_type *b) {
  return a->dtype == b->dtype && a->is_ref == b->is_ref && shape_equal(&a->shape, &b->shape);
}

static bool is_scalar(const node *n, dtype t) { return same_type(&n->type, &(value_type){.dtype = t}); }
static int64_t bytes_in(const node *n) { return node_size(n) * dtype_size(n->type.dtype); }

static bool apply_fits(const node *n) {
  bool fits = n->count == ops[n->op].arity;
  for (int i = 0; fits && i < n->count; i++) {
    dtype wanted = ops[n->op].rule == RULE_SELECT && i == 0 ? VG_BOOL : n->args[n->count - 1]->type.dtype;
    fits = n->args[i]->type.dtype == wanted && shape_equal(&n->args[i]->type.shape, &n->type.shape);
  }
  return fits && n->type.dtype == op_result(n->op, n->args[n->count - 1]->type.dtype);
}

// With offsets of 0, that is: others are checked when they are computed.
static bool window_fits(const node *n) {
  selection part = selection_of(n);
  dtype t = (node_writes(n) ? n->args[1] : n)->type.dtype;
  int64_t lowest = part.layout.offset, highest = lowest;
  for (int d = 0; d < part.shape.ndim; d++) {
    int64_t reach = (part.shape.dims[d] - 1) * part.layout.strides[d];
    *(reach < 0 ? &lowest : &highest) += reach;
  }
  const node *offsets = part.offsets;
  if (offsets && offsets->type.dtype != VG_INT32 && offsets->type.dtype != VG_INT64) return false;
  if (offsets && offsets->type.shape.ndim > 0 && !shape_equal(&offsets->type.shape, &part.shape)) return false;
  if (!n->args[0]->type.is_ref && n->args[0]->type.dtype != t) return false;
  return shape_size(&part.shape) == 0 || (lowest >= 0 && (highest + 1) * dtype_size(t) <= bytes_in(n->args[0]));
}

static bool axes_fit(const node *n) {
  const shape *from = &n->args[0]->type.shape, *to = &n->type.shape;
  bool fits = from->ndim == to->ndim;
  for (int d = 0; fits && d < to->ndim; d++) {
    int64_t size = from->dims[n->prim == PRIM_PERMUTE ? n->order[d] : d];
    if (n->prim == PRIM_SLICE) {
      int64_t first = n->slice.start[d], last = first + (to->dims[d] - 1) * n->slice.step[d];
      fits = to->dims[d] == 0 || (first >= 0 && first < size && last >= 0 && last < size);
    } else if (n->prim == PRIM_REDUCE && n->axes >> d & 1) {
      fits = to->dims[d] == 1;
    } else {
      fits = size == to->dims[d] || (n->prim == PRIM_BROADCAST && size == 1);
    }
  }
  return fits;
}

static bool matmul_fits(const node *n) {
  value_type a = n->type, b = n->type;
  int last = n->type.shape.ndim - 1;
  if (last < 1) return false;
  a.shape.dims[last] = b.shape.dims[last - 1] = n->args[0]->type.shape.dims[last];
  if (is_float(a.dtype) && is_narrow(n->args[0]->type.dtype)) a.dtype = n->args[0]->type.dtype;
  if (is_float(b.dtype) && is_narrow(n->args[1]->type.dtype)) b.dtype = n->args[1]->type.dtype;
  return same_type(&a, &n->args[0]->type) && same_type(&b, &n->args[1]->type);
}

static bool control_fits(const node *n) {
  bool fits = is_scalar(n->args[0], n->prim == PRIM_COND ? VG_INT32 : VG_INT64);
  if (n->prim == PRIM_LOOP) fits = fits && n->count > 1 && is_scalar(n->args[1], VG_BOOL);
  for (int b = 0; fits && b < n->control.count; b++) {
    const program *body = n->control.bodies[b];
    int first = control_first_input(n);
    fits = body->inputs.count == n->count - first && body->outputs.count == control_results(n);
    for (int i = first; fits && i < n->count; i++)
      fits = same_type(&n->args[i]->type, &body->inputs.items[i - first]->type);
    for (int i = 0; fits && i < body->outputs.count; i++) {
      value_type type = control_result_type(n, i);
      fits = same_type(&type, &body->outputs.items[i]->type);
    }
  }
  return fits;
}

static bool types_fit(const node *n) {
  switch (n->prim) {
  case PRIM_APPLY: return apply_fits(n);
  case PRIM_RESHAPE:
  case PRIM_BITCAST: return bytes_in(n) == bytes_in(n->args[0]);
  case PRIM_LIMIT: return axes_fit(n) && n->axis < n->type.shape.ndim && is_scalar(n->args[1], VG_INT64);
  case PRIM_MATMUL: return matmul_fits(n);
  case PRIM_COND:
  case PRIM_LOOP: return control_fits(n);
  case PRIM_UPDATE: return same_type(&n->type, &n->args[0]->type) && window_fits(n);
  case PRIM_GATHER:
  case PRIM_GET:
  case PRIM_SET:
  case PRIM_SWAP:
  case PRIM_ADDUPDATE: return window_fits(n);
  case PRIM_RESULT: return node_has_bodies(n->args[0]) && n->position < control_results(n->args[0]);
  case PRIM_PRINT:
  case PRIM_ROUTINE:
  case PRIM_MAP:
  case PRIM_CUSTOM:
  case PRIM_PULLBACK: return true;
  default: return n->count == 0 || axes_fit(n);
  }
}

static bool is_available(const program *p, const node *value, int before) {
  return value->owner ? value->owner == p && value->index < before : !value->type.is_ref;
}

static bool arguments_fit(const program *p, const node *n) {
  bool takes_refs = n->prim == PRIM_COND || n->prim == PRIM_LOOP;
  bool first_is_ref = node_family(n) == FAMILY_STATEFUL && n->prim != PRIM_NEW;
  for (int i = 0; i < n->count; i++) {
    if (!is_available(p, n->args[i], n->index)) return false;
    if (!takes_refs && n->args[i]->type.is_ref != (i == 0 && first_is_ref)) return false;
  }
  return true;
}

static bool verify(const program *p) {
  for (int i = 0; i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    if (!arguments_fit(p, n) || !types_fit(n)) {
      return refuse("internal error: step %d of a program, a %s, is malformed", i + 1, primitives[n->prim].name);
    }
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
      if (!verify(n->control.bodies[b])) return false;
    }
  }
  for (int i = 0; i < p->outputs.count; i++) {
    const node *output = p->outputs.items[i];
    if (output->type.is_ref || !is_available(p, output, p->nodes.count)) {
      return refuse("internal error: output %d of a program is malformed", i + 1);
    }
  }
  return true;
}

program *program_verified(program *p) {
  if (!p || verify(p)) return p;
  program_release(p);
  return NULL;
}
