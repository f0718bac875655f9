#include "io/source.h"

#include "base/memory.h"
#include "io/files.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { FIRST_READ = 64 << 10, LARGEST_READ = 16 << 20 };

bool bytes_reserve(byte_list *list, size_t extra) {
  if (list->capacity - list->count >= extra) return true;
  size_t capacity = list->count + (extra > list->count ? extra : list->count);
  char *start = block_alloc(capacity);
  if (!start) return false;
  if (list->start) memcpy(start, list->start, list->count);
  block_free(list->start, list->capacity);
  list->start = start;
  list->capacity = capacity;
  return true;
}

bool bytes_add(byte_list *list, const void *bytes, size_t count) {
  if (!bytes_reserve(list, count)) return false;
  if (count) memcpy(list->start + list->count, bytes, count);
  list->count += count;
  return true;
}

void bytes_free(byte_list *list) {
  block_free(list->start, list->capacity);
  *list = (byte_list){0};
}

bool bytes_to_array(array *out, const byte_list *list, dtype t, int ndim, const int64_t *dims) {
  shape s;
  if (!shape_make(&s, ndim, dims) || !array_new(out, t, &s)) return false;
  void *data = array_host(out);
  if (!data) array_release(out);
  if (data && list->count) memcpy(data, list->start, list->count);
  return data;
}

// ---- Encodings ----

typedef struct {
  const char *name, *mark;
  size_t mark_size;
  unsigned zeros; // which of the first four bytes are zero when the text starts with ASCII and has no mark
} encoding;

// NULL for the encodings of one byte to an ASCII character.
static const encoding *wide_encoding(const byte_list *raw) {
  static const encoding wide[] = {{"UTF-32LE", "\xff\xfe\0\0", 4, 0xe},
                                  {"UTF-32BE", "\0\0\xfe\xff", 4, 0x7},
                                  {"UTF-16LE", "\xff\xfe", 2, 0xa},
                                  {"UTF-16BE", "\xfe\xff", 2, 0x5}};
  unsigned zeros = 0;
  for (size_t i = 0; i < 4 && i < raw->count; i++) zeros |= (unsigned)!raw->start[i] << i;
  for (const encoding *e = wide; e < wide + sizeof wide / sizeof *wide; e++) {
    if (zeros == e->zeros || (raw->count >= e->mark_size && memcmp(raw->start, e->mark, e->mark_size) == 0)) return e;
  }
  return NULL;
}

// Leaves `text` as it was, and sets no error, if it is not valid in that encoding.
static bool convert_from(byte_list *text, const char *name) {
  enum { LONGEST_CHARACTER = 4 };
  iconv_t converter = iconv_open("UTF-8", name);
  if ((intptr_t)converter == -1) return false;
  byte_list converted = {0};
  char *from = text->start;
  size_t left = text->count;
  while (left && bytes_reserve(&converted, left + LONGEST_CHARACTER)) {
    char *into = converted.start + converted.count;
    size_t room = converted.capacity - converted.count;
    bool invalid = iconv(converter, &from, &left, &into, &room) == (size_t)-1 && errno != E2BIG;
    converted.count = converted.capacity - room;
    if (invalid) break;
  }
  iconv_close(converter);
  bytes_free(left ? &converted : text);
  if (!left) *text = converted;
  return !left;
}

static bool is_ascii(const byte_list *text) {
  uint64_t seen = 0, word;
  size_t i = 0;
  for (; i + sizeof word <= text->count; i += sizeof word) {
    memcpy(&word, text->start + i, sizeof word);
    seen |= word;
  }
  for (; i < text->count; i++) seen |= (uint8_t)text->start[i];
  return !(seen & 0x8080808080808080U);
}

// Text that is padded with zero bytes neither starts with one nor has other control characters.
static bool is_binary(const char *start, size_t count) {
  if (!memchr(start, 0, count)) return false;
  for (size_t i = 0; i < count; i++) {
    if ((uint8_t)start[i] < ' ' && !strchr("\t\n\v\f\r\x1a\x1b", start[i])) return true;
  }
  return !*start;
}

static bool holds_zeros(const char *path) { return bad_file(path, "not a text file: it holds zero bytes"); }

