// Generated C, built by the system's compiler and kept in memory and on disk. It is only ever a quicker way to a
// result, so nothing here sets an error: until there is an entry, the caller uses the precompiled loops.
#pragma once
#include "vgpu.h"

// A source defines one function, `ENTRY`, and nothing else at file scope. It cannot #include: it has cpu/maths.h,
// cpu/element.h and the integer types of <stdint.h>. cpu/spell.h writes ops and casts for it.
typedef struct native_code native_code;

// A source that begins with this line is built with the options that may change a result's last bits.
#define NATIVE_FASTMATH "// fastmath\n"

// False when VGPU_CC is "none", or the compiler is missing or has failed: then sources are not worth writing.
bool compiler_usable(void);

// Both fill in each NULL entry of `results` that they can, and skip NULL sources. The first looks only in memory and
// on disk, and may find code that is still being built.
void native_find(int count, const char *const *sources, native_code **results);
// The second has all the rest built, and waits for that or not as the `compile` setting says. `expected_seconds` is how
// long the work at hand would take without the code: for work that asks again as it goes, the time until it next asks.
void native_build(int count, const char *const *sources, native_code **results, double expected_seconds);

// The address of ENTRY; NULL for NULL, while the build is under way, and if it failed. It costs a load or two, so ask
// on every launch. The address stays valid until the handle is released, whatever else is cleared.
void *native_entry(const native_code *code);
void native_release(native_code *code);

// Forgets what is in memory, and gives a compiler that failed another chance.
void native_clear(void);
