// What every entry point shares: a scope around the call, and the passage between handles and nodes.
#pragma once
#include "api/programs_binding.h"
#include "api/values_binding.h"
#include "array/index.h"
#include "base/error.h"

static inline int call_begin(void) {
  error_clear();
  return scope_begin();
}

vg_status call_end(int scope);
// Ends the call with `result` in `*out`, computed now or left to fuse as the policy says.
vg_status call_return(int scope, vg_value *out, node *result);
// The same for many results, which are computed or traced already.
vg_status call_return_all(int scope, vg_value *const *outs, node *const *results, int count);
// Puts a node in a handle as it is.
void wrap(vg_value *out, node *n);

// These return NULL, with the error set, for a handle that is not usable as what they name.
node *unwrap_any(const vg_value *x);
const node *unwrap_for_type(const vg_value *x); // a traced value still has one after its trace
node *unwrap_operand(const vg_value *x);        // a tensor or a number
node *unwrap_tensor(const vg_value *x);         // the same, with a number made a 0-d tensor
// An array that lasts until the call ends.
node **unwrap_all(const vg_value *const *values, int count, node *(*unwrap)(const vg_value *));
bool unwrap_index(index_list *index, int count, const vg_index_entry *entries);

bool check_tracing(void);
bool check_dtype(int t);
bool check_dtype_or_infer(int t);
