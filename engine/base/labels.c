#include "base/labels.h"

#include "base/lock.h"

#include <string.h>

const char *label_for(const char *words) {
  static char pool[1 << 16]; // one after another, until an empty one
  size_t size = strlen(words) + 1;
  lock(LOCK_NOTICES);
  char *at = pool;
  while (*at && strcmp(at, words) != 0) at += strlen(at) + 1;
  if (!*at) at = size < (size_t)(pool + sizeof pool - at) ? memcpy(at, words, size) : NULL;
  unlock(LOCK_NOTICES);
  return at;
}
