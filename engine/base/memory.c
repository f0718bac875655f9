#include "base/memory.h"

#include "base/error.h"
#include "base/lock.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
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

// Fresh pages cost more than most kernels that fill them, so freed blocks wait in lists by size: eight sizes to each
// doubling, the most recently freed first because it is the likeliest to be in cache.
enum { ALIGNMENT = 64, STEPS = 8, CLASSES = 64 * STEPS, HUGE_PAGE = 2 << 20, MAPPED_FROM = 256 << 10 };
static const size_t CACHE_FLOOR = (size_t)128 << 20;

typedef struct free_block {
  struct free_block *next;
} free_block;

static struct {
  free_block *first;
  size_t size;
  uint64_t last_used;
} classes[CLASSES];
static size_t cached_bytes;
static uint64_t clock_now;

static int size_class(size_t *bytes) {
  size_t wanted = *bytes < ALIGNMENT ? ALIGNMENT : *bytes;
  int top = 63 - __builtin_clzll(wanted - 1);
  size_t step = top < 9 ? ALIGNMENT : (size_t)1 << (top - 3);
  *bytes = (wanted + step - 1) & ~(step - 1);
  return top * STEPS + (int)((*bytes - 1) >> (top - 3) & (STEPS - 1));
}

static void *system_alloc(size_t bytes) {
  if (bytes < MAPPED_FROM) return aligned_alloc(ALIGNMENT, bytes);
  size_t slack = bytes >= HUGE_PAGE ? HUGE_PAGE : 0;
  char *start = mmap(NULL, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return NULL;
  if (!slack) return start;
  size_t before = -(uintptr_t)start & (HUGE_PAGE - 1);
  if (before) munmap(start, before);
  munmap(start + before + bytes, slack - before);
  madvise(start + before, bytes, MADV_HUGEPAGE);
  return start + before;
}

static void system_free(void *block, size_t bytes) {
  if (bytes < MAPPED_FROM) {
    free(block);
  } else {
    munmap(block, bytes);
  }
}

static free_block *take_cached(int class) {
  free_block *block = classes[class].first;
  if (!block) return NULL;
  classes[class].first = block->next;
  cached_bytes -= classes[class].size;
  return block;
}

// Evicts from the sizes that were asked for longest ago.
static void shrink_cache(size_t limit) {
  while (cached_bytes > limit) {
    int oldest = -1;
    for (int c = 0; c < CLASSES; c++) {
      if (classes[c].first && (oldest < 0 || classes[c].last_used < classes[oldest].last_used)) oldest = c;
    }
    while (classes[oldest].first && cached_bytes > limit) system_free(take_cached(oldest), classes[oldest].size);
  }
}

void block_trim(void) {
  lock(LOCK_BLOCKS);
  shrink_cache(0);
  unlock(LOCK_BLOCKS);
}

void *block_alloc(size_t bytes) {
  if (bytes > memory_limit()) return out_of_memory(bytes);
  size_t size = bytes;
  int class = size_class(&size);
  lock(LOCK_BLOCKS);
  classes[class].last_used = ++clock_now;
  void *block = take_cached(class);
  unlock(LOCK_BLOCKS);
  if (!block) block = system_alloc(size);
  if (!block) {
    block_trim();
    block = system_alloc(size);
  }
  return block ? block : out_of_memory(bytes);
}

void block_free(void *block, size_t bytes) {
  if (!block) return;
  int class = size_class(&bytes);
  // A loop over large tensors needs a few of them cached, whatever their size.
  size_t limit = bytes * 4 > CACHE_FLOOR ? bytes * 4 : CACHE_FLOOR;
  lock(LOCK_BLOCKS);
  ((free_block *)block)->next = classes[class].first;
  classes[class].first = block;
  classes[class].size = bytes;
  cached_bytes += bytes;
  if (cached_bytes > CACHE_FLOOR) shrink_cache(limit < memory_limit() / 8 ? limit : memory_limit() / 8);
  unlock(LOCK_BLOCKS);
}
