#include "api/call.h"

#include "array/promote.h"
#include "ir/program.h"
#include "run/evaluate.h"

#include <math.h>

vg_status call_end(int scope) {
  scope_end(scope);
  return error_status();
}

void wrap(vg_value *out, node *n) {
  scalar known;
  if (n->type.weak && node_is_uniform(n, &known)) {
    vg_number(out, isnan(known.float64) ? NAN : known.float64);
    return;
  }
  bool is_predicate = n->type.dtype == VG_BOOL && n->type.shape.ndim == 0 && !n->owner;
  *out = (vg_value){node_retain(n), 0, n->type.is_ref ? VG_REF : is_predicate ? VG_PREDICATE : VG_TENSOR};
}

vg_status call_return(int scope, vg_value *out, node *result) {
  result = failed() ? NULL : settle(result);
  if (result) wrap(out, result);
  return call_end(scope);
}

node *unwrap_any(const vg_value *x) {
  if (!x) return refuse("a value is missing");
  if (x->_kind == VG_NUMBER) return ir_weak(x->_number);
  if (x->_kind == VG_BOOLEAN) return ir_number(VG_BOOL, x->_number);
  node *n = x->_node;
  if (!n) return refuse("this value was freed, and cannot be used again");
  if (!node_is_stale(n)) return n;
  return refuse(
      "a traced value was used after its trace ended: return it from the traced function instead of keeping it");
}

node *unwrap_operand(const vg_value *x) {
  node *n = unwrap_any(x);
  return n && n->type.is_ref ? refuse("got a Ref where a tensor is needed: read its value with :get()") : n;
}

node *unwrap_tensor(const vg_value *x) { return as_tensor(unwrap_operand(x)); }

bool unwrap_all(node_list *nodes, const vg_value *const *values, int count, node *(*unwrap)(const vg_value *)) {
  for (int i = 0; i < count; i++) {
    if (!node_list_add(nodes, unwrap(values[i]))) return false;
  }
  return true;
}

bool unwrap_index(index_list *index, int count, const vg_index_entry *entries) {
  if (count < 0 || count > MAX_INDEX_ENTRIES) return refuse("too many indices: %d", count);
  index->count = count;
  for (int i = 0; i < count; i++) {
    const vg_index_entry *given = &entries[i];
    index_entry *e = &index->entries[i];
    if (given->kind > VG_NEW_AXIS) return refuse("index entry %d is of no known kind", i + 1);
    *e = (index_entry){given->kind, given->first, given->last, given->step, NULL};
    bool has_value = e->kind == VG_POSITIONS || (e->kind == VG_WINDOW && given->value);
    if (has_value && !(e->value = unwrap_operand(given->value))) return false;
  }
  return true;
}

bool check_dtype(int t) { return (t >= 0 && t < DTYPE_COUNT) || refuse("there is no dtype number %d", t); }
bool check_dtype_or_infer(int t) { return t == VG_INFER || check_dtype(t); }
