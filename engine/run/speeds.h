// How fast a GPU and the CPU are, by a short measurement that is kept in the disk cache.
#pragma once
#include "device/backend.h"

// In seconds.
typedef struct {
  double byte;    // read or written by a kernel
  double product; // a multiplication and an addition
} pace;

typedef struct {
  pace cpu, gpu;
  double transfer; // of a byte, the mean of both ways
} speeds;

// A back end's first device, and a float dtype.
typedef struct {
  const backend *backend;
  const device_info *info;
  dtype dtype;
} speed_subject;

// False if there is no entry. Sets no error.
bool speeds_load(const speed_subject *subject, speeds *found);
// Measures, and stores the entry. False if the GPU declined, which sets no error, or after an error.
bool speeds_measure(const speed_subject *subject, speeds *found);
