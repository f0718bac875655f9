// The convolution routine: its checks, and its derivatives, which are convolutions again.
// It takes x {..., n, c, h, w} and w {..., o, c, u, v}. The settings are stride, dilation, padding and the length of
// the result, for one axis and then the other.
#include "routines/convolution.h"

#include "base/error.h"
#include "base/settings.h"
#include "ir/build.h"
#include "routines/routines.h"
#include "transform/tangent.h"

enum { CORE_AXES = 4, AXIS_SETTINGS = 4 };

static const routine convolve;

static convolution problem_of(const shape *x, const shape *w, const int64_t *given) {
  int first = x->ndim - CORE_AXES;
  convolution c = {1, x->dims[first], x->dims[first + 1], .filters = w->dims[first]};
  for (int d = 0; d < first; d++) c.batch *= x->dims[d];
  for (int d = 0; d < 2; d++, given += AXIS_SETTINGS) {
    c.axes[d] =
        (convolution_axis){given[0], given[1], given[2], given[3], x->dims[first + 2 + d], w->dims[first + 2 + d]};
  }
  return c;
}

static bool is_within_limits(const convolution_axis *a) {
  double reach = (double)a->outputs * (double)a->stride + (double)a->taps * (double)a->dilation;
  return a->stride > 0 && a->dilation > 0 && a->outputs >= 0 && reach < 0x1p60 && a->padding < (int64_t)1 << 60 &&
         a->padding > -((int64_t)1 << 60);
}

static bool describe(value_type *result, node *const *args, const int64_t *given) {
  const value_type *x = &args[0]->type, *w = &args[1]->type;
  int first = x->shape.ndim - CORE_AXES;
  bool fits = first >= 0 && w->shape.ndim == x->shape.ndim && x->dtype == w->dtype;
  for (int d = 0; fits && d <= first + 1; d++) fits = d == first || x->shape.dims[d] == w->shape.dims[d];
  if (!fits) return refuse("the operands of a convolution must share their dtype, leading axes and channels");
  if (dtype_size(x->dtype) < 4 || !(is_float(x->dtype) || is_integer(x->dtype))) {
    return refuse("cannot convolve in %s", dtype_name(x->dtype));
  }
  convolution c = problem_of(&x->shape, &w->shape, given);
  result->dtype = x->dtype;
  result->shape = x->shape;
  result->shape.dims[first + 1] = c.filters;
  for (int d = 0; d < 2; d++) {
    if (!is_within_limits(&c.axes[d])) return refuse("the stride, dilation or padding is out of range");
    result->shape.dims[first + 2 + d] = c.axes[d].outputs;
  }
  return true;
}

static bool run_on(int device, const array *result, const array *args, const int64_t *given) {
  convolution c = problem_of(&args[0].shape, &args[1].shape, given);
  if (device == DEVICE_CPU && c.filters == 1) return convolve_directly(&c, result, &args[0], &args[1]);
  return convolve_by_patches(device, &c, result, &args[0], &args[1]);
}

// ---- Derivatives ----

static node *convolved(node *x, node *w, const convolution_axis *axes) {
  int64_t given[ROUTINE_SETTINGS] = {0}, *at = given;
  for (int d = 0; d < 2; d++) {
    *at++ = axes[d].stride;
    *at++ = axes[d].dilation;
    *at++ = axes[d].padding;
    *at++ = axes[d].outputs;
  }
  return ir_routine(&convolve, (node *[]){x, w}, given);
}

static node *tangent(node *y, node *const *args, node *const *tangents) {
  return tangent_sum(ir_routine(&convolve, (node *[]){tangents[0], args[1]}, y->call.settings),
                     ir_routine(&convolve, (node *[]){args[0], tangents[1]}, y->call.settings));
}

// Exchanges the two axes before the spatial ones.
static node *exchanged(node *x) {
  int order[MAX_DIMS], first = x ? x->type.shape.ndim - CORE_AXES : 0;
  for (int d = 0; d < MAX_DIMS; d++) order[d] = d == first ? d + 1 : d == first + 1 ? first : d;
  return ir_permute(x, order);
}

