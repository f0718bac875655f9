// DLPack's structures, under names that cannot clash with a host's own declarations. Lua's FFI reads this file too.
#pragma once
#include <stdint.h>

typedef struct {
  void *data;
  struct {
    int32_t device_type, device_id;
  } device;
  int32_t ndim;
  struct {
    uint8_t code, bits;
    uint16_t lanes;
  } dtype;
  int64_t *shape, *strides; // strides count elements; NULL is row-major
  uint64_t byte_offset;
} vg_dlpack_tensor;

// DLManagedTensor
typedef struct vg_dlpack {
  vg_dlpack_tensor dl_tensor;
  void *manager_ctx;
  void (*deleter)(void *self);
} vg_dlpack;

// DLManagedTensorVersioned
typedef struct vg_dlpack_versioned {
  struct {
    uint32_t major, minor;
  } version;
  void *manager_ctx;
  void (*deleter)(void *self);
  uint64_t flags;
  vg_dlpack_tensor dl_tensor;
} vg_dlpack_versioned;
