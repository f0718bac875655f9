// For the Lua binding alone: the references of handles that have no finalisers. Slots count from 1.
#pragma once
#include "vgpu.h"

typedef struct vg_ledger vg_ledger;

VG_API vg_ledger *vg_ledger_new(void);
// An empty slot, which nothing releases until a value is entered in it; or 0 if there is no memory.
VG_API int vg_ledger_reserve(vg_ledger *ledger);
// From here on, the value's reference is dropped by vg_release or by vg_ledger_release, whichever comes first.
VG_API void vg_ledger_enter(vg_ledger *ledger, int slot, vg_value *x);
// Returns the last slot that is taken.
VG_API int vg_ledger_begin_sweep(vg_ledger *ledger);
// For slots whose values no longer exist.
VG_API void vg_ledger_release(vg_ledger *ledger, int first, int last);
// Every slot must have been released.
VG_API void vg_ledger_free(vg_ledger *ledger);
