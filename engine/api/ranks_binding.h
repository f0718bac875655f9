// For the Lua binding alone: the calls of io/ranks.h, on host memory. Ranks start at 0, and joining comes first.
#pragma once
#include "vgpu.h"

VG_API vg_status vg_ranks_join(int *rank, int *size);
VG_API vg_status vg_ranks_agree(const char *claim);
VG_API vg_status vg_ranks_sum(void *out, const void *in, vg_dtype t, int64_t count);
VG_API vg_status vg_ranks_gather(void *out, const void *in, int64_t bytes);
VG_API vg_status vg_ranks_broadcast(void *out, const void *in, int64_t bytes, int root);
