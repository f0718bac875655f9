// The .safetensors format: the length of a JSON header, the header, and the little-endian elements of each array, with
// no gap or overlap. Jansson reads and writes the JSON. No array is allocated until the whole header has been checked.
#include "base/library.h"
#include "base/memory.h"
#include "io/archive.h"
#include "io/elements.h"
#include "io/output.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct json json;
typedef struct {
  int line, column, position;
  char source[80], text[160];
} json_error;

#define FUNCTIONS(X)                                                                                                   \
  X(json *, json_loadb, const char *, size_t, size_t flags, json_error *)                                              \
  X(size_t, json_dumpb, const json *, char *, size_t, size_t flags)                                                    \
  X(void, json_delete, json *)                                                                                         \
  X(json *, json_pack, const char *format, ...)                                                                        \
  X(int, json_unpack, json *, const char *format, ...)                                                                 \
  X(json *, json_object_get, const json *, const char *key)                                                            \
  X(int, json_object_set_new, json *, const char *key, json *)                                                         \
  X(void *, json_object_iter, json *)                                                                                  \
  X(void *, json_object_iter_next, json *, void *)                                                                     \
  X(const char *, json_object_iter_key, void *)                                                                        \
  X(json *, json_object_iter_value, void *)                                                                            \
  X(size_t, json_array_size, const json *)                                                                             \
  X(json *, json_array_get, const json *, size_t)                                                                      \
  X(int, json_array_append_new, json *, json *)

static struct { FUNCTIONS(AS_POINTER) } lib;
static const char *const NAMES[] = {FUNCTIONS(AS_NAME) NULL};
static optional_library library = {
    ".safetensors files", "libjansson4", {"libjansson.so.4"}, .symbols = &lib, .names = NAMES};

enum { REJECT_DUPLICATES = 1, COMPACT = 0x20 };
enum { LENGTH_SIZE = 8, LONGEST_HEADER = 16 << 20, WIDEST = 8 };
static const char METADATA[] = "__metadata__";

// ---- Loading ----

typedef struct {
  const char *name, *code;
  json *sizes;
  long long start, end;
  dtype dtype;
  shape shape;
} part;

typedef struct {
  const input *in;
  const archive_request *request;
  int64_t data_start;
  part *parts;
  int count, capacity;
} reader;

static json *read_header(reader *r) {
  const input *in = r->in;
  uint64_t length;
  if (in->size < LENGTH_SIZE) return wrong_format(in, "a .safetensors file", ", or truncated"), NULL;
  if (!input_read(in, 0, &length, LENGTH_SIZE)) return NULL;
  length = le64toh(length);
  if (length > UINT32_MAX) return wrong_format(in, "a .safetensors file", ", or its header's length is damaged"), NULL;
  r->data_start = LENGTH_SIZE + (int64_t)length;
  if (r->data_start > in->size) {
    bad_file(in->path, "the file is truncated: it ends within its header, which claims %" PRIu64 " bytes", length);
  } else if (length > LONGEST_HEADER) {
    bad_file(in->path, "its header takes %" PRIu64 " bytes; the limit is %d MiB, so save the arrays in several files",
             length, LONGEST_HEADER >> 20);
  }
  char *text = failed() ? NULL : mem_alloc(length);
  json *header = NULL;
  json_error error;
  if (text && input_read(in, LENGTH_SIZE, text, length) &&
      !(header = lib.json_loadb(text, length, REJECT_DUPLICATES, &error))) {
    bad_file(in->path, "its JSON header is damaged near byte %d: %s", error.position, show_name(error.text).chars);
  }
  mem_free(text);
  return header;
}

static bool read_notes(archive *out, json *notes, const char *path) {
  if (!lib.json_unpack(notes, "n")) return true;
  bool valid = !lib.json_unpack(notes, "{}");
  for (void *at = lib.json_object_iter(notes); at && valid; at = lib.json_object_iter_next(notes, at)) {
    const char *note;
    valid = !lib.json_unpack(lib.json_object_iter_value(at), "s", &note) &&
            archive_add(out, lib.json_object_iter_key(at), note, NULL);
  }
  return valid || bad_file(path, "its header is damaged: the metadata must be an object of strings");
}

