// Entry points that make values, describe them and read them back.
#include "api/call.h"

#include "array/at_hand.h"
#include "array/element.h"
#include "array/ops.h"
#include "array/promote.h"
#include "base/memory.h"
#include "base/settings.h"
#include "ir/extent.h"
#include "run/devices.h"
#include "run/evaluate.h"
#include "transform/replay.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

void vg_number(vg_value *out, double number) { *out = (vg_value){NULL, number, VG_NUMBER}; }
void vg_boolean(vg_value *out, bool truth) { *out = (vg_value){NULL, truth, VG_BOOLEAN}; }

vg_status vg_complex_number(vg_value *out, double real, double imaginary) {
  int scope = call_begin();
  node *n = ir_complex_number(VG_COMPLEX128, real, imaginary);
  if (n) n->literal = true;
  return call_return(scope, out, n);
}

vg_status vg_share(vg_value *out, const vg_value *x) {
  int scope = call_begin();
  node *n = unwrap_any(x);
  if (n) wrap(out, n);
  return call_end(scope);
}

void vg_copy_handle(vg_value *out, const vg_value *x) {
  *out = (vg_value){x->_node, x->_node ? 0 : x->_number, x->_kind};
  if (x->_node) node_retain(x->_node);
}

static dtype shown_dtype(const node *n) { return n->type.weak ? settings.default_float : n->type.dtype; }
static bool is_traced(const node *n) { return (n->prim == PRIM_REF_VIEW ? n->args[0] : n)->owner; }

static uint32_t limited_axes(const node *n) {
  uint32_t axes = 0;
  for (int d = 0; n->extents && d < n->type.shape.ndim; d++) axes |= node_extent(n, d) ? 1U << d : 0;
  return axes;
}

vg_status vg_detail(vg_details *out, const vg_value *x) {
  int scope = call_begin();
  const node *n = unwrap_for_type(x);
  if (!n) return call_end(scope);
  out->weak = n->type.weak;
  out->whole = n->type.weak == WEAK_WHOLE;
  out->dtype = shown_dtype(n);
  out->ndim = n->type.shape.ndim;
  out->limited = limited_axes(n);
  memcpy(out->device, device_name(n->type.device).chars, sizeof out->device);
  out->traced = is_traced(n);
  return call_end(scope);
}

static double details_key(const node *n) {
  int64_t key = (int64_t)limited_axes(n) << 16 | n->type.device;
  key = (key << 5 | n->type.shape.ndim) << 5 | shown_dtype(n);
  return (double)((key << 2 | n->type.weak) << 1 | is_traced(n)) + 1;
}

double vg_details_key(const vg_value *x) {
  if (x->_node) return details_key(x->_node);
  int scope = call_begin();
  const node *n = unwrap_any(x);
  double key = n ? details_key(n) : 0;
  call_end(scope);
  return key;
}

double vg_axis_size(const vg_value *x, int axis) {
  const node *n = x->_node;
  return !n ? 1 : (double)(axis ? n->type.shape.dims[axis - 1] : node_size(n));
}

static dtype widest_float(int count, node *const *operands) {
  dtype t = settings.default_float;
  for (int i = 0; i < count; i++) {
    const value_type *type = &operands[i]->type;
    if (!type->weak && is_inexact(type->dtype)) t = promote_dtypes(t, type->dtype);
  }
  return t;
}

static dtype dtype_by_rule(vg_dtype_rule rule, int count, node *const *operands) {
  if (rule == VG_AS_WIDEST) return widest_float(count, operands);
  dtype t = common_dtype(count, operands);
  if (rule != VG_AS_COMMON && !is_inexact(t)) t = settings.default_float;
  if (rule == VG_AS_WORKING && is_half(t)) return VG_FLOAT32;
  return rule == VG_AS_COMPLEX ? complex_dtype(t) : t;
}

vg_status vg_result_dtype(int *out, vg_dtype_rule rule, const vg_typed *operands, int count) {
  int scope = call_begin();
  node *types = scratch(node, count), **list = scratch(node *, count); // promotion reads only a node's type
  if (!types || !list) return call_end(scope);
  for (int i = 0; i < count; i++) {
    const node *given = operands[i].value ? unwrap_for_type(operands[i].value) : NULL;
    if (operands[i].value ? !given : !check_dtype(operands[i].dtype)) return call_end(scope);
    types[i] = given ? (node){.type = given->type, .literal = given->literal} : (node){.type.dtype = operands[i].dtype};
    list[i] = &types[i];
  }
  *out = (int)dtype_by_rule(rule, count, list);
  return call_end(scope);
}

