// For the Lua binding alone: the references of handles that have no finalisers. Slots count from 1.
#pragma once
#include "vgpu.h"

typedef struct vg_ledger vg_ledger;

VG_API vg_ledger *vg_ledger_new(void);
// From here on, the value's reference is dropped by vg_release or by vg_ledger_release, whichever comes first. Returns
// its slot, which it may have had already; 0 if it has no reference; or -1, having released it, if there is no memory.
VG_API int vg_ledger_enter(vg_ledger *ledger, vg_value *x);
// Returns the last slot that is taken.
VG_API int vg_ledger_begin_sweep(vg_ledger *ledger);
// For slots whose values no longer exist.
VG_API void vg_ledger_release(vg_ledger *ledger, int first, int last);
// Every slot must have been released.
VG_API void vg_ledger_free(vg_ledger *ledger);