static bool bad_part(const reader *r, const part *p, const char *cause) {
  return bad_file(r->in->path, "its header is damaged: '%s' %s", show_name(p->name).chars, cause);
}

static bool find_parts(archive *out, reader *r, json *header) {
  if (lib.json_unpack(header, "{}")) return bad_file(r->in->path, "its header is damaged: it is not a JSON object");
  for (void *at = lib.json_object_iter(header); at; at = lib.json_object_iter_next(header, at)) {
    part p = {.name = lib.json_object_iter_key(at)};
    json *value = lib.json_object_iter_value(at);
    if (strcmp(p.name, METADATA) == 0) {
      if (!read_notes(out, value, r->in->path)) return false;
      continue;
    }
    if (lib.json_unpack(value, "{s:s,s:o,s:[II!]}", "dtype", &p.code, "shape", &p.sizes, "data_offsets", &p.start,
                        &p.end) ||
        lib.json_unpack(p.sizes, "[]") || p.start < 0 || p.end < p.start) {
      return bad_part(r, &p, "needs a dtype, a shape and two rising data_offsets");
    }
    if (!list_reserve(r->parts, r->capacity, r->count + 1)) return false;
    r->parts[r->count++] = p;
  }
  return true;
}

static int by_place(const void *first, const void *second) {
  const part *a = first, *b = second;
  return a->start != b->start ? (a->start > b->start) - (a->start < b->start) : (a->end > b->end) - (a->end < b->end);
}

static bool check_places(reader *r) {
  if (r->count) qsort(r->parts, (size_t)r->count, sizeof *r->parts, by_place);
  int64_t end = 0, present = r->in->size - r->data_start;
  for (int i = 0; i < r->count; end = r->parts[i++].end) {
    if (r->parts[i].start != end) return bad_part(r, &r->parts[i], "overlaps another array, or follows a gap");
  }
  return end == present ||
         bad_file(r->in->path, "the file is %s: its header promises %" PRId64 " bytes, but %" PRId64 " follow",
                  present < end ? "truncated" : "damaged", end, present);
}

static bool check_type(const reader *r, part *p) {
  if (!dtype_by_code(&p->dtype, p->code, CODE_SAFETENSORS)) {
    bad_file(r->in->path, "'%s' has the dtype %s, which is not supported", show_name(p->name).chars,
             show_name(p->code).chars);
    if (r->count > 1) archive_advise_names();
    return false;
  }
  size_t ndim = lib.json_array_size(p->sizes);
  if (ndim > MAX_DIMS) {
    return bad_file(r->in->path, "'%s' has more than %d dimensions", show_name(p->name).chars, MAX_DIMS);
  }
  int64_t size = 1;
  for (size_t d = 0; d < ndim; d++) {
    long long length;
    if (lib.json_unpack(lib.json_array_get(p->sizes, d), "I", &length) || length < 0) {
      return bad_part(r, p, "has a size that is not a count");
    }
    if (__builtin_mul_overflow(size, length ? length : 1, &size) || size > MAX_ELEMENTS) {
      return bad_part(r, p, "is too large: the limit is 2^40 elements");
    }
    p->shape.dims[p->shape.ndim++] = length;
  }
  return shape_size(&p->shape) * dtype_size(p->dtype) == p->end - p->start ||
         bad_part(r, p, "has a shape and dtype that do not match its data_offsets");
}

static bool keep_wanted(reader *r) {
  int kept = 0;
  double bytes = 0;
  for (part *p = r->parts; p && p < r->parts + r->count; p++) {
    if (!archive_wants(r->request, p->name)) continue;
    if (!check_type(r, p)) return false;
    bytes += (double)(p->end - p->start);
    r->parts[kept++] = *p;
  }
  r->count = kept;
  return check_expansion(r->in, bytes, r->request->most_bytes);
}

static void read_part(archive *out, const reader *r, const part *p) {
  array a;
  void *data = array_new(&a, p->dtype, &p->shape) ? array_host_to_write(&a) : NULL;
  if (data && input_read(r->in, r->data_start + p->start, data, array_bytes(&a))) {
    make_native(&a, !LITTLE_ENDIAN_HOST);
    archive_add(out, p->name, NULL, &a);
  }
  array_release(&a);
}

