// What the image formats share: telling them apart, and the checks on an image's size.
#include "io/image.h"

#include "io/tiff.h"

#include <inttypes.h>
#include <string.h>

bool image_allocate(image_reader *r, double least_file_size) {
  image *i = &r->image;
  if (!check_expansion(&r->in, (double)image_row_bytes(i) * i->height, r->most_bytes)) return false;
  if ((double)r->in.size < least_file_size) {
    return bad_file(r->in.path, "the file is truncated or damaged: %" PRId64 " bytes cannot hold %d x %d pixels",
                    r->in.size, i->width, i->height);
  }
  shape s = {i->channels == 1 ? 2 : 3, {i->height, i->width, i->channels}};
  return array_new(&r->result, i->dtype, &s) && (i->pixels = array_host_to_write(&r->result));
}

static bool read_image(image_reader *r) {
  char start[4] = {0};
  if (r->in.size >= (int64_t)sizeof start && !input_read(&r->in, 0, start, sizeof start)) return false;
  if (!memcmp(start, "\x89PNG", 4)) return png_load(r);
  if (!memcmp(start, "\xff\xd8\xff", 3)) return jpeg_load(r);
  if (is_tiff(r->in.path)) return bad_file(r->in.path, "it is a TIFF image, which only Lua's imread reads");
  return wrong_format(&r->in, "a PNG, JPEG or TIFF image", "");
}

static bool check_depth(dtype t) {
  return t == VG_UINT8 || t == VG_UINT16 || refuse("an image is uint8 or uint16, not %s", dtype_name(t));
}

bool image_load(array *out, const char *path, dtype t, bool was_chosen, int64_t most_bytes) {
  image_reader r = {.most_bytes = most_bytes, .image = {.dtype = t}};
  if (!check_depth(t) || !input_open(&r.in, path)) return false;
  bool loaded = read_image(&r);
  input_close(&r.in);
  if (!loaded) array_release(&r.result);
  if (loaded && r.dropped_bits && !was_chosen) {
    warn_about(path,
               "its 16-bit samples were scaled to 8 bits; give dtype = \"uint16\" to keep them all, or \"uint8\"");
  }
  *out = r.result;
  return loaded;
}

static bool check_shape(const shape *s, int longest_side) {
  if (s->ndim < 2 || s->ndim > 3 || (s->ndim == 3 && s->dims[2] > 4) || shape_size(s) == 0) {
    return refuse("an image is {height, width} or {height, width, 1 to 4 channels}, and not empty; got the shape %s",
                  show_shape(s).chars);
  }
  return (s->dims[0] <= longest_side && s->dims[1] <= longest_side) ||
         refuse("the shape %s is too large for this format: the limit is %d a side, so split it into tiles",
                show_shape(s).chars, longest_side);
}

bool image_encode(byte_list *out, const array *x, int quality) {
  const shape *s = &x->shape;
  if (!check_depth(x->dtype) || !check_shape(s, quality ? LONGEST_JPEG_SIDE : LONGEST_PNG_SIDE)) return false;
  image i = {(int)s->dims[1], (int)s->dims[0], s->ndim == 3 ? (int)s->dims[2] : 1, x->dtype, array_host(x)};
  return i.pixels && (quality ? jpeg_encode(out, &i, quality) : png_encode(out, &i));
}
