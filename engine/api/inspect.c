// Entry points for the user's lines, explain, profiles and the limits of devices.
#include "api/inspect_binding.h"

#include "api/call.h"
#include "device/profile.h"
#include "run/devices.h"
#include "run/explain.h"
#include "transform/replay.h"

#include <stdio.h>

bool vg_wants_line(bool checks_only) { return lines_wanted(checks_only); }
void vg_note_line(int line, const char *name, const char *op, bool all) { lines_note(line, name, op, all); }

vg_status vg_explain(const char **out, vg_program *p, const vg_value *const *args, int count, const bool *donated,
                     const char *const *lines, int line_count) {
  static _Thread_local text shown;
  int scope = call_begin();
  text_free(&shown);
  if (trace_current()) refuse("cannot be called inside a traced function");
  if (count != p->arity) refuse("the program takes %d argument(s), but got %d", p->arity, count);
  node **nodes = failed() ? NULL : program_arguments(p, unwrap_all(args, count, unwrap_any), p->captures.items);
  if (nodes && explain_program(&shown, p, nodes, donated, lines, line_count)) *out = shown.chars;
  return call_end(scope);
}

vg_status vg_profile_open(void) {
  error_clear();
  profile_open();
  return error_status();
}

void vg_profile_close(void) {
  lines_note(0, NULL, NULL, false);
  profile_close();
}

double vg_profile_pause(void) { return profile_pause(); }
void vg_profile_resume(void) { profile_resume(); }

bool vg_profile_entry_at(vg_profile_entry *out, int position) {
  const profile_entry *e = profile_entry_at(position);
  if (!e) return false;
  *out = (vg_profile_entry){e->kind, e->what.chars, .line = e->line, .calls = (double)e->calls, .seconds = e->seconds};
  snprintf(out->device, sizeof out->device, "%s", device_name(e->device).chars);
  return true;
}

vg_status vg_device_limits(char *lines, size_t capacity, const char *device) {
  error_clear();
  int number;
  text out = {0};
  if (device_by_name(device, &number)) device_describe_limits(number, &out);
  snprintf(lines, capacity, "%s", out.length && !out.broken ? out.chars : "");
  text_free(&out);
  return error_status();
}
