// Many small allocations that are freed together. Start from {0}.
#pragma once
#include <stddef.h>

typedef struct {
  struct arena_chunk *last;
  char *next, *end;
} arena;

// Zeroed memory, or NULL with the error set.
void *arena_alloc(arena *a, size_t count, size_t size);
#define arena_new(a, type, count) ((type *)arena_alloc(a, (size_t)(count), sizeof(type)))
void *arena_copy(arena *a, const void *items, size_t count, size_t size);
void arena_free(arena *a);
