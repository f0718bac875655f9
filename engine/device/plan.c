#include "device/plan.h"

array array_in_slot(const place *where, slot value) {
  array a = {value.buffer, where->dtype, where->shape, where->layout};
  a.layout.offset = value.start >> __builtin_ctz(dtype_size(where->dtype));
  return a;
}

void step_limit_product(const step *s, const int64_t *numbers, array *out, array *a, array *b) {
  int ndim = out->shape.ndim, row = ndim - 2, column = ndim - 1;
  for (int d = 0; d <= ndim; d++) {
    if (!s->product_lengths[d]) continue;
    int64_t length = numbers[s->product_lengths[d]];
    if (d < ndim) out->shape.dims[d] = length;
    if (d != column) a->shape.dims[d == ndim ? column : d] = length;
    if (d != row) b->shape.dims[d == ndim ? row : d] = length;
  }
}

double step_work(const step *s, double unknown_turns) {
  enum { PRODUCTS_IN_A_UNIT = 4, COST_OF_A_ROUTINE = 20 };
  if (s->kind == STEP_KERNEL) {
    const fused *f = s->kernel.fused;
    return (double)shape_size(&f->launch.space) * f->kernel.cost * (f->kernel.loops ? unknown_turns : 1);
  }
  if (step_has_bodies(s)) {
    double work = 0, turns = s->control.sure_turns > 1 ? s->control.sure_turns : unknown_turns;
    for (int b = 0; b < s->control.count; b++) work += plan_work(s->control.bodies[b], unknown_turns);
    return s->kind == STEP_LOOP ? (work + 1) * turns : work / s->control.count;
  }
  if (s->kind < STEP_KERNEL || s->kind == STEP_PRINT) return 0;
  double elements = (double)shape_size(&s->results[0]->shape);
  if (s->kind != STEP_MATMUL) return elements * COST_OF_A_ROUTINE;
  return elements * (double)s->inputs[0]->shape.dims[s->inputs[0]->shape.ndim - 1] / PRODUCTS_IN_A_UNIT;
}

double plan_work(const plan *p, double unknown_turns) {
  double work = 0;
  for (int i = 0; i < p->step_count; i++) work += step_work(&p->steps[i], unknown_turns);
  return work;
}
