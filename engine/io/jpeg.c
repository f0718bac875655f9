// JPEG, through TurboJPEG. Damage that it could paper over with grey pixels is an error here.
#include "base/library.h"
#include "base/memory.h"
#include "io/image.h"
#include "io/jpeg_markers.h"

#include <stdlib.h>
#include <string.h>

#define FUNCTIONS(X)                                                                                                   \
  X(void *, tjInitDecompress, void)                                                                                    \
  X(void *, tjInitCompress, void)                                                                                      \
  X(int, tjDestroy, void *)                                                                                            \
  X(void, tjFree, uint8_t *)                                                                                           \
  X(char *, tjGetErrorStr2, void *)                                                                                    \
  X(int, tjDecompressHeader3, void *, const uint8_t *, unsigned long, int *width, int *height, int *, int *colours)    \
  X(int, tjDecompress2, void *, const uint8_t *, unsigned long, uint8_t *pixels, int width, int pitch, int height,     \
    int format, int flags)                                                                                             \
  X(int, tjCompress2, void *, const uint8_t *pixels, int width, int pitch, int height, int format, uint8_t **,         \
    unsigned long *, int sampling, int quality, int flags)

static struct { FUNCTIONS(AS_POINTER) } lib;
static const char *const NAMES[] = {FUNCTIONS(AS_NAME) NULL};
static optional_library library = {
    "JPEG images", "libturbojpeg0", {"libturbojpeg.so.0"}, .symbols = &lib, .names = NAMES};

enum { PIXELS_RGB = 0, PIXELS_GREY = 6, COLOURS_GREY = 2, SAMPLE_ALL = 0, SAMPLE_HALF = 2, SAMPLE_GREY = 3 };
enum { ACCURATE = 4096, STOP_ON_WARNING = 8192, LIMIT_SCANS = 32768 };
// Huffman coding spends a bit or more on each 8 x 8 block. The rare arithmetic coding can spend less.
enum { MOST_PIXELS_PER_BYTE = 8 * 64, PIXELS_TAKEN_ON_TRUST = 1 << 22, FULL_COLOUR_QUALITY = 90 };

static bool started(const void *codec) { return codec || fail(VG_NO_MEMORY, "out of memory: cannot start TurboJPEG"); }

static bool damaged(const image_reader *r, void *codec) {
  return bad_file(r->in.path, "the JPEG is truncated, damaged or of an unsupported kind: %s",
                  lib.tjGetErrorStr2(codec));
}

// libjpeg reports the bytes that a scan leaves unread, which are padding or else a sign of damage.
static bool stopped_at_padding(const char *complaint, const jpeg_outline *outline) {
  const char *start = "Corrupt JPEG data: ";
  if (!outline->is_whole || strncmp(complaint, start, strlen(start)) != 0) return false;
  char *rest;
  unsigned long count = strtoul(complaint + strlen(start), &rest, 10);
  return strstr(rest, " extraneous bytes before marker ") == rest && count <= outline->padding;
}

static bool decode(image_reader *r, void *codec, uint8_t *bytes, size_t size) {
  jpeg_outline outline = jpeg_tidy(bytes, size);
  size = outline.size;
  image *i = &r->image;
  int sampling, colours = 0;
  if (lib.tjDecompressHeader3(codec, bytes, size, &i->width, &i->height, &sampling, &colours) || i->width < 1) {
    return damaged(r, codec);
  }
  if (colours > COLOURS_GREY) return bad_file(r->in.path, "it is a CMYK JPEG; convert it to RGB first");
  i->channels = colours == COLOURS_GREY ? 1 : 3;
  if (!image_allocate(r, ((double)i->width * i->height - PIXELS_TAKEN_ON_TRUST) / MOST_PIXELS_PER_BYTE)) return false;
  int format = i->channels == 1 ? PIXELS_GREY : PIXELS_RGB, flags = ACCURATE | LIMIT_SCANS;
  if (!lib.tjDecompress2(codec, bytes, size, i->pixels, i->width, 0, i->height, format, flags | STOP_ON_WARNING)) {
    return true;
  }
  if (!stopped_at_padding(lib.tjGetErrorStr2(codec), &outline)) return damaged(r, codec);
  // TurboJPEG keeps only its first warning, but the message of an error replaces it.
  if (lib.tjDecompress2(codec, bytes, size, i->pixels, i->width, 0, i->height, format, flags) &&
      !stopped_at_padding(lib.tjGetErrorStr2(codec), &outline)) {
    return damaged(r, codec);
  }
  if (!strstr(lib.tjGetErrorStr2(codec), "marker 0xd9")) {
    warn_about(r->in.path, "the JPEG has padding among its pixels, so any damage after that would go unnoticed");
  }
  return true;
}

bool jpeg_load(image_reader *r) {
  if (r->image.dtype != VG_UINT8) return bad_file(r->in.path, "a JPEG can only be read as uint8");
  if (!library_require(&library) || !check_expansion(&r->in, (double)r->in.size, 0)) return false;
  size_t size = (size_t)r->in.size;
  uint8_t *bytes = block_alloc(size);
  void *codec = lib.tjInitDecompress();
  bool loaded = bytes && started(codec) && input_read(&r->in, 0, bytes, size) && decode(r, codec, bytes, size);
  if (codec) lib.tjDestroy(codec);
  block_free(bytes, size);
  return loaded;
}

bool jpeg_encode(byte_list *out, const image *x, int quality) {
  if (x->channels % 2 == 0) return refuse("JPEG has no alpha channel, and this image has one: use .png");
  if (x->dtype != VG_UINT8) return refuse("JPEG holds uint8, not %s: use .png", dtype_name(x->dtype));
  if (!library_require(&library)) return false;
  void *codec = lib.tjInitCompress();
  if (!started(codec)) return false;
  uint8_t *bytes = NULL;
  unsigned long size = 0;
  int format = x->channels == 1 ? PIXELS_GREY : PIXELS_RGB;
  int sampling = x->channels == 1 ? SAMPLE_GREY : quality >= FULL_COLOUR_QUALITY ? SAMPLE_ALL : SAMPLE_HALF;
  if (lib.tjCompress2(codec, x->pixels, x->width, 0, x->height, format, &bytes, &size, sampling, quality, ACCURATE)) {
    fail(VG_FILE_ERROR, "cannot encode the JPEG: %s", lib.tjGetErrorStr2(codec));
  }
  bool encoded = !failed() && bytes_add(out, bytes, size);
  lib.tjFree(bytes);
  lib.tjDestroy(codec);
  return encoded;
}
