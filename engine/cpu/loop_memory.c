#include "cpu/loop_memory.h"

#include "base/memory.h"

#include <inttypes.h>

static held add_storage(loop_memory *m, storage s) {
  if (!list_reserve(m->storages, m->capacity, m->count + 1)) return (held){0};
  m->storages[m->count] = s;
  return (held){.storage = m->count++};
}

static bool fits_the_stack(const loop_memory *m, size_t bytes) {
  return bytes <= MOST_BYTES_OF_A_LOCAL && (int64_t)bytes <= m->stack_left;
}

static held add_local(loop_memory *m, dtype t, size_t bytes, bool is_borrowed) {
  size_t count = bytes / (size_t)dtype_size(part_dtype(t));
  m->stack_left -= count > 1 ? (int64_t)bytes : 0;
  text_format(&m->declarations, "_Alignas(%d) %s m%d[%zu];\n", WIDEST_ELEMENT, dtypes[part_dtype(t)].c_type, m->count,
              count ? count : 1);
  return add_storage(m, (storage){bytes, 1, .is_local = true, .is_borrowed = is_borrowed});
}

static int add_array(loop_memory *m, loop_array added) {
  compiled_loop *c = m->loop;
  if (!list_reserve(c->arrays, c->array_capacity, c->array_count + 1)) return 0;
  c->arrays[c->array_count] = added;
  return m->input_count + c->array_count++;
}

held memory_adopt(loop_memory *m, int position, dtype t, size_t bytes, bool is_borrowed, bool may_be_local) {
  if (may_be_local && bytes && fits_the_stack(m, bytes)) {
    held local = add_local(m, t, bytes, is_borrowed);
    text_format(&m->declarations, "__builtin_memcpy(m%d, frame->memory[%d], %zu);\n", local.storage, position, bytes);
    return local;
  }
  text_format(&m->declarations, "char *m%d = frame->memory[%d];\n", m->count, position);
  return add_storage(m, (storage){bytes, 1, .is_borrowed = is_borrowed});
}

held memory_adopt_constant(loop_memory *m, slot constant, dtype t, size_t bytes) {
  return memory_adopt(m, add_array(m, (loop_array){constant, 0}), t, bytes, true, true);
}

held memory_allocate(loop_memory *m, dtype t, size_t bytes, bool may_be_local) {
  if (may_be_local && (bytes <= sizeof(scalar) || fits_the_stack(m, bytes))) return add_local(m, t, bytes, false);
  for (int i = m->count - 1; i >= 0; i--) {
    storage *s = &m->storages[i];
    if (s->holders || s->is_local || s->is_borrowed || s->bytes != bytes) continue;
    s->holders = 1;
    return (held){.storage = i};
  }
  return memory_adopt(m, add_array(m, (loop_array){.bytes = bytes}), t, bytes, false, false);
}

held memory_retain(loop_memory *m, held h) {
  m->storages[h.storage].holders++;
  return h;
}

void memory_release(loop_memory *m, held *h) {
  if (h->storage == NOTHING_HELD) return;
  storage *s = &m->storages[h->storage];
  m->moved_fixed |= --s->holders == 0 && s->is_fixed;
  h->storage = NOTHING_HELD;
}

bool memory_is_unique(const loop_memory *m, held h) {
  return m->storages[h.storage].holders == 1 && !m->storages[h.storage].is_borrowed;
}

bool memory_is_whole(const loop_memory *m, held h, size_t bytes) {
  return memory_is_unique(m, h) && !h.start && !h.shift && m->storages[h.storage].bytes == bytes;
}

phrase memory_address(held h) {
  if (h.shift) return phrase_of("(char *)m%d + w%d + %" PRId64, h.storage, h.shift, h.start);
  return phrase_of("(char *)m%d + %" PRId64, h.storage, h.start);
}
