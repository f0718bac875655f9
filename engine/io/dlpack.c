#include "io/dlpack.h"

#include "base/error.h"
#include "base/memory.h"
#include "io/dlpack_types.h"
#include "io/elements.h"

#include <string.h>

enum { DL_CPU = 1, DL_CUDA_HOST = 3, DL_ROCM_HOST = 11, DL_CUDA_MANAGED = 13, DL_MAJOR = 1, DL_READ_ONLY = 1 };
enum { WIDEST_NUMBER = 8 };

// ---- Giving ----

typedef struct {
  union {
    vg_dlpack plain;
    vg_dlpack_versioned versioned;
  };
  array array;
  atomic_bool deleted;
  atomic_int holders;
} gift;

void dlpack_forget(void *managed) {
  gift *g = managed;
  if (--g->holders == 0) mem_free(g);
}

static void delete_gift(void *managed) {
  gift *g = managed;
  if (atomic_exchange(&g->deleted, true)) return;
  array_release(&g->array);
  dlpack_forget(g);
}

void *dlpack_export(const array *a, bool versioned) {
  void *data = array_host(a);
  gift *g = data ? mem_new(gift, 1) : NULL;
  if (!g) return NULL;
  g->array = *a;
  buffer_retain(a->buffer);
  g->holders = 2;
  vg_dlpack_tensor tensor = {.data = shape_size(&a->shape) ? data : NULL,
                             .device = {DL_CPU, 0},
                             .ndim = a->shape.ndim,
                             .dtype = {(uint8_t)dtype_dlpack_code(a->dtype), (uint8_t)(8 * dtype_size(a->dtype)), 1},
                             .shape = g->array.shape.dims,
                             .strides = g->array.layout.strides};
  if (versioned) {
    g->versioned = (vg_dlpack_versioned){{DL_MAJOR, 0}, g, delete_gift, DL_READ_ONLY, tensor};
  } else {
    g->plain = (vg_dlpack){tensor, g, delete_gift};
  }
  return g;
}

// ---- Taking ----

static bool find_dtype(dtype *t, const vg_dlpack_tensor *from) {
  for (int i = 0; i < DTYPE_COUNT && from->dtype.lanes == 1; i++) {
    *t = (dtype)i;
    if (dtype_dlpack_code(*t) == from->dtype.code && 8 * dtype_size(*t) == from->dtype.bits) return true;
  }
  return refuse("no dtype has DLPack's type code %d with %d bits and %d lanes", from->dtype.code, from->dtype.bits,
                from->dtype.lanes);
}

// Another library's elements. The array has no buffer yet, and an offset of 0.
typedef struct {
  array array;
  const char *first;
  int64_t lowest, highest; // how far elements lie from the first
} offer;

static bool take_strides(offer *o, const int64_t *strides) {
  const shape *s = &o->array.shape;
  o->array.layout = layout_row_major(s);
  for (int d = 0; d < s->ndim && shape_size(s) > 0; d++) {
    int64_t *stride = &o->array.layout.strides[d], reach;
    if (strides && s->dims[d] > 1) *stride = strides[d];
    if (__builtin_mul_overflow(*stride, s->dims[d] - 1, &reach) || reach > MAX_ELEMENTS || reach < -MAX_ELEMENTS) {
      return refuse("the stride of axis %d is too large: a tensor may span 2^40 elements", d + 1);
    }
    *(reach < 0 ? &o->lowest : &o->highest) += reach;
  }
  return true;
}

static bool examine(offer *o, const vg_dlpack_tensor *from) {
  int device = from->device.device_type;
  if (device != DL_CPU && device != DL_CUDA_HOST && device != DL_ROCM_HOST && device != DL_CUDA_MANAGED) {
    return refuse("its memory is on DLPack's device type %d, which the CPU cannot read: move it there first", device);
  }
  if (from->ndim > 0 && !from->shape) return refuse("its shape is NULL");
  if (!find_dtype(&o->array.dtype, from) || !shape_make(&o->array.shape, from->ndim, from->shape)) return false;
  if (!from->data && shape_size(&o->array.shape) > 0) return refuse("its data is NULL");
  o->first = from->data ? (const char *)from->data + from->byte_offset : NULL;
  return take_strides(o, from->strides);
}

