// Files of elements and nothing else: their bytes, or a flat run of numbers in text.
#include "io/elements.h"
#include "io/files.h"
#include "io/io.h"
#include "io/rows.h"
#include "io/source.h"

#include <inttypes.h>
#include <string.h>

static bool too_few(const char *path, int64_t present, int64_t count) {
  return bad_file(path, "it holds %" PRId64 " elements, but count is %" PRId64, present, count);
}

static bool read_bytes(array *out, const input *in, dtype t, int64_t count, int64_t offset) {
  int64_t bytes = in->size - offset, present = bytes / dtype_size(t);
  if (offset < 0 || bytes < 0) {
    return bad_file(in->path, "the offset %" PRId64 " is outside its %" PRId64 " bytes", offset, in->size);
  }
  if (count < 0 && bytes % dtype_size(t)) {
    return bad_file(in->path, "%" PRId64 " bytes are not a whole number of %s; give a count or an offset", bytes,
                    dtype_name(t));
  }
  if (count > present) return too_few(in->path, present, count);
  shape s;
  void *data = shape_make(&s, 1, count < 0 ? &present : &count) && array_new(out, t, &s) ? array_host(out) : NULL;
  if (!data || !input_read(in, offset, data, array_bytes(out))) return false;
  make_native(out, false);
  return true;
}

bool raw_load(array *out, const char *path, dtype t, int64_t count, int64_t offset) {
  input in;
  *out = (array){0};
  if (input_open(&in, path) && !read_bytes(out, &in, t, count, offset)) array_release(out);
  input_close(&in);
  return !failed();
}

static const char SPACES[] = " \t\r\n";

static bool is_at(const char *at, span separator) {
  return separator.end > separator.start && !strncmp(at, separator.start, (size_t)(separator.end - separator.start));
}

static bool bad_item(const char *path, const byte_list *source, span item, const char *cause) {
  int64_t line = 1;
  for (const char *at = source->start; at < item.start; at++) line += *at == '\n' || (*at == '\r' && at[1] != '\n');
  return bad_file(path, "line %" PRId64 ": '%s' %s", line, show_text(item).chars, cause);
}

// Items end at the separator or at white space, so line ends need no separator beside them.
static bool read_items(byte_list *values, const byte_list *source, span separator, dtype t, int64_t count,
                       const char *path) {
  size_t size = (size_t)dtype_size(t);
  const char *at = source->start + strspn(source->start, SPACES);
  for (; *at && (int64_t)(values->count / size) != count; values->count += size) {
    span item = {at, at};
    while (!strchr(SPACES, *item.end) && !is_at(item.end, separator)) item.end++;
    number n;
    cell_kind kind = memchr(at, ',', (size_t)(item.end - at)) ? CELL_TEXT : number_parse(&n, item, '.');
    if (kind == CELL_TEXT || kind == CELL_EMPTY) {
      return bad_item(path, source, item, "is not a number; for a table, use vg.loadtxt");
    }
    if (!bytes_reserve(values, size)) return false;
    if (!number_store(values->start + values->count, &n, kind, t)) {
      return bad_item(path, source, item, "does not fit the dtype");
    }
    at = item.end + strspn(item.end, SPACES);
    if (is_at(at, separator)) at += separator.end - separator.start;
    at += strspn(at, SPACES);
  }
  return (int64_t)(values->count / size) >= count || too_few(path, (int64_t)(values->count / size), count);
}

bool raw_load_text(array *out, const char *path, dtype t, int64_t count, const char *separator) {
  span trimmed = {separator + strspn(separator, SPACES), separator + strlen(separator)};
  while (trimmed.end > trimmed.start && strchr(SPACES, trimmed.end[-1])) trimmed.end--;
  byte_list source = {0}, values = {0};
  bool loaded = number_check_dtype(t) && source_read(&source, path, false) &&
                read_items(&values, &source, trimmed, t, count, path) &&
                bytes_to_array(out, &values, t, 1, (int64_t[]){(int64_t)values.count / dtype_size(t)});
  bytes_free(&source);
  bytes_free(&values);
  return loaded;
}
