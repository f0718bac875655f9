// For the Lua binding alone: the user's lines, explain, profiles and the limits of devices.
#pragma once
#include "base/binding_types.h"

// See ir/lines.h.
VG_API bool vg_wants_line(bool checks_only);
VG_API void vg_note_line(int line, const char *name, const char *op, bool all);

// Runs nothing but the program's work on constants. The text is valid until this thread asks for another.
VG_API vg_status vg_explain(const char **out, vg_program *program, const vg_value *const *args, int count,
                            const bool *donated, const char *const *lines, int line_count);

// Lines for people, cut short to fit.
VG_API vg_status vg_device_limits(char *lines, size_t capacity, const char *device);

typedef struct {
  const char *kind, *what;
  char device[16];
  int line;
  double calls, seconds;
} vg_profile_entry;

// See device/profile.h.
VG_API vg_status vg_profile_open(void);
VG_API void vg_profile_close(void);
VG_API double vg_profile_pause(void);
VG_API bool vg_profile_entry_at(vg_profile_entry *out, int position);
VG_API void vg_profile_resume(void);