// The address of the row-major element `position`.
static const char *element_at(const offer *o, int64_t position) {
  const array *a = &o->array;
  int64_t offset = 0;
  for (int d = a->shape.ndim - 1; d >= 0; position /= a->shape.dims[d--]) {
    offset += position % a->shape.dims[d] * a->layout.strides[d];
  }
  return o->first + offset * dtype_size(a->dtype);
}

// The memory may be misaligned, so no kernel may read it.
static bool copy_offer(array *out, const offer *o) {
  const array *a = &o->array;
  char *into = array_new(out, a->dtype, &a->shape) ? array_host(out) : NULL;
  int64_t count = shape_size(&a->shape), size = dtype_size(a->dtype);
  int last = a->shape.ndim - 1;
  int64_t run = array_is_row_major(a) ? count : a->shape.dims[last];
  int64_t step = array_is_row_major(a) ? size : a->layout.strides[last] * size;
  for (int64_t done = 0; into && done < count; done += run) {
    const char *from = element_at(o, done);
    int64_t together = step == size ? run : 1;
    for (int64_t i = 0; i < run; i += together) memcpy(into + (done + i) * size, from + i * step, together * size);
  }
  into ? make_native(out, false) : array_release(out);
  return into;
}

static bool check_bools(const offer *o) {
  bool dense = array_is_row_major(&o->array);
  for (int64_t i = 0, count = shape_size(&o->array.shape); i < count; i++) {
    if ((uint8_t)(dense ? o->first[i] : *element_at(o, i)) > 1) {
      return refuse("its bools are not all 0 or 1, so they cannot be shared: leave out copy = false");
    }
  }
  return true;
}

static bool borrow_offer(array *out, buffer **loan, const offer *o) {
  int64_t size = dtype_size(o->array.dtype);
  const char *start = o->first + o->lowest * size;
  // A view as a wider dtype counts on the buffer's start being aligned for it.
  int64_t spare = (int64_t)((uintptr_t)start % WIDEST_NUMBER);
  if (spare % size) return refuse("its data is not aligned, so it cannot be shared: leave out copy = false");
  if (o->array.dtype == VG_BOOL && !check_bools(o)) return false;
  *out = o->array;
  out->layout.offset = spare / size - o->lowest;
  out->buffer = buffer_borrow(start - spare, (size_t)(spare + (o->highest - o->lowest + 1) * size));
  return out->buffer && (*loan = buffer_retain(out->buffer));
}

bool dlpack_import(array *out, buffer **loan, const void *managed, bool versioned, bool copy) {
  *loan = NULL;
  if (!managed) return refuse("the pointer is NULL");
  const vg_dlpack_versioned *newer = managed;
  if (versioned && newer->version.major != DL_MAJOR) {
    return refuse("it is of DLPack version %u, but only version %d is known", newer->version.major, DL_MAJOR);
  }
  bool is_ours = (versioned ? newer->deleter : ((const vg_dlpack *)managed)->deleter) == delete_gift;
  const gift *own = managed;
  if (is_ours && own->deleted) return refuse("this DLPack tensor was taken already: each can be taken only once");
  if (is_ours && !copy && !own->array.buffer->remote) {
    *out = own->array;
    return buffer_retain(out->buffer);
  }
  offer o = {0};
  if (!examine(&o, versioned ? &newer->dl_tensor : managed)) return false;
  return copy || !o.first || shape_size(&o.array.shape) == 0 ? copy_offer(out, &o) : borrow_offer(out, loan, &o);
}
