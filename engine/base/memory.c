#include "base/memory.h"

#include "base/error.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *out_of_memory(size_t bytes) { return fail(VG_NO_MEMORY, "out of memory: cannot allocate %zu bytes", bytes); }

void *mem_alloc(size_t bytes) {
  void *memory = malloc(bytes ? bytes : 1);
  return memory ? memory : out_of_memory(bytes);
}

void *mem_zeroed(size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes)) return out_of_memory(SIZE_MAX);
  void *memory = mem_alloc(bytes);
  return memory ? memset(memory, 0, bytes) : NULL;
}

void mem_free(void *memory) { free(memory); }

bool mem_reserve(void *items_address, int *capacity, int64_t needed, size_t size) {
  if (needed <= *capacity) return true;
  if (needed > INT_MAX / 2) return out_of_memory((size_t)needed * size);
  int larger = needed < 4 ? 8 : (int)needed * 2;
  void *items;
  memcpy(&items, items_address, sizeof items);
  items = realloc(items, (size_t)larger * size);
  if (!items) return out_of_memory((size_t)larger * size);
  memcpy(items_address, &items, sizeof items);
  *capacity = larger;
  return true;
}

size_t memory_limit(void) {
  static size_t known;
  size_t limit = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (limit) return limit;
  limit = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  __atomic_store_n(&known, limit, __ATOMIC_RELAXED);
  return limit;
}
