// Makes the engine's allocations fail on request. The linker's --wrap sends them here, in the AddressSanitizer build.
#include "vgpu.h"

#include <errno.h>
#include <stdatomic.h>

static _Atomic int64_t made, first_refused, last_refused;

// Counts allocations afresh from 1, and refuses those from `first` to `last`. Returns the count that it ends.
VG_API int64_t vg_refuse_allocations(int64_t first, int64_t last) {
  first_refused = first;
  last_refused = last;
  return atomic_exchange(&made, 0);
}

static bool is_refused(void) {
  int64_t number = ++made;
  return number >= first_refused && number <= last_refused;
}

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t bytes);
int __real_posix_memalign(void **memory, size_t alignment, size_t bytes);

void *__wrap_malloc(size_t bytes) { return is_refused() ? NULL : __real_malloc(bytes); }
void *__wrap_calloc(size_t count, size_t size) { return is_refused() ? NULL : __real_calloc(count, size); }
void *__wrap_realloc(void *memory, size_t bytes) { return is_refused() ? NULL : __real_realloc(memory, bytes); }
int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
  return is_refused() ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
}
