#include "io/lines.h"

#include "base/memory.h"
#include "io/rows.h"

#include <stdlib.h>
#include <string.h>

static bool is_one_of(char c, const char *set) { return strchr(set, c); } // as a zero byte is, of any set

static size_t line_start(const byte_list *source, size_t at) {
  while (at && source->start[at - 1] != '\n' && source->start[at - 1] != '\r') at--;
  return at;
}

void cut_footer(byte_list *source, int64_t lines) {
  size_t end = source->count;
  while (end && is_one_of(source->start[end - 1], " \t\r\n")) end--;
  size_t start = line_start(source, end), kept = end + strspn(source->start + end, " \t");
  if (!lines && (source->start[kept] || strcspn(source->start + start, "0123456789") >= end - start))
    source->count = kept;
  for (; lines > 0 && source->count; lines--) {
    end = source->count = line_start(source, end);
    bool has_feed = end && source->start[end - 1] == '\n';
    end -= end > 0;
    for (int returns = 0; has_feed && returns < 2 && end && source->start[end - 1] == '\r'; returns++) end--;
  }
  source->start[source->count] = 0;
}

const char *blank_zeros(byte_list *source) {
  char *last = NULL, *end = source->start + source->count;
  for (char *at = source->start; (at = memchr(at, 0, (size_t)(end - at)));) *(last = at) = ' ';
  return last;
}

static int by_value(const void *first, const void *second) {
  int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
  return (a > b) - (a < b);
}

bool blank_lines(byte_list *source, const int64_t *lines, int count) {
  int64_t *sorted = mem_new(int64_t, count);
  if (!sorted) return false;
  if (count) qsort(memcpy(sorted, lines, sizeof *lines * (size_t)count), (size_t)count, sizeof *lines, by_value);
  position p = {source->start, 1};
  for (int i = 0; i < count; i++) {
    while (*p.at && p.line < sorted[i]) p = next_line(p);
    memset(source->start + (p.at - source->start), ' ', strcspn(p.at, "\r\n"));
  }
  mem_free(sorted);
  return true;
}

static inline uint8_t is_break(char c) { return (c == '\n') | (c == '\r'); }
static inline uint8_t ends_line(const char *at) { return (is_break(at[0]) ^ 1) & is_break(at[1]); }

// In strips of a fixed length, which compilers vectorise.
int64_t count_lines(const char *start, size_t size) {
  enum { STRIP = 128 };
  int64_t count = size && !is_break(start[size - 1]);
  for (; size >= STRIP; size -= STRIP, start += STRIP) {
    uint8_t in_strip = 0;
    for (int i = 0; i < STRIP; i++) in_strip += ends_line(start + i);
    count += in_strip;
  }
  for (size_t i = 0; i < size; i++) count += ends_line(start + i);
  return count;
}
