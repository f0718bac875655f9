// Reads and writes have scopes of their own: a constant left over from one would count as sharing the buffer, and make
// the next write copy it.
#include "array/cell.h"

#include "array/at_hand.h"
#include "array/stream.h"
#include "base/error.h"
#include "base/settings.h"
#include "run/devices.h"
#include "run/evaluate.h"
#include "transform/passes.h"

static bool is_pinned(const node *cell) { return cell->data.buffer && cell->data.buffer->pinned; }

static void install(node *cell, const array *value) {
  buffer_retain(value->buffer);
  buffer_release(cell->data.buffer);
  cell->data.buffer = value->buffer;
  cell->data.layout = layout_row_major(&cell->type.shape);
  cell->data.layout.offset = value->layout.offset;
}

// A value that is still deferred is computed apart, so that the cell need not share the result with it.
static node *own_value(node *value) {
  return value && value->prim == PRIM_CONST ? evaluate_in_order(value) : evaluate(ir_copy(value));
}

static bool stop_sharing(node *cell) {
  array shared = node_array(cell), copy;
  if (!device_duplicate(cell->type.device, &copy, &shared)) return false;
  install(cell, &copy);
  array_release(&copy);
  return true;
}

node *cell_new(node *value, bool pin) {
  value = own_value(value);
  if (!value) return NULL;
  value_type type = value->type;
  type.is_ref = true;
  if (pin) type.device = DEVICE_CPU;
  node *cell = node_new(PRIM_CELL, &type, 0, NULL);
  if (!cell) return NULL;
  array contents = node_array(value);
  cell->data.spoiled = cell->data.random.is_stream = false;
  install(cell, &contents);
  if (pin && (!stop_sharing(cell) || !buffer_host_to_write(cell->data.buffer))) return NULL;
  if (pin) buffer_pin(cell->data.buffer);
  return cell;
}

bool cell_check_intact(const node *cell) {
  return !cell->data.spoiled ||
         refuse("a compiled call failed while it was writing this Ref: set it whole before using it");
}

array cell_contents(const node *cell) {
  if (is_stream(cell)) stream_notice_fork((node *)cell);
  if (is_pinned(cell)) buffer_drop_remote(cell->data.buffer); // the host may have written since it was uploaded
  return node_array(cell);
}

// The contents, not copied. Fails if they were spoiled.
static node *cell_value(const node *cell) {
  if (!cell_check_intact(cell)) return NULL;
  array contents = cell_contents(cell);
  return ir_constant(&contents, cell->type.device);
}

node *cell_freeze(node *cell) {
  node *value = cell_value(cell);
  if (!value) return NULL;
  buffer_unpin(cell->data.buffer);
  buffer_release(cell->data.buffer);
  cell->data.buffer = NULL;
  return value;
}

static bool is_plainly_on_cpu(const node *cell, dtype t) {
  return t == cell->type.dtype && cell->type.device == DEVICE_CPU && !cell->data.spoiled && !is_stream(cell);
}

// The whole of a cell is shared and not copied, unless it is one element.
node *cell_read(const node *cell, dtype t, const selection *part) {
  bool is_copied = part->shape.ndim == 0 || !selection_is_whole(part, node_size(cell));
  node *small = is_copied && is_plainly_on_cpu(cell, t) ? at_hand_read(cell, part) : NULL;
  if (small || failed()) return small;
  int scope = scope_begin();
  node *read = ir_gather(ref_value_as(cell_value(cell), t), part);
  read = evaluate(is_pinned(cell) ? ir_copy(read) : read);
  if (read) node_retain(read);
  scope_end(scope);
  node *held = scope_hold(read);
  node_release(read);
  return held;
}

void cell_lend(node *cell) {
  if (is_stream(cell)) stream_save(cell);
  cell->data.spoiled = true;
  if (!is_pinned(cell)) cell->data.buffer = NULL;
}

// Only a pinned cell still has its buffer, which the pin kept alive.
void cell_end_loan(node *cell) {
  if (cell->data.buffer) buffer_retain(cell->data.buffer);
  if (is_stream(cell) && failed()) stream_restore(cell);
}

bool cell_replace(node *cell, const array *value) {
  if (!is_pinned(cell)) {
    install(cell, value);
  } else if (value->buffer != cell->data.buffer) {
    array pinned = node_array(cell);
    if (!device_copy(DEVICE_CPU, &pinned, value)) return false;
  }
  cell->data.spoiled = false;
  return true;
}

static bool replace_with(node *cell, node *value) {
  value = own_value(ir_move(ref_value_from(value, &cell->type), cell->type.device));
  if (!value) return false;
  array contents = node_array(value);
  return cell_replace(cell, &contents);
}

bool cell_scatters_to_a_copy(const node *cell, const selection *part) {
  enum { MUCH_MORE = 4 };
  if (!part->offsets || cell->type.device != DEVICE_CPU || part->offsets->type.device != DEVICE_CPU) return false;
  return node_size(cell) > 0 && node_size(part->offsets) / MUCH_MORE > node_size(cell);
}

static bool write_part(node *cell, const selection *part, node *values, reducer how) {
  dtype t = values->type.dtype;
  int64_t size = node_size(cell) * dtype_size(cell->type.dtype) / dtype_size(t);
  bool is_whole = selection_is_whole(part, size);
  if (is_whole && how == REDUCE_LAST) return replace_with(cell, ir_broadcast(values, &part->shape));
  if (!cell_check_intact(cell)) return false;
  if (shape_size(&part->shape) == 0) return true;
  bool is_shared = buffer_is_shared(cell->data.buffer);
  if ((is_whole && is_shared) || cell_scatters_to_a_copy(cell, part))
    return replace_with(cell, ir_update(ref_value_as(cell_value(cell), t), part, values, how));
  bool is_misaligned = cell->data.layout.offset * dtype_size(cell->type.dtype) % dtype_size(t);
  if ((is_shared || is_misaligned) && !stop_sharing(cell)) return false;
  if (is_plainly_on_cpu(cell, t) && at_hand_write(cell, part, values, how)) return true;
  return evaluate(ir_update_in_place(ref_value_as(cell_value(cell), t), part, values, how));
}

bool cell_write(node *cell, const selection *part, node *values, reducer how) {
  if (values->type.device != DEVICE_CPU && !check_sources(values)) return false; // or their failure would be the Ref's
  int scope = scope_begin();
  bool ok = write_part(cell, part, values, how);
  scope_end(scope);
  return ok;
}
