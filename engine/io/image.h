// PNG and JPEG. An image is {height, width} or {height, width, channels}: grey, grey and alpha, RGB or RGBA.
#pragma once
#include "base/buffer.h"
#include "io/files.h"
#include "io/source.h"

// `t` is uint8 or uint16. Unless the user chose it, dropping bits earns a warning. For `most_bytes`, see
// check_expansion.
bool image_load(array *out, const char *path, dtype t, bool was_chosen, int64_t most_bytes);
// Appends the bytes of a JPEG of that quality, from 1 to 100, or of a PNG if it is 0.
bool image_encode(byte_list *out, const array *x, int quality);

// ---- For the formats ----

enum { LONGEST_PNG_SIDE = 1000000, LONGEST_JPEG_SIDE = 65500 }; // the libraries' own limits

typedef struct {
  int width, height, channels;
  dtype dtype;
  uint8_t *pixels;
} image;

typedef struct {
  input in;
  int64_t most_bytes;
  image image;
  array result;
  bool dropped_bits;
} image_reader;

static inline size_t image_row_bytes(const image *i) { return (size_t)i->width * i->channels * dtype_size(i->dtype); }
// Gives the image its pixels, once its size is known. No file under `least_file_size` could hold so many.
bool image_allocate(image_reader *r, double least_file_size);

bool png_load(image_reader *r);
bool jpeg_load(image_reader *r);
bool png_encode(byte_list *out, const image *x);
bool jpeg_encode(byte_list *out, const image *x, int quality);
