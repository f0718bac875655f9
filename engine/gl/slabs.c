#include "gl/slabs.h"

int64_t slab_room(const batch *b, dtype t, int64_t numbers) {
  return window_room(b, b->can->block, dtype_size(t)) / numbers;
}

window slab_window(const batch *b, const array *a, int64_t first, int64_t count, int32_t *start) {
  int64_t origin, at = a->layout.offset + first;
  window shown = batch_window(b, a->buffer, dtype_size(a->dtype), at, at + count - 1, &origin);
  *start = (int32_t)(at - origin);
  return shown;
}

int32_t lanes_in_budget(batch *b, dtype t, int64_t work) {
  return (int32_t)larger(smaller(invocation_budget(b->gpu, t) * b->can->group / work, b->can->group), 1);
}

// Copies the slab's lines, from `column` on, out of the operand or into the result.
static bool copy_strip(batch *b, const slab_plan *plan, const slab *s, int64_t column, int which) {
  const slab_side *side = &plan->sides[which];
  const copy *whole = copy_of(side->array->buffer);
  int64_t size = dtype_size(side->array->dtype), bytes = s->inner * side->width * size;
  for (int64_t item = 0; item < side->items; item++) {
    int64_t at = side->array->layout.offset + ((s->first * side->items + item) * plan->inner + column) * side->width;
    window far = {whole->storage->name, whole->start + at * size, bytes};
    window near = {s->windows[which].name, s->windows[which].start + item * bytes, bytes};
    if (!(which == SLAB_IN ? batch_copy(b, near, far) : batch_copy(b, far, near))) return false;
  }
  return true;
}

// When too many lines lie side by side, no window can hold just some of them. They go through buffers of their own.
static bool record_strips(batch *b, const slab_plan *plan, bool (*record)(const slab *s, void *job), void *job) {
  slab s = {.outer = 1};
  for (int which = SLAB_IN; which <= SLAB_OUT; which++) {
    const slab_side *side = &plan->sides[which];
    const buffer *strip =
        batch_temporary(b, plan->most_lines * side->items * side->width * dtype_size(side->array->dtype));
    if (!strip) return false;
    s.windows[which] = batch_whole(b, strip);
  }
  for (; s.first < plan->outer; s.first++) {
    for (int64_t column = 0; column < plan->inner; column += s.inner) {
      s.inner = smaller(plan->most_lines, plan->inner - column);
      if (!copy_strip(b, plan, &s, column, SLAB_IN) || !record(&s, job) || !copy_strip(b, plan, &s, column, SLAB_OUT))
        return false;
    }
  }
  return true;
}

bool slabs_record(batch *b, const slab_plan *plan, bool (*record)(const slab *s, void *job), void *job) {
  if (plan->most_lines == 0) return false;
  if (plan->inner > plan->most_lines) return record_strips(b, plan, record, job);
  for (slab s = {.inner = plan->inner}; s.first < plan->outer; s.first += s.outer) {
    s.outer = smaller(plan->most_lines / plan->inner, plan->outer - s.first);
    for (int which = SLAB_IN; which <= SLAB_OUT; which++) {
      const slab_side *side = &plan->sides[which];
      int64_t each = side->items * plan->inner * side->width;
      s.windows[which] = slab_window(b, side->array, s.first * each, s.outer * each, &s.starts[which]);
    }
    if (!record(&s, job)) return false;
  }
  return true;
}
