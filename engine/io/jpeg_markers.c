// A marker is 0xff and a code. Most start a segment that gives its own length; coded pixels follow a scan's header and
// each restart, and run to the next marker, since they hold 0xff only with a zero after it.
#include "io/jpeg_markers.h"

#include <string.h>

enum { FIRST_RESTART = 0xd0, LAST_RESTART = 0xd7, IMAGE_START, IMAGE_END, SCAN_START, COLOUR_PROFILE = 0xe2 };
enum { SHORTEST_FILLING = 4 };

// `end` if there is none.
static const uint8_t *next_marker(const uint8_t *at, const uint8_t *end) {
  while (end - at > 1 && (at = memchr(at, 0xff, (size_t)(end - at - 1)))) {
    if (at[1] != 0 && at[1] != 0xff) return at;
    at++;
  }
  return end;
}

// Zeros, or a run of any one byte. Coded pixels seldom end so, since their last byte is filled up with ones.
static size_t padding_before(const uint8_t *start, const uint8_t *end) {
  while (end > start && end[-1] == 0xff) end--;
  const uint8_t *at = end;
  while (at > start && at[-1] == end[-1]) at--;
  if (at == end || *at != 0) return end - at >= SHORTEST_FILLING ? (size_t)(end - at) : 0;
  return (size_t)(end - at) - (at > start && at[-1] == 0xff);
}

static void keep(jpeg_outline *outline, uint8_t *bytes, const uint8_t *start, const uint8_t *end) {
  if (start != bytes + outline->size) memmove(bytes + outline->size, start, (size_t)(end - start));
  outline->size += (size_t)(end - start);
}

jpeg_outline jpeg_tidy(uint8_t *bytes, size_t size) {
  jpeg_outline outline = {0};
  const uint8_t *at = bytes, *end = bytes + size;
  for (bool has_pixels = false; at < end && !outline.is_whole;) {
    const uint8_t *marker = next_marker(at, end);
    if (has_pixels) {
      outline.padding += padding_before(at, marker);
      keep(&outline, bytes, at, marker);
    }
    if (marker == end) break;
    int code = marker[1];
    bool is_bare = code >= FIRST_RESTART && code <= IMAGE_END;
    ptrdiff_t length = is_bare ? 2 : end - marker < 4 ? 4 : 2 + (marker[2] << 8 | marker[3]);
    at = length < end - marker ? marker + length : end;
    if (code != COLOUR_PROFILE) keep(&outline, bytes, marker, at);
    has_pixels = code == SCAN_START || (code >= FIRST_RESTART && code <= LAST_RESTART);
    outline.is_whole = code == IMAGE_END;
  }
  return outline;
}
