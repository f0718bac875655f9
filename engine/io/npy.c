// NumPy's .npy format: a magic string, a version, a Python dictionary that describes the array, and its elements.
// Nothing is allocated until the header has been checked against the size of the file.
#include "base/file.h"
#include "io/files.h"
#include "io/io.h"
#include "io/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAGIC_SIZE = 6, VERSION_SIZE = 2, LONGEST_HEADER = 16384, HEADER_ALIGNMENT = 64, WORD_SIZE = 32 };
static const char MAGIC[] = "\x93NUMPY";
static const char KIND_LETTERS[] = {[KIND_BOOL] = 'b', [KIND_UNSIGNED] = 'u', [KIND_SIGNED] = 'i', [KIND_FLOAT] = 'f'};
static const char NATIVE_ORDER = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';

typedef struct {
  dtype dtype;
  shape shape;
  bool swapped, fortran_order;
  size_t data_start;
} header;

// ---- The dictionary ----

typedef struct {
  const char *path, *at;
} parser;

static bool take(parser *p, const char *token) {
  p->at += strspn(p->at, " \t\r\n");
  if (strncmp(p->at, token, strlen(token)) != 0) return false;
  p->at += strlen(token);
  return true;
}

static bool take_string(parser *p, char word[WORD_SIZE]) {
  if (!take(p, "'") && !take(p, "\"")) return false;
  const char *end = strchr(p->at, p->at[-1]);
  if (!end || end - p->at >= WORD_SIZE) return false;
  for (; p->at < end; p->at++) *word++ = (char)(*p->at >= ' ' && *p->at <= '~' ? *p->at : '?');
  *word = 0;
  p->at++;
  return true;
}

static const char *describe_unsupported(char kind) {
  switch (kind) {
  case 'O': return "Python objects";
  case 'c': return "complex numbers";
  case 'f': return "floats that are neither float32 nor float64";
  case 'S':
  case 'U': return "strings";
  case 'M':
  case 'm': return "dates or durations";
  default: return "elements of an unknown type";
  }
}

static bool take_dtype(parser *p, header *h) {
  char word[WORD_SIZE], code[WORD_SIZE];
  if (take(p, "["))
    return bad_file(p->path, "it holds a structured array, which is not supported; save each field alone");
  if (!take_string(p, word)) return false;
  const char *type = word + (*word && strchr("<>|=", *word));
  h->swapped = (*word == '<' || *word == '>') && *word != NATIVE_ORDER;
  for (int t = 0; t < DTYPE_COUNT; t++) {
    snprintf(code, sizeof code, "%c%d", KIND_LETTERS[dtypes[t].kind], dtypes[t].size);
    h->dtype = (dtype)t;
    if (strcmp(type, code) == 0) return true;
  }
  return bad_file(p->path, "it holds %s (dtype '%s'), which are not supported", describe_unsupported(*type), word);
}

static bool take_order(parser *p, header *h) {
  h->fortran_order = take(p, "True");
  return h->fortran_order || take(p, "False");
}

static bool take_shape(parser *p, header *h) {
  if (!take(p, "(")) return false;
  int64_t size = 1;
  for (h->shape.ndim = 0; !take(p, ")");) {
    if (*p->at < '0' || *p->at > '9') return false;
    if (h->shape.ndim == MAX_DIMS) return bad_file(p->path, "its array has more than %d dimensions", MAX_DIMS);
    char *rest;
    int64_t length = h->shape.dims[h->shape.ndim++] = strtoll(p->at, &rest, 10);
    if (__builtin_mul_overflow(size, length ? length : 1, &size) || size > MAX_ELEMENTS) {
      return bad_file(p->path, "the shape in its header is too large: the limit is 2^40 elements");
    }
    p->at = rest;
    take(p, "L"); // Python 2's long integers
    if (!take(p, ",")) return take(p, ")");
  }
  return true;
}

static bool take_dictionary(parser *p, header *h) {
  static const struct {
    const char *key;
    bool (*take_value)(parser *, header *);
  } fields[] = {{"descr", take_dtype}, {"fortran_order", take_order}, {"shape", take_shape}};
  enum { FIELDS = sizeof fields / sizeof *fields };
  bool seen[FIELDS] = {false};
  if (!take(p, "{")) return false;
  for (int taken = 0; taken < FIELDS; taken++) {
    char key[WORD_SIZE];
    if ((taken && !take(p, ",")) || !take_string(p, key) || !take(p, ":")) return false;
    int f = 0;
    while (f < FIELDS && strcmp(key, fields[f].key) != 0) f++;
    if (f == FIELDS || seen[f] || !fields[f].take_value(p, h)) return false;
    seen[f] = true;
  }
  take(p, ",");
  return take(p, "}");
}

// ---- Loading ----

static bool not_npy(const char *path, const char *start, size_t count) {
  const char *format = count ? recognise_format(start, count) : "empty";
  if (format) return bad_file(path, "not a .npy file: it is %s", format);
  return bad_file(path, "not a .npy file (for a table in a text file, use vg.loadtxt)");
}

