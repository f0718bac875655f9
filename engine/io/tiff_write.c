// Writes a TIFF in strips, with the channels of a pixel together.
#include "base/memory.h"
#include "io/output.h"
#include "io/tiff.h"

#include <string.h>

enum { STRIP_BYTES = 256 << 10, BYTES_OF_A_DIRECTORY = 512, UNASSOCIATED_ALPHA = 2 };

typedef struct {
  tiff_file file;
  dtype dtype;
  int compression;
  int64_t height, width, channels, row_bytes, strip_rows;
  char *strip; // libtiff may change what it is given
  uint16_t *extras;
} writer;

static bool describe_page(const writer *w) {
  int (*set)(tiff_handle *, uint32_t, ...) = w->file.lib->TIFFSetField;
  tiff_handle *t = w->file.handle;
  int format = tiff_sample_format(w->dtype), channels = (int)w->channels,
      colours = channels == 3 || channels == 4 ? 3 : 1;
  bool differences = format <= 2 && dtype_size(w->dtype) <= 4 && w->compression != COMPRESSION_NONE &&
                     w->compression != COMPRESSION_PACKBITS;
  w->extras[0] = channels <= 4 ? UNASSOCIATED_ALPHA : 0;
  return set(t, TAG_WIDTH, (uint32_t)w->width) && set(t, TAG_HEIGHT, (uint32_t)w->height) &&
         set(t, TAG_BITS, 8 * dtype_size(w->dtype)) && set(t, TAG_SAMPLE_FORMAT, format) &&
         set(t, TAG_CHANNELS, channels) && set(t, TAG_PLANAR, 1) &&
         set(t, TAG_PHOTOMETRIC, colours == 3 ? PHOTOMETRIC_RGB : BLACK_IS_ZERO) &&
         (channels == colours || set(t, TAG_EXTRA_CHANNELS, channels - colours, w->extras)) &&
         set(t, TAG_COMPRESSION, w->compression) && (!differences || set(t, TAG_PREDICTOR, 2)) &&
         set(t, TAG_ROWS_PER_STRIP, (uint32_t)w->strip_rows);
}

static bool write_page(const writer *w, const char *pixels) {
  if (!describe_page(w)) return false;
  for (int64_t row = 0; row < w->height; row += w->strip_rows) {
    int64_t bytes = (w->height - row < w->strip_rows ? w->height - row : w->strip_rows) * w->row_bytes;
    memcpy(w->strip, pixels + row * w->row_bytes, (size_t)bytes);
    if (w->file.lib->TIFFWriteEncodedStrip(w->file.handle, (uint32_t)(row / w->strip_rows), w->strip, bytes) < 0)
      return false;
  }
  return w->file.lib->TIFFWriteDirectory(w->file.handle);
}

static void write_pages(writer *w, const char *pixels, int64_t pages, bool is_big) {
  // Compression can make noise half as large again.
  double worst =
      (double)pages *
      ((double)(w->height * w->row_bytes) * (w->compression == COMPRESSION_NONE ? 1.001 : 1.6) + BYTES_OF_A_DIRECTORY);
  if (!tiff_open(&w->file, is_big || worst > UINT32_MAX ? "w8" : "w")) return;
  if (!w->file.lib->TIFFIsCODECConfigured((uint16_t)w->compression)) {
    bad_file(w->file.path, "this machine's libtiff lacks that compression");
  }
  for (int64_t page = 0; page < pages && !failed(); page++) {
    if (!write_page(w, pixels + page * w->height * w->row_bytes) || w->file.system_error) tiff_fail(&w->file, true);
  }
  tiff_close(&w->file);
}

bool tiff_save(const char *path, const array *x, int compression, bool is_big) {
  const int64_t *dims = x->shape.dims;
  if (x->shape.ndim != 4 || shape_size(&x->shape) == 0 || !tiff_sample_format(x->dtype)) {
    return refuse("a TIFF cannot hold %s of the shape %s", dtype_name(x->dtype), show_shape(&x->shape).chars);
  }
  if (dims[0] > MOST_TIFF_PAGES || dims[1] > LONGEST_TIFF_SIDE || dims[2] > LONGEST_TIFF_SIDE ||
      dims[3] > MOST_TIFF_CHANNELS) {
    return refuse("the shape %s is too large: the limits are %d pages, %d a side and %d channels",
                  show_shape(&x->shape).chars, MOST_TIFF_PAGES, LONGEST_TIFF_SIDE, MOST_TIFF_CHANNELS);
  }
  writer w = {{.path = path}, x->dtype, compression, .height = dims[1], .width = dims[2], .channels = dims[3]};
  w.row_bytes = w.width * w.channels * dtype_size(x->dtype);
  w.strip_rows = STRIP_BYTES / w.row_bytes + 1 < w.height ? STRIP_BYTES / w.row_bytes + 1 : w.height;
  const char *pixels = array_host(x);
  w.strip = mem_new(char, w.strip_rows *w.row_bytes);
  w.extras = mem_new(uint16_t, w.channels);
  output o;
  if (output_open(&o, path)) {
    w.file.file = o.file;
    write_pages(&w, pixels, dims[0], is_big);
  }
  mem_free(w.strip);
  mem_free(w.extras);
  return output_close(&o);
}
