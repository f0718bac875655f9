#include "run/in_place.h"

#include "base/settings.h"
#include "run/steps.h"

#include <string.h>

// Whether operand `i` touches, at every point, the very element that the kernel stores. `origin` is where its element
// 0 lies, with the target's at 0.
static bool tracks_store(const fused *f, int i, int64_t origin) {
  int store = f->kernel.operand_count - 1;
  const binding *b = &f->bindings[i], *written = &f->bindings[store];
  size_t strides = (size_t)f->launch.space.ndim * sizeof(int64_t);
  return !b->is_gather && b->shift == written->shift && b->offset - origin == written->offset &&
         b->source->dtype == written->source->dtype &&
         memcmp(f->launch.operands[i].layout.strides, f->launch.operands[store].layout.strides, strides) == 0;
}

static bool reads_slot(const binding *b, int slot_number) { return b->source && b->source->slot == slot_number; }

// Whether all of a kernel's reads of `old` would still be right if it wrote over `old` as it went.
static bool can_overwrite(const fused *f, const place *old) {
  for (int i = 0; i < f->kernel.operand_count; i++) {
    const binding *b = &f->bindings[i];
    if (b->shift && b->shift->slot == old->slot) return false;
    if (reads_slot(b, old->slot) && !tracks_store(f, i, old->layout.offset)) return false;
  }
  return true;
}

static bool kernel_reads(const fused *f, int slot_number) {
  bool reads = false;
  for (int i = 0; i < f->kernel.operand_count; i++) reads |= reads_slot(&f->bindings[i], slot_number);
  return reads;
}

static bool claim(plan *p, const place *old, const place *target) {
  return plan_add_step(p, (step){STEP_CLAIM, .inputs = &old, .input_count = 1, .results = &target, .result_count = 1});
}

// Whether an update replaces nearly all of a large value, as a stencil's does. Finds the first corner of its window.
static bool leaves_thin_border(const node *n, const place *old, int64_t *corner) {
  enum { FEWEST_ELEMENTS = 1 << 15 };
  const shape *whole = &old->shape, *part = &n->args[1]->type.shape;
  if (n->count > 2 || n->type.device != DEVICE_CPU || is_complex(old->dtype) || part->ndim != whole->ndim) return false;
  if (shape_size(part) < FEWEST_ELEMENTS || shape_size(part) < shape_size(whole) / 4 * 3) return false;
  layout in_order = layout_row_major(whole);
  int64_t rest = n->window.layout.offset;
  for (int d = 0; d < whole->ndim; d++) {
    corner[d] = whole->dims[d] > 1 ? rest / in_order.strides[d] : 0;
    rest -= corner[d] * in_order.strides[d];
    if (part->dims[d] > 1 && n->window.layout.strides[d] != in_order.strides[d]) return false;
    if (corner[d] + part->dims[d] > whole->dims[d]) return false;
  }
  return layout_is_row_major(&old->layout, whole);
}

static bool copy_slab(plan *p, const vertex *root, place from, destination to, int axis, int64_t start, int64_t end) {
  from.shape.dims[axis] = end - start;
  from.layout.offset += start * from.layout.strides[axis];
  to.layout.offset += start * to.layout.strides[axis];
  node typed = {.prim = PRIM_CONST, .type = {.dtype = from.dtype, .shape = from.shape}};
  vertex slab = {.node = &typed, .place = plan_copy_place(p, &from)};
  return start == end ||
         (slab.place && plan_add_kernel(p, lower_kernel(&p->memory, root, &slab, &to), to.target, false));
}

// Has the kernel `f` write to a new buffer, and copies what lies around its window from the old one.
static bool write_afresh(plan *p, const vertex *v, fused *f, const place *old, const place *target,
                         const int64_t *corner) {
  for (int i = 0; i < f->kernel.operand_count - 1; i++) {
    if (f->bindings[i].source != target) continue;
    f->bindings[i].source = old;
    f->bindings[i].offset += old->layout.offset;
  }
  bool ok = plan_add_step(p, (step){STEP_ALLOCATE, .results = &target, .result_count = 1, .allocates = true}) &&
            plan_add_kernel(p, f, target, false);
  place rest = *old;
  destination to = {.target = target, .layout = target->layout, .how = REDUCE_LAST};
  for (int d = 0; ok && d < rest.shape.ndim; d++) {
    int64_t length = v->node->args[1]->type.shape.dims[d];
    ok = copy_slab(p, v, rest, to, d, 0, corner[d]) &&
         copy_slab(p, v, rest, to, d, corner[d] + length, rest.shape.dims[d]);
    rest.shape.dims[d] = length;
    rest.layout.offset += corner[d] * rest.layout.strides[d];
    to.layout.offset += corner[d] * to.layout.strides[d];
  }
  return ok;
}

