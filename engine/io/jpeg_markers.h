// Walks a JPEG's markers, to tell harmless padding from damage: TurboJPEG gives the same warning for both.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  size_t size;    // of what is left
  size_t padding; // how many bytes at the ends of its scans and restart intervals could be padding
  bool is_whole;  // whether it has its closing marker
} jpeg_outline;

// Takes out, in place, stray bytes between segments, and colour profiles, which may be broken and are never applied.
jpeg_outline jpeg_tidy(uint8_t *bytes, size_t size);
