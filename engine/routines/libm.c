// The functions of the C maths library that have no row in the op table. Operands and result share a type and shape.
#include "base/error.h"
#include "base/pool.h"
#include "ir/build.h"
#include "routines/polygamma.h"
#include "routines/routines.h"
#include "transform/tangent.h"

#include <math.h>

// The one setting is the order of a Bessel or polygamma function. The time for an element grows with it.
enum { HIGHEST_ORDER = 10000, TASK_ELEMENTS = 4096 };

typedef struct {
  double a, b, c;
  int order;
  bool single;
} point;

typedef struct {
  routine routine;
  double (*value)(point p);
  // The partial derivative of y by operand `which`; NULL where it is zero.
  node *(*slope)(node *y, node *const *args, int which);
} function;

typedef struct {
  const function *f;
  const void *in[ROUTINE_MOST_OPERANDS];
  void *out;
  int64_t size;
  point model;
} job;

static bool describe(value_type *result, node *const *args, const int64_t *given, int arity) {
  result->dtype = args[0]->type.dtype;
  result->shape = args[0]->type.shape;
  if (result->dtype != VG_FLOAT32 && result->dtype != VG_FLOAT64) {
    return refuse("the C maths library takes real numbers, not %s", dtype_name(result->dtype));
  }
  if (given[0] > HIGHEST_ORDER || given[0] < -HIGHEST_ORDER) {
    return refuse("the order must be from -%d to %d, not %lld", HIGHEST_ORDER, HIGHEST_ORDER, (long long)given[0]);
  }
  for (int i = 1; i < arity; i++) {
    if (args[i]->type.dtype != result->dtype || !shape_equal(&args[i]->type.shape, &result->shape)) {
      return refuse("the operands must have one dtype and shape");
    }
  }
  return true;
}

static double element(const job *j, int operand, int64_t i) {
  if (!j->in[operand]) return 0;
  return j->model.single ? ((const float *)j->in[operand])[i] : ((const double *)j->in[operand])[i];
}

static void run_task(void *context, int64_t index, int worker) {
  (void)worker;
  const job *j = context;
  for (int64_t i = index * TASK_ELEMENTS; i < j->size && i < (index + 1) * TASK_ELEMENTS; i++) {
    double y =
        j->f->value((point){element(j, 0, i), element(j, 1, i), element(j, 2, i), j->model.order, j->model.single});
    if (j->model.single) {
      ((float *)j->out)[i] = (float)y;
    } else {
      ((double *)j->out)[i] = y;
    }
  }
}

static bool run(const function *f, const array *result, const array *args, int64_t order) {
  job j = {f, .size = shape_size(&result->shape),
           .model = {.order = (int)order, .single = result->dtype == VG_FLOAT32}};
  for (int i = 0; i < f->routine.arity; i++) {
    if (!(j.in[i] = array_host(&args[i]))) return false;
  }
  if (!(j.out = array_host_to_write(result))) return false;
  pool_run((j.size + TASK_ELEMENTS - 1) / TASK_ELEMENTS, run_task, &j);
  return true;
}

static node *tangent(node *y, node *const *args, node *const *tangents) {
  const function *f = (const function *)y->call.routine;
  node *total = NULL;
  for (int i = 0; i < f->routine.arity; i++) {
    if (tangents[i]) total = tangent_sum(total, ir_binary(OP_multiply, tangents[i], f->slope(y, args, i)));
  }
  return total;
}

static node *of_order(const routine *r, node *const *args, int64_t order) {
  return ir_routine(r, args, (int64_t[ROUTINE_SETTINGS]){order});
}

static double log_gamma(double x) {
  int sign; // plain lgamma writes this to a global
  return lgamma_r(x, &sign);
}

static node *bessel_slope(node *y, node *const *args) {
  const routine *r = y->call.routine;
  int64_t n = y->call.settings[0];
  if (n == 0) return of_order(r, args, -1);
  return ir_with_number(OP_multiply, ir_binary(OP_subtract, of_order(r, args, n - 1), of_order(r, args, n + 1)), 0.5);
}

static node *polygamma_of(node *const *args, int64_t order) { return of_order(routine_find("polygamma"), args, order); }
static node *constant(const node *like, double value) { return ir_number(like->type.dtype, value); }

// X(name, arity, value at p, slope). Some C libraries miss the whole powers of 10 in exp10, and not in pow.
#define FUNCTIONS(X)                                                                                                   \
  X(jn, 1, jn(p.order, p.a), bessel_slope(y, args))                                                                    \
  X(yn, 1, yn(p.order, p.a), bessel_slope(y, args))                                                                    \
  X(tgamma, 1, tgamma(p.a), ir_binary(OP_multiply, y, polygamma_of(args, 0)))                                          \
  X(lgamma, 1, log_gamma(p.a), polygamma_of(args, 0))                                                                  \
  X(polygamma, 1, polygamma(p.order, p.a), polygamma_of(args, y->call.settings[0] + 1))                                \
  X(exp10, 1, pow(10, p.a), ir_with_number(OP_multiply, y, M_LN10))                                                    \
  X(logb, 1, logb(p.a), NULL)                                                                                          \
  X(nearbyint, 1, nearbyint(p.a), NULL)                                                                                \
  X(fdim, 2, fdim(p.a, p.b),                                                                                           \
    ir_apply(OP_where, ir_binary(OP_greater, args[0], args[1]), constant(y, which ? -1 : 1), constant(y, 0)))          \
  X(fma, 3, p.single ? fmaf((float)p.a, (float)p.b, (float)p.c) : fma(p.a, p.b, p.c),                                  \
    which == 2 ? constant(y, 1) : args[1 - which])

#define X(name, count, formula, derivative)                                                                            \
  static const function name##_function;                                                                               \
  static bool describe_##name(value_type *result, node *const *args, const int64_t *given) {                           \
    return describe(result, args, given, count);                                                                       \
  }                                                                                                                    \
  static bool run_##name(const array *result, const array *args, const int64_t *given) {                               \
    return run(&name##_function, result, args, given[0]);                                                              \
  }                                                                                                                    \
  static double name##_value(point p) { return formula; }                                                              \
  static node *name##_slope(node *y, node *const *args, int which) {                                                   \
    (void)y, (void)args, (void)which;                                                                                  \
    return derivative;                                                                                                 \
  }                                                                                                                    \
  static const function name##_function = {                                                                            \
      {#name, count, describe_##name, run_##name, .tangent = tangent}, name##_value, name##_slope};
FUNCTIONS(X)
#undef X

#define X(name, count, formula, derivative) &name##_function.routine,
const routine *const libm_routines[] = {FUNCTIONS(X) NULL};
#undef X