// The items at first, first + step, ... of each spatial axis, last to first.
static node *reversed(node *x, const int64_t *first, const int64_t *step) {
  if (!x) return NULL;
  shape to = x->type.shape;
  int64_t starts[MAX_DIMS] = {0}, steps[MAX_DIMS];
  for (int d = 0; d < MAX_DIMS; d++) steps[d] = 1;
  for (int d = 0, axis = to.ndim - 2; d < 2; d++, axis++) {
    to.dims[axis] = ceiling_quotient(to.dims[axis] - first[d], step[d]);
    starts[axis] = first[d] + (to.dims[axis] - 1) * step[d];
    steps[axis] = -step[d];
  }
  return ir_slice(x, &to, starts, steps);
}

// With no stride or dilation the operands can trade places, and the smaller one is the cheaper filter.
static node *convolved_by_smaller(node *x, node *w, convolution_axis *axes) {
  bool dense = axes[0].dilation == 1 && axes[1].dilation == 1;
  if (!dense || axes[0].taps * axes[1].taps <= axes[0].inputs * axes[1].inputs) return convolved(x, w, axes);
  const int64_t zeros[] = {0, 0}, ones[] = {1, 1};
  for (int d = 0; d < 2; d++) axes[d].padding += axes[d].inputs - axes[d].taps;
  return exchanged(convolved(reversed(w, zeros, ones), reversed(x, zeros, ones), axes));
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

// Under a stride, the taps fall into phases that each meet their own evenly spaced inputs. This adds what one phase
// gives to x's cotangent, so that no time goes on zeros between the outputs.
static node *add_phase(node *total, const convolution *c, node *ct, node *w, const int64_t *phase,
                       const int64_t *phases) {
  if (!total) return NULL;
  selection part = selection_whole(&total->type.shape);
  convolution_axis back[2];
  for (int d = 0, axis = part.shape.ndim - 2; d < 2; d++, axis++) {
    const convolution_axis *a = &c->axes[d];
    int64_t place = phase[d] * a->dilation - a->padding, shift = floor_quotient(place, a->stride);
    int64_t start = place - shift * a->stride, count = ceiling_quotient(a->inputs - start, a->stride);
    int64_t taps = ceiling_quotient(a->taps - phase[d], phases[d]), gap = a->dilation / (a->stride / phases[d]);
    if (count <= 0) return total;
    back[d] = (convolution_axis){1, gap, shift + (taps - 1) * gap, count, a->outputs, taps};
    part.shape.dims[axis] = count;
    part.layout.offset += start * part.layout.strides[axis];
    part.layout.strides[axis] *= count > 1 ? a->stride : 1;
  }
  return ir_update(total, &part, convolved_by_smaller(ct, reversed(w, phase, phases), back), REDUCE_LAST);
}

static node *cotangent(const node *n, node *const *args, int which, node *ct) {
  convolution c = problem_of(&n->args[0]->type.shape, &n->args[1]->type.shape, n->call.settings);
  value_type type = n->args[which]->type;
  type.device = n->type.device;
  if (node_size(n) == 0 || node_size(n->args[which]) == 0) return ir_zeros(&n->args[which]->type);
  node *total = NULL;
  if (which == 1) {
    convolution_axis back[2];
    for (int d = 0; d < 2; d++) {
      const convolution_axis *a = &c.axes[d];
      back[d] = (convolution_axis){a->dilation, a->stride, a->padding, a->taps, a->inputs, a->outputs};
    }
    total = exchanged(convolved(exchanged(args[0]), exchanged(ct), back));
  } else {
    int64_t phase[2], phases[2];
    for (int d = 0; d < 2; d++) phases[d] = c.axes[d].stride / common_divisor(c.axes[d].stride, c.axes[d].dilation);
    total = ir_zeros(&type);
    for (phase[0] = 0; phase[0] < phases[0] && phase[0] < c.axes[0].taps; phase[0]++) {
      for (phase[1] = 0; phase[1] < phases[1] && phase[1] < c.axes[1].taps; phase[1]++) {
        total = add_phase(total, &c, ct, exchanged(args[1]), phase, phases);
      }
    }
  }
  return ir_move(total, n->args[which]->type.device);
}

static const routine convolve = {
    "convolve", 2, describe, .run_in_parts = run_on, .tangent = tangent, .cotangent = cotangent};

const routine *const convolution_routines[] = {&convolve, NULL};
