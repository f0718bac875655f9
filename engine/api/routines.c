// The entry point for routines.
#include "api/routines_binding.h"

#include "api/call.h"
#include "routines/routines.h"

vg_status vg_routine(vg_value *out, const char *name, const vg_value *const *args, int count, const int64_t *settings,
                     int setting_count) {
  int scope = call_begin();
  const routine *r = routine_find(name);
  if (r && (count != r->arity || setting_count > ROUTINE_SETTINGS)) refuse("wrong arguments for the routine %s", name);
  node **operands = r && !failed() ? unwrap_all(args, count, unwrap_tensor) : NULL;
  if (!operands) return call_end(scope);
  int64_t all[ROUTINE_SETTINGS] = {0};
  for (int i = 0; i < setting_count; i++) all[i] = settings[i];
  return call_return(scope, out, ir_routine(r, operands, all));
}
