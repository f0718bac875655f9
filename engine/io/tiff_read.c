// Reads a TIFF's pages, from strips or tiles, with channels together or in planes. It walks the file twice: once to
// count the pages, and once for their pixels.
#include "base/memory.h"
#include "io/elements.h"
#include "io/tiff.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { THUMBNAIL_OR_MASK = 1 | 4, SEPARATE_PLANES = 2, UNTYPED_SAMPLES = 4, FIRST_RAW_PHOTOMETRIC = 32803 };

typedef struct {
  int64_t height, width, channels; // a palette's indices are one channel
  int bits, photometric, compression;
  dtype dtype;
  bool has_planes;
  const uint16_t *palette[3]; // NULL if there is none to apply
} page;

typedef struct {
  tiff_file file;
  input in;
  int64_t most_bytes;
  int64_t number; // of the page that is open
  bool is_imagej;
  page first; // of those that are wanted
  bool has_warned;
} reader;

static int short_field(const reader *r, uint32_t tag, uint16_t value) {
  r->file.lib->TIFFGetFieldDefaulted(r->file.handle, tag, &value);
  return value;
}

static int64_t long_field(const reader *r, uint32_t tag) {
  uint32_t value = 0;
  r->file.lib->TIFFGetFieldDefaulted(r->file.handle, tag, &value);
  return value;
}

static int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t result_channels(const page *p) { return p->palette[0] ? 3 : p->channels; }
static dtype result_dtype(const page *p) { return p->palette[0] ? VG_UINT8 : p->dtype; }
static int64_t pixel_bytes(const page *p) { return result_channels(p) * dtype_size(result_dtype(p)); }

// ---- Directories ----

static bool find_dtype(page *p, int format) {
  format = format == UNTYPED_SAMPLES ? 1 : format;
  p->dtype = p->bits == 1 ? VG_BOOL : p->bits < 8 ? VG_UINT8 : VG_UINT16;
  if (format == 1 && p->bits >= 1 && p->bits < 16 && p->bits != 8) return true;
  for (int t = 0; t < DTYPE_COUNT; t++) {
    p->dtype = (dtype)t;
    if (format && tiff_sample_format(p->dtype) == format && 8 * dtype_size(p->dtype) == p->bits) return true;
  }
  return false;
}

static bool read_colours(reader *r, page *p) {
  const tiff_file *f = &r->file;
  if (p->photometric == PHOTOMETRIC_YCBCR && p->compression == COMPRESSION_JPEG && !p->has_planes) {
    return f->lib->TIFFSetField(f->handle, TAG_JPEG_COLOUR_MODE, 1) || tiff_fail(f, false);
  }
  if (p->photometric > PHOTOMETRIC_PALETTE + 1 && p->photometric != FIRST_RAW_PHOTOMETRIC) {
    const char *space = p->photometric == PHOTOMETRIC_CMYK    ? "CMYK"
                        : p->photometric == PHOTOMETRIC_YCBCR ? "YCbCr"
                                                              : "Lab or the like";
    return bad_file(f->path, "its colours are %s: save it as RGB or grey", space);
  }
  // ImageJ saves a measurement's display colours as a palette.
  bool has_palette = p->photometric == PHOTOMETRIC_PALETTE && !r->is_imagej && p->channels == 1 && p->bits <= 16;
  if (has_palette) f->lib->TIFFGetField(f->handle, TAG_COLOUR_MAP, &p->palette[0], &p->palette[1], &p->palette[2]);
  return true;
}

