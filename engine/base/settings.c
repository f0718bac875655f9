#include "base/settings.h"

#include "base/error.h"
#include "base/lock.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

engine_settings settings = {.device = DEVICE_AUTO, .default_float = VG_FLOAT64, .gpu_threshold = 1 << 26};
static char cache_dir[MAX_PATH_LENGTH];

void settings_cache_dir(char path[MAX_PATH_LENGTH]) {
  lock(LOCK_SETTINGS);
  memcpy(path, cache_dir, strlen(cache_dir) + 1);
  unlock(LOCK_SETTINGS);
}

bool settings_set_cache_dir(const char *path) {
  enum { ROOM_FOR_NAMES = 256 };
  size_t length = strlen(path);
  if (length >= MAX_PATH_LENGTH - ROOM_FOR_NAMES) return refuse("the cache folder's path is too long");
  lock(LOCK_SETTINGS);
  memcpy(cache_dir, path, length + 1);
  unlock(LOCK_SETTINGS);
  return true;
}

int usable_cores(void) {
  cpu_set_t allowed;
  long cores = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
  return cores < 1 ? 1 : cores > MAX_THREADS ? MAX_THREADS : (int)cores;
}

// Variables whose values can be wrong are read by vg_start, which can say so.
__attribute__((constructor)) static void choose_defaults(void) {
  settings.threads = usable_cores();
  const char *log = getenv("VGPU_LOG"), *xdg = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  settings.log = log && *log && strcmp(log, "0") != 0;
  if (xdg && *xdg == '/') {
    snprintf(cache_dir, sizeof cache_dir, "%s/vgpu", xdg);
  } else if (home && *home) {
    snprintf(cache_dir, sizeof cache_dir, "%s/.cache/vgpu", home);
  }
}
