#include "run/in_place.h"

#include "base/error.h"
#include "base/settings.h"
#include "kernel/index_map.h"
#include "optimise/affine.h"
#include "run/border.h"
#include "run/steps.h"

#include <string.h>

static bool reads_slot(const binding *b, int slot_number) {
  return b->source && !b->is_store && b->source->slot == slot_number;
}

static bool kernel_reads(const fused *f, int slot_number) {
  for (; f; f = f->next) {
    for (int i = 0; i < f->kernel.operand_count; i++) {
      if (reads_slot(&f->bindings[i], slot_number)) return true;
    }
  }
  return false;
}

// Whether operand `i` touches, at every point, the very element that operand `store` writes. `origin` is where its
// element 0 lies, with the target's at 0.
static bool tracks_store(const fused *f, int i, int store, int64_t origin) {
  const binding *b = &f->bindings[i], *written = &f->bindings[store];
  size_t strides = (size_t)f->launch.space.ndim * sizeof(int64_t);
  return !b->is_gather && !written->is_gather && b->shift == written->shift && b->offset - origin == written->offset &&
         b->source->dtype == written->source->dtype &&
         memcmp(f->launch.operands[i].layout.strides, f->launch.operands[store].layout.strides, strides) == 0;
}

// The same for any of the stores that go to one array with `store`, as the columns of short rows do.
static bool tracks_a_column(const fused *f, int i, int store, int64_t origin) {
  for (int k = store; k >= 0 && f->bindings[k].is_store; k--) {
    bool is_column = f->bindings[k].source == f->bindings[store].source;
    if (is_column && tracks_store(f, i, k, origin)) return true;
  }
  return false;
}

// Whether all of a kernel's reads of `old` would still be right if operand `store` wrote over `old` as it went.
// `update` is the node that writes, if it is an UPDATE.
static bool can_overwrite(const plan *p, const fused *f, int store, const place *old, const node *update) {
  bool is_one_point = update && shape_size(&f->launch.space) == 1 && !f->kernel.scatters;
  for (int i = 0; i < f->kernel.operand_count; i++) {
    const binding *b = &f->bindings[i];
    if (b->shift && b->shift->slot == old->slot) return false;
    if (!reads_slot(b, old->slot) || tracks_a_column(f, i, store, old->layout.offset)) continue;
    if (!update || !b->window || b->window->args[0] != update->args[0]) return false;
    if (!is_one_point && !windows_are_disjoint(p->where, b->window, update)) return false;
  }
  return true;
}

// Only the CPU is known to let a kernel read one part of a buffer while it writes another.
static bool can_update_in_place(const plan *p, const fused *f, const place *old, const node *update) {
  bool can = layout_is_row_major(&old->layout, &old->shape);
  if (update->type.device != DEVICE_CPU || f->next) update = NULL;
  for (; f && can; f = f->next) can = can_overwrite(p, f, f->kernel.operand_count - 1, old, update);
  return can;
}

static bool reads_what_it_writes(const fused *f) {
  int store = f->kernel.operand_count - 1;
  for (int i = 0; i < store; i++) {
    if (reads_slot(&f->bindings[i], f->bindings[store].source->slot) && tracks_a_column(f, i, store, 0)) return true;
  }
  return false;
}

// Has a kernel take from `to` what it took from `from`, which holds the same elements.
static void redirect_reads(fused *f, const place *from, const place *to) {
  for (; f; f = f->next) {
    for (binding *b = f->bindings; b < f->bindings + f->kernel.operand_count; b++) {
      if (!reads_slot(b, from->slot)) continue;
      b->source = to;
      b->offset += to->layout.offset - from->layout.offset;
    }
  }
}

static bool claim(plan *p, const place *old, const place *target, const place *overwritten) {
  return plan_add_step(p, (step){STEP_CLAIM, .inputs = &old, .input_count = 1, .results = &target, .result_count = 1,
                                 .overwritten = overwritten});
}