static bool write_strided(plan *p, vertex *v, const place *old, const place *target) {
  const node *n = v->node;
  destination to = {target, n->count > 2 ? v->args[2]->place : NULL, n->window.layout, n->op};
  to.layout.offset += target->layout.offset;
  fused *f = lower_kernel(&p->memory, v, v->args[1], &to);
  if (!f) return false;
  if (target == old) return plan_add_kernel(p, f, target, false);

  const place *base = v->args[0]->base->place; // a wider view of it has a slot of its own, on the same buffer
  bool reads_alias = base && base->slot != old->slot && kernel_reads(f, base->slot);
  if (!reads_alias && layout_is_row_major(&old->layout, &old->shape) && can_overwrite(f, old)) {
    for (int i = 0; i < f->kernel.operand_count; i++) {
      if (!reads_slot(&f->bindings[i], old->slot)) continue;
      f->bindings[i].source = target;
      f->bindings[i].offset -= old->layout.offset;
    }
  } else if (reads_alias || kernel_reads(f, old->slot)) {
    // The values overlap the write. They are computed in full first, unless it is less work to move all the rest.
    int64_t corner[MAX_DIMS] = {0};
    if (leaves_thin_border(n, old, corner)) return write_afresh(p, v, f, old, target, corner);
    vertex apart = {.node = v->args[1]->node, .place = plan_compute(p, v, v->args[1])};
    f = apart.place ? lower_kernel(&p->memory, v, &apart, &to) : NULL;
  }
  return claim(p, old, target) && plan_add_kernel(p, f, target, false);
}

static const place *spread(plan *p, const place *value, const shape *to) {
  if (value->shape.ndim == to->ndim) return value;
  return plan_copy_place(p, &(place){value->slot, value->device, value->dtype, *to, {.offset = value->layout.offset}});
}

static bool write_scattered(plan *p, vertex *v, const place *old, const place *target) {
  const node *n = v->node;
  const place *inputs[] = {spread(p, v->args[2]->place, &n->args[1]->type.shape), v->args[1]->place};
  if (target != old) {
    if (inputs[1]->slot == old->slot) inputs[1] = plan_compute(p, v, v->args[1]);
    if (!claim(p, old, target)) return false;
  }
  place window = *target;
  window.shape = n->args[1]->type.shape;
  window.layout = n->window.layout;
  window.layout.offset += target->layout.offset;
  const place *result = plan_copy_place(p, &window);
  return plan_add_step(p, (step){STEP_SCATTER, .inputs = inputs, .input_count = 2, .results = &result,
                                 .result_count = 1, .combine.how = n->op});
}

const place *plan_update(plan *p, vertex *v) {
  const place *old = v->args[0]->place, *target = v->node->window.in_place ? old : plan_new_place(p, &v->node->type);
  bool ok = target && (update_is_strided(v->node) ? write_strided : write_scattered)(p, v, old, target);
  return ok ? target : NULL;
}

void plan_find_spare(plan *p, int step_number) {
  step *s = &p->steps[step_number];
  const fused *f = s->kernel.fused;
  bool is_plain_map = f->kernel.form == FORM_MAP && !f->kernel.looping && !is_complex(s->results[0]->dtype);
  if (!s->allocates || s->device != DEVICE_CPU || !is_plain_map) return;
  for (int i = 0; i < f->kernel.operand_count - 1; i++) {
    const place *source = f->bindings[i].source;
    if (!source || f->bindings[i].is_scalar || p->slots[source->slot].last_use != step_number) continue;
    if (source->layout.offset == 0 && can_overwrite(f, source)) s->kernel.spare = source->slot;
  }
}