vg_status vg_describe(vg_description *out, const vg_value *x) {
  vg_details all = {0};
  vg_status status = vg_detail(&all, x);
  if (status != VG_OK) return status;
  *out = (vg_description){.dtype = all.dtype, .ndim = all.ndim, .is_ref = x->_kind == VG_REF};
  for (int d = 0; d < all.ndim; d++) out->dims[d] = (int64_t)vg_axis_size(x, d + 1);
  memcpy(out->device, all.device, sizeof out->device);
  return VG_OK;
}

const char *vg_dtype_name(int t) { return t >= 0 && t < DTYPE_COUNT ? dtype_name(t) : NULL; }
int vg_dtype_size(vg_dtype t) { return vg_dtype_name(t) ? dtype_size(t) : 0; }

static node *allocate(void **data, dtype t, int ndim, const int64_t *dims) {
  shape s;
  return check_dtype(t) && shape_make(&s, ndim, dims) ? ir_host_constant(t, &s, data) : NULL;
}

vg_status vg_allocate(vg_value *out, void **data, vg_dtype t, int ndim, const int64_t *dims) {
  int scope = call_begin();
  return call_return(scope, out, allocate(data, t, ndim, dims));
}

vg_status vg_from_host(vg_value *out, const void *data, vg_dtype t, int ndim, const int64_t *dims, const char *device) {
  int scope = call_begin(), home;
  void *elements;
  node *n = device_by_name(device, &home) ? allocate(&elements, t, ndim, dims) : NULL;
  if (!n) return call_end(scope);
  size_t bytes = n->data.buffer->bytes;
  if (bytes > 0) memcpy(elements, data, bytes);
  for (size_t i = 0; t == VG_BOOL && i < bytes; i++) ((uint8_t *)elements)[i] = ((uint8_t *)elements)[i] != 0;
  return call_return(scope, out, array_give_home(n, home));
}

// Making a tensor is deferred like any other op, but one that could never exist is refused at once.
static bool could_exist(const shape *s, dtype t) {
  size_t bytes = (size_t)shape_size(s) * dtype_size(t);
  return bytes <= memory_limit() || out_of_memory(bytes);
}

static node *full(node *value, int t, const shape *s, int home, bool follows_value) {
  value = t == VG_INFER ? as_tensor(value) : t == VG_BOOL ? array_cast(value, t) : convert_operand(value, t);
  if (!value || !could_exist(s, value->type.dtype)) return NULL;
  if (follows_value && home == DEVICE_CPU) home = value->type.device;
  scalar known;
  bool is_known = home == DEVICE_CPU && value->type.shape.ndim == 0 && node_is_uniform(value, &known);
  node *small = is_known ? at_hand_full(value->type.dtype, known, s) : NULL;
  return small ? small : ir_full(array_broadcast(value, s), s, home);
}

vg_status vg_full(vg_value *out, const vg_value *value, int t, int ndim, const int64_t *dims, const char *device) {
  int scope = call_begin(), home;
  shape s;
  if (!check_dtype_or_infer(t) || !shape_make(&s, ndim, dims) || !device_by_name(device, &home)) return call_end(scope);
  dtype wanted = t == VG_INFER ? settings.default_float : (dtype)t;
  bool needs_no_check = value && value->_kind == VG_NUMBER && is_float(wanted) && home == DEVICE_CPU;
  node *n = needs_no_check ? at_hand_full(wanted, scalar_from_double(wanted, value->_number), &s) : NULL;
  return call_return(scope, out, n ? n : full(unwrap_operand(value), t, &s, home, !device));
}

vg_status vg_count_up(vg_value *out, int64_t size, vg_dtype t, const char *device) {
  int scope = call_begin(), home;
  shape s;
  bool ok = check_dtype(t) && shape_make(&s, 1, &size) && could_exist(&s, t) && device_by_name(device, &home);
  return call_return(scope, out, ok ? array_count_up(t, size, home) : NULL);
}

