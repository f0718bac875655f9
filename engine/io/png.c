// PNG, through libpng. Samples are read as they are stored: its simplified interface would correct their gamma.
#include "base/library.h"
#include "io/elements.h"
#include "io/image.h"

#include <setjmp.h>

typedef struct png png;
typedef struct png_info png_info;
typedef void complaint(png *, const char *);
typedef void transfer(png *, uint8_t *, size_t);

#define FUNCTIONS(X)                                                                                                   \
  X(const char *, png_get_libpng_ver, png *)                                                                           \
  X(png *, png_create_read_struct, const char *version, void *context, complaint *error, complaint *warning)           \
  X(png *, png_create_write_struct, const char *version, void *context, complaint *error, complaint *warning)          \
  X(png_info *, png_create_info_struct, png *)                                                                         \
  X(void, png_destroy_read_struct, png **, png_info **, png_info **)                                                   \
  X(void, png_destroy_write_struct, png **, png_info **)                                                               \
  X(void *, png_get_error_ptr, png *)                                                                                  \
  X(void, png_set_read_fn, png *, void *context, transfer *)                                                           \
  X(void, png_set_write_fn, png *, void *context, transfer *, void (*flush)(png *))                                    \
  X(void, png_set_keep_unknown_chunks, png *, int keep, const uint8_t *names, int count)                               \
  X(void, png_set_user_limits, png *, uint32_t width, uint32_t height)                                                 \
  X(void, png_read_info, png *, png_info *)                                                                            \
  X(uint32_t, png_get_image_width, png *, png_info *)                                                                  \
  X(uint32_t, png_get_image_height, png *, png_info *)                                                                 \
  X(uint8_t, png_get_bit_depth, png *, png_info *)                                                                     \
  X(uint8_t, png_get_channels, png *, png_info *)                                                                      \
  X(size_t, png_get_rowbytes, png *, png_info *)                                                                       \
  X(void, png_set_expand, png *)                                                                                       \
  X(void, png_set_expand_16, png *)                                                                                    \
  X(void, png_set_scale_16, png *)                                                                                     \
  X(void, png_set_swap, png *)                                                                                         \
  X(int, png_set_interlace_handling, png *)                                                                            \
  X(void, png_read_update_info, png *, png_info *)                                                                     \
  X(void, png_read_row, png *, uint8_t *row, uint8_t *preview)                                                         \
  X(void, png_read_end, png *, png_info *)                                                                             \
  X(void, png_set_IHDR, png *, png_info *, uint32_t width, uint32_t height, int depth, int colour, int, int, int)      \
  X(void, png_write_info, png *, png_info *)                                                                           \
  X(void, png_write_row, png *, const uint8_t *row)                                                                    \
  X(void, png_write_end, png *, png_info *)

static struct { FUNCTIONS(AS_POINTER) } lib;
static const char *const NAMES[] = {FUNCTIONS(AS_NAME) NULL};
static optional_library library = {"PNG images", "libpng16-16", {"libpng16.so.16"}, .symbols = &lib, .names = NAMES};

enum { NEVER_KEEP = 1, ALL_BUT_PIXELS = -1 };

// libpng's callbacks may not return after an error, so they jump to `escape`.
typedef struct {
  jmp_buf escape;
  png *png;
  png_info *info;
  image_reader *reader;
  int64_t position;
  byte_list *encoded;
} session;

static void on_error(png *p, const char *message) {
  session *s = lib.png_get_error_ptr(p);
  if (s->reader) {
    bad_file(s->reader->in.path, "the PNG is damaged or too large: %s", message);
  } else {
    fail(VG_FILE_ERROR, "cannot encode the PNG: %s", message);
  }
  longjmp(s->escape, 1);
}

static void on_warning(png *p, const char *message) { (void)p, (void)message; }
static void on_flush(png *p) { (void)p; }

static void on_transfer(png *p, uint8_t *bytes, size_t count) {
  session *s = lib.png_get_error_ptr(p);
  if (!(s->reader ? input_read(&s->reader->in, s->position, bytes, count) : bytes_add(s->encoded, bytes, count))) {
    longjmp(s->escape, 1);
  }
  s->position += (int64_t)count;
}

