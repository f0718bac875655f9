// Generated C, built by the system's compiler and kept in memory and on disk. It is only ever a quicker way to the
// same bits, so nothing here sets an error: without a result, the caller uses the precompiled loops.
#pragma once
#include "vgpu.h"

// A source defines one function, `ENTRY`, and nothing else at file scope. It cannot #include: it has cpu/maths.h,
// cpu/element.h and the integer types of <stdint.h>. cpu/spell.h writes ops and casts for it.
typedef struct native_code native_code;

// False when VGPU_CC is "none", or the compiler is missing or has failed: then sources are not worth writing.
bool compiler_usable(void);

// Both fill in each NULL entry of `results` that they can, and skip NULL sources. The first looks only in memory and
// on disk. The second goes on to build all the rest, in one run of the compiler.
void native_find(int count, const char *const *sources, native_code **results);
void native_build(int count, const char *const *sources, native_code **results);

// The address of ENTRY, or NULL for NULL. It stays valid until the handle is released, whatever else is cleared.
void *native_entry(const native_code *code);
void native_release(native_code *code);

// Forgets what is in memory, and gives a compiler that failed another chance.
void native_clear(void);
