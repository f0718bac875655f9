#include "base/arena.h"

#include "base/memory.h"

#include <stdalign.h>
#include <string.h>

enum { CHUNK_BYTES = 8000 };

typedef struct arena_chunk {
  struct arena_chunk *previous;
  size_t room;
  alignas(max_align_t) char bytes[];
} arena_chunk;

static void *take(arena *a, size_t bytes) {
  if (!ALLOCATES_EXACTLY) bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  if (!a->last || bytes > (size_t)(a->end - a->next)) {
    size_t room = ALLOCATES_EXACTLY || bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
    arena_chunk *chunk = block_alloc(sizeof *chunk + room);
    if (!chunk) return NULL;
    chunk->previous = a->last;
    chunk->room = room;
    *a = (arena){chunk, chunk->bytes, chunk->bytes + room};
  }
  a->next += bytes;
  return a->next - bytes;
}

void *arena_alloc(arena *a, size_t count, size_t size) {
  void *memory = take(a, count * size);
  return memory ? memset(memory, 0, count * size) : NULL;
}

void *arena_copy(arena *a, const void *items, size_t count, size_t size) {
  void *memory = take(a, count * size);
  return memory && count ? memcpy(memory, items, count * size) : memory;
}

void arena_free(arena *a) {
  while (a->last) {
    arena_chunk *previous = a->last->previous;
    block_free(a->last, sizeof *a->last + a->last->room);
    a->last = previous;
  }
}
