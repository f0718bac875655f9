// The block cache of memory.h.
#include "base/memory.h"

#include "base/lock.h"
#include "base/stats.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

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
  size_t count, idle; // of its blocks; and the fewest that there have been since the last review
  size_t evicted;     // blocks, less those that have been asked for again
} classes[CLASSES];
static size_t cached_bytes, missed_bytes; // the second were evicted, and then asked for again
static size_t taken_bytes;                // since the last review
static uint64_t clock_now;

static inline int size_class(size_t *bytes) {
  if (*bytes <= (size_t)2 * STEPS * ALIGNMENT) { // up to here, a step is one line
    *bytes = *bytes ? (*bytes + ALIGNMENT - 1) & -(size_t)ALIGNMENT : ALIGNMENT;
    return (int)(*bytes / ALIGNMENT);
  }
  int top = 63 - __builtin_clzll(*bytes - 1);
  size_t step = (size_t)1 << (top - 3);
  *bytes = (*bytes + step - 1) & ~(step - 1);
  return top * STEPS + (int)((*bytes - 1) >> (top - 3) & (STEPS - 1));
}

static void *map_pages(size_t bytes) {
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

// A program that holds many blocks of a megabyte or so would wait on the translation of their addresses. So they are
// cut one after another from a slab of huge pages. Each goes back to the system by itself.
enum { SLAB = 16 << 20, SLABS_FROM = 16 << 20, LARGEST_PAGE = 64 << 10 };
static struct {
  char *next;
  size_t left;
} slab;

static size_t in_pages(size_t bytes) { return (bytes + LARGEST_PAGE - 1) & -(size_t)LARGEST_PAGE; }

static void drop_slab(void) {
  if (slab.left) munmap(slab.next, slab.left);
  slab.left = 0;
}

static void *cut_from_slab(size_t bytes) {
  lock(LOCK_BLOCKS);
  if (slab.left < bytes) {
    drop_slab();
    slab.next = map_pages(SLAB);
    slab.left = slab.next ? SLAB : 0;
  }
  char *block = slab.next;
  if (block) slab.next += bytes, slab.left -= bytes;
  unlock(LOCK_BLOCKS);
  return block;
}

static void *system_alloc(size_t bytes) {
  if (bytes < MAPPED_FROM) return aligned_alloc(ALIGNMENT, bytes);
  int64_t live = gauge_read(&stats.live_bytes) + gauge_read(&first_thread_stats.live_bytes);
  bool suits_slab = bytes < SLAB / 4 && live >= SLABS_FROM;
  void *block = suits_slab ? cut_from_slab(in_pages(bytes)) : NULL;
  return block ? block : map_pages(in_pages(bytes));
}

static void system_free(void *block, size_t bytes) {
  if (bytes < MAPPED_FROM) {
    free(block);
  } else {
    munmap(block, in_pages(bytes));
  }
}

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static free_block *take_cached(int class) {
  free_block *block = classes[class].first;
  if (!block) return NULL;
  classes[class].first = block->next;
  classes[class].idle = smaller(classes[class].idle, --classes[class].count);
  cached_bytes -= classes[class].size;
  return block;
}

static void evict(int class) {
  system_free(take_cached(class), classes[class].size);
  classes[class].evicted++;
}

// Evicts from the sizes that were asked for longest ago.
static void shrink_cache(size_t limit) {
  while (cached_bytes > limit) {
    int oldest = -1;
    for (int c = 0; c < CLASSES; c++) {
      if (classes[c].first && (oldest < 0 || classes[c].last_used < classes[oldest].last_used)) oldest = c;
    }
    while (classes[oldest].first && cached_bytes > limit) evict(oldest);
  }
}

// A training step frees all that it took, and the next takes it again. So the cache grows by what it should have kept,
// up to the most that was ever in use.
static size_t learnt_limit(void) {
  size_t learnt = smaller(CACHE_FLOOR + missed_bytes, (size_t)gauge_read(&stats.peak_bytes));
  return learnt > CACHE_FLOOR ? learnt : CACHE_FLOOR;
}

// It gives that growth back, as far as blocks have lain idle while the program took several times as much.
static void review_cache(size_t taken) {
  enum { TURNOVERS = 8 };
  if ((taken_bytes += taken) / TURNOVERS < learnt_limit()) return;
  taken_bytes = 0;
  missed_bytes = learnt_limit() - CACHE_FLOOR;
  for (int c = 0; c < CLASSES; c++) {
    for (size_t idle = classes[c].idle; idle > 0 && missed_bytes > 0 && cached_bytes > CACHE_FLOOR; idle--) {
      evict(c);
      missed_bytes -= smaller(missed_bytes, classes[c].size);
    }
    classes[c].idle = classes[c].count;
  }
}

// Small blocks come and go by the thousand, a collector's cycle at a time, so each thread keeps its own, with no lock.
enum { SMALL_UP_TO = 16 << 10, SMALL_CLASSES = 14 * STEPS, SMALL_BYTES_KEPT = 32 << 20 };

typedef struct {
  free_block *first[SMALL_CLASSES];
  void *fetched[SMALL_CLASSES];
  size_t bytes;
  int64_t uncounted; // bytes in use that the gauge does not show yet
  bool is_registered;
} small_cache;

PER_THREAD(small_cache, own_cache)
static pthread_key_t on_thread_exit;

static void empty_small_cache(void *memory) {
  small_cache *cache = memory;
  for (int c = 0; c < SMALL_CLASSES; c++) {
    for (free_block *block; (block = cache->first[c]); free(block)) cache->first[c] = block->next;
  }
  *cache = (small_cache){.uncounted = gauge_held(cache->uncounted)};
}

__attribute__((constructor)) static void prepare_small_caches(void) {
  pthread_key_create(&on_thread_exit, empty_small_cache);
}

// In batches, which spares most calls an atomic operation, and the host a look at its collector.
static inline void count_held(small_cache *cache, int64_t change) {
  enum { BATCH = 256 << 10 };
  cache->uncounted += change;
  if (cache->uncounted > BATCH || cache->uncounted < -BATCH) cache->uncounted = gauge_held(cache->uncounted);
}

// A block that the collector freed has left the nearer caches, so the next is fetched while this one is in use.
static inline void *take_small(small_cache *cache, int class, size_t size) {
  free_block *block = cache->first[class];
  char *next = (char *)(cache->first[class] = block->next);
  cache->bytes -= size;
  if (next == cache->fetched[class] || !next) return block;
  cache->fetched[class] = next;
  for (size_t at = 0; at < size; at += ALIGNMENT) __builtin_prefetch(next + at, 1, 2);
  return block;
}

// A full cache is emptied, or sizes that are no longer in use would keep out the ones that are.
static inline void keep_small(small_cache *cache, free_block *block, int class, size_t size) {
  block->next = cache->first[class];
  cache->first[class] = block;
  cache->bytes += size;
  if (!cache->is_registered) cache->is_registered = pthread_setspecific(on_thread_exit, cache) == 0;
  if (cache->bytes > SMALL_BYTES_KEPT) empty_small_cache(cache);
}

static void *take_large(int class, size_t size) {
  lock(LOCK_BLOCKS);
  classes[class].last_used = ++clock_now;
  void *block = take_cached(class);
  if (!block && classes[class].evicted) {
    classes[class].evicted--;
    missed_bytes += size;
  }
  review_cache(size);
  unlock(LOCK_BLOCKS);
  return block;
}

void block_trim(void) {
  empty_small_cache(own_cache());
  lock(LOCK_BLOCKS);
  shrink_cache(0);
  drop_slab();
  missed_bytes = 0;
  for (int c = 0; c < CLASSES; c++) classes[c].evicted = 0;
  unlock(LOCK_BLOCKS);
}

// A small request is not worth two system calls.
bool memory_has_room(size_t bytes) {
  if (bytes < CACHE_FLOOR / 8) return true;
  void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

static void *exact_alloc(size_t bytes) {
  void *block;
  return posix_memalign(&block, ALIGNMENT, bytes) ? out_of_memory(bytes) : block;
}

// With the caches on, a wrong size would file the block under another.
static void exact_free(void *block, size_t bytes) {
  if (bytes && malloc_usable_size(block) != bytes) __builtin_trap();
  free(block);
}

static void *cached_alloc(size_t bytes) {
  size_t size = bytes;
  int class = size_class(&size);
  void *block = size > SMALL_UP_TO ? take_large(class, size) : NULL;
  if (!block) block = system_alloc(size);
  if (!block) {
    block_trim();
    block = system_alloc(size);
  }
  return block ? block : out_of_memory(bytes);
}

static __attribute__((noinline)) void *alloc_elsewhere(size_t bytes) {
  if (bytes > SMALL_UP_TO && bytes > memory_limit()) return out_of_memory(bytes);
  void *block = ALLOCATES_EXACTLY ? exact_alloc(bytes) : cached_alloc(bytes);
  if (block) count_held(own_cache(), (int64_t)bytes);
  return block;
}

void *block_alloc(size_t bytes) {
  if (ALLOCATES_EXACTLY || bytes > SMALL_UP_TO) return alloc_elsewhere(bytes);
  small_cache *cache = own_cache();
  size_t size = bytes;
  int class = size_class(&size);
  if (!cache->first[class]) return alloc_elsewhere(bytes);
  void *block = take_small(cache, class, size);
  count_held(cache, (int64_t)bytes);
  return block;
}

// A loop over large tensors needs a few of them cached, whatever their size.
static size_t cache_limit(size_t freed) {
  size_t limit = learnt_limit();
  return smaller(freed * 4 > limit ? freed * 4 : limit, memory_limit() / 8);
}

static __attribute__((noinline)) void keep_large(void *block, int class, size_t bytes) {
  lock(LOCK_BLOCKS);
  ((free_block *)block)->next = classes[class].first;
  classes[class].first = block;
  classes[class].size = bytes;
  classes[class].count++;
  cached_bytes += bytes;
  if (cached_bytes > CACHE_FLOOR) shrink_cache(cache_limit(bytes));
  unlock(LOCK_BLOCKS);
}

void block_free(void *block, size_t bytes) {
  if (!block) return;
  small_cache *cache = own_cache();
  size_t size = bytes;
  int class = size_class(&size);
  if (ALLOCATES_EXACTLY) {
    exact_free(block, bytes);
  } else if (size <= SMALL_UP_TO) {
    keep_small(cache, block, class, size);
  } else {
    keep_large(block, class, size);
  }
  count_held(cache, -(int64_t)bytes);
}
