// NumPy's .npy format: a magic string, a version, a Python dictionary that describes the array, and its elements.
// Nothing is allocated until the header has been checked against the size of the file.
#include "io/npy.h"

#include "io/elements.h"
#include "io/io.h"
#include "io/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_SIZE = 6, VERSION_SIZE = 2, LONGEST_HEADER = 16384, HEADER_ALIGNMENT = 64, WORD_SIZE = 32 };
static const char MAGIC[] = "\x93NUMPY";
static const char NATIVE_ORDER = LITTLE_ENDIAN_HOST ? '<' : '>';

typedef struct {
  dtype dtype;
  shape shape;
  bool swapped, fortran_order;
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
  case 'c':
  case 'f': return "floats of extended precision";
  case 'V': return "raw bytes, as NumPy saves bfloat16";
  case 'S':
  case 'U': return "strings";
  case 'M':
  case 'm': return "dates or durations";
  default: return "elements of an unknown type";
  }
}

static bool take_dtype(parser *p, header *h) {
  char word[WORD_SIZE];
  if (take(p, "["))
    return bad_file(p->path, "it holds a structured array, which is not supported; save each field alone");
  if (!take_string(p, word)) return false;
  const char *type = word + (*word && strchr("<>|=", *word));
  h->swapped = (*word == '<' || *word == '>') && *word != NATIVE_ORDER;
  if (dtype_by_code(&h->dtype, type, CODE_NPY)) return true;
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

static bool read_next(npy_source *s, void *into, size_t count) {
  if ((int64_t)count > s->size - s->position) {
    return bad_file(s->label, "the file is truncated: it ends within its header");
  }
  if (!s->read(s, into, count)) return false;
  s->position += (int64_t)count;
  return true;
}

static bool read_header(header *h, npy_source *s) {
  char start[MAGIC_SIZE] = {0}, dictionary[LONGEST_HEADER + 1];
  uint8_t version[VERSION_SIZE] = {0}, digits[sizeof(uint32_t)] = {0};
  if (s->size >= MAGIC_SIZE && !read_next(s, start, MAGIC_SIZE)) return false;
  if (memcmp(start, MAGIC, MAGIC_SIZE) != 0) return bad_file(s->label, "not a .npy file");
  if (!read_next(s, version, VERSION_SIZE)) return false;
  if (*version < 1 || *version > 3) {
    return bad_file(s->label, "it is in version %d of the .npy format; versions 1 to 3 are supported", *version);
  }
  if (!read_next(s, digits, *version == 1 ? sizeof(uint16_t) : sizeof(uint32_t))) return false;
  size_t length = 0;
  for (size_t i = 0; i < sizeof digits; i++) length |= (size_t)digits[i] << (8 * i);
  if (length > LONGEST_HEADER) {
    return bad_file(s->label, "its header claims to take %zu bytes; the limit is %d", length, LONGEST_HEADER);
  }
  if (!read_next(s, dictionary, length)) return false;
  dictionary[length] = 0;
  parser p = {s->label, dictionary};
  // Taking nothing passes over the padding.
  if (take_dictionary(&p, h) && take(&p, "") && p.at == dictionary + length) return true;
  return bad_file(s->label, "its .npy header is damaged near byte %" PRId64,
                  s->position - (dictionary + length - p.at));
}

static bool read_from_file(const npy_source *s, void *into, size_t count) {
  return input_read(s->context, s->position, into, count);
}

// NumPy can save several arrays to one open file, and loads the first. Any other excess means that the header lies.
static bool check_size(const header *h, const npy_source *s) {
  int64_t wanted = shape_size(&h->shape) * dtype_size(h->dtype), present = s->size - s->position;
  char next[MAGIC_SIZE];
  if (present == wanted) return true;
  if (s->read == read_from_file && present >= wanted + MAGIC_SIZE &&
      input_read(s->context, s->position + wanted, next, MAGIC_SIZE) && !memcmp(next, MAGIC, MAGIC_SIZE)) {
    return true;
  }
  return bad_file(
      s->label, "the file is %s: its header promises %s %s, which is %" PRId64 " bytes, but %" PRId64 " follow",
      present < wanted ? "truncated" : "damaged", dtype_name(h->dtype), show_shape(&h->shape).chars, wanted, present);
}

static void lay_out_by_column(array *a) {
  int64_t stride = 1;
  for (int d = 0; d < a->shape.ndim; d++) {
    a->layout.strides[d] = stride;
    stride *= a->shape.dims[d];
  }
}

bool npy_read(array *out, npy_source *source) {
  header h = {0};
  if (!read_header(&h, source) || !check_size(&h, source) || !array_new(out, h.dtype, &h.shape)) return false;
  void *data = array_host(out);
  if (!data || !read_next(source, data, array_bytes(out))) {
    array_release(out);
    return false;
  }
  make_native(out, h.swapped);
  if (h.fortran_order) lay_out_by_column(out);
  return true;
}

bool npy_read_file(array *out, const input *in) {
  return npy_read(out, &(npy_source){in->path, in->size, 0, read_from_file, (void *)in});
}

bool npy_load(array *out, const char *path) {
  input in;
  bool loaded = input_open(&in, path) && npy_read_file(out, &in);
  input_close(&in);
  return loaded;
}

// ---- Saving ----

bool npy_describe(npy_preamble *out, const array *x) {
  enum { LENGTH_AT = MAGIC_SIZE + VERSION_SIZE, DICTIONARY_AT = LENGTH_AT + 2 };
  const char *code = dtype_code(x->dtype, CODE_NPY);
  if (!code) return refuse("NumPy's files cannot hold %s: use .safetensors, or cast it first", dtype_name(x->dtype));
  shape_text sizes = show_shape(&x->shape); // in braces
  char *start = out->bytes;
  int used =
      snprintf(start, sizeof out->bytes, "%s\1%c  {'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
               MAGIC, 0, dtype_size(x->dtype) == 1 ? '|' : NATIVE_ORDER, code, (int)strlen(sizes.chars) - 2,
               sizes.chars + 1, x->shape.ndim == 1 ? "," : "");
  used += snprintf(start + used, sizeof out->bytes - used, "%*s", HEADER_ALIGNMENT - used % HEADER_ALIGNMENT, "\n");
  start[LENGTH_AT] = (char)(used - DICTIONARY_AT);
  start[LENGTH_AT + 1] = (char)((used - DICTIONARY_AT) >> 8);
  out->count = (size_t)used;
  return true;
}

bool npy_save(const char *path, const array *x) {
  npy_preamble preamble;
  if (!npy_describe(&preamble, x)) return false;
  output o;
  if (output_open(&o, path) && output_write(&o, preamble.bytes, preamble.count)) {
    output_write(&o, array_host(x), array_bytes(x));
  }
  return output_close(&o);
}