static bool describe_page(reader *r, page *p) {
  const char *path = r->file.path;
  *p = (page){.height = long_field(r, TAG_HEIGHT),
              .width = long_field(r, TAG_WIDTH),
              .channels = short_field(r, TAG_CHANNELS, 1),
              .bits = short_field(r, TAG_BITS, 1),
              .photometric = short_field(r, TAG_PHOTOMETRIC, BLACK_IS_ZERO),
              .compression = short_field(r, TAG_COMPRESSION, COMPRESSION_NONE)};
  p->has_planes = short_field(r, TAG_PLANAR, 1) == SEPARATE_PLANES && p->channels > 1;
  int format = short_field(r, TAG_SAMPLE_FORMAT, 1);
  if (p->height < 1 || p->width < 1 || p->channels < 1) return bad_file(path, "the TIFF is damaged: a page is empty");
  if (p->height > LONGEST_TIFF_SIDE || p->width > LONGEST_TIFF_SIDE) {
    return bad_file(path, "it is too large: the limit is %d pixels a side", LONGEST_TIFF_SIDE);
  }
  if (long_field(r, TAG_DEPTH) > 1) return bad_file(path, "its pages are volumes: save each slice as a page");
  if (!find_dtype(p, format))
    return bad_file(path, "no dtype holds its samples, of %d bits in format %d", p->bits, format);
  if (!r->file.lib->TIFFIsCODECConfigured((uint16_t)p->compression)) {
    return bad_file(path, "libtiff cannot undo its compression, number %d: save it with LZW, Deflate or none",
                    p->compression);
  }
  return read_colours(r, p);
}

// False at the end, and on an error.
static bool next_page(reader *r) {
  tiff_file *f = &r->file;
  for (int skipped = 0; r->number > 0; skipped++) {
    if (f->was_cut_short) return tiff_fail(f, false); // libtiff takes a link that is cut off for the end
    if (f->lib->TIFFLastDirectory(f->handle)) return false;
    *f->error = *f->warning = 0;
    if (!f->lib->TIFFReadDirectory(f->handle)) {
      const char *cause = f->was_cut_short ? "truncated" : "damaged";
      return bad_file(f->path, "the file is %s after page %" PRId64 "; pages = {1, %" PRId64 "} reads up to there",
                      cause, r->number, r->number);
    }
    if (r->number + skipped >= MOST_TIFF_PAGES)
      return bad_file(f->path, "it has too many pages: the limit is %d", MOST_TIFF_PAGES);
    if (!(long_field(r, TAG_SUBFILE_TYPE) & THUMBNAIL_OR_MASK)) break;
  }
  r->number++;
  return true;
}

static bool go_to_page(reader *r, int64_t number) {
  if (r->number > number && !r->file.lib->TIFFSetDirectory(r->file.handle, 0)) return tiff_fail(&r->file, false);
  if (r->number > number) r->number = 0;
  while (r->number < number && next_page(r)) {
  }
  return !failed();
}

static bool describe_like_first(reader *r, page *p) {
  const page *first = &r->first;
  if (!describe_page(r, p)) return false;
  bool is_alike =
      p->height == first->height && p->width == first->width && result_channels(p) == result_channels(first);
  if (is_alike && result_dtype(p) == result_dtype(first)) return true;
  return bad_file(r->file.path,
                  "page %" PRId64 " is %s {%" PRId64 ", %" PRId64 ", %" PRId64
                  "}, unlike those before it: read them apart, with pages = {first, last}",
                  r->number, dtype_name(result_dtype(p)), p->height, p->width, result_channels(p));
}

// ---- Pixels ----

// A strip or a tile, of one plane or of all.
typedef struct {
  int64_t height, width, channels, row_bytes;
  int64_t top, left, plane;
  uint8_t *bytes;
} block;

// Samples that are not whole bytes are packed from the highest bit.
static unsigned small_sample(const page *p, const uint8_t *row, int64_t index) {
  if (p->bits == 16) return ((const uint16_t *)(const void *)row)[index];
  unsigned value = 0;
  for (int64_t bit = index * p->bits; bit < (index + 1) * p->bits; bit++)
    value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
  return value;
}