static node *unwrap_readable(const vg_value *x) {
  node *n = unwrap_operand(x);
  if (!n || !n->owner) return n;
  return refuse("a traced value has no contents until the program runs: %sbranch on it with vg.cond, loop with "
                "vg.while_loop, or show it with vg.debug_print",
                n->type.weak ? "if it is a number given to jit, list its position in {static = {...}}; otherwise "
                             : "");
}

static node *with_plain_nans(node *n, const void *data) {
  void *copy;
  dtype t = n->type.dtype;
  node *plain = ir_host_constant(t, &n->type.shape, &copy);
  for (int64_t i = 0, size = plain ? node_size(n) * (1 + is_complex(t)) : 0; i < size; i++) {
    if (part_dtype(t) == VG_FLOAT32) {
      ((float *)copy)[i] = isnan(((const float *)data)[i]) ? NAN : ((const float *)data)[i];
    } else {
      ((double *)copy)[i] = isnan(((const double *)data)[i]) ? NAN : ((const double *)data)[i];
    }
  }
  return plain;
}

static const void *host_elements(const node *n) {
  array elements = node_array(n);
  return array_host(&elements);
}

vg_status vg_host_data(vg_value *keeper, const void **data, const vg_value *x, bool plain_nans) {
  int scope = call_begin();
  node *n = evaluate_in_order(as_tensor(unwrap_readable(x)));
  *data = n ? host_elements(n) : NULL;
  if (*data && plain_nans && is_float(part_dtype(n->type.dtype))) {
    n = with_plain_nans(n, *data);
    *data = n ? host_elements(n) : NULL;
  }
  return call_return(scope, keeper, n);
}

static bool read_element(vg_element *out, const node *n) {
  if (!n) return false;
  array only = node_array(n);
  scalar value;
  if (!array_first(&only, &value)) return false;
  double real = scalar_to_double(only.dtype, value);
  *out = (vg_element){only.dtype, isnan(real) ? NAN : real, scalar_to_int(only.dtype, value), 0};
  return true;
}

static void read_parts(vg_element *out, node *z) {
  vg_element real, imaginary;
  if (!read_element(&real, ir_part(z, PART_REAL)) || !read_element(&imaginary, ir_part(z, PART_IMAGINARY))) return;
  *out = (vg_element){z->type.dtype, real.real, 0, imaginary.real};
}

vg_status vg_item(vg_element *out, const vg_value *x) {
  int scope = call_begin();
  node *n = unwrap_readable(x);
  if (n && node_size(n) != 1) {
    refuse("only a tensor of one element is an item, but the shape %s has %" PRId64, show_shape(&n->type.shape).chars,
           node_size(n));
  }
  if (failed() || !evaluate(n)) return call_end(scope);
  if (is_complex(n->type.dtype)) {
    read_parts(out, n);
  } else {
    read_element(out, n);
  }
  return call_end(scope);
}

bool vg_is_element(const vg_value *x) {
  const node *n = x->_node;
  return !n || (n->type.shape.ndim == 0 && !is_complex(n->type.dtype));
}

double vg_get_element(const vg_value *x, int count, double i, double j, double k, double l) {
  const node *n = x->_node;
  const void *element = n && count <= 4 ? element_at_hand(n, count, (double[]){i, j, k, l}) : NULL;
  if (!element) return NAN;
  double real = scalar_to_double(n->type.dtype, scalar_load(n->type.dtype, element));
  return isnan(real) || (!is_inexact(n->type.dtype) && fabs(real) >= 0x1p53) ? NAN : real;
}

bool vg_set_element(const vg_value *ref, double number, int count, double i, double j, double k, double l) {
  return ref->_node && count <= 4 && element_store(ref->_node, count, (double[]){i, j, k, l}, number);
}

vg_status vg_evaluate(const vg_value *const *values, int count, bool wait) {
  int scope = call_begin();
  node **nodes = unwrap_all(values, count, unwrap_any);
  bool ok = nodes && evaluate_all(count, nodes);
  for (int i = 0; ok && wait && i < count; i++) {
    ok = wait_for(nodes[i]->prim == PRIM_REF_VIEW ? nodes[i]->args[0] : nodes[i]);
  }
  return call_end(scope);
}

vg_status vg_compute(const vg_value *x, bool wait) {
  const node *n = x->_node;
  return n && n->prim == PRIM_CONST && !n->owner && n->data.buffer->host ? VG_OK : vg_evaluate(&x, 1, wait);
}
