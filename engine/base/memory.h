// Allocation. Every function here that returns NULL or false has already set an out-of-memory error.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Under AddressSanitizer nothing is recycled, rounded up or packed together, since that would hide faults and leaks.
#if defined(__SANITIZE_ADDRESS__) || defined(EXACT_ALLOCATION)
enum { ALLOCATES_EXACTLY = true };
#else
enum { ALLOCATES_EXACTLY = false };
#endif

// Bookkeeping memory.
void *mem_alloc(size_t bytes);
void *mem_zeroed(size_t count, size_t size);
void mem_free(void *memory);
#define mem_new(type, count) ((type *)mem_zeroed(count, sizeof(type)))

// Makes room for `needed` items in a growing list. The list is untouched on failure.
bool mem_reserve(void *items_address, int *capacity, int64_t needed, size_t size);
#define list_reserve(items, capacity, needed) mem_reserve(&(items), &(capacity), needed, sizeof(__typeof__(*(items))))

// Tensor data, large scratch and the records that every op makes: 64-byte aligned, and recycled through a bounded
// cache. Free with the same size.
void *block_alloc(size_t bytes);
void block_free(void *block, size_t bytes);
// Returns the cached blocks to the system.
void block_trim(void);

// Whether the system would now give this much more.
bool memory_has_room(size_t bytes);
// The machine's memory: no single block may be larger.
size_t memory_limit(void);
void *out_of_memory(size_t bytes);