static void place_row(const page *p, const block *b, const uint8_t *row, uint8_t *out) {
  int64_t width = lesser(b->width, p->width - b->left), size = dtype_size(p->dtype),
          step = p->has_planes ? p->channels : 1;
  bool is_plain = p->bits == 8 * size && !p->palette[0];
  if (is_plain && !p->has_planes) {
    memcpy(out, row, (size_t)(width * p->channels * size));
    return;
  }
  for (int64_t i = 0; i < width * b->channels; i++) {
    uint16_t value = is_plain ? 0 : (uint16_t)small_sample(p, row, i);
    uint8_t *to = out + (i * step + b->plane) * size, low = (uint8_t)value;
    for (int c = 0; p->palette[0] && c < 3; c++) out[3 * i + c] = (uint8_t)(p->palette[c][value] >> 8);
    if (!p->palette[0])
      memcpy(to, is_plain ? (const void *)(row + i * size) : size == 1 ? (void *)&low : &value, (size_t)size);
  }
}

static bool read_block(reader *r, const page *p, const block *b, uint32_t index, uint8_t *out) {
  tiff_file *f = &r->file;
  bool is_tiled = f->lib->TIFFIsTiled(f->handle);
  int64_t rows = lesser(b->height, p->height - b->top), bytes = (is_tiled ? b->height : rows) * b->row_bytes;
  *f->error = *f->warning = 0;
  ptrdiff_t got =
      (is_tiled ? f->lib->TIFFReadEncodedTile : f->lib->TIFFReadEncodedStrip)(f->handle, index, b->bytes, bytes);
  if (got != bytes || *f->error) return tiff_fail(f, false);
  if (*f->warning && !r->has_warned)
    warn_about(f->path, "its pixels may be damaged: %s", f->warning), r->has_warned = true;
  for (int64_t y = 0; y < rows; y++) {
    place_row(p, b, b->bytes + y * b->row_bytes, out + ((b->top + y) * p->width + b->left) * pixel_bytes(p));
  }
  return true;
}

static bool read_page(reader *r, uint8_t *out) {
  page p;
  if (!describe_like_first(r, &p)) return false;
  bool is_tiled = r->file.lib->TIFFIsTiled(r->file.handle);
  block b = {.height = is_tiled ? long_field(r, TAG_TILE_HEIGHT) : lesser(long_field(r, TAG_ROWS_PER_STRIP), p.height),
             .width = is_tiled ? long_field(r, TAG_TILE_WIDTH) : p.width,
             .channels = p.has_planes ? 1 : p.channels};
  b.row_bytes = (b.width * b.channels * p.bits + 7) / 8;
  if (b.height < 1 || b.width < 1) return bad_file(r->file.path, "the TIFF is damaged: its strips or tiles are empty");
  if (is_tiled && !check_expansion(&r->in, (double)b.row_bytes * (double)b.height, 0)) return false;
  b.bytes = mem_new(uint8_t, b.row_bytes * b.height);
  uint32_t index = 0;
  for (b.plane = 0; b.plane < p.channels / b.channels; b.plane++) {
    for (b.top = 0; b.top < p.height && !failed(); b.top += b.height) {
      for (b.left = 0; b.left < p.width && !failed(); b.left += b.width) read_block(r, &p, &b, index++, out);
    }
  }
  mem_free(b.bytes);
  return !failed();
}

// ---- The stack ----

// Past 4 GiB, ImageJ writes one directory, and all the images one after another. Returns how many, or 0.
static int64_t count_unlisted_pages(reader *r) {
  const tiff_file *f = &r->file;
  const char *description = NULL;
  f->lib->TIFFGetField(f->handle, TAG_DESCRIPTION, &description);
  r->is_imagej = description && !strncmp(description, "ImageJ=", strlen("ImageJ="));
  const char *images = r->is_imagej ? strstr(description, "\nimages=") : NULL;
  int64_t count = images ? strtoll(images + strlen("\nimages="), NULL, 10) : 0;
  bool is_raw = short_field(r, TAG_COMPRESSION, 1) == COMPRESSION_NONE && !f->lib->TIFFIsTiled(f->handle) &&
                short_field(r, TAG_BITS, 1) % 8 == 0 && short_field(r, TAG_PLANAR, 1) != SEPARATE_PLANES;
  return count > 1 && is_raw && f->lib->TIFFLastDirectory(f->handle) ? count : 0;
}

