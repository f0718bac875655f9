// Entry points for the processes of an MPI job.
#include "api/ranks_binding.h"

#include "base/error.h"
#include "io/ranks.h"

#define STATUS_OF(call) (error_clear(), (call) ? VG_OK : error_status())

vg_status vg_ranks_join(int *rank, int *size) { return STATUS_OF(ranks_join(rank, size)); }

vg_status vg_ranks_agree(const char *claim) { return STATUS_OF(ranks_agree(claim)); }

vg_status vg_ranks_sum(void *out, const void *in, vg_dtype t, int64_t count) {
  return STATUS_OF(ranks_sum(out, in, t, count));
}

vg_status vg_ranks_gather(void *out, const void *in, int64_t bytes) { return STATUS_OF(ranks_gather(out, in, bytes)); }

vg_status vg_ranks_broadcast(void *out, const void *in, int64_t bytes, int root) {
  return STATUS_OF(ranks_broadcast(out, in, bytes, root));
}
