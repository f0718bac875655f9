#include "api/call.h"

#include "array/promote.h"
#include "ir/program.h"
#include "run/evaluate.h"
#include "transform/replay.h"

#include <math.h>

vg_status call_end(int scope) {
  scope_end(scope);
  scratch_free();
  return error_status();
}

void wrap(vg_value *out, node *n) {
  scalar known;
  if (n->type.weak && node_is_uniform(n, &known)) {
    vg_number(out, isnan(known.float64) ? NAN : known.float64);
    return;
  }
  vg_kind kind = n->owner ? VG_TRACED_PREDICATE : VG_PREDICATE;
  if (n->type.dtype != VG_BOOL || n->type.shape.ndim > 0) kind = VG_TENSOR;
  *out = (vg_value){node_retain(n), 0, (int)(n->type.is_ref ? VG_REF : kind)};
}

vg_status call_return(int scope, vg_value *out, node *result) {
  result = failed() ? NULL : settle(result);
  // An op that changed nothing returns its traced operand, which is unused afresh.
  if (result && result->owner) result->consumed = false;
  if (result) wrap(out, result);
  return call_end(scope);
}

vg_status call_return_all(int scope, vg_value *const *outs, node *const *results, int count) {
  for (int i = 0; results && !failed() && i < count; i++) wrap(outs[i], results[i]);
  return call_end(scope);
}

node *unwrap_any(const vg_value *x) {
  if (!x) return refuse("a value is missing");
  if (x->_kind == VG_NUMBER) return ir_weak(x->_number);
  if (x->_kind == VG_BOOLEAN) return ir_number(VG_BOOL, x->_number);
  node *n = x->_node;
  if (!n)
    return refuse(
        "this value was freed, by free, donation or the end of a vg.scope: vg.keep spares a value from scopes");
  n->consumed |= n->owner != NULL;
  if (!node_is_stale(n)) return n;
  return refuse(
      "a traced value was used after its trace ended: return it from the traced function instead of keeping it");
}

const node *unwrap_for_type(const vg_value *x) { return x && x->_node ? x->_node : unwrap_any(x); }

node *unwrap_operand(const vg_value *x) {
  node *n = unwrap_any(x);
  return n && n->type.is_ref ? refuse("got a Ref where a tensor is needed: read its value with :get()") : n;
}

node *unwrap_tensor(const vg_value *x) { return as_tensor(unwrap_operand(x)); }

node **unwrap_all(const vg_value *const *values, int count, node *(*unwrap)(const vg_value *)) {
  node **nodes = count >= 0 ? scratch(node *, count) : refuse("a count cannot be negative");
  for (int i = 0; nodes && i < count; i++) {
    if (!(nodes[i] = unwrap(values[i]))) return NULL;
  }
  return nodes;
}

static bool unwrap_end(double *number, node **traced, const vg_value *x) {
  *number = x->_number;
  return x->_kind == VG_NUMBER || (*traced = unwrap_operand(x));
}

bool unwrap_index(index_list *index, int count, const vg_index_entry *entries) {
  if (count < 0 || count > MAX_INDEX_ENTRIES) return refuse("too many indices: %d", count);
  index->count = count;
  for (int i = 0; i < count; i++) {
    const vg_index_entry *given = &entries[i];
    index_entry *e = &index->entries[i];
    *e = (index_entry){.kind = given->kind, .first = given->first, .last = given->last, .step = given->step};
    if ((int)given->kind == VG_TRACED_RANGE && given->value) {
      e->kind = VG_RANGE;
      if (!unwrap_end(&e->first, &e->traced_first, given->value)) return false;
      if (!unwrap_end(&e->last, &e->traced_last, given->value + 1)) return false;
    }
    if (e->kind > VG_NEW_AXIS) return refuse("index entry %d is of no known kind", i + 1);
    bool has_value = e->kind == VG_POSITIONS || (e->kind == VG_WINDOW && given->value);
    if (has_value && !(e->value = unwrap_operand(given->value))) return false;
  }
  return true;
}

bool check_tracing(void) { return trace_current() || refuse("this can only be done inside a trace"); }
bool check_dtype(int t) { return (t >= 0 && t < DTYPE_COUNT) || refuse("there is no dtype number %d", t); }
bool check_dtype_or_infer(int t) { return t == VG_INFER || check_dtype(t); }