static bool read_unlisted_pages(const reader *r, const array *x, int64_t first, int64_t page_bytes) {
  const tiff_file *f = &r->file;
  uint64_t start = f->lib->TIFFGetStrileOffset(f->handle, 0);
  if ((double)start + (double)first * (double)page_bytes > (double)f->size)
    return bad_file(f->path, "the file is truncated");
  size_t bytes = (size_t)(shape_size(&x->shape) * dtype_size(x->dtype));
  if (!input_read(&r->in, (int64_t)start + (first - 1) * page_bytes, array_host_to_write(x), bytes)) return false;
  make_native(x, f->lib->TIFFIsByteSwapped(f->handle));
  return true;
}

// Makes both ends count from 1. The last is cut to what there is.
static bool resolve_range(reader *r, page_range *range, int64_t unlisted) {
  int64_t asked = range->first;
  if (!unlisted && !go_to_page(r, range->first < 0 || range->last < 0 ? INT64_MAX
                                  : range->last > asked               ? range->last
                                                                      : asked))
    return false;
  int64_t count = unlisted ? unlisted : r->number;
  range->first += range->first < 0 ? count + 1 : 0;
  range->last = range->last < 0 ? range->last + count + 1 : lesser(range->last, count);
  if (range->first < 1 || range->first > count) {
    return bad_file(r->file.path, "there is no page %" PRId64 ": it has %" PRId64 ", counted from 1", asked, count);
  }
  return range->last >= range->first || refuse("pages must be {first, last}, in that order");
}

static bool allocate(const reader *r, array *out, int64_t pages, bool keeps_axis) {
  const page *p = &r->first;
  double pixels = (double)pages * (double)p->height * (double)p->width;
  if (!check_expansion(&r->in, pixels * (double)pixel_bytes(p), r->most_bytes)) return false;
  double stored = (double)p->height * (double)p->width * (double)p->channels * p->bits / 8;
  if (p->compression == COMPRESSION_NONE && stored > (double)r->in.size) {
    return bad_file(r->in.path,
                    "the file is truncated or damaged: %" PRId64 " bytes cannot hold %" PRId64 " x %" PRId64 " pixels",
                    r->in.size, p->width, p->height);
  }
  shape s = {0};
  if (pages > 1 || keeps_axis) s.dims[s.ndim++] = pages;
  s.dims[s.ndim++] = p->height, s.dims[s.ndim++] = p->width;
  if (result_channels(p) > 1) s.dims[s.ndim++] = result_channels(p);
  return array_new(out, result_dtype(p), &s) && array_host_to_write(out);
}

static bool read_stack(reader *r, array *out, page_range range) {
  int64_t unlisted = count_unlisted_pages(r);
  if (!resolve_range(r, &range, unlisted) || !go_to_page(r, unlisted ? 1 : range.first)) return false;
  if (!describe_page(r, &r->first) || !allocate(r, out, range.last - range.first + 1, range.keeps_axis)) return false;
  if (r->first.photometric == WHITE_IS_ZERO)
    warn_about(r->in.path, "it says that 0 is white; its numbers are given as they are stored");
  int64_t page_bytes = r->first.height * r->first.width * pixel_bytes(&r->first);
  if (unlisted) return read_unlisted_pages(r, out, range.first, page_bytes);
  uint8_t *pixels = array_host_to_write(out);
  for (int64_t number = range.first; number <= range.last && !failed(); number++) {
    if (go_to_page(r, number)) read_page(r, pixels + (number - range.first) * page_bytes);
  }
  return !failed();
}

bool tiff_load(array *out, const char *path, page_range pages, int64_t most_bytes) {
  reader r = {.most_bytes = most_bytes};
  *out = (array){0};
  if (!input_open(&r.in, path)) return false;
  r.file = (tiff_file){.path = path, .file = r.in.file, .size = r.in.size};
  bool loaded = tiff_open(&r.file, "rm") && read_stack(&r, out, pages);
  tiff_close(&r.file);
  input_close(&r.in);
  if (!loaded) array_release(out);
  return loaded;
}
