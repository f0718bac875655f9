// The functions of the C maths library that take a whole order, and so have no row in the op table: Bessel's jn and yn.
// The order is the routine's one setting, and the time for an element grows with it.
#include "base/error.h"
#include "base/pool.h"
#include "ir/build.h"
#include "routines/routines.h"

#include <math.h>

enum { HIGHEST_ORDER = 10000, TASK_ELEMENTS = 4096 };

typedef struct {
  double (*function)(int order, double x);
  int order;
  bool single;
  const void *in;
  void *out;
  int64_t size;
} mapping;

static bool describe(value_type *result, node *const *args, const int64_t *given) {
  result->dtype = args[0]->type.dtype;
  result->shape = args[0]->type.shape;
  if (result->dtype != VG_FLOAT32 && result->dtype != VG_FLOAT64) {
    return refuse("the C maths library takes real numbers, not %s", dtype_name(result->dtype));
  }
  if (given[0] > HIGHEST_ORDER || given[0] < -HIGHEST_ORDER) {
    return refuse("the order must be from -%d to %d, not %lld", HIGHEST_ORDER, HIGHEST_ORDER, (long long)given[0]);
  }
  return true;
}

static void run_task(void *context, int64_t index, int worker) {
  (void)worker;
  const mapping *m = context;
  for (int64_t i = index * TASK_ELEMENTS; i < m->size && i < (index + 1) * TASK_ELEMENTS; i++) {
    if (m->single) {
      ((float *)m->out)[i] = (float)m->function(m->order, ((const float *)m->in)[i]);
    } else {
      ((double *)m->out)[i] = m->function(m->order, ((const double *)m->in)[i]);
    }
  }
}

static bool run(double (*function)(int, double), const array *result, const array *x, int64_t order) {
  mapping m = {function, (int)order, result->dtype == VG_FLOAT32, array_host(x), .size = shape_size(&result->shape)};
  if (!m.in || !(m.out = array_host_to_write(result))) return false;
  pool_run((m.size + TASK_ELEMENTS - 1) / TASK_ELEMENTS, run_task, &m);
  return true;
}

static bool run_jn(const array *result, const array *args, const int64_t *given) {
  return run(jn, result, args, given[0]);
}
static bool run_yn(const array *result, const array *args, const int64_t *given) {
  return run(yn, result, args, given[0]);
}

static node *of_order(const node *like, node *const *args, int64_t order) {
  return ir_routine(like->call.routine, args, (int64_t[ROUTINE_SETTINGS]){order});
}

// Both kinds have the slope (f[n - 1] - f[n + 1]) / 2, and f[-1] is -f[1].
static node *tangent(node *y, node *const *args, node *const *tangents) {
  if (!tangents[0]) return NULL;
  int64_t n = y->call.settings[0];
  node *slope = of_order(y, args, n - 1);
  if (n != 0) slope = ir_with_number(OP_multiply, ir_binary(OP_subtract, slope, of_order(y, args, n + 1)), 0.5);
  return ir_binary(OP_multiply, tangents[0], slope);
}

static const routine first_kind = {"jn", 1, describe, run_jn, .tangent = tangent};
static const routine second_kind = {"yn", 1, describe, run_yn, .tangent = tangent};

const routine *const libm_routines[] = {&first_kind, &second_kind, NULL};
