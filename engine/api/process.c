// Entry points for the state of the whole process: options, devices, counters and the cache.
#include "api/call.h"

#include "base/memory.h"
#include "base/notice.h"
#include "base/settings.h"
#include "base/stack.h"
#include "base/stats.h"
#include "device/disk_cache.h"
#include "routines/fft.h"
#include "run/devices.h"

#include "declarations.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *vg_version(void) { return VG_VERSION; }
const char *vg_declarations(void) { return declarations_txt; }
const char *vg_error_message(void) { return error_message(); }

static bool parse_count(const char *name, const char *value, int64_t low, int64_t high, int64_t *count) {
  char *end;
  errno = 0;
  *count = strtoll(value, &end, 10);
  if (*value && !*end && !errno && *count >= low && *count <= high) return true;
  return refuse("%s must be a whole number from %" PRId64 " to %" PRId64 ", not '%.40s'", name, low, high, value);
}

static bool publish_defaults(void) {
  __atomic_store_n(&gauges.defaults, (settings.device + 1) * DTYPE_COUNT + (int)settings.default_float,
                   __ATOMIC_RELAXED);
  return true;
}

static bool set_device(const char *value) {
  int device = DEVICE_AUTO;
  if (strcmp(value, "auto") != 0 && !device_by_name(value, &device)) return false;
  settings.device = device;
  return publish_defaults();
}

static bool set_default_float(const char *value) {
  for (int t = 0; t < DTYPE_COUNT; t++) {
    if (!is_float(t) || strcmp(value, dtype_name(t)) != 0) continue;
    settings.default_float = t;
    return publish_defaults();
  }
  return refuse("the default dtype must be float32 or float64, not '%.40s'", value);
}

static const char *const COMPILE_MODES[] = {"auto", "wait", "background"};

static bool set_compile_mode(const char *value) {
  for (int mode = COMPILE_AUTO; mode <= COMPILE_BACKGROUND; mode++) {
    if (strcmp(value, COMPILE_MODES[mode]) != 0) continue;
    settings.compile = mode;
    return true;
  }
  return refuse("compile must be 'auto', 'wait' or 'background', not '%.40s'", value);
}

static bool set_option(const char *name, const char *value) {
  int64_t count;
  if (strcmp(name, "device") == 0) return set_device(value);
  if (strcmp(name, "dtype") == 0) return set_default_float(value);
  if (strcmp(name, "compile") == 0) return set_compile_mode(value);
  if (strcmp(name, "cache_dir") == 0) return settings_set_cache_dir(value);
  if (strcmp(name, "threads") == 0) {
    if (parse_count(name, value, 1, MAX_THREADS, &count)) settings.threads = (int)count;
  } else if (strcmp(name, "gpu_threshold") == 0) {
    if (parse_count(name, value, 0, INT64_MAX, &count)) settings.gpu_threshold = count;
  } else if (strcmp(name, "software_gpu") == 0) {
    if (parse_count(name, value, 0, 1, &count)) settings.software_gpu = count;
  } else {
    refuse("there is no option '%.40s'", name);
  }
  return !failed();
}

vg_status vg_set_option(const char *name, const char *value) {
  error_clear();
  set_option(name, value);
  return error_status();
}

vg_status vg_get_option(char *value, size_t capacity, const char *name) {
  error_clear();
  char shown[MAX_PATH_LENGTH];
  if (strcmp(name, "cache_dir") == 0) {
    settings_cache_dir(shown);
  } else if (strcmp(name, "device") == 0) {
    snprintf(shown, sizeof shown, "%s", device_name(settings.device).chars);
  } else if (strcmp(name, "dtype") == 0) {
    snprintf(shown, sizeof shown, "%s", dtype_name(settings.default_float));
  } else if (strcmp(name, "threads") == 0) {
    snprintf(shown, sizeof shown, "%d", settings.threads);
  } else if (strcmp(name, "gpu_threshold") == 0) {
    snprintf(shown, sizeof shown, "%" PRId64, settings.gpu_threshold);
  } else if (strcmp(name, "software_gpu") == 0) {
    snprintf(shown, sizeof shown, "%d", settings.software_gpu);
  } else if (strcmp(name, "compile") == 0) {
    snprintf(shown, sizeof shown, "%s", COMPILE_MODES[settings.compile]);
  } else {
    refuse("there is no option '%.40s'", name);
  }
  if (!failed() && (size_t)snprintf(value, capacity, "%s", shown) >= capacity)
    refuse("no room for the value of %s", name);
  return error_status();
}

vg_status vg_start(void) {
  static const char *const variables[][2] = {{"VGPU_CACHE_DIR", "cache_dir"},
                                             {"VGPU_THREADS", "threads"},
                                             {"VGPU_DEVICE", "device"},
                                             {"VGPU_COMPILE", "compile"}};
  static atomic_bool started;
  error_clear();
  if (!stack_check()) return error_status();
  if (!stack_check()) return error_status();
  for (size_t i = 0; !started && i < sizeof variables / sizeof *variables; i++) {
    const char *value = getenv(variables[i][0]);
    if (!value || !*value || set_option(variables[i][1], value)) continue;
    error_prefix(variables[i][0]);
    return error_status();
  }
  started = publish_defaults();
  return VG_OK;
}

int vg_device_count(void) { return device_count(); }

vg_status vg_describe_device(vg_device_info *info, int number) {
  error_clear();
  if (number < 1) refuse("devices count from 1");
  device_info about;
  int device = failed() ? DEVICE_CPU : device_at(number - 1);
  if (failed() || !device_open(device, &about)) return error_status();
  snprintf(info->name, sizeof info->name, "%s", device_name(device).chars);
  snprintf(info->description, sizeof info->description, "%s", about.description);
  info->hardware = about.hardware;
  return VG_OK;
}

vg_status vg_stat(int64_t *value, const char *name) {
  error_clear();
  if (!stat_by_name(name, value)) refuse("there is no counter '%.40s'", name);
  return error_status();
}

const vg_gauges *vg_watch_gauges(void) { return &gauges; }
bool vg_has_room(double bytes) { return bytes <= (double)memory_limit() && memory_has_room((size_t)bytes); }
const char *vg_next_notice(void) { return notice_next(); }

void vg_clear(bool disk_cache_too) {
  error_clear();
  fft_tables_clear();
  devices_clear();
  if (disk_cache_too) disk_cache_clear();
}

void vg_cache_usage(int64_t *entries, int64_t *bytes) { disk_cache_usage(entries, bytes); }
