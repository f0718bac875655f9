// The count at an archive's end may be false, or cut to 16 bits, so this walks the directory's records.
#include "io/zip_count.h"

#include "base/memory.h"

#include <string.h>

// The sizes of the format's records, without their names and comments, and where their fields lie.
enum { END_SIZE = 22, END_DIRECTORY_AT = 16, LOCATOR_SIZE = 20, LOCATOR_END_AT = 8, WIDE_DIRECTORY_AT = 48 };
enum { ENTRY_SIZE = 46, ENTRY_LENGTHS_AT = 28, WINDOW = LOCATOR_SIZE + END_SIZE + UINT16_MAX };

static uint64_t little_endian(const uint8_t *bytes, int count) {
  uint64_t value = 0;
  while (count--) value = value << 8 | bytes[count];
  return value;
}

// The file's size if there is none.
static uint64_t find_directory(const input *in, uint8_t *window) {
  uint64_t size = (uint64_t)in->size;
  if (!input_read(in, in->size - WINDOW, window, WINDOW)) return size;
  const uint8_t *end = window + WINDOW - END_SIZE;
  while (end > window + LOCATOR_SIZE && memcmp(end, "PK\5\6", 4) != 0) end--;
  if (memcmp(end, "PK\5\6", 4) != 0) return size;
  if (memcmp(end - LOCATOR_SIZE, "PK\6\7", 4) != 0) return little_endian(end + END_DIRECTORY_AT, 4);
  uint64_t wide_end = little_endian(end - LOCATOR_SIZE + LOCATOR_END_AT, 8);
  if (wide_end > size - WIDE_DIRECTORY_AT - 8) return size;
  return input_read(in, (int64_t)wide_end + WIDE_DIRECTORY_AT, window, 8) ? little_endian(window, 8) : size;
}

static bool count_exceeds(const input *in, uint8_t *window, uint64_t start, int64_t most) {
  for (uint64_t size = (uint64_t)in->size, at; start <= size - ENTRY_SIZE; start += at) {
    size_t length = size - start < WINDOW ? size - start : WINDOW;
    if (!input_read(in, (int64_t)start, window, length)) return false;
    for (at = 0; at + ENTRY_SIZE <= length;) {
      if (memcmp(window + at, "PK\1\2", 4) != 0) return false;
      if (--most < 0) return true;
      const uint8_t *lengths = window + at + ENTRY_LENGTHS_AT;
      at += ENTRY_SIZE + little_endian(lengths, 2) + little_endian(lengths + 2, 2) + little_endian(lengths + 4, 2);
    }
  }
  return false;
}

bool zip_has_more_entries(const input *in, int64_t most) {
  if (in->size < WINDOW || in->size / ENTRY_SIZE <= most) return false;
  uint8_t *window = mem_alloc(WINDOW);
  bool has_more = window && count_exceeds(in, window, find_directory(in, window), most);
  mem_free(window);
  return has_more;
}