// The window of an update, if a copy of the target can do without it. A kernel that fails would leave it unwritten.
static const place *sure_to_overwrite(plan *p, const fused *f, const node *n, const place *target) {
  place window = {.shape = n->args[1]->type.shape, .layout = n->window.layout};
  bool is_sure = n->op == REDUCE_LAST && n->type.device == DEVICE_CPU && !node_offsets(n) && !n->args[1]->extents &&
                 !n->extents && !kernel_reads(f, target->slot);
  for (; f; f = f->next) is_sure &= !f->kernel.check_count;
  return is_sure && is_worth_cutting(n) && leaves_only_border(&window, node_size(n)) ? plan_copy_place(p, &window)
                                                                                     : NULL;
}

static bool add_write(plan *p, fused *f, const place *target) {
  for (fused *box = f; box; box = box->next) box->launch.in_place = reads_what_it_writes(box);
  return plan_add_kernel(p, f, 1, &target, false);
}

// Whether an update replaces nearly all of a large value, as a stencil's does.
static bool leaves_thin_border(const node *n, const place *old, value_box *inner) {
  int64_t written = node_size(n->args[1]);
  if (n->type.device != DEVICE_CPU || is_complex(old->dtype) || n->args[1]->extents) return false;
  return is_worth_cutting(n) && written >= shape_size(&old->shape) / 4 * 3 && window_as_box(inner, n) &&
         layout_is_row_major(&old->layout, &old->shape);
}

static bool copy_slab(plan *p, place from, kernel_store to, int axis, int64_t start, int64_t end) {
  from.shape.dims[axis] = end - start;
  from.layout.offset += start * from.layout.strides[axis];
  to.layout.offset += start * to.layout.strides[axis];
  node typed = {.prim = PRIM_CONST, .type = {.dtype = from.dtype, .shape = from.shape}};
  vertex slab = {.node = &typed, .place = plan_copy_place(p, &from)};
  group points = {.device = to.target->device, .model = &slab, .space = from.shape};
  to.value = &slab;
  return start == end || (slab.place && add_write(p, plan_lower(p, &points, 1, &to), to.target));
}

// Has the kernel `f` write to a new buffer, and copies what lies around its window from the old one.
static bool write_afresh(plan *p, fused *f, const place *old, const place *target, const value_box *inner) {
  redirect_reads(f, target, old);
  bool ok = plan_add_step(p, (step){STEP_ALLOCATE, .results = &target, .result_count = 1, .allocates = true}) &&
            add_write(p, f, target);
  place rest = *old;
  kernel_store to = {.target = target, .layout = target->layout, .how = REDUCE_LAST};
  for (int d = 0; ok && d < rest.shape.ndim; d++) {
    int64_t start = inner->corner[d], length = inner->shape.dims[d];
    ok = copy_slab(p, rest, to, d, 0, start) && copy_slab(p, rest, to, d, start + length, rest.shape.dims[d]);
    rest.shape.dims[d] = length;
    rest.layout.offset += start * rest.layout.strides[d];
    to.layout.offset += start * to.layout.strides[d];
  }
  return ok;
}

// Stores a value that a write's kernel would have computed, and has `stand_in` read it from there.
static vertex *computed_apart(plan *p, const group *g, vertex *value, vertex *stand_in) {
  *stand_in = (vertex){.node = value->node, .place = plan_compute(p, g, value)};
  return stand_in;
}

// Offsets for a scatter: one for each of its values.
static const place *each_offset(plan *p, const vertex *v) {
  const place *offsets = v->args[2]->place;
  const shape *wanted = &v->node->args[1]->type.shape;
  if (offsets->shape.ndim == wanted->ndim) return offsets;
  place spread = {offsets->slot, offsets->device, offsets->dtype, *wanted, .layout.offset = offsets->layout.offset};
  return plan_copy_place(p, &spread);
}

