// Runs plans.
#include "run/plan.h"

#include "base/error.h"
#include "base/interrupt.h"
#include "base/settings.h"
#include "base/stack.h"
#include "base/stats.h"
#include "cpu/compiler.h"
#include "device/profile.h"
#include "run/border.h"
#include "run/devices.h"
#include "run/printouts.h"
#include "run/warm.h"

#include <string.h>

// The slot as seen from the place's own element 0.
static slot peek(const plan *p, const place *where) {
  slot value = p->slots[where->slot].value;
  value.start += where->layout.offset * dtype_size(where->dtype);
  return value;
}

static slot share(const plan *p, const place *where) {
  slot value = peek(p, where);
  buffer_retain(value.buffer);
  return value;
}

static array array_at(const plan *p, const place *where) { return array_in_slot(where, peek(p, where)); }

static bool read_scalar(slot from, dtype t, scalar *value) {
  if (from.buffer->host) {
    *value = scalar_load(t, (const char *)from.buffer->host + from.start);
    return true;
  }
  value->bits = 0;
  return buffer_read(from.buffer, (size_t)from.start, (size_t)dtype_size(t), value);
}

static bool read_integer(slot from, dtype t, int64_t *number) {
  scalar value;
  if (!read_scalar(from, t, &value)) return false;
  *number = scalar_to_int(t, value);
  return true;
}

static void drop(slot *s) {
  buffer_release(s->buffer);
  s->buffer = NULL;
}

static void drop_dying(plan *p, const step *s) {
  for (int i = s->first_dying; i != NO_SLOT; i = p->slots[i].next_dying) drop(&p->slots[i].value);
}

static bool allocate_result(plan *p, const step *s, int position) {
  const place *result = s->results[position];
  size_t bytes = place_bytes(result);
  int spare_slot = s->kind == STEP_KERNEL && s->kernel.spares ? s->kernel.spares[position] : NO_SLOT;
  slot spare = spare_slot == NO_SLOT ? (slot){0} : p->slots[spare_slot].value;
  bool reuse = spare.buffer && spare.start == 0 && spare.buffer->references == 1 && spare.buffer->bytes == bytes;
  buffer *b = reuse ? buffer_retain(spare.buffer) : buffer_new(bytes);
  p->slots[result->slot].value = (slot){b, 0};
  return b;
}

static bool read_number(const plan *p, const place *where, int64_t *number) {
  return read_integer(peek(p, where), where->dtype, number);
}

static bool run_kernel(const plan *p, const step *s) {
  fused *f = s->kernel.fused;
  int64_t lengths[MAX_DIMS];
  for (int i = 0; i < f->length_count; i++) {
    if (!read_number(p, f->lengths[i], &lengths[i])) return false;
  }
  for (int i = 0; i < f->kernel.operand_count; i++) {
    const binding *b = &f->bindings[i];
    if (!b->source) continue;
    operand *o = &f->launch.operands[i];
    slot value = p->slots[b->source->slot].value;
    int64_t size = dtype_size(b->source->dtype), shift = 0;
    if (b->shift && !read_number(p, b->shift, &shift)) return false;
    if (b->is_scalar) {
      value.start += (b->offset + shift) * size;
      if (!read_scalar(value, b->source->dtype, &o->value)) return false;
    } else {
      o->buffer = value.buffer;
      o->layout.offset = (value.start ? value.start / size : 0) + b->offset + shift;
    }
  }
  if (s->kernel.copies) stat_add(bytes_copied, (int64_t)place_bytes(s->results[0]));
  f->launch.lengths = lengths;
  bool ran = device_run_kernel(s->device, &f->launch);
  f->launch.lengths = NULL;
  return ran;
}

static bool run_window(plan *p, const step *s) {
  int64_t shift;
  if (!read_number(p, s->inputs[1], &shift)) return false;
  slot window = share(p, s->inputs[0]);
  window.start += shift * dtype_size(s->inputs[0]->dtype);
  p->slots[s->results[0]->slot].value = window;
  return true;
}

static bool can_keep(const step *s, const array *source) {
  if (s->kind == STEP_ALIGN) {
    return source->layout.offset * dtype_size(source->dtype) % dtype_size(s->results[0]->dtype) == 0;
  }
  bool would_unpin = source->buffer->pinned && s->device != DEVICE_CPU;
  return array_is_row_major(source) && !buffer_is_shared(source->buffer) && !would_unpin;
}

static bool run_take_over(plan *p, const step *s) {
  array source = array_in_slot(s->inputs[0], share(p, s->inputs[0])), copy;
  drop_dying(p, s);
  slot *result = &p->slots[s->results[0]->slot].value;
  if (can_keep(s, &source)) {
    *result = slot_of(&source);
    return true;
  }
  bool ok = s->overwritten && array_is_row_major(&source) ? duplicate_border(&copy, &source, s->overwritten)
                                                          : device_duplicate(s->device, &copy, &source);
  *result = slot_of(&copy);
  array_release(&source);
  return ok;
}

// Letting go of the dying slots before a body runs is what lets the body write to their buffers.
static slot *hand_over(plan *p, const step *s) {
  for (int i = 0; i < s->input_count; i++) s->control.values[i] = share(p, s->inputs[i]);
  drop_dying(p, s);
  return s->control.values;
}