static bool add_info(session *s) {
  s->info = s->png ? lib.png_create_info_struct(s->png) : NULL;
  return s->info || fail(VG_NO_MEMORY, "out of memory: cannot start libpng");
}

static bool decode(session *s) {
  if (setjmp(s->escape)) return false;
  png *p = s->png = lib.png_create_read_struct(lib.png_get_libpng_ver(NULL), s, on_error, on_warning);
  if (!add_info(s)) return false;
  image *i = &s->reader->image;
  lib.png_set_read_fn(p, s, on_transfer);
  lib.png_set_keep_unknown_chunks(p, NEVER_KEEP, NULL, ALL_BUT_PIXELS); // compressed text could be a bomb too
  lib.png_set_user_limits(p, INT32_MAX, INT32_MAX);                     // libpng's own refusal would not say why
  lib.png_read_info(p, s->info);
  i->width = (int)lib.png_get_image_width(p, s->info);
  i->height = (int)lib.png_get_image_height(p, s->info);
  if (i->width > LONGEST_PNG_SIDE || i->height > LONGEST_PNG_SIDE) {
    return bad_file(s->reader->in.path,
                    "it is too large: it has %d x %d pixels, and the limit is %d a side, so split it into tiles",
                    i->width, i->height, LONGEST_PNG_SIDE);
  }
  s->reader->dropped_bits = lib.png_get_bit_depth(p, s->info) > 8 * dtype_size(i->dtype);
  double stored_bytes = (double)lib.png_get_rowbytes(p, s->info) * i->height;
  lib.png_set_expand(p);
  (i->dtype == VG_UINT8 ? lib.png_set_scale_16 : lib.png_set_expand_16)(p);
  if (i->dtype == VG_UINT16 && LITTLE_ENDIAN_HOST) lib.png_set_swap(p);
  int passes = lib.png_set_interlace_handling(p);
  lib.png_read_update_info(p, s->info);
  i->channels = lib.png_get_channels(p, s->info);
  if (lib.png_get_rowbytes(p, s->info) != image_row_bytes(i)) on_error(p, "its rows cannot be converted");
  if (!image_allocate(s->reader, stored_bytes / BEST_DEFLATE_RATIO)) return false;
  for (int pass = 0; pass < passes; pass++) {
    for (int y = 0; y < i->height; y++) lib.png_read_row(p, i->pixels + y * image_row_bytes(i), NULL);
  }
  lib.png_read_end(p, NULL);
  return true;
}

bool png_load(image_reader *r) {
  if (!library_require(&library)) return false;
  session s = {.reader = r};
  bool loaded = decode(&s);
  lib.png_destroy_read_struct(&s.png, &s.info, NULL);
  return loaded;
}

static bool encode(session *s, const image *x) {
  static const int colour_types[] = {[1] = 0, [2] = 4, [3] = 2, [4] = 6};
  if (setjmp(s->escape)) return false;
  png *p = s->png = lib.png_create_write_struct(lib.png_get_libpng_ver(NULL), s, on_error, on_warning);
  if (!add_info(s)) return false;
  lib.png_set_write_fn(p, s, on_transfer, on_flush);
  lib.png_set_IHDR(p, s->info, x->width, x->height, 8 * dtype_size(x->dtype), colour_types[x->channels], 0, 0, 0);
  lib.png_write_info(p, s->info);
  if (LITTLE_ENDIAN_HOST) lib.png_set_swap(p);
  for (int y = 0; y < x->height; y++) lib.png_write_row(p, x->pixels + y * image_row_bytes(x));
  lib.png_write_end(p, NULL);
  return true;
}

bool png_encode(byte_list *out, const image *x) {
  if (!library_require(&library)) return false;
  session s = {.encoded = out};
  bool encoded = encode(&s, x);
  lib.png_destroy_write_struct(&s.png, &s.info);
  return encoded;
}
