// The system's C compiler and loader. VGPU_CC names the compiler, and VGPU_CC_TIMEOUT bounds a run, in seconds.
#pragma once
#include "base/settings.h"
#include "base/text.h"

#include <sys/types.h>

bool toolchain_usable(void);
// Text that changes whenever the same source might give another library: the compiler, its flags and the prelude.
const char *toolchain_identity(void);

// One run of the compiler.
typedef struct {
  pid_t supervisor;
  int lifeline, verdict; // descriptors: the supervisor's input, and the compiler's exit status
  atomic_bool cancelled;
  char folder[MAX_PATH_LENGTH];
} compiler_run;

// Starts to make a shared library from the prelude and `unit`. Only one thread at a time may call it. A run that has
// started must be finished, and then closed.
bool toolchain_start(compiler_run *run, const char *unit, bool fastmath);
// Waits, and leaves no process or file. Returns the library's bytes, to be freed with mem_free; NULL on failure.
void *toolchain_finish(compiler_run *run, size_t *bytes);
// From another thread: makes toolchain_finish return soon, with no warning.
void toolchain_cancel(compiler_run *run);
// Also for a forked child, whose copies of the descriptors would hide its parent's death from the supervisor.
void toolchain_close(compiler_run *run);

// A handle for dlsym and dlclose, or NULL.
void *toolchain_load(const void *library, size_t bytes);

// Stops using the compiler, with one warning in the life of the process. `reason` completes "the C compiler ...".
void toolchain_give_up(const char *reason);
void toolchain_forgive(void);
