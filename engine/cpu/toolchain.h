// The system's C compiler and loader. VGPU_CC names the compiler, and VGPU_CC_TIMEOUT bounds a run, in seconds.
#pragma once
#include "base/text.h"

bool toolchain_usable(void);
// Text that changes whenever the same source might give another library: the compiler, its flags and the prelude.
const char *toolchain_identity(void);

// The bytes of a shared library made from the prelude and `unit`, to be freed with mem_free; NULL on failure.
void *toolchain_compile(const char *unit, size_t *bytes);
// A handle for dlsym and dlclose, or NULL.
void *toolchain_load(const void *library, size_t bytes);

// Stops using the compiler, with one warning in the life of the process. `reason` completes "the C compiler ...".
void toolchain_give_up(const char *reason);
void toolchain_forgive(void);
