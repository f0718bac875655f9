// The OpenGL back end. Nothing is loaded until one of these is called.
#pragma once
#include "base/text.h"
#include "device/backend.h"
#include "ir/sorting.h"

extern const backend gl_backend;

// For the routines of routines/sort.c. Both decline a row that does not fit a storage block at 8 bytes an element.
outcome gl_sort(int device, const array *out, const array *x, sort_request request);
outcome gl_search(int device, const array *out, const array *sorted, const array *values, bool after_equals);

typedef struct {
  const char *description; // renderer and version
  bool hardware;
  bool fast_float64; // worth sending float64 and int64 work to
} gpu_info;

// How many GPUs are usable, hardware first. Sets no error.
int gl_device_count(void);
// Starts GPU `device` (from 1) if need be. NULL, with an error that says why, when it cannot be used.
const gpu_info *gl_open(int device);
// False when the machine plainly has no hardware GPU. Loads no driver.
bool gl_hardware_likely(void);
// The kernel as a typical desktop driver would get it. It needs no driver.
void gl_kernel_source(text *out, const kernel *k);
