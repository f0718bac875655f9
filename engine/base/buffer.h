// Reference-counted storage, and strided views of it.
//
// A buffer starts with no storage at all; whoever first writes it gives it some. It may then hold a copy on the host,
// on one GPU, or both, and every copy that exists is current: a writer drops the one it does not write.
#pragma once
#include "base/dtype.h"
#include "base/shape.h"

#include <stdatomic.h>

typedef struct remote remote;

// What a GPU back end does for its copies. The first three fail if the data is lost or came from a kernel whose range
// check failed. They wait for the device, but `check` only if it has such a verdict to give.
typedef struct {
  bool (*download)(remote *copy, size_t start, size_t bytes, void *host);
  bool (*wait)(remote *copy);
  bool (*check)(remote *copy);
  void (*release)(remote *copy);
} remote_calls;

// The first member of a back end's own record of a copy.
struct remote {
  const remote_calls *calls;
};

typedef struct buffer {
  atomic_int references;
  bool pinned;   // the host copy must not move: one reference is the pin's
  bool borrowed; // the host copy belongs to another library, and must not be written or freed
  size_t bytes;
  void *host;
  remote *remote;
} buffer;

buffer *buffer_new(size_t bytes);
// The caller must hold a reference of its own for as long as others do: a buffer that is shared is never written.
buffer *buffer_borrow(const void *host, size_t bytes);
buffer *buffer_retain(buffer *b);
void buffer_release(buffer *b);
static inline bool buffer_is_shared(const buffer *b) { return b->references > 1 + b->pinned; }

void buffer_pin(buffer *b);
void buffer_unpin(buffer *b);

// The host copy, downloaded or allocated if there is none.
void *buffer_host(buffer *b);
// The same, for a writer.
void *buffer_host_to_write(buffer *b);
void buffer_drop_host(buffer *b);
void buffer_drop_remote(buffer *b);
// Copies a part out, without bringing the rest of a large buffer to the host.
bool buffer_read(buffer *b, size_t start, size_t bytes, void *into);

typedef struct {
  buffer *buffer;
  dtype dtype;
  shape shape;
  layout layout;
} array;

// A row-major array on a buffer of its own, which has no storage yet.
bool array_new(array *a, dtype t, const shape *s);
void array_release(array *a);
static inline bool array_is_row_major(const array *a) { return layout_is_row_major(&a->layout, &a->shape); }
static inline size_t array_bytes(const array *a) { return (size_t)shape_size(&a->shape) * dtype_size(a->dtype); }
// The host address of element (0, 0, ...).
void *array_host(const array *a);
void *array_host_to_write(const array *a);
// The value of element (0, 0, ...).
bool array_first(const array *a, scalar *value);
