#include "base/buffer.h"

#include "base/memory.h"
#include "base/stats.h"

// Reading one element of a small buffer fetches all of it, since its neighbours are usually read next.
enum { FETCH_WHOLE_UP_TO = 1 << 20 };

// Single values live right after their record, which saves an allocation for every Lua number.
enum { RECORD_BYTES = sizeof(buffer) + sizeof(scalar) };
static bool is_inline(size_t bytes) { return bytes <= sizeof(scalar); }

buffer *buffer_new(size_t bytes) {
  buffer *b = block_alloc(RECORD_BYTES);
  if (!b) return NULL;
  atomic_init(&b->references, 1);
  b->pinned = b->borrowed = false;
  b->bytes = bytes;
  b->host = NULL;
  b->remote = NULL;
  return b;
}

// It counts as live, so that a collector that is paced by tensor memory also gives this back in time.
buffer *buffer_borrow(const void *host, size_t bytes) {
  buffer *b = buffer_new(bytes);
  if (!b) return NULL;
  b->borrowed = true;
  b->host = (void *)host;
  if (!is_inline(bytes)) stat_foreign_bytes((int64_t)bytes);
  return b;
}

buffer *buffer_retain(buffer *b) {
  atomic_fetch_add_explicit(&b->references, 1, memory_order_relaxed);
  return b;
}

// The only holder has nobody to race with.
void buffer_release(buffer *b) {
  if (!b) return;
  bool is_last = atomic_load_explicit(&b->references, memory_order_acquire) == 1;
  if (!is_last && atomic_fetch_sub_explicit(&b->references, 1, memory_order_acq_rel) > 1) return;
  buffer_drop_host(b);
  buffer_drop_remote(b);
  block_free(b, RECORD_BYTES);
}

void buffer_pin(buffer *b) { buffer_retain(b)->pinned = true; }

void buffer_unpin(buffer *b) {
  if (!b->pinned) return;
  b->pinned = false;
  buffer_release(b);
}

void buffer_drop_host(buffer *b) {
  if (b->host && !is_inline(b->bytes)) {
    if (!b->borrowed) block_free(b->host, b->bytes);
    (b->borrowed ? stat_foreign_bytes : stat_live_bytes)(-(int64_t)b->bytes);
  }
  b->host = NULL;
  b->borrowed = false;
}

void buffer_drop_remote(buffer *b) {
  if (b->remote) b->remote->calls->release(b->remote);
  b->remote = NULL;
}

void *buffer_host(buffer *b) {
  if (b->host) return b->host;
  b->host = is_inline(b->bytes) ? b + 1 : block_alloc(b->bytes);
  if (!b->host) return NULL;
  if (!is_inline(b->bytes)) stat_live_bytes((int64_t)b->bytes);
  if (b->remote && !b->remote->calls->download(b->remote, 0, b->bytes, b->host)) buffer_drop_host(b);
  return b->host;
}

void *buffer_host_to_write(buffer *b) {
  if (!buffer_host(b)) return NULL;
  buffer_drop_remote(b);
  return b->host;
}

bool buffer_read(buffer *b, size_t start, size_t bytes, void *into) {
  if (!b->host && b->remote && b->bytes > FETCH_WHOLE_UP_TO) {
    return b->remote->calls->download(b->remote, start, bytes, into);
  }
  const char *host = buffer_host(b);
  if (host) __builtin_memcpy(into, host + start, bytes);
  return host;
}

bool array_new(array *a, dtype t, const shape *s) {
  a->dtype = t;
  a->shape = *s;
  a->layout = layout_row_major(s);
  a->buffer = buffer_new(array_bytes(a));
  return a->buffer;
}

void array_release(array *a) {
  buffer_release(a->buffer);
  a->buffer = NULL;
}

static void *first_element(const array *a, char *host) {
  return host ? host + a->layout.offset * dtype_size(a->dtype) : NULL;
}

void *array_host(const array *a) { return first_element(a, buffer_host(a->buffer)); }
void *array_host_to_write(const array *a) { return first_element(a, buffer_host_to_write(a->buffer)); }

bool array_first(const array *a, scalar *value) {
  if (a->buffer->host) {
    *value = scalar_load(a->dtype, first_element(a, a->buffer->host));
    return true;
  }
  size_t size = (size_t)dtype_size(a->dtype);
  value->bits = 0;
  return buffer_read(a->buffer, (size_t)a->layout.offset * size, size, value);
}
