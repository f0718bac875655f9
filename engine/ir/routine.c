#include "ir/routine.h"

#include "base/error.h"
#include "base/settings.h"

#include <string.h>

node *ir_routine(const routine *r, node *const *args, const int64_t *given) {
  int64_t all[ROUTINE_SETTINGS] = {0};
  if (given) memcpy(all, given, sizeof all);
  value_type type = {.device = DEVICE_CPU};
  for (int i = 0; i < r->arity; i++) {
    if (!args[i]) return NULL;
    if (!is_plain(args[i]->type.dtype)) return refuse("%s does not take %s", r->name, dtype_name(args[i]->type.dtype));
    if (type.device == DEVICE_CPU) type.device = args[i]->type.device;
  }
  if (!r->describe(&type, args, all) || !shape_valid(&type.shape)) return NULL;
  node *n = node_new(PRIM_ROUTINE, &type, r->arity, args);
  if (!n) return NULL;
  n->call = (routine_call){.routine = r};
  memcpy(n->call.settings, all, sizeof all);
  return n;
}

node *ir_routine_like(const node *model, node *const *args, const int64_t *given) {
  node *n = ir_routine(model->call.routine, args, given);
  if (n) n->call.op = model->call.op, n->call.line = model->call.line;
  return n;
}
