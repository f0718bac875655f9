// Process-wide locks that survive a fork: all are taken before it and released on both sides after it.
// They are leaves: never take one while holding another.
#pragma once

typedef enum {
  LOCK_BLOCKS,
  LOCK_NOTICES,
  LOCK_SETTINGS,
  LOCK_NATIVE,
  LOCK_BLAS,
  LOCK_HOT_KERNELS,
  LOCK_COUNT
} lock_name;

void lock(lock_name name);
void unlock(lock_name name);