bool safetensors_load(archive *out, const input *in, const archive_request *request) {
  reader r = {.in = in, .request = request};
  json *header = library_require(&library) ? read_header(&r) : NULL;
  if (header && find_parts(out, &r, header) && check_places(&r) && keep_wanted(&r)) {
    for (int i = 0; i < r.count && !failed(); i++) read_part(out, &r, &r.parts[i]);
  }
  if (header) lib.json_delete(header);
  mem_free(r.parts);
  return !failed();
}

// ---- Saving ----

// The widest elements go first, so that every array is aligned for those who map the file. Metadata has no width.
static int by_width(const void *first, const void *second) {
  const archive_entry *a = first, *b = second;
  int wider = (b->note ? 0 : dtype_size(b->array.dtype)) - (a->note ? 0 : dtype_size(a->array.dtype));
  return wider ? wider : strcmp(a->name, b->name);
}

static bool put(json *object, const char *key, json *value) {
  return !lib.json_object_set_new(object, key, value) ||
         refuse("cannot write '%s': names and metadata must be UTF-8", show_name(key).chars);
}

static bool describe_note(json *header, const archive_entry *e) {
  if (!lib.json_object_get(header, METADATA) && !put(header, METADATA, lib.json_pack("{}"))) return false;
  return put(lib.json_object_get(header, METADATA), e->name, lib.json_pack("s", e->note));
}

static bool describe_array(json *header, const archive_entry *e, long long *end) {
  const array *a = &e->array;
  const char *code = dtype_code(a->dtype, CODE_SAFETENSORS);
  if (!code) {
    return refuse("'%s' is %s, which .safetensors files cannot hold: use .npz", show_name(e->name).chars,
                  dtype_name(a->dtype));
  }
  if (strcmp(e->name, METADATA) == 0) return refuse("a .safetensors file keeps the name '%s' for itself", METADATA);
  json *sizes = lib.json_pack("[]");
  for (int d = 0; d < a->shape.ndim; d++) {
    if (lib.json_array_append_new(sizes, lib.json_pack("I", (long long)a->shape.dims[d]))) out_of_memory(WIDEST);
  }
  long long start = *end;
  *end += (long long)array_bytes(a);
  return put(header, e->name,
             lib.json_pack("{s:s,s:o,s:[II]}", "dtype", code, "shape", sizes, "data_offsets", start, *end));
}

static bool write_header(output *o, json *header) {
  size_t length = lib.json_dumpb(header, NULL, 0, COMPACT), padded = (length + WIDEST - 1) / WIDEST * WIDEST;
  if (padded > LONGEST_HEADER) return refuse("the header would pass the limit of %d MiB", LONGEST_HEADER >> 20);
  char *text = mem_alloc(padded);
  if (!text) return false;
  if (!length || lib.json_dumpb(header, memset(text, ' ', padded), length, COMPACT) != length) out_of_memory(length);
  uint64_t stored_length = htole64(padded);
  bool written = output_write(o, &stored_length, LENGTH_SIZE) && output_write(o, text, padded);
  mem_free(text);
  return written;
}

bool safetensors_save(const char *path, archive *a) {
  if (!LITTLE_ENDIAN_HOST) return refuse(".safetensors files cannot be written on a big-endian machine");
  json *header = library_require(&library) ? lib.json_pack("{}") : NULL;
  if (!header) return out_of_memory(WIDEST);
  if (a->count) qsort(a->entries, (size_t)a->count, sizeof *a->entries, by_width);
  long long end = 0;
  for (int i = 0; i < a->count && !failed(); i++) {
    a->entries[i].note ? describe_note(header, &a->entries[i]) : describe_array(header, &a->entries[i], &end);
  }
  output o;
  if (output_open(&o, path) && write_header(&o, header)) {
    for (int i = 0; i < a->count && !a->entries[i].note; i++) {
      output_write(&o, array_host(&a->entries[i].array), array_bytes(&a->entries[i].array));
    }
  }
  lib.json_delete(header);
  return output_close(&o);
}
