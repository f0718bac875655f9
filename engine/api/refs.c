// Entry points for Refs. Reading one, and most views of one, share the entry points of tensors.
#include "api/call.h"

#include "array/ref.h"
#include "array/stream.h"
#include "ir/program.h"

vg_status vg_ref(vg_value *out, const vg_value *x, bool pin) {
  int scope = call_begin();
  return call_return(scope, out, ref_new(unwrap_any(x), pin));
}

vg_status vg_random_stream(vg_value *out) {
  int scope = call_begin();
  return call_return(scope, out, stream_new());
}

vg_status vg_ref_view(vg_value *out, const vg_value *ref, int count, const vg_index_entry *index) {
  int scope = call_begin();
  index_list entries;
  return call_return(scope, out, unwrap_index(&entries, count, index) ? ref_at(unwrap_any(ref), &entries) : NULL);
}

vg_status vg_ref_write(const vg_value *ref, int count, const vg_index_entry *index, const vg_value *values,
                       vg_update_kind how) {
  int scope = call_begin();
  index_list entries;
  if (how > VG_UPDATE_ADD) refuse("a Ref can only be set or added to");
  if (failed() || !unwrap_index(&entries, count, index)) return call_end(scope);
  ref_write(unwrap_any(ref), &entries, unwrap_operand(values), how == VG_UPDATE_ADD ? REDUCE_SUM : REDUCE_LAST);
  return call_end(scope);
}

vg_status vg_ref_store(const vg_value *ref, const vg_value *value, int effects) {
  int scope = call_begin();
  ref_store(unwrap_any(ref), unwrap_operand(value), effects);
  return call_end(scope);
}

vg_status vg_ref_swap(vg_value *old, const vg_value *ref, int count, const vg_index_entry *index,
                      const vg_value *values) {
  int scope = call_begin();
  index_list entries;
  if (!unwrap_index(&entries, count, index)) return call_end(scope);
  return call_return(scope, old, ref_swap(unwrap_any(ref), &entries, unwrap_operand(values)));
}

vg_status vg_freeze(vg_value *out, const vg_value *ref) {
  int scope = call_begin();
  return call_return(scope, out, ref_freeze(unwrap_any(ref)));
}

static buffer *pinned_buffer(const vg_value *ref) {
  ref_access access;
  node *n = unwrap_any(ref);
  if (!ref_open(&access, n)) return NULL;
  if (trace_current()) return refuse("a Ref's memory is out of reach inside a traced function");
  if (n == access.root && n->data.buffer && n->data.buffer->pinned) return n->data.buffer;
  return refuse("needs a whole Ref that is pinned: make it with vg.ref(x, {pin = true})");
}

vg_status vg_ref_data(void **data, const vg_value *ref) {
  int scope = call_begin();
  const buffer *b = pinned_buffer(ref);
  if (b) *data = b->host;
  return call_end(scope);
}

vg_status vg_unpin(const vg_value *ref) {
  int scope = call_begin();
  buffer *b = pinned_buffer(ref);
  if (!b) return call_end(scope);
  buffer_drop_remote(b);
  buffer_unpin(b);
  return call_end(scope);
}