static bool write_by_kernel(plan *p, vertex *v, const place *old, const place *target) {
  const node *n = v->node;
  const group *g = v->group;
  vertex values, offsets;
  kernel_store to = {v->args[1], .target = target, .layout = n->window.layout, .how = n->op};
  to.layout.offset += target->layout.offset;
  if (n->count > 2 && window_is_strided(n)) to.shift = v->args[2]->place;
  if (!window_is_strided(n)) to.offsets = v->args[2];
  if (to.offsets && to.offsets->node->type.shape.ndim == 0) {
    offsets = (vertex){.node = n->args[1], .place = each_offset(p, v)};
    to.offsets = &offsets;
  }
  fused *f = failed() ? NULL : plan_lower(p, g, 1, &to);
  if (!f) return false;
  if (target == old) return add_write(p, f, target);

  const place *base = v->args[0]->base->place; // a wider view of it has a slot of its own, on the same buffer
  bool reads_alias = base && base->slot != old->slot && kernel_reads(f, base->slot);
  value_box inner;
  if (!reads_alias && can_update_in_place(p, f, old, n)) {
    redirect_reads(f, old, target);
  } else if (reads_alias || kernel_reads(f, old->slot)) {
    // The values overlap the write. They are computed in full first, unless it is less work to move all the rest.
    if (leaves_thin_border(n, old, &inner)) return write_afresh(p, f, old, target, &inner);
    to.value = computed_apart(p, g, to.value, &values);
    if (to.offsets && to.offsets != &offsets) to.offsets = computed_apart(p, g, to.offsets, &offsets);
    f = failed() ? NULL : plan_lower(p, g, 1, &to);
  }
  return claim(p, old, target, sure_to_overwrite(p, f, n, target)) && add_write(p, f, target);
}

static bool write_by_scatter(plan *p, vertex *v, const place *old, const place *target) {
  const node *n = v->node;
  const place *inputs[] = {each_offset(p, v), v->args[1]->place};
  if (target != old) {
    if (inputs[1]->slot == old->slot) inputs[1] = plan_copy(p, v->args[1], n->type.device);
    if (!claim(p, old, target, NULL)) return false;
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
  bool ok = target && (v->group->model ? write_by_kernel : write_by_scatter)(p, v, old, target);
  return ok ? target : NULL;
}

static int find_spare(const plan *p, const step *s, int store) {
  const fused *f = s->kernel.fused;
  for (int i = 0; i < f->kernel.operand_count; i++) {
    const binding *b = &f->bindings[i];
    if (!b->source || b->is_store || b->is_scalar || p->slots[b->source->slot].last_use != s - p->steps) continue;
    bool is_taken = false;
    for (int r = 0; r < s->result_count; r++) is_taken |= s->kernel.spares[r] == b->source->slot;
    if (!is_taken && b->source->layout.offset == 0 && can_overwrite(p, f, store, b->source, NULL))
      return b->source->slot;
  }
  return NO_SLOT;
}

bool plan_find_spares(plan *p, step *s) {
  fused *f = s->kernel.fused;
  int first_store = f->kernel.operand_count - s->result_count;
  bool has_parts = false;
  for (int r = 0; r < s->result_count; r++) has_parts |= is_complex(s->results[r]->dtype);
  has_parts &= first_store > 0 && f->bindings[first_store - 1].is_store;
  if (!s->allocates || s->device != DEVICE_CPU || f->kernel.form != FORM_MAP || f->kernel.loops) return true;
  if (has_parts || f->next) return true;
  if (!(s->kernel.spares = arena_new(&p->memory, int, s->result_count))) return false;
  for (int r = 0; r < s->result_count; r++) s->kernel.spares[r] = NO_SLOT;
  for (int r = 0; r < s->result_count; r++) {
    s->kernel.spares[r] = find_spare(p, s, first_store + r);
    f->launch.in_place |= s->kernel.spares[r] != NO_SLOT;
  }
  return true;
}