static bool is_text(const char *start, size_t count, const char *path) {
  const char *format = recognise_format(start, count);
  if (format) return bad_file(path, "not a text file: it is %s", format);
  return !is_binary(start, count) || holds_zeros(path);
}

// A file that was saved twice may start with two byte order marks.
static void drop_marks(byte_list *text) {
  enum { MARK_SIZE = 3 };
  size_t marks = 0;
  while (text->count - marks >= MARK_SIZE && !memcmp(text->start + marks, "\xef\xbb\xbf", MARK_SIZE))
    marks += MARK_SIZE;
  text->count -= marks;
  if (marks) memmove(text->start, text->start + marks, text->count);
}

static bool decode(byte_list *text, const char *path) {
  const encoding *wide = wide_encoding(text);
  if (wide && !convert_from(text, wide->name)) return bad_file(path, "not a text file, or damaged %s", wide->name);
  if (!is_text(text->start, text->count, path)) return false;
  drop_marks(text);
  // If neither fits, the numbers can still be read, and the names keep their bytes.
  if (!wide && !is_ascii(text) && !convert_from(text, "UTF-8")) convert_from(text, "WINDOWS-1252");
  if (failed()) return false;
  if (text->count && text->start[text->count - 1] == '\x1a') text->count--; // DOS's end of file
  if (!bytes_reserve(text, 1)) return false;
  text->start[text->count] = 0;
  return true;
}

// ---- Reading ----

static bool within_limits(size_t text_size, size_t file_size, bool gzipped, const char *path) {
  size_t most = memory_limit() / 4;
  if (text_size > most) {
    return bad_file(path, "it is too large: the limit is %zu MiB of text, a quarter of the memory, so split it",
                    most >> 20);
  }
  if (!gzipped || text_size <= FREE_EXPANSION || text_size / MOST_EXPANSION <= file_size) return true;
  return bad_file(path, "it expands to over %d MiB and %d times its size, which is the limit; gunzip it first",
                  FREE_EXPANSION >> 20, MOST_EXPANSION);
}

// Reads until the list is full, or for LARGEST_READ. False at the end of the file too.
static bool read_more(byte_list *out, gzFile stream, const char *path) {
  size_t room = out->capacity - out->count;
  int count = gzread(stream, out->start + out->count, room < LARGEST_READ ? (unsigned)room : LARGEST_READ);
  int status;
  gzerror(stream, &status);
  if (status == Z_ERRNO) return cannot("read", path);
  if (status == Z_MEM_ERROR) return out_of_memory(FIRST_READ);
  if (status != Z_OK) return bad_file(path, "its gzip data is %s", status == Z_BUF_ERROR ? "truncated" : "damaged");
  out->count += (size_t)count;
  return count > 0;
}

// The first read is small, so that a large file of the wrong kind is refused at once.
static bool read_stream(byte_list *out, gzFile stream, size_t file_size, const char *path) {
  if (!bytes_reserve(out, FIRST_READ) || !read_more(out, stream, path)) return !failed();
  if (!wide_encoding(out) && !is_text(out->start, out->count, path)) return false;
  bool gzipped = !gzdirect(stream);
  if (!within_limits(file_size, file_size, gzipped, path)) return false;
  if (file_size > out->count && !bytes_reserve(out, file_size - out->count + 1)) return false;
  while (bytes_reserve(out, 1) && read_more(out, stream, path)) {
    if (!within_limits(out->count, file_size, gzipped, path)) return false;
  }
  return !failed();
}

bool source_read(byte_list *out, const char *path, bool may_be_padded) {
  int file = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
  if (file < 0) return cannot("open", path);
  struct stat about;
  size_t file_size = !fstat(file, &about) && S_ISREG(about.st_mode) ? (size_t)about.st_size : 0;
  gzFile stream = gzdopen(file, "rb"); // passes plain files through
  if (!stream) {
    close(file);
    return out_of_memory(FIRST_READ);
  }
  bool whole = read_stream(out, stream, file_size, path);
  gzclose_r(stream);
  return whole && decode(out, path) && (may_be_padded || !memchr(out->start, 0, out->count) || holds_zeros(path));
}