static bool read_header(header *h, int file, const char *path) {
  enum { LENGTH_AT = MAGIC_SIZE + VERSION_SIZE };
  char start[LENGTH_AT + sizeof(uint32_t) + LONGEST_HEADER + 1] = {0};
  ssize_t count = read_fully(file, start, sizeof start - 1);
  if (count < 0) return cannot("read", path);
  if (memcmp(start, MAGIC, MAGIC_SIZE) != 0) return not_npy(path, start, (size_t)count);
  int version = (uint8_t)start[MAGIC_SIZE];
  if (count > MAGIC_SIZE && (version < 1 || version > 3)) {
    return bad_file(path, "it is in version %d of the .npy format; versions 1 to 3 are supported", version);
  }
  size_t length = 0, length_size = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
  for (size_t i = 0; i < length_size; i++) length |= (size_t)(uint8_t)start[LENGTH_AT + i] << (8 * i);
  if (length > LONGEST_HEADER) {
    return bad_file(path, "its header claims to take %zu bytes; the limit is %d", length, LONGEST_HEADER);
  }
  h->data_start = LENGTH_AT + length_size + length;
  if (h->data_start > (size_t)count) return bad_file(path, "the file is truncated: it ends within its header");
  start[h->data_start] = 0;
  parser p = {path, start + LENGTH_AT + length_size};
  // Taking nothing passes over the padding.
  if (take_dictionary(&p, h) && take(&p, "") && p.at == start + h->data_start) return true;
  return bad_file(path, "its .npy header is damaged near byte %td", p.at - start);
}

// NumPy can save several arrays to one open file, and loads the first. Any other excess means that the header lies.
static bool check_size(const header *h, int file, int64_t file_size, const char *path) {
  int64_t wanted = shape_size(&h->shape) * dtype_size(h->dtype), present = file_size - (int64_t)h->data_start;
  char next[MAGIC_SIZE];
  if (present == wanted) return true;
  if (pread(file, next, MAGIC_SIZE, (off_t)h->data_start + wanted) == MAGIC_SIZE && !memcmp(next, MAGIC, MAGIC_SIZE)) {
    return true;
  }
  return bad_file(path, "the file is %s: its header promises %s %s, which is %" PRId64 " bytes, but %" PRId64 " follow",
                  present < wanted ? "truncated" : "damaged", dtype_name(h->dtype), show_shape(&h->shape).chars, wanted,
                  present);
}

static void make_native(void *data, const header *h) {
  int64_t count = shape_size(&h->shape);
  if (h->dtype == VG_BOOL) {
    for (uint8_t *at = data, *end = at + count; at < end; at++) *at = *at != 0;
  }
  if (!h->swapped) return;
  if (dtype_size(h->dtype) == 2) {
    for (uint16_t *at = data, *end = at + count; at < end; at++) *at = __builtin_bswap16(*at);
  } else if (dtype_size(h->dtype) == 4) {
    for (uint32_t *at = data, *end = at + count; at < end; at++) *at = __builtin_bswap32(*at);
  } else if (dtype_size(h->dtype) == 8) {
    for (uint64_t *at = data, *end = at + count; at < end; at++) *at = __builtin_bswap64(*at);
  }
}

static void lay_out_by_column(array *a) {
  int64_t stride = 1;
  for (int d = 0; d < a->shape.ndim; d++) {
    a->layout.strides[d] = stride;
    stride *= a->shape.dims[d];
  }
}

static bool read_elements(array *out, const header *h, int file, const char *path) {
  void *data = array_host_to_write(out);
  if (!data) return false;
  ssize_t count = lseek(file, (off_t)h->data_start, SEEK_SET) < 0 ? -1 : read_fully(file, data, array_bytes(out));
  if (count < 0) return cannot("read", path);
  if ((size_t)count < array_bytes(out)) return bad_file(path, "the file was truncated while it was being read");
  make_native(data, h);
  if (h->fortran_order) lay_out_by_column(out);
  return true;
}

static bool load_from(array *out, int file, const char *path) {
  struct stat about;
  if (fstat(file, &about)) return cannot("read", path);
  if (!S_ISREG(about.st_mode)) {
    return bad_file(path, "not a .npy file: it is %s", S_ISDIR(about.st_mode) ? "a directory" : "a pipe or a device");
  }
  header h = {0};
  if (!read_header(&h, file, path) || !check_size(&h, file, about.st_size, path)) return false;
  if (!array_new(out, h.dtype, &h.shape)) return false;
  if (read_elements(out, &h, file, path)) return true;
  array_release(out);
  return false;
}

bool npy_load(array *out, const char *path) {
  int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  if (file < 0) return cannot("open", path);
  bool loaded = load_from(out, file, path);
  close(file);
  return loaded;
}

// ---- Saving ----

static void describe(text *dictionary, const array *x) {
  text_format(dictionary, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
              dtype_size(x->dtype) == 1 ? '|' : NATIVE_ORDER, KIND_LETTERS[dtypes[x->dtype].kind],
              dtype_size(x->dtype));
  for (int d = 0; d < x->shape.ndim; d++) text_format(dictionary, "%s%" PRId64, d ? ", " : "", x->shape.dims[d]);
  text_add(dictionary, x->shape.ndim == 1 ? ",), }" : "), }");
}

bool npy_save(const char *path, const array *x) {
  const void *data = array_host(x);
  if (!data) return false;
  uint8_t version_and_length[] = {1, 0, 0, 0};
  text dictionary = {0};
  describe(&dictionary, x);
  int used = MAGIC_SIZE + (int)sizeof version_and_length + dictionary.length;
  text_format(&dictionary, "%*s", HEADER_ALIGNMENT - used % HEADER_ALIGNMENT, "\n");
  version_and_length[VERSION_SIZE] = (uint8_t)dictionary.length;
  version_and_length[VERSION_SIZE + 1] = (uint8_t)(dictionary.length >> 8);
  output o;
  if (output_open(&o, path)) {
    output_write(&o, MAGIC, MAGIC_SIZE);
    output_write(&o, version_and_length, sizeof version_and_length);
    output_write(&o, dictionary.chars, (size_t)dictionary.length);
    output_write(&o, data, array_bytes(x));
  }
  text_free(&dictionary);
  return output_close(&o);
}