static void take_results(plan *p, const step *s, slot *values) {
  for (int i = 0; i < s->result_count; i++) {
    p->slots[s->results[i]->slot].value = values[i];
    values[i].buffer = NULL;
  }
}

static bool run_cond(plan *p, const step *s) {
  int64_t branch;
  if (!read_number(p, s->inputs[0], &branch)) return false;
  slot *values = hand_over(p, s);
  drop(&values[0]);
  if (!plan_run(s->control.bodies[branch], values + 1, values + 1)) return false;
  take_results(p, s, values + 1);
  return true;
}

// `values` holds the count, the carries and the captures; the body's inputs are laid out after them.
static bool run_turn(const step *s, slot *values, int64_t index) {
  slot *inputs = values + s->input_count;
  inputs[0] = (slot){buffer_new(sizeof index), 0};
  if (!inputs[0].buffer) return false;
  memcpy(buffer_host(inputs[0].buffer), &index, sizeof index);
  for (int i = 1; i < s->input_count; i++) {
    inputs[i] = values[i];
    values[i].buffer = i > s->result_count ? buffer_retain(values[i].buffer) : NULL;
  }
  return plan_run(s->control.bodies[0], inputs, values + 1);
}

// A back end that has compiled the loop takes over, at whichever turn its code is ready.
static bool run_turns(step *s, slot *values, int64_t count) {
  for (int64_t index = 0, going; index < count; index++) {
    if (!read_integer(values[1], VG_BOOL, &going)) return false;
    if (!going) break;
    warm_loop(s);
    outcome rest = s->control.prepared ? device_run_loop(s, values, index, count) : DECLINED;
    if (rest != DECLINED) return rest == RAN;
    if (!interrupt_check() || !run_turn(s, values, index)) return false;
  }
  return true;
}

static bool run_loop(plan *p, step *s) {
  int64_t count;
  if (!read_number(p, s->inputs[0], &count)) return false;
  slot *values = hand_over(p, s);
  bool ok = run_turns(s, values, count);
  if (ok) take_results(p, s, values + 1);
  for (int i = 0; i < s->input_count; i++) drop(&values[i]);
  return ok;
}

static bool run_print(const plan *p, const step *s) {
  bool ok = printout_begin(s->tag, s->input_count);
  for (int i = 0; ok && i < s->input_count; i++) {
    array value = array_at(p, s->inputs[i]);
    ok = printout_add(&value, s->inputs[i]->device);
  }
  return ok;
}

static bool run_library_call(const plan *p, const step *s) {
  array result = array_at(p, s->results[0]), first = array_at(p, s->inputs[0]);
  if (s->kind == STEP_CUMULATE) return device_cumulate(s->device, &result, &first, s->combine.axis, s->combine.how);
  array second = array_at(p, s->inputs[1]);
  if (s->kind == STEP_SCATTER) return device_scatter(s->device, &result, &first, &second, s->combine.how);
  int64_t numbers[MAX_DIMS + 3];
  for (int i = 2; i < s->input_count; i++) {
    if (!read_number(p, s->inputs[i], &numbers[i])) return false;
  }
  step_limit_product(s, numbers, &result, &first, &second);
  return device_matmul(s->device, &result, &first, &second);
}

static bool run_routine(const plan *p, const step *s) {
  array result = array_at(p, s->results[0]), args[ROUTINE_MOST_OPERANDS];
  for (int i = 0; i < s->input_count; i++) args[i] = array_at(p, s->inputs[i]);
  return device_routine(s->device, s->call, &result, args) || blame_origin(s->call->op, s->call->line);
}

static bool run_step(plan *p, step *s) {
  for (int i = 0; s->allocates && i < s->result_count; i++) {
    if (!allocate_result(p, s, i)) return false;
  }
  switch (s->kind) {
  case STEP_ALLOCATE: return true;
  case STEP_KERNEL: return run_kernel(p, s);
  case STEP_WINDOW: return run_window(p, s);
  case STEP_CLAIM:
  case STEP_ALIGN: return run_take_over(p, s);
  case STEP_ROUTINE: return run_routine(p, s);
  case STEP_COND: return run_cond(p, s);
  case STEP_LOOP: return run_loop(p, s);
  case STEP_PRINT: return run_print(p, s);
  default: return run_library_call(p, s);
  }
}

bool plan_run(plan *p, slot *inputs, slot *outputs) {
  for (int i = 0; i < p->input_count; i++) {
    p->slots[i].value = inputs[i];
    inputs[i].buffer = NULL;
    if (p->slots[i].last_use < 0) drop(&p->slots[i].value);
  }
  bool ok = stack_check();
  for (int i = 0; ok && i < p->step_count; i++) {
    timer timed = timer_begin();
    ok = run_step(p, &p->steps[i]);
    if (ok) timer_end_step(timed, &p->steps[i], p);
    drop_dying(p, &p->steps[i]);
  }
  for (int i = 0; ok && i < p->output_count; i++) outputs[i] = share(p, p->outputs[i]);
  for (int i = 0; i < (ok ? p->output_count : p->slot_count); i++) {
    slot_record *record = &p->slots[ok ? p->outputs[i]->slot : i];
    if (!record->is_constant) drop(&record->value);
  }
  return ok;
}
