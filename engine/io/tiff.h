// TIFF, through libtiff. A page is {height, width} or {height, width, channels}, in the file's own dtype.
#pragma once
#include "base/buffer.h"
#include "base/library.h"
#include "io/files.h"

// Pages count from 1, or back from -1. Thumbnails and masks are not pages.
typedef struct {
  int64_t first, last;
  bool keeps_axis; // even if there is only one
} page_range;

// False, with no error set, if it is anything else or cannot be read.
bool is_tiff(const char *path);
// For `most_bytes`, see check_expansion.
bool tiff_load(array *out, const char *path, page_range pages, int64_t most_bytes);
// x is {pages, height, width, channels}, and `compression` is the format's number for it.
bool tiff_save(const char *path, const array *x, int compression, bool is_big);

// ---- For the reader and the writer ----

enum { MOST_TIFF_PAGES = 1000000, LONGEST_TIFF_SIDE = INT32_MAX, MOST_TIFF_CHANNELS = 65535 };

enum {
  TAG_SUBFILE_TYPE = 254,
  TAG_WIDTH = 256,
  TAG_HEIGHT = 257,
  TAG_BITS = 258,
  TAG_COMPRESSION = 259,
  TAG_PHOTOMETRIC = 262,
  TAG_DESCRIPTION = 270,
  TAG_CHANNELS = 277,
  TAG_ROWS_PER_STRIP = 278,
  TAG_PLANAR = 284,
  TAG_PREDICTOR = 317,
  TAG_COLOUR_MAP = 320,
  TAG_TILE_WIDTH = 322,
  TAG_TILE_HEIGHT = 323,
  TAG_EXTRA_CHANNELS = 338,
  TAG_SAMPLE_FORMAT = 339,
  TAG_DEPTH = 32997,
  TAG_JPEG_COLOUR_MODE = 65538,
};
enum { COMPRESSION_NONE = 1, COMPRESSION_JPEG = 7, COMPRESSION_PACKBITS = 32773 };
enum { WHITE_IS_ZERO, BLACK_IS_ZERO, PHOTOMETRIC_RGB, PHOTOMETRIC_PALETTE, PHOTOMETRIC_CMYK = 5, PHOTOMETRIC_YCBCR };

typedef struct tiff_handle tiff_handle;

#define TIFF_FUNCTIONS(X)                                                                                              \
  X(void, TIFFCleanup, tiff_handle *)                                                                                  \
  X(int, TIFFGetField, tiff_handle *, uint32_t tag, ...)                                                               \
  X(int, TIFFGetFieldDefaulted, tiff_handle *, uint32_t tag, ...)                                                      \
  X(int, TIFFSetField, tiff_handle *, uint32_t tag, ...)                                                               \
  X(int, TIFFLastDirectory, tiff_handle *)                                                                             \
  X(int, TIFFReadDirectory, tiff_handle *)                                                                             \
  X(int, TIFFSetDirectory, tiff_handle *, uint32_t)                                                                    \
  X(int, TIFFWriteDirectory, tiff_handle *)                                                                            \
  X(int, TIFFIsTiled, tiff_handle *)                                                                                   \
  X(int, TIFFIsByteSwapped, tiff_handle *)                                                                             \
  X(int, TIFFIsCODECConfigured, uint16_t)                                                                              \
  X(uint64_t, TIFFGetStrileOffset, tiff_handle *, uint32_t)                                                            \
  X(ptrdiff_t, TIFFReadEncodedStrip, tiff_handle *, uint32_t, void *, ptrdiff_t)                                       \
  X(ptrdiff_t, TIFFReadEncodedTile, tiff_handle *, uint32_t, void *, ptrdiff_t)                                        \
  X(ptrdiff_t, TIFFWriteEncodedStrip, tiff_handle *, uint32_t, void *, ptrdiff_t)

// An open file as libtiff sees it. The descriptor is the caller's.
typedef struct {
  const char *path;
  int file;
  int64_t size;
  int64_t position;
  tiff_handle *handle;
  const struct tiff_functions *lib;
  bool was_cut_short;
  int system_error;
  char error[200], warning[200]; // the first of each since they were emptied
} tiff_file;

struct tiff_functions {

  TIFF_FUNCTIONS(AS_POINTER)
};

// `mode` is libtiff's. Close it even if this fails.
bool tiff_open(tiff_file *f, const char *mode);
void tiff_close(tiff_file *f);
// Sets the error from what went wrong, and returns false.
bool tiff_fail(const tiff_file *f, bool was_writing);
// What the format calls a dtype's kind of number, or 0.
int tiff_sample_format(dtype t);
