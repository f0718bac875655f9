// The Fourier routine: its checks, and its derivatives.
#include "routines/fft.h"

#include "base/error.h"
#include "ir/build.h"
#include "routines/routines.h"

static const routine fourier;

static bool describe(value_type *result, node *const *args, const int64_t *given) {
  const value_type *x = &args[0]->type;
  if (x->dtype != VG_FLOAT32 && x->dtype != VG_FLOAT64) return refuse("cannot transform %s", dtype_name(x->dtype));
  fft_kind kind = given[FFT_KIND];
  bool fits = given[FFT_KIND] >= 0 && given[FFT_KIND] < FFT_KINDS && given[FFT_LENGTH] > 0 &&
              given[FFT_INNER_AXES] >= 0 && given[FFT_INNER_AXES] <= (kind <= FFT_BACKWARD ? MAX_DIMS : 0);
  int axis = fits ? fft_axis(&x->shape, given) : -1;
  if (axis < 0 || x->shape.dims[axis] != fft_items_in(kind, given[FFT_LENGTH]) ||
      (!fft_takes_reals(kind) && x->shape.dims[x->shape.ndim - 1] != 2)) {
    return refuse("the shape %s does not suit this transform", show_shape(&x->shape).chars);
  }
  result->dtype = x->dtype;
  result->shape = x->shape;
  result->shape.dims[axis] = fft_items_out(kind, given[FFT_LENGTH]);
  if (kind == FFT_TO_REALS) result->shape.ndim--;
  if (!fft_takes_reals(kind)) return true;
  if (x->shape.ndim == MAX_DIMS) return refuse("a transform takes at most %d dimensions", MAX_DIMS - 1);
  result->shape.dims[result->shape.ndim++] = 2;
  return true;
}

static bool run(const array *result, const array *args, const int64_t *given) {
  fft_problem p = fft_problem_of(args, given);
  const void *in = array_host(args);
  void *out = in ? array_host_to_write(result) : NULL;
  return out && fft_run(&p, out, in);
}

static node *tangent(node *y, node *const *args, node *const *tangents) {
  (void)args;
  return ir_routine(&fourier, tangents, y->call.settings);
}

static node *of_kind(fft_kind kind, const node *like, node *x) {
  const int64_t *given = like->call.settings;
  return ir_routine(&fourier, &x,
                    (int64_t[ROUTINE_SETTINGS]){kind, given[FFT_LENGTH], given[FFT_ROOTS], given[FFT_INNER_AXES]});
}

// Scales the items of a half spectrum that stand for two of the whole: all but 0 and n / 2.
static node *weigh_pairs(node *x, int64_t n, double weight) {
  if (!x) return NULL;
  dtype t = x->type.dtype;
  layout along_items = {0};
  along_items.strides[x->type.shape.ndim - 2] = 1;
  node *k = ir_iota(offset_dtype(n), &x->type.shape, &along_items, x->type.device);
  int64_t last_paired = (n - 1) / 2;
  node *is_paired = ir_binary(OP_logical_and, ir_with_number(OP_greater, k, 0),
                              ir_with_number(OP_less_equal, k, (double)last_paired));
  return ir_binary(OP_multiply, x, ir_apply(OP_where, is_paired, ir_number(t, weight), ir_number(t, 1)));
}

static node *real_parts(node *z, const shape *to) {
  if (!z) return NULL;
  selection firsts = selection_whole(&z->type.shape);
  firsts.shape = *to;
  return ir_gather(z, &firsts);
}

// As a map on reals, a transform's transpose is the transform in the other direction.
static node *cotangent(const node *n, node *const *args, int which, node *ct) {
  (void)args, (void)which;
  int64_t length = n->call.settings[FFT_LENGTH];
  switch (n->call.settings[FFT_KIND]) {
  case FFT_FORWARD: return of_kind(FFT_BACKWARD, n, ct);
  case FFT_BACKWARD: return of_kind(FFT_FORWARD, n, ct);
  case FFT_OF_REALS: return of_kind(FFT_TO_REALS, n, weigh_pairs(ct, length, 0.5));
  case FFT_TO_REALS: return weigh_pairs(of_kind(FFT_OF_REALS, n, ct), length, 2);
  default: return real_parts(of_kind(FFT_BACKWARD, n, ct), &n->args[0]->type.shape);
  }
}

static const routine fourier = {"fft", 1, describe, run, .tangent = tangent, .cotangent = cotangent};

const routine *const fft_routines[] = {&fourier, NULL};
